"""What the commands share: rule flags, and errors without tracebacks."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from railgym.envs.core.options import Option
from railgym.envs.registry import GAMES
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.text import printable
from railgym.utils.version import __version__


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line. Unless it `keeps_defaults`, a flag that is not given is left out."""

    def __init__(self, description: str | None, keeps_defaults: bool = True) -> None:
        super().__init__(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
        self.allow_abbrev = False
        self.argument_default = None if keeps_defaults else argparse.SUPPRESS
        self.add_argument("--version", action="version", version=f"railgym {__version__}")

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
        parsed = self.parse_intermixed_args(words(arguments))
        return parsed, {name: getattr(parsed, name) for name in options if hasattr(parsed, name)}


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def words(arguments: Sequence[str] | None) -> list[str]:
    return sys.argv[1:] if arguments is None else [str(word) for word in arguments]


def _add_rule_flag(group: Any, option: Option) -> None:
    def whole_number(text: str) -> int | None:
        return None if option.may_be_none and text.lower() == "none" else int(text)

    whole_number.__name__ = "whole number"
    details: dict[str, Any] = {"metavar": "|".join(option.choices) or None}
    if isinstance(option.default, bool):
        details = {"action": argparse.BooleanOptionalAction}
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
