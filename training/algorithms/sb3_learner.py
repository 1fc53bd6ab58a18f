"""What the built-in learners share: each trains an SB3 model, which it leaves in `model.zip`."""

import io
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch
from stable_baselines3.common.logger import Logger

from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.runs import MODEL
from railgym.agents.sb3.weights import export_weights
from railgym.envs.core.rng import derive_seed
from railgym.envs.registry import load_game
from railgym.training.algorithms.episodes import EpisodeMonitor
from railgym.training.self_play import Outcome, SelfPlayEnv
from railgym.training.settings import Settings
from railgym.utils import files
from railgym.utils.arrays import Array


class SB3Learner(ABC):
    settings_class: ClassVar[type[Settings]]
    model: Any

    def __init__(self, game: str, options: dict[str, Any], settings: dict[str, Any], callback: Any = None) -> None:
        self.game = load_game(game, **options)
        self.settings: Any = self.settings_class().changed(settings)
        self.opponents: list[Any] = []
        self._callbacks = callback
        self._monitor = EpisodeMonitor()

    @classmethod
    def check_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return cls.settings_class().changed(settings).to_dict()

    @abstractmethod
    def parts(self) -> dict[str, Any]:
        """All that has a `state_dict` and must be restored to carry on."""

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(state[name])

    def agent_state_dict(self) -> dict[str, Any]:
        return self.model.policy.state_dict()

    def load_agent_state_dict(self, state: dict[str, Any]) -> None:
        self.model.policy.load_state_dict(state)

    def agent(self) -> TrainedAgent:
        try:
            return export_weights(self.model.policy, self.game)
        except ValueError as error:
            agent = TorchPolicyAgent(self.model.policy, None, str(error))
            agent.trained_for = self.game
            return agent

    def model_to_save(self) -> Any:
        return self.model

    def save(self, folder: Path) -> None:
        archive = io.BytesIO()
        self.model_to_save().save(archive)
        with files.atomic_write(folder / MODEL) as file:
            file.write(archive.getvalue())

    def on_training_start(self, logger: Logger, steps: int, total_steps: int | None) -> None:
        model, total_steps = self.model, total_steps or 2**62
        model.set_logger(logger)
        model.num_timesteps = steps
        _, self.callback = model._setup_learn(total_steps - steps, self._callbacks, reset_num_timesteps=False)
        given = {"self": model, "total_timesteps": total_steps, "reset_num_timesteps": steps == 0}
        self.callback.on_training_start(given, {})

    def on_training_end(self) -> None:
        self.callback.on_training_end()

    def on_step(self, env: SelfPlayEnv, movers: Array, outcome: Outcome, **seen: Any) -> bool:
        """Count a step of every game, and show it to the callbacks. Returns False if one of them stops the run."""
        self.model.num_timesteps += len(movers)
        if self._callbacks is None:
            return True
        seen |= self._monitor.step_locals(env, movers, outcome)
        self.callback.update_locals(seen)
        going_on = self.callback.on_step()
        self.model._update_info_buffer(seen["infos"], outcome.ended)
        return going_on


class SelfPlayLearner(SB3Learner):
    """A learner that plays in a `SelfPlayEnv`, and so can also train against opponents."""

    device: str

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def make_envs(self, seed: int) -> None:
        """Make `env`, and `retry_env` if the settings ask for retries."""
        game, own = self.game, self.settings
        self.env = SelfPlayEnv(game, own, seed, self.opponents, own.num_envs)
        if own.retries:
            retry_seed = derive_seed("spare", seed)
            self.retry_env = SelfPlayEnv(game, own, retry_seed, self.opponents, own.num_envs * own.retries)

    def set_opponents(self, agents: list[Any]) -> None:
        self.opponents = agents
        if hasattr(self, "env"):
            self.env.set_opponents(agents)

    def start_learning_rate_schedule(self) -> None:
        """Let the model's learning rate fall from the setting to 0."""
        first = self.settings.learning_rate
        self.model.lr_schedule = lambda remaining: first * remaining
        self._known_learning_rate: Any = self.model.learning_rate

    def scheduled_learning_rate(self, remaining: float) -> float:
        """`remaining` is the part of the run that is left. A rate that a callback has set replaces the schedule."""
        model = self.model
        model._current_progress_remaining = remaining
        if model.learning_rate is not self._known_learning_rate:
            self._known_learning_rate = model.learning_rate
            model._setup_lr_schedule()
        return model.lr_schedule(remaining)


class NoLearn:
    """For an SB3 model whose games are played by its learner. Its own environment has only random opponents."""

    def learn(self, *arguments: Any, **keywords: Any) -> Any:
        raise ValueError(
            "this model learns by self-play inside train(), and its learn() would train against random play; "
            "to go on in SB3, load the run's model.zip with an environment from make_vec"
        )

    def _excluded_save_params(self) -> list[str]:
        inherited = super()._excluded_save_params()  # type: ignore[misc]
        return [*inherited, "lr_schedule", "_last_obs", "_last_episode_starts"]
