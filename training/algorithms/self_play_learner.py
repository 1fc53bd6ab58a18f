"""What `ppo` and `dqn` share: their games, their gradient step, and what callbacks see of a step.

A callback steers a run by changing the SB3 model, so both learners read their coefficients from it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import update_learning_rate
from torch import Tensor, nn

from railgym.envs.adapters.batch import MAX_GAMES
from railgym.envs.adapters.sb3_vec import RailVecEnv
from railgym.envs.core.rng import derive_seed
from railgym.training.algorithms.episodes import EpisodeMonitor
from railgym.training.algorithms.policy_choice import ADAM
from railgym.training.algorithms.sb3_learner import SB3Learner
from railgym.training.self_play import Outcome, SelfPlayEnv, SelfPlaySettings
from railgym.training.settings import setting
from railgym.utils.arrays import Array


@dataclass(frozen=True)
class LearnerSettings(SelfPlaySettings):
    layers: tuple[int, ...] = setting((128, 128), 1, 2048)
    symmetry: bool = setting(True, 0, 1)
    learning_rate: float = setting(2e-3, 0, 1)
    gamma: float = setting(1.0, 0, 1)
    retries: int = setting(0, 0, 64)

    def __post_init__(self) -> None:
        if self.num_envs * self.retries > MAX_GAMES:
            raise ValueError(f"num_envs * retries must be at most {MAX_GAMES:,}")


class _StoppedByCallback(Exception):
    pass


class SelfPlayLearner(SB3Learner, ABC):
    """A subclass calls `make_model` and `make_rivals`, and then learns with `step` and `gradient_step`."""

    def __init__(
        self, game: str, options: dict[str, Any], seed: int, settings: dict[str, Any], device: str, callback: Any
    ) -> None:
        super().__init__(game, options, settings, device, callback)
        self.seed, self.training_seed = seed, derive_seed("training", seed, 1)
        self.opponents: list[Any] = []
        self._monitor = EpisodeMonitor(self.settings.num_envs, self.game.num_players)

    def make_model(self, kind: Any, policy: Any, policy_kwargs: dict[str, Any], **keywords: Any) -> None:
        """The model makes the policy. Its learning rate falls from the setting to 0."""
        own = self.settings
        self.model = kind(
            policy,
            RailVecEnv(self.game, own.num_envs, seat=0, seed=self.seed),  # only for its spaces, and for callbacks
            learning_rate=own.learning_rate,
            batch_size=own.batch_size,
            gamma=own.gamma,
            policy_kwargs=policy_kwargs,
            seed=self.seed,
            device=self.device,
            **keywords,
        )
        self.set_schedule(lambda remaining: own.learning_rate * remaining)
        self.model.when_saved = {"learning_rate": own.learning_rate / 10}  # which suits fine-tuning

    def make_rivals(self, latent_size: int) -> None:
        """A head that values a position for the other seats. SB3 has no place for it, so it is outside the policy."""
        self.rivals = nn.Linear(latent_size, self.game.num_players - 1).to(self.device)
        self.rivals_optimizer = torch.optim.Adam(self.rivals.parameters(), **ADAM)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"rivals": self.rivals, "rivals_optimizer": self.rivals_optimizer}

    def set_opponents(self, agents: list[Any]) -> None:
        self.opponents = agents
        if hasattr(self, "env"):
            self.env.set_opponents(agents)

    def on_training_start(self, logger: Logger, steps: int, total_steps: int | None) -> None:
        game, own, seed = self.game, self.settings, self.training_seed
        torch.manual_seed(seed)
        self.env = SelfPlayEnv(game, own, seed, self.opponents, own.num_envs)
        if own.retries:
            retry_seed = derive_seed("spare", seed)
            self.retry_env = SelfPlayEnv(game, own, retry_seed, self.opponents, own.num_envs * own.retries)
        super().on_training_start(logger, steps, total_steps)

    def update(self, fraction_done: float) -> dict[str, Any]:
        before = self.model.num_timesteps
        try:
            figures = self.play_and_learn(remaining=1 - fraction_done)
        except _StoppedByCallback:
            figures = {"finished": True}
        figures |= self._monitor.take_figures()
        steps = self.model.num_timesteps - before
        return figures | {"steps": steps, "simulator_calls": steps * (1 + self.settings.retries)}

    @abstractmethod
    def play_and_learn(self, remaining: float) -> dict[str, Any]:
        """`remaining` is the part of the run that is left. Returns figures for the log."""

    def step(self, observations: Tensor, masks: Array, movers: Array, actions: Array) -> Outcome:
        """Play a step of every game, count it, and show it to the callbacks."""
        outcome = self.env.step(actions)
        self.model.num_timesteps += len(actions)
        self._monitor.record(movers, outcome)
        if self._callbacks is not None:
            seen = self._monitor.step_locals(self.env, movers, outcome)
            self.callback.update_locals({"obs_tensor": observations, "action_masks": masks, "actions": actions} | seen)
            going_on = self.callback.on_step()
            self.model._update_info_buffer(seen["infos"], outcome.ended)
            if not going_on:
                raise _StoppedByCallback
        return outcome

    def set_learning_rate(self, remaining: float) -> float:
        """Give the optimisers the scheduled rate, and return it."""
        learning_rate = self.scheduled_learning_rate(remaining)
        update_learning_rate(self.model.policy.optimizer, learning_rate)
        update_learning_rate(self.rivals_optimizer, learning_rate)
        return learning_rate

    def gradient_step(self, loss: Tensor) -> None:
        policy = self.model.policy
        policy.optimizer.zero_grad()
        self.rivals_optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_([*policy.parameters(), *self.rivals.parameters()], self.model.max_grad_norm)
        if not norm.isfinite():
            raise ValueError("training has diverged: the gradient is not finite; try a lower learning_rate")
        policy.optimizer.step()
        self.rivals_optimizer.step()
