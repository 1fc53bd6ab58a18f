"""What the commands share: rule flags, and errors without tracebacks."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from railgym.envs.core.options import Option
from railgym.envs.registry import GAMES
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.text import printable
from railgym.utils.validation import unknown_name
from railgym.utils.version import __version__

# A flag on the left has no effect beside the one on the right.
_OUTRANKED = {"task": "tasks", "seed": "seeds", "algorithm": "algorithms"}


class _Store(argparse.Action):
    """Lists add up. Of single values the last one counts, since job scripts override flags that way."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        if flag is not None and self.nargs in ("+", "*"):
            earlier = parser.given.setdefault(self.dest, [])
            earlier += [value for value in values if value not in earlier]
            values = list(earlier)
        elif flag is not None:
            parser.note(self.dest, values)
        setattr(namespace, self.dest, values)


class Once(_Store):
    """For a flag that names what the command is about, so that a second value cannot be an override."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        first = parser.given.get(self.dest, [values])[0]
        if first != values:
            raise ValueError(f"{flag} takes one value, but got {first} and {values}; run the command once for each")
        super().__call__(parser, namespace, values, flag)


class _Switch(argparse.BooleanOptionalAction):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        super().__call__(parser, namespace, values, flag)
        parser.note(self.dest, getattr(namespace, self.dest))


class Parser(argparse.ArgumentParser):
    """A parser with a flag for each rule option, whose errors are one line, and which drops no flag in silence."""

    def __init__(self, description: str | None) -> None:
        super().__init__(
            description=description, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
        )
        self.register("action", None, _Store)
        self.add_argument("--version", action="version", version=f"railgym {__version__}")
        self.given: dict[str, list[Any]] = {}  # the values of each flag that was typed, overridden ones too

    def note(self, name: str, value: Any) -> None:
        """Record a value of a flag that takes only one."""
        earlier = self.given.setdefault(name, [])
        if earlier and earlier[-1] != value:
            warn(f"{flag_for(name)} is given more than once; {value} is used, not {earlier[-1]}")
        earlier.append(value)

    def warn_unused(self, flags: argparse.Namespace, unused: Mapping[str, str]) -> None:
        """Say of each of these flags that was typed that it has no effect, and when."""
        for name, when in unused.items():
            if name in self.given or getattr(flags, name, None) is True:
                warn(f"{flag_for(name)} has no effect {when}")

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see --help")

    def add_rule_flags(self) -> Iterable[str]:
        """Returns the names of their options."""
        group = self.add_argument_group("rule options")
        options = {option.name: option for game in GAMES.values() for option in game.known_options}
        for option in options.values():
            _add_rule_flag(group, option)
        return options

    def read(self, arguments: Sequence[str] | None) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The parsed flags, and apart from them the rule options that were given."""
        options = self.add_rule_flags()
        parsed, unknown = self.parse_known_intermixed_args([_dashed(word) for word in words(arguments)])
        if unknown:
            flags = [flag for flag in self._option_string_actions if flag.startswith("--") and "--no-" not in flag]
            raise unknown_name("option", unknown[0].partition("=")[0], flags)
        for name, stronger in _OUTRANKED.items():
            if name in self.given and stronger in self.given:
                warn(f"{flag_for(name)} has no effect with {flag_for(stronger)}")
        return parsed, {name: getattr(parsed, name) for name in options if hasattr(parsed, name)}


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def words(arguments: Sequence[str] | None) -> list[str]:
    return sys.argv[1:] if arguments is None else [str(word) for word in arguments]


def _dashed(word: str) -> str:
    """Accept --num_players for --num-players."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def _add_rule_flag(group: Any, option: Option) -> None:
    def whole_number(text: str) -> int | None:
        return None if option.may_be_none and text.lower() == "none" else int(text)

    whole_number.__name__ = "whole number"
    details: dict[str, Any] = {"metavar": "|".join(option.choices) or None}
    if isinstance(option.default, bool):
        details = {"action": _Switch}
    elif option.within:
        details = {"type": whole_number, "metavar": "N|none" if option.may_be_none else "N"}
    flag = flag_for(option.name)
    group.add_argument(flag, default=argparse.SUPPRESS, help=f"{option.help} (default: {option.default})", **details)


def add_worker_flags(parser: Parser) -> None:
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes on this machine")
    parser.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler to send the work to")


def warn(text: object) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)


@cleanup_on_signals()
def run(command: Callable[[], int | None]) -> int:
    """Run a command and return its exit code. Bad input gets one line on standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console may lack the letters of a name
    if "" not in sys.path and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for module:factory
    try:
        code = command() or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError) as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130


def say(text: object) -> None:
    print(printable(text), flush=True)
