"""How many positions a solve takes, so that one that is too large is refused before it has taken long."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from railgym.agents.baselines import Greedy, Random
from railgym.agents.responses.solver import Solver, TooLarge, groups_of_seats
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import ask_opponent
from railgym.envs.adapters.players import as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.core.positions import Positions
from railgym.envs.core.state import LIVE
from railgym.envs.core.tiles import TileGame
from railgym.utils.arrays import Array
from railgym.utils.memory import check_memory, memory_limit
from railgym.utils.validation import check_int

MAX_POSITIONS = 10_000_000  # that a solver keeps, unless the user asks for more
BYTES_A_POSITION = 300
_TRIAL_GAMES = 24
_EFFORT = 133_333  # positions that an estimate solves for each number of tiles
_FIRST_PIECE = 4  # states
_PIECE = 500_000  # positions; the edges of a piece are all in memory at once


def check_limit(max_positions: object, solvers: int = 1) -> int:
    limit = check_int("max_positions", max_positions, 1, 2**30)
    if limit == MAX_POSITIONS:  # the default shrinks to fit a small machine
        return int(min(limit, memory_limit() / 2 / solvers / BYTES_A_POSITION))
    needed = solvers * limit * BYTES_A_POSITION
    check_memory(f"{limit:,} positions", needed, "lower max_positions, or use fewer workers")
    return limit


def play_to_endgame(batch: Batch, agents: Sequence[Any], seating: Array, tiles: int) -> None:
    """Play on until each game has ended, or has at most this many tiles left. `seating` is by game and seat."""
    game, states = batch.game, batch.states
    assert isinstance(game, TileGame)
    players, actions = [as_batch_player(agent, game) for agent in agents], np.zeros(batch.num_games, np.int64)
    while (active := (states["status"] == LIVE) & (game.tiles_left(states) > tiles)).any():
        movers = seating[np.arange(batch.num_games), states["player"]]
        for number in np.unique(movers[active]).tolist():
            rows = np.flatnonzero(active & (movers == number))
            actions[rows] = ask_opponent(batch, players, number, rows)
        batch.step(actions, active)


def estimate_sizes(game: TileGame, agent: Any, start: Array | None = None) -> list[float]:
    """By the number of tiles left, the positions that one seat's solve from one start takes on average.

    The agent plays a few games from `start`, or from the opening. Their endgames are solved, from the shortest on, for
    as long as that is quick. The larger sizes are those of the same growth.
    """
    batch = Batch(game, _TRIAL_GAMES, seed=0, autoreset=False)
    if start is not None:
        batch.set_positions(Positions(game, start.repeat(_TRIAL_GAMES)))
    endgames = {}
    for tiles in range(int(game.tiles_left(batch.states[0])), 0, -1):
        play_to_endgame(batch, [agent], np.zeros((_TRIAL_GAMES, game.num_players), np.int64), tiles)
        endgames[tiles] = batch.states.take(np.arange(_TRIAL_GAMES))
    sizes = [1.0]
    solvers = [Solver(game, agent, seats, 8 * _EFFORT) for seats in groups_of_seats(game, agent)]
    for tiles in range(1, len(endgames) + 1):
        counts: list[int] = []
        try:
            while len(counts) < _TRIAL_GAMES and (sum(counts) < _EFFORT or len(counts) % len(solvers)):
                solver = solvers[len(counts) % len(solvers)]
                solver.forget()
                solver.values(endgames[tiles][len(counts) : len(counts) + 1])
                counts.append(solver.positions)
        except TooLarge:
            counts.append(solver.limit)
        sizes.append(max(float(np.mean(counts)), sizes[-1]))
        if len(counts) <= len(solvers):
            break
    steps = int(np.clip(len(sizes) - 2, 1, 4))  # the size for no tiles was not measured
    growth = max((sizes[-1] / sizes[-1 - steps]) ** (1 / steps), 1.5)
    return sizes + [sizes[-1] * growth**more for more in range(1, len(endgames) + 2 - len(sizes))]


def deepest_endgame(sizes: Sequence[float], positions: float) -> int:
    return max(tiles for tiles, size in enumerate(sizes) if size <= positions or tiles == 0)


def too_large(game: Game, states: Array, limit: int) -> ValueError:
    advice = "raise max_positions (--max-positions)"
    if isinstance(game, TileGame):
        sizes = estimate_sizes(game, Random(0), states.take([game.tiles_left(states).argmax()]))
        fitting = min(deepest_endgame(sizes, limit / 2), len(sizes) - 2)
        advice = f"an endgame of {fitting} tiles would fit (endgame={fitting}), or you can {advice}"
    return ValueError(f"a best response in {game} would take more than the limit of {limit:,} positions; {advice}")


class Guard:
    """Feeds a solver in pieces that bound its memory, and refuses early what would pass its limit."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._sizes: list[float] = []

    def run(
        self, compute: Callable[[Array], Array], states: Array, progress: Callable[[int], None] = lambda count: None
    ) -> Array:
        """`compute` is a method of the solver. `progress` is told of each number of finished states."""
        solver, parts, done, size = self.solver, [], 0, _FIRST_PIECE
        while done < len(states):
            piece, before = states[done : done + size], solver.positions
            solver.on_chunk = functools.partial(self._check_early, piece)
            try:
                parts.append(compute(piece))
            except TooLarge:
                if len(piece) == 1:
                    raise too_large(solver.game, piece, solver.limit) from None
                size = 1
                continue
            done += len(piece)
            progress(len(piece))
            each = max(solver.positions - before, 1) / len(piece)
            size = min(8 * len(piece), math.ceil(min(_PIECE, solver.limit / 4) / each), 4096)
        return np.concatenate(parts)

    def check_opening(self) -> None:
        """Refuse a game that is too large to solve from its start."""
        self._refuse_if_large(Batch(self.solver.game, 1, seed=0).states)

    def _check_early(self, states: Array, positions: int) -> None:
        if positions > 2 * _EFFORT * len(states) ** 0.5:
            self._refuse_if_large(states)

    def _refuse_if_large(self, states: Array) -> None:
        game, limit = self.solver.game, self.solver.limit
        if not isinstance(game, TileGame):
            return
        tiles_left = game.tiles_left(states)
        if tiles_left.max() >= len(self._sizes):
            self._sizes = estimate_sizes(game, Greedy(0), states.take([tiles_left.argmax()]))
        if self._sizes[tiles_left.max()] > 3 * limit:  # an estimate may be too high
            raise too_large(game, states, limit)
