"""Rule options: their defaults, ranges and help texts, for `make` and the command line alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from railgym.utils.validation import check_bool, check_choice, check_int, unknown_name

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


def check_options(known: Sequence[Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option's value, with the defaults filled in."""
    names = [option.name for option in known]
    for name in given:
        if name not in names:
            raise unknown_name("option", name, names)
    values = {option.name: option.check(given.get(option.name, option.default)) for option in known}
    if values["end_when_decided"] and values["reward"] != "win":
        raise ValueError(f"end_when_decided needs reward='win', not {values['reward']!r}")
    return values


def unused_options(known: Sequence[Option], values: Mapping[str, Any]) -> dict[str, str]:
    """The options that the other options leave without effect, each with the reason."""
    unused = {}
    for option in known:
        if option.only_with and values[option.only_with[0]] not in option.only_with[1]:
            unused[option.name] = f"with {option.only_with[0]}={values[option.only_with[0]]}"
    return unused
