"""What a game provides to the adapters, and what they all need of it.

A `Game` is one rule set: a game with checked options and tiles. It never changes; positions live in
arrays of its state record.
"""

import functools
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, ClassVar, Self

import gymnasium
import numpy as np

from railgym.envs.core import engine
from railgym.envs.core.jit import specialise
from railgym.envs.core.layout import POINTS_PER_UNIT, Field, Layout, score_fields
from railgym.envs.core.options import MAX_TURNS, Option, check_options
from railgym.envs.core.state import FINISHED, FORFEITED, LIVE, NONE, TRUNCATED
from railgym.envs.core.tiles import read_tiles
from railgym.utils.arrays import Array, Record
from railgym.utils.validation import check_int, check_mapping, unknown_name

Position = dict[str, Any]
Tile = dict[str, Any]

# These options change what is paid and refused, but not how a game is best played.
BOOKKEEPING_OPTIONS = ("reward", "end_when_decided", "max_turns", "on_illegal")


class Game(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    max_players: ClassVar[int]
    known_options: ClassVar[tuple[Option, ...]]
    tile_sets: ClassVar[Mapping[str, list[Tile]]]
    position_keys: ClassVar[tuple[str, ...]]  # besides "player" and "turn"
    decision_kinds: ClassVar[tuple[str, ...]]
    rules: ClassVar[ModuleType]  # BOARD, STATE, legal_actions, act, chances, resolve, restore
    observation: ClassVar[ModuleType]  # observe

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = check_options(self.known_options, options)
        self.num_players: int = self.options["num_players"]
        self.tiles = self._load_tiles(self.options["components"])
        named = [name for name, tiles in self.tile_sets.items() if tiles == self.tiles]
        self.options["components"] = named[0] if named else self.tiles
        self.layout = Layout([*self.observed_fields(), *score_fields(self.max_players, self.most_points())])
        self.action_names = tuple(self.name_actions())
        self.num_actions = len(self.action_names)
        self.engine = specialise(engine, rules=self.rules, observation=self.observation)
        self.params = np.zeros(1, self.rules.PARAMS)
        self.initial_state = np.zeros(1, self.rules.STATE)  # the table before chance has set it up
        self._fill_common()
        self.set_up(self.params[0], self.initial_state[0])
        self.initial_state["points_left"] = self.params["total_points"]

    @abstractmethod
    def check_tiles(self, tiles: Sequence[Any]) -> list[Tile]:
        """A user's list of tiles in the form of `tile_sets`."""

    @abstractmethod
    def set_up(self, params: Record, initial_state: Record) -> None:
        """Fill in the game's own fields of the board, `total_points` too, and of the blank state."""

    @abstractmethod
    def observed_fields(self) -> list[Field]: ...

    @abstractmethod
    def most_points(self) -> int:
        """A bound on any score with these tiles, whatever the other options."""

    @abstractmethod
    def name_actions(self) -> list[str]: ...

    @abstractmethod
    def describe_action(self, state: Record, action: int) -> str:
        """A legal action in the words of this position. Actions with the same effect get the same words."""

    @abstractmethod
    def kind_of_decision(self, played: Array, better: Array) -> Array:
        """For choices between two actions, an index into `decision_kinds`."""

    @abstractmethod
    def write_position(self, state: Record) -> Position:
        """The values of `position_keys`."""

    @abstractmethod
    def read_position(self, position: Position, state: Record) -> None:
        """Check the values of `position_keys` and put them into a blank state."""

    @abstractmethod
    def describe_board(self, state: Record) -> list[str]:
        """The position as lines of ASCII text."""

    @abstractmethod
    def describe_event(self, state: Record) -> str:
        """What the last step did; empty if there was none."""

    @abstractmethod
    def tiles_left(self, state: Record) -> int:
        """The tiles that are still to be scored. A turn scores at most one."""

    @abstractmethod
    def may_be_decided_within(self, turns: int) -> bool:
        """Whether `end_when_decided` could end a game within its first round, after `turns` turns."""

    def luck_warning(self) -> str | None:
        """A note for rule sets in which skill hardly matters."""
        return None

    def _load_tiles(self, components: Any) -> list[Tile]:
        if isinstance(components, list | tuple):
            return self.check_tiles(components)
        if isinstance(components, str) and components in self.tile_sets:
            return self.tile_sets[components]
        is_word = isinstance(components, str) and components.isalnum() and not os.path.exists(components)
        if is_word or not isinstance(components, str | os.PathLike):
            raise unknown_name("components", components, [*self.tile_sets, "the path of a TOML file"])
        return read_tiles(components, self.check_tiles)

    def _fill_common(self) -> None:
        params = self.params[0]
        choices = {option.name: option.choices for option in self.known_options}
        for name, value in self.options.items():
            if name in params.dtype.names and value is not None:
                params[name] = choices[name].index(value) if choices[name] else value
        params["num_tiles"] = len(self.tiles)
        params["point"] = 1 / POINTS_PER_UNIT
        for name, where in self.layout.slices.items():
            params["at"][name] = where.start

    def with_options(self, **changes: Any) -> Self:
        return type(self)(self.options | changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.options,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __str__(self) -> str:
        """The game with its player count and every option that is not at its default."""
        shown = self.options | ({} if self.has_named_tiles else {"components": f"{len(self.tiles)} own tiles"})
        changed = [
            f"{option.name}={shown[option.name]}"
            for option in self.known_options
            if option.name in ("num_players", "mode") or shown[option.name] != option.default
        ]
        return f"{self.name} ({', '.join(changed)})"

    @property
    def has_named_tiles(self) -> bool:
        return isinstance(self.options["components"], str)

    @functools.cached_property
    def play_options(self) -> dict[str, Any]:
        """The options that bear on how to play."""
        return {name: value for name, value in self.options.items() if name not in BOOKKEEPING_OPTIONS}

    def observation_box(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(*self.layout.bounds(), dtype=np.float32)

    def observe(self, states: Array, seats: Array | None = None) -> tuple[Array, Array]:
        """Fresh observations and masks of `states`, from the movers' seats unless `seats` are given."""
        size = len(states)
        observations = np.empty((size, self.layout.size), np.float32)
        masks = np.empty((size, self.num_actions), np.bool_)
        seats = np.full(size, NONE, np.int64) if seats is None else np.array(seats, np.int64)
        players = np.empty(size, np.int64)
        self.engine.observe_games(self.params, states, seats, observations, masks, players, 0, size)
        return observations, masks

    def pick_legal(self, states: Array, words: Array | None = None) -> tuple[Array, Array]:
        """For each game a legal action (the lowest, without random `words`) and how many there are."""
        actions, choices = np.empty((2, len(states)), np.int64)
        words = np.zeros(len(states), np.uint64) if words is None else words
        self.engine.pick_legal(self.params, states, words, actions, choices)
        return actions, choices

    def are_legal(self, states: Array, actions: Array) -> Array:
        """For live states, with one int64 action each."""
        assert actions.shape == states.shape
        legal = np.empty(len(states), np.bool_)
        self.engine.mark_legal(self.params, states, actions, self.num_actions, legal)
        return legal

    def legal_actions(self, state: Array) -> list[int]:
        """Of a one-element array of states; a forfeited game shows what the offender could have done."""
        if state["status"][0] == FORFEITED:
            state = state.copy()
            state["status"] = LIVE
        return np.flatnonzero(self.observe(state)[1]).tolist()

    def explain_illegal(self, state: Array, action: int) -> str:
        return (
            f"action {action} ({self.action_names[action]}) is illegal for player_{state['player'][0]}; "
            f"the legal actions are {self.legal_actions(state)}"
        )

    def scores(self, states: Array) -> Array:
        return states["scores"][..., : self.num_players].astype(np.int64)

    def shares(self, states: Array) -> Array:
        """Each seat's part of the win in ended games: even if truncated, nothing for one who forfeits."""
        scores = self.scores(states)
        winners = scores == scores.max(axis=1, keepdims=True)
        winners[states["status"] == TRUNCATED] = True
        forfeited = states["status"] == FORFEITED
        winners[forfeited] = np.arange(self.num_players) != states["player"][forfeited, None]
        return winners / winners.sum(axis=1, keepdims=True)

    def win_rewards(self, states: Array) -> Array:
        """The "win" reward of each seat in finished games."""
        return (self.num_players * self.shares(states) - 1) / (self.num_players - 1)

    def position(self, state: Record) -> Position:
        return {"player": int(state["player"]), "turn": int(state["turn"]), **self.write_position(state)}

    def state_at(self, position: object) -> Array:
        """A one-element array with the state of a live position."""
        given = check_mapping("the position", position, ("player", "turn", *self.position_keys))
        state = self.initial_state.copy()
        try:
            state["player"] = check_int("player", given["player"], 0, self.num_players - 1)
            state["turn"] = check_int("turn", given["turn"], 0, MAX_TURNS)
            self.read_position(given, state[0])
            self.engine.complete_state(self.params, state)
            if state["status"][0] == FINISHED:
                raise ValueError(f"the game is over, given these {self.position_keys[-1]}")
            if state["status"][0] == TRUNCATED:
                raise ValueError(f"turn has reached max_turns, {self.options['max_turns']:,}")
            self.check_has_move(state)
        except ValueError as error:
            raise ValueError(f"bad position: {error}") from None
        return state

    def check_has_move(self, state: Array) -> None:  # noqa: B027 - most games have nothing to check
        """Refuse a completed state in which the rules would already have moved on."""

    def _successors(self, state: Array, outcomes: int, probability: float) -> Iterator[tuple[float, Array]]:
        """Every way that chance can go on from a state in which it has this many `outcomes`."""
        if outcomes == 0:
            yield probability, state
            return
        for outcome, after in enumerate(state.repeat(outcomes).reshape(-1, 1)):
            following = self.engine.apply(self.params, after, NONE, outcome)
            yield from self._successors(after, following, probability / outcomes)

    def outcomes(self, state: Array, action: int) -> list[tuple[float, Position]]:
        """The distinct positions that a legal action leads to, each with its probability."""
        moved = state.copy()
        positions: dict[str, Position] = {}
        keys: dict[bytes, str] = {}  # many throws give the same state, and a position is slow to write
        odds: dict[str, float] = defaultdict(float)
        for probability, after in self._successors(moved, self.engine.apply(self.params, moved, action, NONE), 1.0):
            if (raw := after.tobytes()) not in keys:
                position = self.position(after[0])
                keys[raw] = repr(position)
                positions[keys[raw]] = position
            odds[keys[raw]] += probability
        return [(min(odds[key], 1.0), position) for key, position in positions.items()]

    def describe_status(self, state: Record) -> str:
        if state["status"] == LIVE:
            return f"player_{state['player']} to move"
        if state["status"] == FORFEITED:
            return f"player_{state['player']} forfeits"
        if state["status"] == TRUNCATED:
            return "stopped at max_turns"
        winners = [f"player_{seat}" for seat in np.flatnonzero(self.shares(np.array([state]))[0])]
        return f"{winners[0]} wins" if len(winners) == 1 else f"{' and '.join(winners)} share the win"

    def describe(self, state: Record) -> str:
        """The `ansi` rendering."""
        turn = state["turn"] + (state["status"] in (LIVE, FORFEITED))
        lines = [f"{self.title}, turn {turn}: {self.describe_status(state)}", self.describe_event(state)]
        return "\n".join([*filter(None, lines), *self.describe_board(state)])
