"""Tianshou: masked DQN on the single-agent view, and a check of each seat's rewards in its PettingZoo wrapper.

Train on the single-agent view. Tianshou's multi-agent training gives a player only the rewards of its own steps, and
so misses a result that comes on a rival's.
"""

from typing import Any

import gymnasium
import numpy as np
import tianshou
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from railgym import agents, envs

RULES: dict[str, Any] = {"mode": "wishes", "num_players": 3, "reward": "points", "on_illegal": "raise"}


class WithMask(gymnasium.ObservationWrapper):
    """Tianshou's Q-learning looks for the keys "obs" and "mask". This also checks the learner's rewards."""

    def __init__(self) -> None:
        super().__init__(envs.make_single("choo_choo", opponents=agents.load("greedy"), **RULES))
        mask = gymnasium.spaces.MultiBinary(int(self.action_space.n))
        self.observation_space = gymnasium.spaces.Dict({"obs": self.env.observation_space, "mask": mask})
        self.paid = 0.0

    def observation(self, observation: np.ndarray) -> dict[str, np.ndarray]:
        return {"obs": observation, "mask": self.unwrapped.action_masks()}

    def reset(self, **details: Any) -> tuple[Any, ...]:
        self.paid = 0.0
        return super().reset(**details)

    def step(self, action: int) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = super().step(action)
        self.paid += reward
        assert not terminated or self.paid == info["scores"][info["seat"]], "the learner must be paid its own points"
        return observation, reward, terminated, truncated, {}


probe = WithMask()
network = Net(
    state_shape=probe.observation_space["obs"].shape, action_shape=int(probe.action_space.n), hidden_sizes=[64]
)
policy = DiscreteQLearningPolicy(model=network, action_space=probe.action_space, eps_training=0.2)
algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=2e-3), gamma=0.5, target_update_freq=100)
collector = Collector(algorithm, DummyVectorEnv([WithMask] * 8), VectorReplayBuffer(5000, 8), exploration_noise=True)
schedule = {"max_epochs": 1, "epoch_num_steps": 2000, "collection_step_num_env_steps": 40, "batch_size": 64}
algorithm.run_training(
    OffPolicyTrainerParams(
        training_collector=collector, update_step_num_gradient_steps_per_sample=0.1, show_progress=False, **schedule
    )
)
assert collector.collect_episode > 100

game = envs.make("choo_choo", **RULES)
table, totals, done = PettingZooEnv(game), np.zeros(3), False
seen, _ = table.reset(seed=0)
while not done:
    seen, rewards, done, _, _ = table.step(int(np.argmax(seen["mask"])))
    totals += rewards
assert totals.tolist() == game.scores(), "each seat must be paid its own points"
print(f"Tianshou {tianshou.__version__}: trained on 2,000 steps, with no illegal move and every reward at its seat.")
