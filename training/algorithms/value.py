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

    def __init__(self, *, callback: Any = None, **run: Any) -> None:
        super().__init__(callback=callback, **run)
        game, options, seed, device, settings = self.game, self.options, self.seed, self.device, self.settings
        if self.options["reward"] != "win":
            raise ValueError(f"the algorithm value learns only the 'win' reward, not {self.options['reward']!r}")
        students_games = SelfPlayEnv(game, BATCH_SIZE, seed=self.seed_for("student"), **options)
        draws = min(settings.samples, len(students_games.batch.tiles))
        per_game = 32 * draws * 256 + KEPT_TURNS * 1300 + 12 * sum(settings.layers)  # afterstates, memory, activations
        self.check_memory(2**30 + settings.num_envs * per_game, "lower num_envs, samples or layers")
        planning = {name: getattr(settings, name) for name in ("samples", "exploration", "temperature")}
        self.games = AfterstateEnv(game, settings.num_envs, seed=self.seed_for("values"), **planning, **options)
        self.memory, layers = ReplayBuffer(KEPT_TURNS * settings.num_envs), settings.policy_layers
        self.distiller = Distiller(students_games, self._teach, layers, seed, device, self.games.temperature)
        self.model = self.distiller.model
        self.model.lr_schedule = lambda remaining: settings.policy_learning_rate * warm_up_and_decay(1 - remaining)
        widths = [self.games.num_features, *settings.layers, self.games.num_outputs]
        self.linears = [nn.Linear(inputs, outputs) for inputs, outputs in zip(widths, widths[1:])]
        nn.init.zeros_(self.linears[-1].weight)  # so that it starts at the prior
        self.network = nn.Sequential(*[part for linear in self.linears for part in (linear, nn.ReLU())][:-1]).to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.muon = Muon(self.linears[:-1])
        self.parts = {"policy": self.model.policy, "optimizer": self.model.policy.optimizer}
        self.parts |= {"values": self.network, "values_optimizer": self.optimizer}
        if settings.muon:
            self.parts |= {"muon": self.distiller.muon, "values_muon": self.muon}
        self.games.step(self.layers())  # any compiling is not training time
        self.distiller.label()

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """On the CPU these arrays are the network's own memory, so they cost nothing."""
        return [(part.weight.detach().cpu().numpy(), part.bias.detach().cpu().numpy()) for part in self.linears]

    def _teach(self, batch: Any) -> np.ndarray:
        return self.games.action_values(self.layers(), batch)

    def make_env(self) -> SelfPlayEnv:
        return self.distiller.games

    def play_and_learn(self, remaining: float) -> None:
        """The steps are the policy's own moves. All the planning is simulator calls."""
        settings = self.settings
        self.callback.on_rollout_start()
        for _ in range(settings.value_updates):
            self.learn_values(settings.learning_rate * remaining)
        self.step(self.distiller.label_and_choose(remaining, settings.exploration))
        self.callback.on_rollout_end()
        for _ in range(settings.policy_updates):
            for name, value in self.distiller.learn(self.learning_rate(), settings.muon, 1 - remaining).items():
                self.figures[name] = [value]

    def learn_values(self, learning_rate: float) -> None:
        """Plan a turn in each game. Then learn from the latest plans, by a cross-entropy between shares of the win."""
        settings = self.settings
        self.memory.add([self.tensor(array) for array in (*self.games.observe(), self.games.step(self.layers()))])
        self.optimizer.param_groups[0]["lr"] = learning_rate
        for _ in range(settings.reuse):
            features, priors, targets = self.memory.sample(settings.num_envs)
            log_shares = (priors + self.network(features))[:, : self.num_players].log_softmax(dim=1)
            self.optimizer.zero_grad()
            (-(targets * log_shares).sum(dim=1).mean()).backward()
            if settings.muon:
                self.muon.step_at(settings.muon * learning_rate)
            self.optimizer.step()
        self.figures["value_loss"] = [(log_shares.detach().clamp(min=-30).exp() - targets).square().mean().item()]

    def agent_state_dict(self) -> dict[str, Any]:
        return {name: self.parts[name].state_dict() for name in ("policy", "values")}

    def load_agent_state_dict(self, state: dict[str, Any]) -> None:
        for name, weights in state.items():
            self.parts[name].load_state_dict(weights)

    def save(self, folder: Path) -> None:
        super().save(folder)
        planner = self.games.planner(self.layers())
        planner.record = {"algorithm": "value", "method": "self-play"}
        self.save_agent(planner, folder / PLANNER)
