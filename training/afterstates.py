"""Self-play by planning, for learners that know the rules' exact odds."""

from typing import Any

import numpy as np

from railgym.agents.base import check_temperature
from railgym.agents.networks.mlp import Layers
from railgym.agents.planning.planner import ALL, Planner, expected_values, make_turn_model, network_values
from railgym.agents.planning.turns import first_indices
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.rewards import win_share
from railgym.envs.core.rng import check_seed
from railgym.envs.core.seats import from_mover
from railgym.envs.registry import load_game
from railgym.training.counting import Count, add_to
from railgym.utils.arrays import Array
from railgym.utils.validation import check_float, check_int


class AfterstateEnv:
    """Games that move a whole turn at a time, as a value network plans them. Each position tried is a simulator call.

    The network is given as `layers`: a list of (weight, bias) arrays as in torch, with ReLU between them. It maps
    `num_features` to `num_outputs` numbers, which are added to the `priors`. The softmax of the first `num_players`
    sums is each seat's share of the win, the mover's first.

    Args:
        game: "choo_choo" or "wagon_dice".
        num_games: How many games to play side by side.
        seed: Fixes the dice. With None they are different each time.
        samples: How many hidden tiles are tried for each target in Choo Choo.
        exploration: The chance that a turn ends in a random one of its possible ways.
        temperature: In Choo Choo with three or more players, each mover samples from the softmax of its action values
            divided by this, and the values foresee that. Elsewhere, and at 0, it plays its best. The attribute
            `temperature` says which holds.
        **options: The game's rule options.

    Attributes:
        num_players: The number of seats in each game.
        num_features: The number of the network's inputs.
        num_outputs: The number of its outputs.
        temperature: The one at which the movers really sample.
    """

    def __init__(
        self,
        game: str,
        num_games: int,
        *,
        seed: int | None = None,
        samples: int = 3,
        exploration: float = 0.05,
        temperature: float = 0.0,
        **options: Any,
    ) -> None:
        self._game, seed = load_game(game, **options), check_seed(seed)
        self._model = make_turn_model(self._game, check_temperature(temperature))
        self._deals, self.temperature = Batch(self._game, num_games, seed), self._model.temperature
        self._samples = check_int("samples", samples, 1, ALL)
        self._exploration = check_float("exploration", exploration, 0, 1)
        self._generator, self._count = np.random.default_rng(seed), Count()
        self._afterstates = self._deals.states.copy()
        self.num_features, self.num_outputs = self._model.num_features, self._game.max_players
        self.num_players = self._game.num_players

    @property
    def simulator_calls(self) -> int:
        """The positions that it has valued."""
        return self._count.simulator_calls

    def observe(self) -> tuple[Array, Array]:
        """The features and the priors of the games' afterstates."""
        return self._model.encode(self._afterstates)

    def step(self, layers: Layers) -> Array:
        """Plan and play the next turn of every game.

        Args:
            layers: The value network.

        Returns:
            The shares of the win that the plans give the afterstates that were observed, the mover's first.
        """
        model, generator, samples = self._model, self._generator, self._samples
        revealed = model.reveal(self._afterstates, samples, generator.random(len(self._afterstates)))
        expansion = model.expand(revealed.states, samples, generator.random(len(revealed.states)))
        values = self._values(layers, expansion.afterstates)
        rewards = from_mover(
            expected_values(revealed, model.back_up(expansion, values)[1]), self._afterstates["player"]
        )
        shares = win_share(rewards, self.num_players).astype(np.float32)

        reached = model.play(expansion, values, generator.bit_generator.random_raw(len(revealed.states)))
        first, counts = first_indices(expansion.rows), np.bincount(expansion.rows)
        explores = generator.random(len(reached)) < self._exploration
        reached = np.where(explores, first + generator.integers(counts), reached)
        reached = reached[first_indices(revealed.rows)]
        self._afterstates = expansion.afterstates.take(reached)
        self._restart_ended(values[reached])
        return shares

    def action_values(self, layers: Layers, batch: Batch) -> Array:
        """Plan the present turn in other games. Returns each action's "win" reward, or -inf if it is illegal.

        The values include the slight taste for points by which the planner tells near ties apart.

        Args:
            layers: The value network.
            batch: Live games under the same rules, such as the `batch` of a `SelfPlayEnv`.
        """
        if (batch.game.name, batch.game.play_options) != (self._game.name, self._game.play_options):
            raise ValueError(f"the batch plays {batch.game}, not {self._game}")
        expansion = self._model.expand(batch.states, ALL, np.full(batch.num_games, 0.5))
        return self._model.back_up(expansion, self._values(layers, expansion.afterstates))[0]

    def planner(self, layers: Layers) -> Planner:
        """The network with look-ahead, as an agent that `agents.save` can store.

        Args:
            layers: The value network, which is copied.
        """
        return Planner(
            self._game, [(weight.copy(), bias.copy()) for weight, bias in layers], temperature=self.temperature
        )

    def _values(self, layers: Layers, afterstates: Array) -> Array:
        add_to(self._count, 0, len(afterstates))
        return network_values(self._model, layers, afterstates)

    def _restart_ended(self, values: Array) -> None:
        """A game whose winner is certain has nothing more to teach."""
        turns, states = min(self._game.options["max_turns"], 1000), self._afterstates
        rows = np.flatnonzero((states["points_left"] == 0) | (values.max(axis=1) == 1) | (states["turn"] >= turns))
        self._deals.reset_rows(rows)
        states[rows] = self._deals.states[rows]
