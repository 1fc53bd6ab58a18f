"""A game with its rule options: all that the views and the agents know of it.

A `Game` is one rule set: a game with checked options. It never changes; positions live in
arrays of its state record.
"""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import gymnasium
import numpy as np

from railgym.envs.core import engine
from railgym.envs.core import state as common
from railgym.envs.core.jit import rule, specialise
from railgym.envs.core.state import FINISHED, FORFEITED, LIVE, NONE, TRUNCATED, Field
from railgym.utils.arrays import Array, Record
from railgym.utils.validation import check_bool, check_choice, check_int, check_mapping, unknown_name

MAX_TURNS = 1_000_000_000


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
    )


def unused_options(known: Sequence[Option], values: Mapping[str, Any]) -> dict[str, str]:
    """The options that the other options leave without effect, each with the reason."""
    unused = {}
    for option in known:
        if option.only_with and values[option.only_with[0]] not in option.only_with[1]:
            unused[option.name] = f"with {option.only_with[0]}={values[option.only_with[0]]}"
    return unused


if TYPE_CHECKING:
    from railgym.envs.rendering.canvas import Canvas, Scene

Position = dict[str, Any]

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
    restore: Callable[[Record, Record], None] = _do_nothing  # completes a state after `read_position`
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
    decision_kinds: ClassVar[tuple[str, ...]] = ("move",)
    variant_options: ClassVar[tuple[str, ...]] = ("num_players",)  # one is needed if an agent's rules are unknown
    tiles: Sequence[dict[str, Any]] = ()  # only a `TileGame` has any

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = self.check_options(options)
        self.num_players: int = self.options["num_players"]
        score_fields = common.score_fields(self.max_players, self.most_points())
        self.layout = common.Layout([*self.observed_fields(), *score_fields])
        self.action_names = tuple(self.name_actions())
        self.num_actions = len(self.action_names)
        self.engine = specialise(engine, self.compiled_rules)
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

    # A game may override the methods below. Their defaults are enough to play it.

    def check_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every option's value, with the defaults filled in."""
        names = [option.name for option in self.known_options]
        for name in given:
            if name not in names:
                raise unknown_name("option", name, names)
        values = {option.name: option.check(given.get(option.name, option.default)) for option in self.known_options}
        if values["end_when_decided"] and values["reward"] != "win":
            raise ValueError(f"end_when_decided needs reward='win', not {values['reward']!r}")
        return values

    def describe_action(self, state: Record, action: int) -> str:
        """A legal action in the words of this position. Actions with the same effect get the same words."""
        return self.action_names[action]

    def describe_board(self, state: Record) -> list[str]:
        """The position as lines of ASCII text."""
        return [f"{key}: {value}" for key, value in self.write_position(state).items()]

    def describe_event(self, state: Record) -> str:
        """What the last step did; empty if there was none."""
        return ""

    def describe_roll(self, state: Record) -> str:
        """The dice that the last step rolled, where `describe_event` does not name them."""
        return ""

    def sketch(self, state: Record) -> list[str]:
        """An ASCII picture, for people who play in a terminal."""
        return []

    def explain_rules(self) -> list[str]:
        """The rules under these options, in a few sentences."""
        return ["The player with the most points wins."]

    def subtitle(self) -> str:
        return ""

    def draw(self, canvas: "Canvas", state: Record, scene: "Scene") -> None:
        for row, line in enumerate(self.describe_board(state)):
            canvas.text(line, (24, 130 + 32 * row), 22)
        for column, action in enumerate(scene.legal):
            canvas.button(action, (24 + 180 * column, 620, 170, 46), self.action_names[action])

    def kind_of_decision(self, played: Array, better: Array) -> Array:
        """For choices between two actions, an index into `decision_kinds`."""
        return np.zeros(len(played), np.int64)

    def why_may_end_within(self, turns: int, start: Array | None) -> str | None:
        """What could end a game within `turns` turns, apart from `max_turns`. `start` is None for a new game."""
        return None

    def check_has_move(self, state: Array) -> None:  # noqa: B027 - most games have nothing to check
        """Refuse a completed state in which the rules would already have moved on."""

    def luck_warning(self) -> str | None:
        """A note for rule sets in which skill hardly matters."""
        return None

    # The rest is the same for every game.

    def _fill_common(self) -> None:
        params = self.params[0]
        choices = {option.name: option.choices for option in self.known_options}
        for name, value in self.options.items():
            if name in params.dtype.names and value is not None:
                params[name] = choices[name].index(value) if choices[name] else value
        params["point"] = 1 / common.POINTS_PER_UNIT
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
        return common.win_reward(self.num_players, self.shares(states), 1)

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
