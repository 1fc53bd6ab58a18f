"""The games that a learner trains on, and the count of its steps. It plays every seat, except against opponents."""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from railgym.agents.base import check_temperature
from railgym.agents.networks import Layers, encoder_for, make_encoder
from railgym.agents.planning import planner as planning
from railgym.envs.adapters.batch import MAX_GAMES, Batch
from railgym.envs.adapters.opponents import LEARNER, Opponent, ask_opponent, play_agents
from railgym.envs.adapters.single_agent import load_opponent, rules_against
from railgym.envs.core.game import FINISHED, LIVE, TRUNCATED, Array, load_game, margin_reward, win_share
from railgym.training.gae import from_mover
from railgym.utils import as_list, check_float, check_int, check_list, check_mapping, check_seed, derive_seed


class _Counted(threading.local):
    """What the environments of this thread have done since the trainer last asked."""

    steps = simulator_calls = 0


_counted = _Counted()


def take_counts() -> tuple[int, int]:
    """The steps and the simulator calls since the last call."""
    counts = _counted.steps, _counted.simulator_calls
    _counted.steps = _counted.simulator_calls = 0
    return counts


MAX_RESTARTS = 2000  # of a game that keeps ending without a choice
REWARDS = ("win", "margin", "points", "turn_cost")


class SelfPlayEnv:
    """Many games that always wait at a real choice of the learner's. Forced moves are played for it.

    A game that ends starts again within the same step. An illegal action raises a ValueError.

    The encoder's features leave out what cannot matter for the score, so two positions with equal features may still
    have different masks.

    Attributes:
        num_games: How many games it holds.
        num_players: The number of seats in each.
        num_features: The number of inputs for a network.
        num_actions: The number of its outputs.
        game: The name of the game.
        options: Its rule options.
        steps: The real choices that the learner has made.
        simulator_calls: The steps, and all the moves that the learner has tried in branches.
        batch: The batch underneath, for asking an agent or reading positions. Do not step it yourself.

    Args:
        game: "choo_choo" or "wagon_dice".
        num_games: How many games to play side by side, at most 1,000,000.
        seed: Fixes the dice and the seats. With None they are different each time.
        encoded: Use the features, masks and actions of railgym's symmetry encoder, and not the game's own.
            True means "symmetric-v0". "symmetric-v1" adds the gaps between the scores in Choo Choo.
        rewards: Weights for "win", "margin" and "points", and a "turn_cost" that every seat pays for each turn.
            The default is the game's own `reward`.
        opponents: Agents, their names or SB3 models. Against them the learner has one seat, which is drawn for each
            game. Options that you do not give are those that they were trained for.
        opponent_share: The part of the games that is played against `opponents`.
        pool_share: The part of the other games that is played against the `pool` of `set_opponents`.
        **options: The game's rule options.
    """

    def __init__(
        self,
        game: str,
        num_games: int,
        *,
        seed: int | None = None,
        encoded: bool | str = False,
        rewards: Mapping[str, float] | None = None,
        opponents: Sequence[Any] = (),
        opponent_share: float = 1.0,
        pool_share: float = 0.25,
        **options: Any,
    ) -> None:
        self._game, self._seed = rules_against(game, opponents, options), check_seed(seed)
        self.game, self.options, self.encoded = game, self._game.options, encoded
        self._encoder = make_encoder(encoder_for(encoded), self._game)
        given = {self._game.options["reward"]: 1} if rewards is None else check_mapping("rewards", rewards, (), REWARDS)
        self._weights = {name: check_float(f"the weight {name}", given.get(name, 0), 0, 100) for name in REWARDS}
        self._opponent_share = check_float("opponent_share", opponent_share, 0, 1)
        self._pool_share = check_float("pool_share", pool_share, 0, 1)
        self.batch = Batch(self._game, num_games, self._seed, autoreset=False)
        self.num_games, self.num_players = self.batch.num_games, self._game.num_players
        self.num_features, self.num_actions = self._encoder.num_features, self._encoder.num_outputs
        self._rows = np.arange(self.num_games, dtype=np.int64)
        self._seating = np.full((self.num_games, self.num_players), LEARNER)  # or an index into opponents + pool
        self._generator = np.random.default_rng(derive_seed("tables", self._seed))
        self.steps = self.simulator_calls = 0
        self._trunk = self  # of a branch, the environment whose counts it adds to
        self._branch: SelfPlayEnv | None = None
        self.ended_rows, self.finals = self._rows[:0], self.batch.states[:0]  # of the last step, for the logs
        self._observed: tuple[Array, Array] | None = None  # the game's own masks, and the encoder's order
        self.set_opponents(opponents)
        self._restart(self._rows)

    def set_opponents(self, opponents: Sequence[Any], pool: Sequence[Any] = ()) -> None:
        """Change who the learner meets. A game that is under way keeps its seating.

        Args:
            opponents: Agents, their names or SB3 models. They play this environment's rules.
            pool: More of them, such as the learner's past selves, with a share of their own.
        """
        self._opponents, self._pool = self._as_players("opponents", opponents), self._as_players("pool", pool)
        self._seating[self._seating >= len(self._opponents + self._pool)] = LEARNER

    def observe(self, final: bool = False) -> tuple[Array, Array, Array]:
        """The features, the masks and the seats to move.

        Args:
            final: Show the games that the last step has ended as they ended, and not the new ones in their slots.
        """
        states = self._final_states() if final else self.batch.states
        features, masks = self._game.observe(states)
        if self.encoded:
            features, order = self._encoder.encode(features)
            if not final:
                self._observed = masks, order
            legal, masks = np.nonzero(masks), np.zeros((self.num_games, self.num_actions), bool)
            masks[legal[0], order[legal]] = True
        return features, masks, states["player"].astype(np.int64)

    def scores(self, final: bool = False) -> Array:
        """The points, by game and seat.

        Args:
            final: As for `observe`.
        """
        return self._game.scores(self._final_states() if final else self.batch.states)

    def step(self, actions: Any, active: Any = None) -> tuple[Array, Array, Array]:
        """Make one choice in each game. Returns the rewards by game and seat, `terminated` and `truncated`.

        Args:
            actions: One legal action for each game.
            active: A bool for each game. Only the games where it is true are stepped. With None, all are.
        """
        states = self.batch.states
        moving = states["status"] == LIVE
        if active is not None:
            moving &= self.batch.check_active(active)
        actions = self._game_actions(actions, moving) if self.encoded else actions
        self.batch.check_actions(actions, moving, strict=True)
        rewards = self._play(actions, moving)
        self._observed, moves, is_branch = None, int(moving.sum()), self._trunk is not self
        for counts in (self._trunk, _counted):
            counts.steps += 0 if is_branch else moves
            counts.simulator_calls += moves
        terminated, truncated = moving & (states["status"] == FINISHED), moving & (states["status"] == TRUNCATED)
        if not is_branch:
            self.ended_rows = np.flatnonzero(terminated | truncated)
            self.finals = states.take(self.ended_rows)
            self._restart(self.ended_rows)
        return rewards, terminated, truncated

    def branch(self, copies: int = 1) -> "SelfPlayEnv":
        """A copy of the games with other dice, for trying moves. Each move in it is a simulator call, and no step.

        A game that ends there stays as it ended. The next call of `branch` resets the same copy. For a
        `choose(env)` opponent, each row is a new game that begins at this position.

        Args:
            copies: How often the games are repeated. Game `i` is then in the rows `i`, `i + num_games`, and so on.
        """
        size = self.num_games * check_int("copies", copies, 1, MAX_GAMES // self.num_games)
        if self._branch is None or self._branch.num_games != size:
            self._branch = self._new_branch(size)
        branch = self._branch
        branch.batch.reset()
        self.batch.states.take(branch._rows % self.num_games, out=branch.batch.states)
        branch._seating, branch._observed = np.tile(self._seating, (copies, 1)), None
        branch._opponents, branch._pool = self._opponents, self._pool
        return branch

    def _new_branch(self, size: int) -> "SelfPlayEnv":
        seed = derive_seed("spare", self._branch._seed if self._branch else self._seed)
        branch = SelfPlayEnv(self.game, size, seed=seed, encoded=self.encoded, rewards=self._weights, **self.options)
        branch._trunk = self._trunk
        return branch

    def _as_players(self, name: str, agents: Sequence[Any]) -> list[Opponent]:
        listed = check_list(name, as_list(agents), 0, 1000)
        return [load_opponent(agent, self._game, self._seed) for agent in listed]

    def _final_states(self) -> Array:
        states = self.batch.states.take(self._rows)
        states.put(self.ended_rows, self.finals)
        return states

    def _game_actions(self, actions: Any, moving: Array) -> Array:
        """The game's own actions for the encoder's."""
        given = np.asarray(actions)
        if given.shape != (self.num_games,) or given.dtype.kind not in "iu":
            raise ValueError(f"actions must be {self.num_games} integers, not {given.dtype} of the shape {given.shape}")
        if self._observed is None:
            self.observe()
        assert self._observed is not None
        masks, order = self._observed
        matches = masks & (order == given[:, None])
        illegal = np.flatnonzero(moving & ~matches.any(axis=1))
        if len(illegal):
            raise ValueError(f"game {illegal[0]}: the encoded action {given[illegal[0]]} is illegal; see the masks")
        return matches.argmax(axis=1)

    def _play(self, actions: Array, moving: Array) -> Array:
        weights, states = self._weights, self.batch.states
        scores, turns = self.batch.scores(), states["turn"].copy()
        self.batch.step(actions, moving)
        self._advance(np.flatnonzero(moving))
        gained = self.batch.scores() - scores
        margin = margin_reward(self.num_players, gained, gained.sum(axis=1, keepdims=True))
        rewards = weights["points"] * gained + weights["margin"] * margin
        rewards -= weights["turn_cost"] * (states["turn"] - turns)[:, None]
        finished = np.flatnonzero(moving & (states["status"] == FINISHED))
        rewards[finished] += weights["win"] * self._game.win_rewards(states.take(finished))
        return rewards.astype(np.float32)

    def _restart(self, rows: Array) -> None:
        for _ in range(MAX_RESTARTS):
            if len(rows) == 0:
                return
            self.batch.reset_rows(rows)
            self._draw_seats(rows)
            self._advance(rows)
            rows = rows[self.batch.states["status"][rows] != LIVE]
        raise ValueError(f"there is nothing to learn in {self._game}: its games end without a real choice")

    def _draw_seats(self, rows: Array) -> None:
        if not self._opponents and not self._pool:
            return
        generator, shape = self._generator, (len(rows), self.num_players)
        seated = np.full(shape, LEARNER)
        first = len(self._opponents)
        for share, low, high in ((self._pool_share, first, first + len(self._pool)), (self._opponent_share, 0, first)):
            if high > low:
                against = generator.random(len(rows)) < share
                seated[against] = generator.integers(low, high, shape)[against]
        seated[np.arange(len(rows)), generator.integers(shape[1], size=len(rows))] = LEARNER
        self._seating[rows] = seated

    def _advance(self, rows: Array) -> None:
        """Play the forced moves and the opponents' in these games."""
        ask = functools.partial(ask_opponent, self.batch, self._opponents + self._pool)
        play_agents(self.batch, rows, self._seating, ask, forced="everyone")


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
        tastes: The weight, from 0 to 1, of the tastes for points and against empty trips, where the movers sample.
        **options: The game's rule options.

    Attributes:
        num_players: The number of seats in each game.
        num_features: The number of the network's inputs.
        num_outputs: The number of its outputs.
        simulator_calls: The positions that it has valued.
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
        tastes: float = 1.0,
        **options: Any,
    ) -> None:
        self._game, seed = load_game(game, **options), check_seed(seed)
        self._model = planning.make_turn_model(self._game, check_temperature(temperature), tastes, self._game)
        self._tastes = tastes
        self._deals, self.temperature = Batch(self._game, num_games, seed), self._model.temperature
        self._samples = check_int("samples", samples, 1, planning.ALL)
        self._exploration = check_float("exploration", exploration, 0, 1)
        self._generator, self.simulator_calls = np.random.default_rng(seed), 0
        self._afterstates = self._deals.states.copy()
        self.num_features, self.num_outputs = self._model.num_features, self._game.max_players
        self.num_players = self._game.num_players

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
        rewards = planning.expected_values(revealed, model.back_up(expansion, values)[1])
        shares = win_share(from_mover(rewards, self._afterstates["player"]), self.num_players).astype(np.float32)

        reached = model.play(expansion, values, generator.bit_generator.random_raw(len(revealed.states)))
        first, counts = planning.first_indices(expansion.rows), np.bincount(expansion.rows)
        explores = generator.random(len(reached)) < self._exploration
        reached = np.where(explores, first + generator.integers(counts), reached)
        reached = reached[planning.first_indices(revealed.rows)]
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
        expansion = self._model.expand(batch.states, planning.ALL, np.full(batch.num_games, 0.5))
        return self._model.back_up(expansion, self._values(layers, expansion.afterstates))[0]

    def planner(self, layers: Layers) -> planning.Planner:
        """The network with look-ahead, as an agent that `agents.save` can store.

        Args:
            layers: The value network, which is copied.
        """
        copies = [(weight.copy(), bias.copy()) for weight, bias in layers]
        return planning.Planner(self._game, copies, self.temperature, float(self._tastes))

    def _values(self, layers: Layers, afterstates: Array) -> Array:
        self.simulator_calls += len(afterstates)
        _counted.simulator_calls += len(afterstates)
        return planning.network_values(self._model, layers, afterstates)

    def _restart_ended(self, values: Array) -> None:
        """A game whose winner is certain has nothing more to teach."""
        turns, states = min(self._game.options["max_turns"], 1000), self._afterstates
        rows = np.flatnonzero((states["points_left"] == 0) | (values.max(axis=1) == 1) | (states["turn"] >= turns))
        self._deals.reset_rows(rows)
        states[rows] = self._deals.states[rows]
