"""RLlib: self-play PPO with action masks.

As it is, this checks the environment and the masked module without starting Ray. `--train` starts Ray and trains.
"""

import sys
from typing import Any

import gymnasium
import numpy as np
import ray
import torch
from pettingzoo.utils import BaseWrapper
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

from railgym import envs


class RLlibKeys(BaseWrapper):
    """RLlib's masking module wants the key "observations", and a mask of floats."""

    def observation_space(self, agent: str) -> gymnasium.spaces.Dict:
        mask = gymnasium.spaces.Box(0, 1, (self.action_space(agent).n,), np.float32)
        return gymnasium.spaces.Dict({"observations": self.env.state_space, "action_mask": mask})

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        seen = self.env.observe(agent)
        return {"observations": seen["observation"], "action_mask": seen["action_mask"].astype(np.float32)}


class RailgymEnv(PettingZooEnv):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(RLlibKeys(envs.make("choo_choo", mode="wishes", **options)))


def check() -> None:
    check_multiagent_environments(RailgymEnv({"on_illegal": "random"}))  # the checker ignores masks
    env = RailgymEnv({"on_illegal": "raise", "reward": "points"})
    spaces = {
        "observation_space": env.env.observation_space("player_0"),
        "action_space": env.env.action_space("player_0"),
    }
    module = RLModuleSpec(ActionMaskingTorchRLModule, **spaces, model_config={}).build()
    seen, totals, ended = env.reset(seed=0)[0], dict.fromkeys(env.env.possible_agents, 0.0), {"__all__": False}
    while not ended["__all__"]:
        ((mover, observation),) = seen.items()
        batch = {"obs": {key: torch.tensor(value)[None] for key, value in observation.items()}}
        action = torch.distributions.Categorical(
            logits=module.forward_exploration(batch)["action_dist_inputs"]
        ).sample()
        seen, rewards, ended, _, _ = env.step({mover: action.item()})
        totals = {player: total + rewards.get(player, 0) for player, total in totals.items()}
    assert list(totals.values()) == env.env.unwrapped.scores() and not ray.is_initialized()
    print(
        f"RLlib {ray.__version__}: the checker passes, and the masked module plays a legal game. Ray was not started."
    )


def train() -> None:
    config = (
        PPOConfig()
        .environment(RailgymEnv, env_config={"on_illegal": "random"})
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *arguments, **details: "shared")
        .rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule))
    )
    print(config.build_algo().train())


if __name__ == "__main__":
    train() if "--train" in sys.argv else check()
