"""Fitted value iteration by self-play, with planning, and the planner distilled into an SB3 policy.

A network values afterstates for every seat. Planning the next turn against it, with the exact odds, gives both the
moves to play and a target with hardly any noise in it. No solved table is used.

Where ties between moves decide among the other players, every mover samples, in the plans as in play. So the values
foresee how ties are broken.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from railgym import envs
from railgym.training import AfterstateEnv, SelfPlayEnv, Settings, setting
from railgym.training.algorithms.distillation import BATCH_SIZE, Distiller, warm_up_and_decay
from railgym.training.sb3 import Muon, ReplayBuffer, SB3Learner

PLANNER = "planner"  # the subfolder of a run that holds the value network
KEPT_TURNS = 32  # of each planned game, in the replay buffer


@dataclass(frozen=True)
class ValueSettings(Settings):
    num_envs: int = setting(256, 1, 100_000, "The number of planned games. Each gives one sample to a gradient step")
    layers: tuple[int, ...] = setting((128, 128), 1, 2048, "The widths of the value network's hidden ReLU layers")
    learning_rate: float = setting(3e-3, 0, 1, "The value network's learning rate at the start. It falls to 0")
    exploration: float = setting(0.15, 0, 1, "The chance of a random move, or of a random ending of a planned turn")
    temperature: float = setting(0.03, 0, 1000, "Where ties matter, moves are drawn by softmax(value / this)")
    samples: int = setting(3, 1, 64, "How many hidden tiles are tried for each target in Choo Choo")
    value_updates: int = setting(2, 1, 10_000, "The planned turns of each game for every 512 steps")
    reuse: int = setting(3, 1, 100, "The gradient steps of the value network for each of those turns")
    muon: float = setting(8.0, 0, 1000, "Above 0, Muon trains the hidden layers, at this many times the learning rates")
    policy_updates: int = setting(3, 0, 10_000, "The gradient steps of the policy for every 512 steps")
    policy_layers: tuple[int, ...] = setting((128, 128), 1, 2048, "The widths of the policy's hidden layers")
    policy_learning_rate: float = setting(4e-3, 0, 1, "The policy's highest learning rate")


class ValueLearner(SB3Learner):
    settings_class = ValueSettings
    defaults = ValueSettings().to_dict()

    def __init__(
        self,
        *,
        game: str,
        options: dict[str, Any],
        seed: int,
        settings: dict[str, Any],
        device: str,
        callback: Any = None,
    ) -> None:
        super().__init__(game, options, seed, settings, device, callback)
        own = self.settings
        if self.options["reward"] != "win":
            raise ValueError(f"the algorithm value learns only the 'win' reward, not {self.options['reward']!r}")
        spaces = envs.make_vec(game, BATCH_SIZE, seat=0, seed=seed, **options)  # a callback reads its num_envs
        draws = min(own.samples, len(spaces.tiles))
        per_game = 32 * draws * 256 + KEPT_TURNS * 1300 + 12 * sum(own.layers)  # afterstates, memory and activations
        self.check_memory(2**30 + own.num_envs * per_game, "lower num_envs, samples or layers")
        planning = {"samples": own.samples, "exploration": own.exploration, "temperature": own.temperature}
        self.games = AfterstateEnv(game, own.num_envs, seed=self.seed_for("values"), **planning, **options)
        self.memory, temperature = ReplayBuffer(KEPT_TURNS * own.num_envs), self.games.temperature
        students_games = SelfPlayEnv(game, BATCH_SIZE, seed=self.seed_for("student"), **options)
        self.distiller = Distiller(spaces, students_games, self._teach, own.policy_layers, seed, device, temperature)
        self.model = self.distiller.model
        self.set_schedule(lambda remaining: own.policy_learning_rate * warm_up_and_decay(1 - remaining))
        widths = [self.games.num_features, *own.layers, self.games.num_outputs]
        self.linears = [nn.Linear(inputs, outputs) for inputs, outputs in zip(widths, widths[1:])]
        nn.init.zeros_(self.linears[-1].weight)  # so that it starts at the prior
        self.network = nn.Sequential(*[part for linear in self.linears for part in (linear, nn.ReLU())][:-1]).to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.muon = Muon(self.linears[:-1])
        self.games.step(self.layers())  # any compiling is not training time
        self.distiller.label()

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """On the CPU these arrays are the network's own memory, so they cost nothing."""
        return [(part.weight.detach().cpu().numpy(), part.bias.detach().cpu().numpy()) for part in self.linears]

    def _teach(self, batch: Any) -> np.ndarray:
        return self.games.action_values(self.layers(), batch)

    def update(self, fraction_done: float) -> dict[str, Any]:
        """The steps are the policy's own moves. All the planning is simulator calls."""
        own = self.settings
        self.callback.on_rollout_start()
        for _ in range(own.value_updates):
            figures = self.learn_values(own.learning_rate * (1 - fraction_done))
        ended = self.distiller.label_and_play(1 - fraction_done, own.exploration)
        self.model.num_timesteps += BATCH_SIZE
        self.callback.update_locals({"dones": ended, "infos": [{} for _ in ended]})
        if not self.callback.on_step():
            return figures | {"finished": True}
        self.callback.on_rollout_end()
        for _ in range(own.policy_updates):
            figures |= self.distiller.learn(self.scheduled_learning_rate(1 - fraction_done), own.muon, fraction_done)
        self.count_updates(own.policy_updates)
        return figures

    def learn_values(self, learning_rate: float) -> dict[str, Any]:
        """Plan a turn in each game. Then learn from the latest plans, by a cross-entropy between shares of the win."""
        own = self.settings
        self.memory.add([self.tensor(array) for array in (*self.games.observe(), self.games.step(self.layers()))])
        self.optimizer.param_groups[0]["lr"] = learning_rate
        for _ in range(own.reuse):
            features, priors, targets = self.memory.sample(own.num_envs)
            log_shares = (priors + self.network(features))[:, : self.num_players].log_softmax(dim=1)
            self.optimizer.zero_grad()
            (-(targets * log_shares).sum(dim=1).mean()).backward()
            if own.muon:
                self.muon.step_at(own.muon * learning_rate)
            self.optimizer.step()
        return {"value_loss": (log_shares.detach().clamp(min=-30).exp() - targets).square().mean().item()}

    def parts(self) -> dict[str, Any]:
        parts = super().parts() | {"values": self.network, "values_optimizer": self.optimizer}
        return parts | {"muon": self.distiller.muon, "values_muon": self.muon} if self.settings.muon else parts

    def agent_state_dict(self) -> dict[str, Any]:
        return {name: self.parts()[name].state_dict() for name in ("policy", "values")}

    def load_agent_state_dict(self, state: dict[str, Any]) -> None:
        for name, weights in state.items():
            self.parts()[name].load_state_dict(weights)

    def save(self, folder: Path) -> None:
        super().save(folder)
        planner = self.games.planner(self.layers())
        planner.record = {"algorithm": "value", "method": "self-play"}
        self.save_agent(planner, folder / PLANNER)
