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

from railgym.agents.networks.mlp import SYMMETRIC, SYMMETRIC_V1
from railgym.agents.sb3.weights import load_weights
from railgym.envs.adapters.batch import MAX_GAMES
from railgym.envs.adapters.sb3_vec import RailVecEnv
from railgym.envs.core.rng import derive_seed
from railgym.training.muon import Muon
from railgym.training.sb3.episodes import EpisodeMonitor
from railgym.training.sb3.learner import SB3Learner
from railgym.training.sb3.models import SelfPlayDQN
from railgym.training.sb3.policy_choice import ADAM, choose_policy, choose_q_policy
from railgym.training.self_play import REWARDS, SelfPlayEnv
from railgym.training.settings import OPPONENTS_MEANING, Settings, setting
from railgym.utils.arrays import Array
from railgym.utils.validation import check_choice


@dataclass(frozen=True)
class SelfPlaySettings(Settings):
    """The settings that `SelfPlayLearner` reads. A subclass adds its own, and a `batch_size`."""

    num_envs: int = setting(512, 1, 100_000, "The number of games that are played at once")
    win: float = setting(1.0, 0, 100, 'The weight of the "win" reward')
    margin: float = setting(0.0, 0, 100, 'The weight of the "margin" reward')
    points: float = setting(0.0, 0, 100, 'The weight of the "points" reward')
    turn_cost: float = setting(0.0, 0, 1, "What every seat pays for each turn, so that nobody wastes turns")
    opponents: tuple[str, ...] = setting((), meaning=OPPONENTS_MEANING)  # their number tells them from the pool
    opponent_share: float = setting(1.0, 0, 1, "The part of the games that is played against the opponents")
    pool_share: float = setting(0.25, 0, 1, "The part of the remaining games that is played against the pool")
    layers: tuple[int, ...] = setting((128, 128), 1, 2048, "The widths of the hidden ReLU layers")
    symmetry: bool = setting(True, meaning="Sort the colours or platforms, so that alike positions are learned once")
    encoder: str = setting(SYMMETRIC, meaning='With symmetry: "symmetric-v1" adds the gaps between scores in Choo Choo')
    learning_rate: float = setting(2e-3, 0, 1, "The learning rate at the start. It falls to 0")
    muon: float = setting(0.0, 0, 1000, "Above 0, Muon trains the hidden layers, at this many times the learning rate")
    temperature: float = setting(0.0, 0, 1000, "At 1 the trained agent samples from its policy. At 0 it plays its best")
    gamma: float = setting(1.0, 0, 1, "The discount for each step, whoever makes it")
    retries: int = setting(0, 0, 64, "How often each move is also tried with other dice, to average out luck")

    def __post_init__(self) -> None:
        check_choice("encoder", self.encoder, (SYMMETRIC, SYMMETRIC_V1))
        if self.num_envs * self.retries > MAX_GAMES:
            raise ValueError(f"num_envs * retries must be at most {MAX_GAMES:,}")


class _StoppedByCallback(Exception):
    pass


class SelfPlayLearner(SB3Learner, ABC):
    """A subclass calls `make_model` and `make_rivals`, and writes `play_and_learn` with `step` and `gradient_step`.

    Its games are `self.env`, a `SelfPlayEnv`.

    Args:
        game: As for a `Learner`.
        options: As for a `Learner`.
        seed: As for a `Learner`.
        settings: As for a `Learner`.
        device: As for a `Learner`.
        callback: An SB3 callback, a list of them, or None.
    """

    encoded: bool | str = False  # as for `SelfPlayEnv`

    def __init__(
        self, game: str, options: dict[str, Any], seed: int, settings: dict[str, Any], device: str, callback: Any
    ) -> None:
        super().__init__(game, options, seed, settings, device, callback)
        self.training_seed = derive_seed("training", seed, 1)
        self._opponents: list[Any] = []
        self._monitor = EpisodeMonitor(self.settings.num_envs, self.num_players)

    def make_model(
        self, kind: Any, policy: Any, policy_kwargs: dict[str, Any] | None, start_from: Any = None, **keywords: Any
    ) -> None:
        """Make `self.model`. Its learning rate falls from the setting to 0.

        Args:
            kind: `SelfPlayPPO` or `SelfPlayDQN`.
            policy: As for `train`.
            policy_kwargs: As for `train`.
            start_from: A network whose weights it starts with, or None.
            **keywords: Further keywords for `kind`.
        """
        own = self.settings
        if issubclass(kind, SelfPlayDQN):
            policy, policy_kwargs = choose_q_policy(self._rules, own, policy, policy_kwargs or {})
        else:
            policy, policy_kwargs = choose_policy(self._rules, own, policy, policy_kwargs or {}, start_from)
        self.model = kind(
            policy,
            RailVecEnv(self._rules, own.num_envs, seat=0, seed=self.seed),  # only for its spaces, and for callbacks
            learning_rate=own.learning_rate,
            batch_size=own.batch_size,
            gamma=own.gamma,
            policy_kwargs=policy_kwargs,
            seed=self.seed,
            device=self.device,
            **keywords,
        )
        self.set_schedule(lambda remaining: own.learning_rate * remaining)
        self.model.railgym_temperature = own.temperature
        self.model.when_saved = {"learning_rate": own.learning_rate / 10}  # which suits fine-tuning
        if start_from is not None:
            load_weights(start_from, self.model.policy)
        self.muon = Muon(_hidden_layers(self.model.policy) if own.muon else [])

    def make_rivals(self, latent_size: int, outputs: int | None = None) -> None:
        """A head that values a position for the other seats. SB3 has no place for it, so it is outside the policy.

        Args:
            latent_size: The number of its inputs.
            outputs: The number of its outputs. The default is one for each other seat.
        """
        self.rivals = nn.Linear(latent_size, outputs or self.num_players - 1).to(self.device)
        self.rivals_optimizer = torch.optim.Adam(self.rivals.parameters(), **ADAM)

    def parts(self) -> dict[str, Any]:
        parts = super().parts() | {"rivals": self.rivals, "rivals_optimizer": self.rivals_optimizer}
        return parts | {"muon": self.muon} if self.settings.muon else parts

    def set_opponents(self, agents: list[Any]) -> None:
        fixed, self._opponents = len(self.settings.opponents), agents
        if hasattr(self, "env"):
            self.env.set_opponents(agents[:fixed], pool=agents[fixed:])

    def on_training_start(self, logger: Logger, steps: int, total_steps: int | None) -> None:
        own, fixed = self.settings, len(self.settings.opponents)
        torch.manual_seed(self.training_seed)
        self.env = SelfPlayEnv(
            self.game,
            own.num_envs,
            seed=self.training_seed,
            encoded=self.encoded,
            rewards={name: getattr(own, name) for name in REWARDS},
            opponents=self._opponents[:fixed],
            opponent_share=own.opponent_share,
            pool_share=own.pool_share,
            **self.options,
        )
        self.set_opponents(self._opponents)
        super().on_training_start(logger, steps, total_steps)

    def update(self, fraction_done: float) -> dict[str, Any]:
        try:
            figures = self.play_and_learn(remaining=1 - fraction_done)
        except _StoppedByCallback:
            figures = {"finished": True}
        return figures | self._monitor.take_figures()

    @abstractmethod
    def play_and_learn(self, remaining: float) -> dict[str, Any]:
        """One update. Returns figures for the log.

        Args:
            remaining: The part of the run that is left.
        """

    def step(self, observations: Tensor, masks: Array, movers: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Step `self.env`, and show that to the callbacks.

        Args:
            observations: The features that the actions were chosen for.
            masks: Their masks.
            movers: The seats to move.
            actions: One legal action for each game.
        """
        rewards, terminated, truncated = self.env.step(actions)
        self.model.num_timesteps += len(actions)
        self._monitor.record(self.env, movers, rewards)
        if self.has_callbacks:
            seen = self._monitor.step_locals(self.env, movers, rewards)
            self.callback.update_locals({"obs_tensor": observations, "action_masks": masks, "actions": actions} | seen)
            going_on = self.callback.on_step()
            self.model._update_info_buffer(seen["infos"], seen["dones"])
            if not going_on:
                raise _StoppedByCallback
        return rewards, terminated, truncated

    def set_learning_rate(self, remaining: float) -> float:
        """Give the optimisers the scheduled rate, and return it.

        Args:
            remaining: The part of the run that is left.
        """
        learning_rate = self.scheduled_learning_rate(remaining)
        update_learning_rate(self.model.policy.optimizer, learning_rate)
        update_learning_rate(self.rivals_optimizer, learning_rate)
        return learning_rate

    def gradient_step(self, loss: Tensor) -> None:
        """Step all the optimisers, with the gradient clipped.

        Args:
            loss: The loss to lower.
        """
        policy = self.model.policy
        policy.optimizer.zero_grad()
        self.rivals_optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_([*policy.parameters(), *self.rivals.parameters()], self.model.max_grad_norm)
        if not norm.isfinite():
            raise ValueError("training has diverged: the gradient is not finite; try a lower learning_rate")
        self.muon.step_at(self.settings.muon * policy.optimizer.param_groups[0]["lr"])
        policy.optimizer.step()
        self.rivals_optimizer.step()


def _hidden_layers(policy: Any) -> list[nn.Module]:
    if hasattr(policy, "q_net"):
        return [policy.q_net.body]
    return [part for name, part in policy.mlp_extractor.named_children() if name != "head"]
