"""Many games at once, as arrays.

The kernels release the GIL, so plain Python threads do. Unlike Numba's thread pools, they survive a fork.
"""

import functools
import itertools
import math
import os
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from railgym.envs.adapters.common import View, warn_of_forfeit
from railgym.envs.core.game import NONE, Array, Decisions, Game, Position
from railgym.envs.core.positions import Outcomes, Positions, check_positions, find_outcomes
from railgym.envs.core.rng import new_rngs
from railgym.utils import BadAction, brief, check_action, check_bool, check_int, check_seed

# The system takes blocks this large back when they are freed, and faulting them in again costs more than filling
# them: a batch of 100,000 Wagon Dice games would step a third slower. So their memory is used again, but only once
# the array that was handed out, and every view of it, is gone.
_RECYCLE_FROM = 16 << 20
_SPARE_BLOCKS = 2


class Outputs:
    def __init__(self, *kinds: tuple[tuple[int, ...], Any]) -> None:
        self._kinds = [(shape, np.dtype(dtype)) for shape, dtype in kinds]
        self._large = {kind for kind in self._kinds if math.prod(kind[0]) * kind[1].itemsize >= _RECYCLE_FROM}
        self._spare = {kind: deque[Array](maxlen=_SPARE_BLOCKS) for kind in self._large}

    def __reduce__(self) -> tuple[Any, ...]:
        return Outputs, tuple(self._kinds)

    def arrays(self, out: Any) -> Sequence[Array]:
        if out is not None:
            return self._checked(out)
        return [self._recycled(kind) if kind in self._large else np.empty(*kind) for kind in self._kinds]

    def _recycled(self, kind: Any) -> Array:
        spare = self._spare[kind]
        block = spare.pop() if spare else np.empty(*kind)
        root = np.frombuffer(block.data, block.dtype)  # NumPy makes this the base of all later views
        weakref.finalize(root, spare.append, block)
        return root.reshape(block.shape)

    def _checked(self, out: Any) -> Sequence[Array]:
        if not isinstance(out, tuple | list) or len(out) != len(self._kinds):
            raise ValueError(f"out must be the {len(self._kinds)} arrays that this method returns")
        for index, (array, (shape, dtype)) in enumerate(zip(out, self._kinds)):
            if not (type(array) is np.ndarray and (array.shape, array.dtype) == (shape, dtype) and array.flags.carray):
                raise ValueError(f"out[{index}] must be a writable, contiguous {dtype} array of the shape {shape}")
        return out


MAX_THREADS = 256
SHORTEST_SLICE = 1024


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="railgym")


def run_in_slices(kernel: Callable[..., Any], arguments: tuple[Any, ...], size: int, threads: int) -> list[Any]:
    """Call `kernel(*arguments, start, stop)` on slices that cover `range(size)`.

    The threads help themselves to slices, so one that wakes late or shares its core holds nobody up.
    """
    if threads == 1:
        return [kernel(*arguments, 0, size)]
    length = max(size // (8 * threads), SHORTEST_SLICE)
    starts = itertools.count(0, length)

    def work() -> list[Any]:
        results = []
        while (start := next(starts)) < size:
            results.append(kernel(*arguments, start, min(start + length, size)))
        return results

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, math.ceil(size / length)) - 1)]
    try:
        results = work()
    finally:
        wait(helpers)
    return results + [result for helper in helpers for result in helper.result()]


MAX_GAMES = 1_000_000


class Batch(View):
    """Many games under one rule set, as `envs.make_batch` gives them.

    Each game has a place, called its slot. A game's dice depend only on the seed, on its slot, and on how many games
    that slot has played before. `envs.make` uses slot 0. The global random generators are never used.

    With `autoreset=False`, a game that ends stays ended until `reset`. Its `terminated` or `truncated` flag then stays
    true, its actions are ignored, and it pays no more rewards.

    Attributes:
        num_players: The number of seats in each game.
        num_actions: The width of a mask.
        observation_space: The space of one observation.
        action_names: The name of each action.
        observation_slices: By name, where each part of an observation lies.
    """

    def __init__(
        self, game: Game, num_games: int, seed: int | None = None, autoreset: bool = True, threads: int = 1
    ) -> None:
        super().__init__(game)
        size = check_int("num_games", num_games, 1, MAX_GAMES)
        self.autoreset = check_bool("autoreset", autoreset)
        self.threads = check_int("threads", threads, 1, MAX_THREADS)
        self.num_players = game.num_players
        self.num_actions = game.num_actions
        self.observation_space = game.observation_box()
        self._rows = np.arange(size, dtype=np.int64)
        self._movers = np.full(size, NONE, np.int64)
        self._everyone = np.ones(size, np.bool_)
        self._states = np.zeros(size, game.initial_state.dtype)
        self._finals = np.zeros(size, game.initial_state.dtype)
        self._observed = Outputs(
            ((size, game.layout.size), np.float32), ((size, game.num_actions), np.bool_), ((size,), np.int64)
        )
        self._stepped = Outputs(((size, game.num_players), np.float32), ((size,), np.bool_), ((size,), np.bool_))
        self.on_forfeit: Callable[[str], None] = warn_of_forfeit
        self._seedings = 0
        self.reset(check_seed(seed))
        self._is_blank = seed is None  # never seeded, and nobody has looked at its games yet

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy of a blank batch gets dice of its own."""
        vars(self).update(state)
        if self._is_blank:
            self._states, self._finals = self._states.copy(), self._finals.copy()
            self.reset(check_seed(None))
            self._is_blank = True

    @property
    def num_games(self) -> int:
        """The number of slots."""
        return len(self._rows)

    def reset(self, seed: int | None = None) -> None:
        """Start a new game in every slot.

        Args:
            seed: Start with the first games of this seed. Without one, each slot goes on to its next game.
        """
        if seed is not None:
            self._rngs = new_rngs(check_seed(seed), self._rows)
            self._seedings += 1
        self.reset_rows(self._rows)
        self._finals[:] = self._states
        self._is_blank = False

    def observe(self, seat: Any = None, out: Sequence[Array] | None = None) -> tuple[Array, Array, Array]:
        """The observations, the bool masks and the players to move.

        Args:
            seat: The observer, for all games or for each. The default is the player to move.
            out: The arrays of an earlier call, to be filled again. By default each call returns new ones.
        """
        game = self.game
        seats = self._check_seats(seat)
        observations, masks, players = self._observed.arrays(out)
        arguments = (game.params, self.states, seats, observations, masks, players)
        run_in_slices(game.engine.observe_games, arguments, self.num_games, self.threads)
        return observations, masks, players

    def step(self, actions: Any, active: Any = None, out: Sequence[Array] | None = None) -> tuple[Array, Array, Array]:
        """Play one action in each game. Returns the rewards by game and seat, `terminated` and `truncated`.

        Args:
            actions: One for each game. If any is refused, no game changes.
            active: A bool for each game. Only the games where it is true are stepped. With None, all are.
            out: The arrays of an earlier call, to be filled again. By default each call returns new ones.
        """
        game = self.game
        actions, active = self.check_actions(actions, active, strict=game.options["on_illegal"] == "raise")
        rewards, terminated, truncated = outputs = self._stepped.arrays(out)
        arrays = (game.params, game.initial_state, self.states, self._finals, self._rngs)
        arguments = (*arrays, actions, active, self.autoreset, *outputs)
        row = max(run_in_slices(game.engine.step_games, arguments, self.num_games, self.threads))
        if row != NONE:
            self.on_forfeit(game.explain_illegal(self._finals[row : row + 1], int(actions[row])))
        return rewards, terminated, truncated

    def state(self) -> Array:
        """Each game's whole position, which is player_0's observation."""
        return self.observe(seat=0)[0]

    def scores(self) -> Array:
        """The points of the games in progress, by game and seat."""
        return self.game.scores(self.states)

    def position(self, index: int) -> Position:
        """The position of one game, as a dict.

        Args:
            index: The game's slot.
        """
        return self.game.position(self.states[check_int("index", index, 0, self.num_games - 1)])

    def final_scores(self) -> Array:
        """The scores of the game that ended last in each slot; zeros until one has."""
        return self.game.scores(self._finals)

    def final_observations(self, seat: Any = None) -> Array:
        """The last observation of the game that ended last in each slot.

        Args:
            seat: The observer, for all games or for each. The default is the player to move.
        """
        self._is_blank = False
        return self.game.observe(self._finals, self._check_seats(seat))[0]

    def get_positions(self, rows: Any = None) -> Positions:
        """A copy of the games' positions, without their future dice.

        Args:
            rows: The numbers of the games, or a bool for each game. With None, all games.
        """
        return Positions(self.game, self.states.take(self._check_rows(rows)))

    def set_positions(self, positions: Positions | Sequence[Position | Positions], rows: Any = None) -> None:
        """Go on from these positions, each with fresh dice. If anything is refused, no game changes.

        This counts as the slot's next game, so a seeded program still repeats. A position may be that of an ended game.
        The next `step` then sets its flag and pays nothing.

        Args:
            positions: One position for each of `rows`: `Positions` of the same rules, or a list of position dicts.
            rows: The numbers of the games to replace, or a bool for each game. With None, all games.
        """
        slots, given = self._check_rows(rows), check_positions(self.game, positions)
        if len(given) != len(slots):
            raise ValueError(f"{len(given):,} positions were given for {len(slots):,} rows; give one for each row")
        if rows is not None and len(slots) > 1:
            counts = np.bincount(slots)
            if counts.max() > 1:
                raise ValueError(f"rows names game {counts.argmax()} more than once")
        self.game.engine.set_games(given, slots, self.states, self._finals, self._rngs)

    def outcomes(self, actions: Any, active: Any = None) -> Outcomes:
        """The distinct positions that each game's action can lead to, at most 2,000,000 in all. No game changes.

        An illegal action raises a ValueError, whatever `on_illegal` is. A roll of all four dice in Wagon Dice has 281
        outcomes.

        Args:
            actions: A legal action for each game. An ended game has no outcomes, and its action is ignored.
            active: A bool for each game. The games where it is false have no outcomes. With None, all are active.
        """
        actions, active = self.check_actions(actions, active, strict=True)
        return find_outcomes(self.game, self.states, actions, active)

    # The rest serves railgym's own views, trainer and arena. Rows go through `take`, which checks them.

    @property
    def states(self) -> Array:
        self._is_blank = False
        return self._states

    def reset_rows(self, rows: Array) -> None:
        """Start the next game in these slots."""
        game = self.game
        game.engine.reset_games(game.params, game.initial_state, self._states, self._rngs, self._rows.take(rows))

    def play_forced(self, rows: Array) -> None:
        """Play these games on to their next real choice, or their end. No rewards are reported."""
        self.game.engine.play_forced(self.game.params, self._states, self._rngs, self._rows.take(rows))

    def decisions(self, rows: Array) -> Decisions:
        return Decisions(self.game, self._states.take(rows), self.noise(rows))

    def game_numbers(self, rows: Array) -> list[int]:
        """Numbers that change whenever one of these slots starts a game."""
        return [self._seedings * 2**64 + number for number in self._rngs["game"].take(rows).tolist()]

    def reseed_slots(self, seed: int, slots: Array) -> None:
        """Restart with the dice of other slot numbers. Games that share a number share their luck."""
        self._rngs = new_rngs(seed, slots.take(self._rows))
        self.reset()

    def set_state(self, row: int, state: Array) -> None:
        self.game.engine.set_games(state, self._rows.take([row]), self.states, self._finals, self._rngs)

    def noise(self, rows: Array, salt: int = 0) -> Array:
        """A random word for the decision that each of these games is at."""
        words = np.empty(len(rows), np.uint64)
        self.game.engine.write_noise(self._rngs, self._rows.take(rows), np.uint64(salt), words)
        return words

    def check_actions(self, actions: Any, active: Any, strict: bool) -> tuple[Array, Array]:
        """Both as arrays. It raises for an action outside the space or, if `strict`, an illegal one."""
        game, given = self.game, np.asarray(actions)
        if given.shape != (self.num_games,):
            raise BadAction(f"actions must have the shape ({self.num_games},), not {given.shape}")
        if given.dtype.kind not in "iu":
            raise BadAction(f"actions must be integers, not {given.dtype}")
        actions = given.astype(np.int64)  # a private copy cannot change between the check and the step
        active = self._everyone if active is None else self.check_active(active)
        row = game.engine.find_invalid_action(game.params, self._states, actions, active, game.num_actions, strict)
        if row != NONE:
            try:
                action = check_action(given[row], game.num_actions)
            except BadAction as error:
                raise BadAction(f"game {row}: {error}") from None
            raise ValueError(f"game {row}: {game.explain_illegal(self._states[row : row + 1], action)}")
        return actions, active

    def _check_rows(self, rows: Any) -> Array:
        if rows is None:
            return self._rows
        given = np.atleast_1d(rows)
        if given.dtype == np.bool_ and given.shape == (self.num_games,):
            return np.flatnonzero(given)
        if given.shape == (0,):
            return self._rows[:0]
        if given.ndim != 1 or given.dtype.kind not in "iu":
            raise ValueError(f"rows must be a list of game numbers, or a bool for each game, not {brief(rows)}")
        check_int("each of rows", given.min(), 0, self.num_games - 1)
        check_int("each of rows", given.max(), 0, self.num_games - 1)
        return given.astype(np.int64)

    def check_active(self, active: Any) -> Array:
        active = np.array(active)
        if active.shape != (self.num_games,) or active.dtype != np.bool_:
            wanted = f"a bool array of the shape ({self.num_games},)"
            raise ValueError(f"active must be {wanted}, not {active.dtype} of the shape {active.shape}")
        return active

    def _check_seats(self, seat: Any) -> Array:
        if seat is None:
            return self._movers
        seats, last = np.asarray(seat), self.num_players - 1
        if seats.shape not in ((), (self.num_games,)) or seats.dtype.kind not in "iu":
            raise ValueError(f"seat must be an integer, or one for each game, not {brief(seat)}")
        check_int("seat", seats.min(), 0, last)
        check_int("seat", seats.max(), 0, last)
        return np.full(self.num_games, seats, np.int64)
