"""What the built-in learners share: each trains an SB3 model, which it leaves in `model.zip`."""

import io
from pathlib import Path
from typing import Any, ClassVar

import torch
from stable_baselines3.common.logger import Logger

from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.runs import MODEL
from railgym.agents.sb3.weights import export_weights
from railgym.envs.registry import load_game
from railgym.training.settings import Settings
from railgym.utils import files
from railgym.utils.arrays import Array


class SB3Learner:
    settings_class: ClassVar[type[Settings]]
    model: Any

    def __init__(self, game: str, options: dict[str, Any], settings: dict[str, Any], device: str) -> None:
        self.game = load_game(game, **options)
        self.settings: Any = self.settings_class().changed(settings)
        self.device = device

    @classmethod
    def check_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return cls.settings_class().changed(settings).to_dict()

    def parts(self) -> dict[str, Any]:
        """All that has a `state_dict` and must be restored to carry on."""
        return {"policy": self.model.policy, "optimizer": self.model.policy.optimizer}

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
        self.model.num_timesteps = steps

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)
