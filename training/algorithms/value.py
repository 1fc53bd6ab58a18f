"""Fitted value iteration by self-play, with planning, and the planner distilled into an SB3 policy.

A network values afterstates for every seat. Planning the next turn against it, with the exact odds, gives both the
moves to play and a target with hardly any noise in it. No solved table is used.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from railgym.agents.networks.mlp import Layers
from railgym.agents.planning.planner import Planner, expected_values, make_turn_model, network_values, plan
from railgym.agents.planning.turns import first_indices
from railgym.agents.runs import storage
from railgym.envs.adapters.batch import MAX_GAMES, Batch
from railgym.envs.adapters.players import Decisions
from railgym.envs.adapters.sb3_vec import RailVecEnv
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.seats import from_mover
from railgym.training.algorithms.distillation import BATCH_SIZE, Distiller, warm_up_and_decay
from railgym.training.algorithms.sb3_learner import SB3Learner
from railgym.training.settings import Settings, setting
from railgym.utils.arrays import Array
from railgym.utils.memory import GIGABYTE, check_memory

PLANNER = "planner"  # the subfolder of a run that holds the value network


@dataclass(frozen=True)
class ValueSettings(Settings):
    num_envs: int = setting(256, 1, 100_000)
    layers: tuple[int, ...] = setting((128, 128), 1, 2048)
    learning_rate: float = setting(3e-3, 0, 1)
    exploration: float = setting(0.05, 0, 1)
    samples: int = setting(3, 1, 64)
    value_updates: int = setting(1, 1, 10_000)
    policy_updates: int = setting(3, 0, 10_000)
    policy_layers: tuple[int, ...] = setting((128, 128), 1, 2048)
    policy_learning_rate: float = setting(4e-3, 0, 1)


class AfterstateGames:
    """Games of self-play that move a whole turn at a time, from one afterstate to the next."""

    def __init__(self, game: Game, settings: ValueSettings, seed: int) -> None:
        self.model, self.settings = make_turn_model(game), settings
        self._deals = Batch(game, settings.num_envs, seed)
        self._generator = np.random.default_rng(seed)
        self.afterstates = self._deals.states.copy()
        self.ended = np.zeros(settings.num_envs, bool)  # by the last step
        self.simulator_calls = 0

    def step(self, layers: Layers) -> Array:
        """Plan and play the next turn of every game. Returns the values by seat that the plans give the afterstates."""
        model, generator, samples = self.model, self._generator, self.settings.samples
        revealed = model.reveal(self.afterstates, samples, generator.random(len(self.afterstates)))
        expansion = model.expand(revealed.states, samples, generator.random(len(revealed.states)))
        values = network_values(model, layers, expansion.afterstates)
        targets = expected_values(revealed, model.back_up(expansion, values)[1])
        self.simulator_calls += len(values)

        reached = model.play(expansion, values, generator.bit_generator.random_raw(len(revealed.states)))
        first, counts = first_indices(expansion.rows), np.bincount(expansion.rows)
        explores = generator.random(len(reached)) < self.settings.exploration
        reached = np.where(explores, first + generator.integers(counts), reached)
        reached = reached[first_indices(revealed.rows)]
        self.afterstates = expansion.afterstates.take(reached)
        self._restart_ended(values[reached])
        return targets

    def _restart_ended(self, values: Array) -> None:
        """A game whose winner is certain has nothing more to teach."""
        turns = min(self.model.game.options["max_turns"], 1000)
        states = self.afterstates
        self.ended = (states["points_left"] == 0) | (values.max(axis=1) == 1) | (states["turn"] >= turns)
        ended = np.flatnonzero(self.ended)
        self._deals.reset_rows(ended)
        states[ended] = self._deals.states[ended]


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
        super().__init__(game, options, settings, device, callback)
        own = self.settings
        if self.game.options["reward"] != "win":
            raise ValueError(f"the algorithm value learns only the 'win' reward, not {self.game.options['reward']!r}")
        draws = min(own.samples, len(self.game.tiles))
        per_game = 32 * draws * 256 + 12 * sum(own.layers)  # its afterstates, and its activations
        check_memory("training", GIGABYTE + own.num_envs * per_game, "lower num_envs, samples or layers")
        self.games = AfterstateGames(self.game, own, derive_seed("values", seed))
        self.distiller = Distiller(self.game, self._teach, own.policy_layers, seed, device)
        self.model = self.distiller.model
        self.set_schedule(lambda remaining: own.policy_learning_rate * warm_up_and_decay(1 - remaining))
        self.steps_per_update = own.value_updates * own.num_envs + (BATCH_SIZE if own.policy_updates else 0)
        if callback is not None:  # it is called once an update, and takes num_envs for the steps between two calls
            self.model.env = RailVecEnv(self.game, min(self.steps_per_update, MAX_GAMES), seat=0, seed=seed)
        widths = [self.games.model.num_features, *own.layers, self.game.max_players]
        self.linears = [nn.Linear(inputs, outputs) for inputs, outputs in zip(widths, widths[1:])]
        nn.init.zeros_(self.linears[-1].weight)  # so that it starts at the prior
        self.network = nn.Sequential(*[part for linear in self.linears for part in (linear, nn.ReLU())][:-1]).to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.games.step(self.layers())  # any compiling is not training time
        self.distiller.play_and_label(follow_teacher=1)

    def layers(self) -> Layers:
        """On the CPU these arrays are the network's own memory, so they cost nothing."""
        return [(part.weight.detach().cpu().numpy(), part.bias.detach().cpu().numpy()) for part in self.linears]

    def _teach(self, decisions: Decisions) -> Array:
        return plan(self.games.model, self.layers(), decisions.states, depth=0)[0]

    def update(self, fraction_done: float) -> dict[str, Any]:
        own, calls = self.settings, self.games.simulator_calls
        self.optimizer.param_groups[0]["lr"] = own.learning_rate * (1 - fraction_done)
        self.callback.on_rollout_start()
        ended = []
        for _ in range(own.value_updates):
            figures = self.learn_values(self.games)
            ended.append(self.games.ended)
        if own.policy_updates:
            ended.append(self.distiller.play_and_label(follow_teacher=1 - fraction_done))
        self.model.num_timesteps += self.steps_per_update
        counts = {"steps": self.steps_per_update, "simulator_calls": self.games.simulator_calls - calls}
        if self._callbacks is not None and not self._show_step(np.concatenate(ended)):
            return figures | counts | {"finished": True}
        self.callback.on_rollout_end()
        for _ in range(own.policy_updates):
            figures |= self.distiller.learn(self.scheduled_learning_rate(1 - fraction_done), fraction_done)
        self.count_updates(own.policy_updates)
        return figures | counts

    def _show_step(self, dones: Array) -> bool:
        """Returns whether the callbacks want to go on."""
        self.callback.update_locals({"dones": dones, "infos": [{} for _ in dones]})
        return self.callback.on_step()

    def learn_values(self, games: AfterstateGames) -> dict[str, float]:
        """One gradient step towards the planned values, as a cross-entropy between shares of the win."""
        afterstates, players = games.afterstates, games.model.game.num_players
        rewards = from_mover(games.step(self.layers()), afterstates["player"])
        shares = ((rewards * (players - 1) + 1) / players).clip(0, 1).astype(np.float32)
        features, priors, targets = map(self.tensor, (*games.model.encode(afterstates), shares))
        log_shares = (priors + self.network(features))[:, :players].log_softmax(dim=1)
        self.optimizer.zero_grad()
        (-(targets * log_shares).sum(dim=1).mean()).backward()
        self.optimizer.step()
        return {"value_loss": (log_shares.detach().clamp(min=-30).exp() - targets).square().mean().item()}

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"values": self.network, "values_optimizer": self.optimizer}

    def agent_state_dict(self) -> dict[str, Any]:
        return {name: self.parts()[name].state_dict() for name in ("policy", "values")}

    def load_agent_state_dict(self, state: dict[str, Any]) -> None:
        for name, weights in state.items():
            self.parts()[name].load_state_dict(weights)

    def save(self, folder: Path) -> None:
        super().save(folder)
        record = {"algorithm": "value", "method": "self-play"}
        storage.write(Planner(self.game, self.layers(), record), folder / PLANNER)
