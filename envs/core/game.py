"""What every game has: its states, its options and its tiles. `GAMES` has the games by name.

A `Game` is one rule set: a game with checked options. It never changes; positions live in
arrays of its state record.
"""

import copy
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import gymnasium
import numpy as np
from numba.extending import register_jitable

from railgym.envs.core.jit import inlined_rule, rule, specialise
from railgym.utils import brief, check_bool, check_choice, check_int, check_mapping, error_context, is_int, unknown_name
from railgym.utils.files import PathLike, read_toml

Array = np.ndarray[Any, Any]
Record = Any  # one element of a structured array; in compiled code its fields are attributes


def record(**fields: Any) -> np.dtype[Any]:
    """The dtype of a record. A field is a dtype, or a pair of dtype and shape."""
    return np.dtype(list(fields.items()), align=True)


POINTS_PER_UNIT = 16  # a power of two, so that observed scores are exact


class Field(NamedTuple):
    name: str
    size: int
    meaning: str
    low: float = 0.0
    high: float = 1.0


SCORE_FIELD_NAMES = ("seats", "mover", "scores", "leads", "points_left")


def score_fields(seats: int, most_points: int) -> list[Field]:
    """What every game shows of the players, which `observe_scores` writes."""
    most = most_points / POINTS_PER_UNIT
    unit = f"÷ {POINTS_PER_UNIT}"
    return [
        Field("seats", seats, "1 for each seat in use"),
        Field("mover", seats, "one-hot: the seat to move"),
        Field("scores", seats, f"each seat's points {unit}", high=most),
        Field("leads", seats, f"own lead over the best rival, then over each other seat, {unit}", -most, most),
        Field("points_left", 1, f"points still to be had {unit}", high=most),
    ]


def offsets_dtype(names: Sequence[str]) -> np.dtype[Any]:
    """The dtype of `params.at`, which tells compiled code where each field starts."""
    return record(**dict.fromkeys([*names, *SCORE_FIELD_NAMES], np.uint16))


class Layout:
    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = tuple(fields)
        self.slices: dict[str, slice] = {}
        self.size = 0
        for field in fields:
            self.slices[field.name] = slice(self.size, self.size + field.size)
            self.size += field.size

    def bounds(self) -> tuple[Array, Array]:
        sizes = [field.size for field in self.fields]
        low = np.repeat([field.low for field in self.fields], sizes)
        high = np.repeat([field.high for field in self.fields], sizes)
        return low.astype(np.float32), high.astype(np.float32)


@register_jitable(error_model="numpy")
def win_reward(players: int, part: Any, whole: Any) -> Any:
    """The reward for `part / whole` of the win: 1 for all of it, and 0 for a fair share."""
    return (players * part / whole - 1) / (players - 1)


@register_jitable(error_model="numpy")
def margin_reward(players: int, own: Any, total: Any) -> Any:
    """A seat's `own` points less the mean of the others', when all seats together have won `total`."""
    return (players * own - total) / (players - 1)


def win_share(reward: Any, players: int) -> Any:
    """The share of the win that an expected "win" reward stands for. It takes a number or an array."""
    return np.clip((reward * (players - 1) + 1) / players, 0, 1)


MAX_PLAYERS = 6
NONE = -1  # no tile, no player

WIN, POINTS, MARGIN = range(3)  # params.reward
FORFEIT, RAISE, RANDOM = range(3)  # params.on_illegal
LIVE, FINISHED, TRUNCATED, FORFEITED = range(4)  # state.status

PARAMS_FIELDS: dict[str, Any] = {
    "num_players": np.int32,
    "reward": np.int32,
    "on_illegal": np.int32,
    "end_when_decided": np.int32,
    "max_turns": np.int32,
    "total_points": np.int32,
    "point": np.float32,  # what one point is worth in an observation
}

STATE_FIELDS: dict[str, Any] = {
    "turn": np.int32,
    "points_left": np.int16,
    "scores": (np.int16, MAX_PLAYERS),
    "gain": np.int16,  # the points won in the last step, which went to `gainer`
    "gainer": np.int8,
    "player": np.int8,  # who is to move; after a forfeit, the offender
    "status": np.int8,
}


@inlined_rule
def seat_after(params: Record, seat: int, steps: int) -> int:
    seat += steps
    return seat - params.num_players if seat >= params.num_players else seat


@inlined_rule
def end_turn(params: Record, state: Record) -> None:
    state.turn += 1
    state.player = seat_after(params, state.player, 1)


@inlined_rule
def award(state: Record, player: int, points: int) -> None:
    state.scores[player] += points
    state.gain = points
    state.gainer = player


@inlined_rule
def lead(params: Record, state: Record, seat: int) -> int:
    """How far `seat` is ahead of the best of the others."""
    best = 0
    for other in range(params.num_players):
        best = max(best, 0 if other == seat else state.scores[other])
    return state.scores[seat] - best


@inlined_rule
def share(params: Record, state: Record, seat: int) -> float:
    """The part of the win that `seat` gets with these scores."""
    winners = 0
    for other in range(params.num_players):
        if state.scores[other] > state.scores[seat]:
            return 0.0
        winners += state.scores[other] == state.scores[seat]
    return 1 / winners


@inlined_rule
def observe_scores(params: Record, state: Record, seat: int, out: Array) -> None:
    """Write the fields of `score_fields`."""
    at, point = params.at, params.point
    for steps in range(params.num_players):
        other = seat_after(params, seat, steps)
        out[at.seats + steps] = 1
        out[at.mover + steps] = other == state.player
        out[at.scores + steps] = np.float32(state.scores[other]) * point
        out[at.leads + steps] = np.float32(state.scores[seat] - state.scores[other]) * point
    out[at.leads] = np.float32(lead(params, state, seat)) * point
    out[at.points_left] = np.float32(state.points_left) * point


MAX_TURNS = 1_000_000_000
MAX_BYTES = 256 * 1024  # of a file of tiles


@dataclass(frozen=True)
class Option:
    """A flag, a whole number `within` a range, or one of some `choices`; else the game checks it."""

    name: str
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    within: tuple[int, int] | None = None
    may_be_none: bool = False
    always_shown: bool = False  # a rule set's name includes it, even at its default
    weight: int = 1  # how much a different value counts when the nearest task is sought
    only_with: tuple[str, tuple[str, ...]] | None = None  # it has an effect only if that option has one of these values

    def check(self, value: object) -> Any:
        if value is None and self.may_be_none:
            return None
        if self.choices:
            return check_choice(self.name, value, self.choices)
        if self.within:
            return check_int(self.name, value, *self.within)
        return check_bool(self.name, value) if isinstance(self.default, bool) else value


def common_options(max_players: int) -> tuple[Option, ...]:
    return (
        Option("num_players", 2, "number of players", within=(2, max_players), always_shown=True),
        Option("reward", "win", "what the environment pays", choices=("win", "points", "margin")),
        Option("end_when_decided", False, "end as soon as the winner is certain"),
        Option("max_turns", 10_000, "truncate after this many turns", within=(1, MAX_TURNS)),
        Option("on_illegal", "forfeit", "what a masked action does", choices=("forfeit", "raise", "random")),
        Option("components", "standard", "standard, mini, small, or a TOML file of tiles"),
    )


def unused_options(known: Sequence[Option], values: Mapping[str, Any]) -> set[str]:
    """The options that the other options leave without effect."""
    return {one.name for one in known if one.only_with and values[one.only_with[0]] not in one.only_with[1]}


if TYPE_CHECKING:
    from railgym.envs.rendering.canvas import Canvas, Scene

Position = dict[str, Any]
Tile = dict[str, Any]

# These options change what is paid and refused, but not how a game is best played.
BOOKKEEPING_OPTIONS = ("reward", "end_when_decided", "max_turns", "on_illegal")


@rule
def _do_nothing(params: Record, state: Record) -> None:
    pass


class Rules(NamedTuple):
    """A game's records and compiled rule functions. Each function takes `params` and `state` first."""

    params_dtype: np.dtype[Any]
    state_dtype: np.dtype[Any]
    legal_actions: Callable[[Record, Record], tuple[int, int]]  # two sets of bits: actions 0 to 63, and 64 to 127
    apply_action: Callable[[Record, Record, int], None]
    num_chance_outcomes: Callable[[Record, Record], int]  # all equally likely; 0 when a player is to move
    apply_chance: Callable[[Record, Record, int], None]
    observe: Callable[[Record, Record, int, Array], None]  # writes a seat's observation into an array of zeros
    restore: Callable[[Record, Record], None]  # completes a state after `read_position`
    # Clears what a state keeps only for drawing, so that chance outcomes with equal positions have equal states.
    clear_drawing: Callable[[Record, Record], None] = _do_nothing

    @classmethod
    def from_module(cls, module: ModuleType) -> "Rules":
        """The module has `PARAMS`, `STATE`, and functions with the names of these fields."""
        functions = {name: value for name, value in vars(module).items() if name in cls._fields}
        return cls(module.PARAMS, module.STATE, **functions)


class Game(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    max_players: ClassVar[int]
    known_options: ClassVar[tuple[Option, ...]]
    position_keys: ClassVar[tuple[str, ...]]  # besides "player" and "turn"
    compiled_rules: ClassVar[Rules]
    decision_kinds: ClassVar[tuple[str, ...]]
    variant_options: ClassVar[tuple[str, ...]]  # one is needed if an agent's rules are unknown
    tile_sets: ClassVar[Mapping[str, list[Tile]]]

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = self._check_options(options)
        self.tiles = self._load_tiles(self.options["components"])
        named = [name for name, tiles in self.tile_sets.items() if tiles == self.tiles]
        self.options["components"] = named[0] if named else self.tiles
        self.num_players: int = self.options["num_players"]
        self.layout = Layout([*self.observed_fields(), *score_fields(self.max_players, self.most_points())])
        self.action_names = tuple(self.name_actions())
        self.num_actions = len(self.action_names)
        self.engine = specialise("railgym.envs.core.engine", self.compiled_rules)
        self.params = np.zeros(1, self.compiled_rules.params_dtype)
        self.initial_state = np.zeros(1, self.compiled_rules.state_dtype)  # before chance has set it up
        self._fill_common()
        self.set_up(self.params[0], self.initial_state[0])
        self.initial_state["points_left"] = self.params["total_points"]

    @abstractmethod
    def set_up(self, params: Record, initial_state: Record) -> None:
        """Fill in the game's own fields of `params`, `total_points` too, and of the initial state."""

    @abstractmethod
    def observed_fields(self) -> list[Field]: ...

    @abstractmethod
    def most_points(self) -> int:
        """A bound on any score that does not depend on the options, so that the observation space does not either."""

    @abstractmethod
    def name_actions(self) -> list[str]: ...

    @abstractmethod
    def write_position(self, state: Record) -> Position:
        """The values of `position_keys`."""

    @abstractmethod
    def read_position(self, position: Position, state: Record) -> None:
        """Check the values of `position_keys` and put them into a copy of the initial state."""

    @abstractmethod
    def check_tiles(self, tiles: Sequence[Any]) -> list[Tile]:
        """A user's list of tiles in the form of `tile_sets`."""

    @abstractmethod
    def tiles_left(self, state: Record) -> Any:
        """The tiles that are still to be scored, in one state or in each of an array. A turn scores at most one."""

    @abstractmethod
    def may_be_decided_within(self, turns: int) -> bool:
        """Whether `end_when_decided` could end a game within its first round, after `turns` turns."""

    @abstractmethod
    def describe_action(self, state: Record, action: int) -> str:
        """A legal action in the words of this position. Actions with the same effect get the same words."""

    @abstractmethod
    def describe_board(self, state: Record) -> list[str]:
        """The position as lines of ASCII text."""

    @abstractmethod
    def describe_event(self, state: Record) -> str:
        """What the last step did; empty if there was none."""

    @abstractmethod
    def explain_rules(self) -> list[str]:
        """The rules under these options, in a few sentences."""

    @abstractmethod
    def subtitle(self) -> str: ...

    @abstractmethod
    def draw(self, canvas: "Canvas", state: Record, scene: "Scene") -> None: ...

    @abstractmethod
    def kind_of_decision(self, played: Array, better: Array) -> Array:
        """For choices between two actions, an index into `decision_kinds`."""

    # A game may override these three.

    def describe_roll(self, state: Record) -> str:
        """The dice that the last step rolled, where `describe_event` does not name them."""
        return ""

    def check_has_move(self, state: Array) -> None:  # noqa: B027 - most games have nothing to check
        """Refuse a completed state in which the rules would already have moved on."""

    def luck_warning(self) -> str | None:
        """A note for rule sets in which skill hardly matters."""
        return None

    # The rest is the same for every game.

    def _check_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every option's value, with the defaults filled in."""
        names = [option.name for option in self.known_options]
        for name in given:
            if name not in names:
                raise unknown_name("option", name, names)
        values = {option.name: option.check(given.get(option.name, option.default)) for option in self.known_options}
        if values["end_when_decided"] and values["reward"] != "win":
            raise ValueError(f"end_when_decided needs reward='win', not {values['reward']!r}")
        return values

    def _load_tiles(self, components: Any) -> list[Tile]:
        if isinstance(components, list | tuple):
            return self.check_tiles(components)
        if isinstance(components, str) and components in self.tile_sets:
            return self.tile_sets[components]
        is_word = isinstance(components, str) and components.isalnum() and not os.path.exists(components)
        if is_word or not isinstance(components, str | os.PathLike):
            raise unknown_name("components", components, [*self.tile_sets, "the path of a TOML file"])
        with error_context(components):
            return self.check_tiles(_read_tiles(components))

    def why_may_end_within(self, turns: int, start: Array | None) -> str | None:
        """What could end a game within `turns` turns, apart from `max_turns`. `start` is None for a new game."""
        tiles_left = self.tiles_left((self.initial_state if start is None else start)[0])
        if tiles_left <= turns:
            return f"only {tiles_left} tiles to play for"
        if self.options["end_when_decided"] and start is not None:
            return "end_when_decided and a given position"
        if self.options["end_when_decided"] and self.may_be_decided_within(turns):
            return "end_when_decided and these tiles"
        return None

    def _fill_common(self) -> None:
        params = self.params[0]
        choices = {option.name: option.choices for option in self.known_options}
        for name, value in self.options.items():
            if name in params.dtype.names and value is not None:
                params[name] = choices[name].index(value) if choices[name] else value
        params["point"] = 1 / POINTS_PER_UNIT
        for name, where in self.layout.slices.items():
            params["at"][name] = where.start

    def with_options(self, **changes: Any) -> Self:
        return type(self)(self.options | changes)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and other.options == self.options

    def __hash__(self) -> int:
        return hash((self.name, self.num_players))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.options,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __str__(self) -> str:
        """The game with its main options, and every other one that is not at its default."""
        shown = []
        for option in self.known_options:
            value = self.options[option.name]
            if option.always_shown or value != option.default:
                shown.append(f"{option.name}={f'{len(value)} own tiles' if isinstance(value, list) else value}")
        return f"{self.name} ({', '.join(shown)})"

    @functools.cached_property
    def play_options(self) -> dict[str, Any]:
        """The options that bear on how to play."""
        return {name: value for name, value in self.options.items() if name not in BOOKKEEPING_OPTIONS}

    def observation_box(self) -> gymnasium.spaces.Box:
        """It carries the rules as plain data. SB3 saves a model with its spaces, so the zip then has them too."""
        box = gymnasium.spaces.Box(*self.layout.bounds(), dtype=np.float32)
        vars(box)["railgym_rules"] = {"game": self.name, "options": copy.deepcopy(self.options)}
        return box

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

    def has_choice(self, state: Array) -> bool:
        """Whether the game in a one-element array of states is live, and its mover has several legal actions."""
        return bool(state["status"][0] == LIVE) and len(self.legal_actions(state)) > 1

    def explain_illegal(self, state: Array, action: int) -> str:
        name, player, legal = self.action_names[action], state["player"][0], self.legal_actions(state)
        return f"action {action} ({name}) is illegal for player_{player}; the legal actions are {legal}"

    def scores(self, states: Array) -> Array:
        return states["scores"][..., : self.num_players].astype(np.int64)

    def shares(self, states: Array) -> Array:
        """Each seat's part of the win in ended games: even if truncated, nothing for one who forfeits."""
        shares = np.empty((len(states), self.num_players))
        self.engine.write_shares(self.params, states, shares)
        return shares

    def win_rewards(self, states: Array) -> Array:
        """The "win" reward of each seat in finished games."""
        return win_reward(self.num_players, self.shares(states), 1)

    def position(self, state: Record) -> Position:
        return {"player": int(state["player"]), "turn": int(state["turn"]), **self.write_position(state)}

    def state_at(self, position: object) -> Array:
        """A one-element array with the state of a live position."""
        given = check_mapping("the position", position, ("player", "turn", *self.position_keys))
        state = self.initial_state.copy()
        with error_context("bad position"):
            state["player"] = check_int("player", given["player"], 0, self.num_players - 1)
            state["turn"] = check_int("turn", given["turn"], 0, MAX_TURNS)
            self.read_position(given, state[0])
            self.engine.complete_state(self.params, state)
            if state["status"][0] == FINISHED:
                raise ValueError(f"the game is over, given these {self.position_keys[-1]}")
            if state["status"][0] == TRUNCATED:
                raise ValueError(f"turn has reached max_turns, {self.options['max_turns']:,}")
            self.check_has_move(state)
        return state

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
        lines = [f"{self.title}, turn {turn_number(state)}: {self.describe_status(state)}", self.describe_event(state)]
        return "\n".join([*filter(None, lines), *self.describe_board(state)])


def turn_number(state: Record) -> int:
    """People count turns from 1, and a game that has ended stays at its last turn."""
    return int(state["turn"]) + (state["status"] in (LIVE, FORFEITED))


def _read_tiles(path: PathLike) -> list[Any]:
    """Letter case matters nowhere in the file, and `color` is read as `colour`."""
    data = read_toml(path, MAX_BYTES, lambda text: text.lower().replace("color", "colour"))
    tiles = check_mapping("the file", data, ["tiles"])["tiles"]
    if not isinstance(tiles, list):
        raise ValueError("each tile must start with the line [[tiles]], with double brackets")
    return tiles


def check_colour(name: str, value: object, names: tuple[str, ...]) -> int:
    """A colour's number, given as that number or as its name in any letter case."""
    if isinstance(value, str) and value.strip().lower() in names:
        return names.index(value.strip().lower())
    if is_int(value) and value in range(len(names)):
        return range(len(names)).index(value)  # type: ignore[arg-type]
    raise ValueError(f"{name} must be 0 to {len(names) - 1} or one of {', '.join(names)}, not {brief(value)}")


def check_no_repeats(places: Mapping[str, list[int]]) -> None:
    """Refuse a tile that is in two places. `places` lists the tiles under each key of a position."""
    seen: dict[int, str] = {}
    for key, tiles in places.items():
        for tile in tiles:
            if tile in seen:
                raise ValueError(f"tile {tile} is in two places, in {seen[tile]} and in {key}")
            seen[tile] = key


GAMES: dict[str, type[Game]] = {}


def game_class(name: object) -> type[Game]:
    return GAMES[check_choice("game", name, GAMES)]


def load_game(name: object, /, **options: Any) -> Game:
    return game_class(name)(options)


def stored_game(data: Mapping[str, Any]) -> Game:
    """The rule set under the keys "game" and "options" of a stored file, which may not point at other files."""
    kind = game_class(data["game"])
    options = check_mapping("options", data["options"], (), [option.name for option in kind.known_options])
    if not isinstance(options.get("components", []), list):
        check_choice("components", options["components"], kind.tile_sets)
    return kind(options)


@dataclass(frozen=True)
class Decisions:
    """Live positions that await an action. They are copies, and say nothing of the dice to come."""

    game: Game
    states: Array
    noise: Array  # one random 64-bit word each, for breaking ties

    def subset(self, rows: Any) -> "Decisions":
        return Decisions(self.game, self.states.take(rows), self.noise[rows])
