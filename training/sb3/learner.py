"""What the built-in learners share: each trains an SB3 model, shows it to callbacks, and leaves it in `model.zip`."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger

from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.runs import MODEL, storage
from railgym.agents.sb3.weights import export_weights
from railgym.envs.core.rng import derive_seed
from railgym.envs.registry import load_game
from railgym.training.settings import Settings
from railgym.utils import files
from railgym.utils.arrays import Array
from railgym.utils.memory import check_memory


class SB3Learner:
    """It has all the methods of a learner but `update`. A subclass names its `settings_class` and makes `self.model`.

    It has the checked `settings`, and `game`, `options`, `num_players`, `num_actions` and `observation_size`.

    Args:
        game: As for a `Learner`.
        options: As for a `Learner`.
        seed: As for a `Learner`.
        settings: As for a `Learner`.
        device: As for a `Learner`.
        callback: An SB3 callback, a list of them, or None.
    """

    settings_class: ClassVar[type[Settings]]
    model: Any

    def __init__(
        self, game: str, options: dict[str, Any], seed: int, settings: dict[str, Any], device: str, callback: Any
    ) -> None:
        self._rules = rules = load_game(game, **options)
        self.game, self.options, self.seed = game, rules.options, seed
        self.num_players, self.num_actions = rules.num_players, rules.num_actions
        self.observation_size = rules.layout.size
        self.settings: Any = self.settings_class().changed(settings)
        self.device = device
        self._callbacks, self.has_callbacks = callback, callback is not None

    @classmethod
    def check_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return cls.settings_class().changed(settings).to_dict()

    def parts(self) -> dict[str, Any]:
        """All that has a `state_dict` and must be restored to carry on."""
        return {"policy": self.model.policy, "optimizer": self.model.policy.optimizer}

    def state_dict(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self.parts().items()}
        state["optimizer"]["param_groups"] = _without_numpy(state["optimizer"]["param_groups"])
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(state[name])

    def agent_state_dict(self) -> dict[str, Any]:
        return self.model.policy.state_dict()

    def load_agent_state_dict(self, state: dict[str, Any]) -> None:
        self.model.policy.load_state_dict(state)

    def agent(self) -> TrainedAgent:
        try:
            agent: TrainedAgent = export_weights(self.model.policy, self._rules)
        except ValueError as error:
            agent = TorchPolicyAgent(self.model.policy, None, str(error))
        agent.trained_for, agent.temperature = self._rules, self.model.railgym_temperature
        return agent

    def save(self, folder: Path) -> None:
        archive = io.BytesIO()
        self.model.save(archive)
        with files.atomic_write(folder / MODEL) as file:
            file.write(archive.getvalue())

    def on_training_start(self, logger: Logger, steps: int, total_steps: int | None) -> None:
        model, total_steps = self.model, total_steps or 2**62
        model.num_timesteps = steps
        model.set_logger(logger)
        _, self.callback = model._setup_learn(total_steps - steps, self._callbacks, reset_num_timesteps=False)
        given = {"self": model, "total_timesteps": total_steps, "reset_num_timesteps": steps == 0}
        self.callback.on_training_start(given, {})

    def on_training_end(self) -> None:
        self.callback.on_training_end()

    def set_schedule(self, schedule: Callable[[float], float]) -> None:
        """Set the policy's learning rate.

        Args:
            schedule: A function of the part of the run that is left.
        """
        self.model.lr_schedule = schedule
        self._known_learning_rate = self.model.learning_rate

    def scheduled_learning_rate(self, remaining: float) -> float:
        """The present rate. One that a callback has set replaces ours.

        Args:
            remaining: The part of the run that is left.
        """
        model = self.model
        model._current_progress_remaining = remaining
        if model.learning_rate is not self._known_learning_rate:
            rate = model.learning_rate
            self.set_schedule(rate if callable(rate) else lambda _: rate)
        return float(model.lr_schedule(remaining))

    def count_updates(self, updates: int) -> None:
        """Keep SB3's `train/n_updates` up to date.

        Args:
            updates: How many were just made.
        """
        self.model._n_updates += int(updates)
        self.model.logger.record("train/n_updates", self.model._n_updates, exclude="tensorboard")

    def seed_for(self, purpose: str) -> int:
        """A seed of its own for each purpose, which follows from the run's.

        Args:
            purpose: Any name.
        """
        return derive_seed(purpose, self.seed)

    def check_memory(self, bytes_needed: float, advice: str) -> None:
        """Raise a ValueError if the machine has too little memory.

        Args:
            bytes_needed: An estimate for the whole run.
            advice: What the message tells the user to lower.
        """
        check_memory("training", bytes_needed, advice)

    def save_agent(self, agent: Any, folder: Path) -> None:
        """Like `agents.save`, but it replaces the agent that the folder has.

        Args:
            agent: A network or a planner.
            folder: Where to store it.
        """
        storage.write(agent, folder)

    def tensor(self, array: Array) -> torch.Tensor:
        """An array as a tensor on the learner's device.

        Args:
            array: A NumPy array.
        """
        return torch.from_numpy(array).to(self.device)


def _without_numpy(value: Any) -> Any:
    """A checkpoint cannot hold NumPy's numbers, which a user may give to an optimiser."""
    if isinstance(value, dict):
        return {key: _without_numpy(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value
