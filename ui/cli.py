"""What the commands share: flags, guards on their outputs, and errors without tracebacks."""

import argparse
import contextlib
import io
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from railgym import __version__, arena
from railgym.agents import pretrained
from railgym.agents.runs import MANIFEST, PROGRESS, SETTINGS
from railgym.agents.source import Kind, parse_agent, parse_agents
from railgym.arena.results import plot_format
from railgym.envs.core.game import GAMES, Option
from railgym.utils import files, printable
from railgym.utils.cleanup import cleanup_on_signals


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

    def read(self, words: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The parsed flags, and apart from them the rule options that were given."""
        options = self.add_rule_flags()
        parsed = self.parse_intermixed_args(words)
        return parsed, {name: getattr(parsed, name) for name in options if hasattr(parsed, name)}


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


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


def add_marking_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--games", "--marks-games", type=int, metavar="N", help="how many for each student (default: 400)")
    add("--move-seconds", type=float, metavar="S", help="the CPU time for a move (default: 5)")
    add("--memory-gb", type=float, metavar="GB", help="for each student (default: 1.5)")
    add("--against", metavar="AGENT", help="the agent that each student plays (default: greedy-v0)")
    add("--points", type=float, metavar="N", help="turn the scores into points, of which this is the most")
    meaning = "the part of the points that an agent or a score gets (default: random=0, and 1 for --against)"
    add("--scale", nargs="+", action=_AddAnchors, metavar="ANCHOR=PART", help=meaning)
    add("--zero-unplayed", action="store_true", help="give 0 to work that finished no game (default: no mark)")
    parser.add_rule_flags()


class _AddAnchors(argparse.Action):
    def __call__(self, parser: Any, flags: argparse.Namespace, texts: Any, option_string: str | None = None) -> None:
        for text in texts:
            anchor, _, part = text.rpartition("=")
            with contextlib.suppress(ValueError):
                anchor = float(anchor)
            try:
                vars(flags).setdefault("scale", {})[anchor] = float(part if anchor != "" else "")
            except ValueError:
                parser.error(f"--scale takes anchors such as greedy=0.6 or 0.8=1, not {text!r}")


def command(function: Callable[[list[str]], int | None]) -> Callable[..., int]:
    """Makes a command's `main`, which returns the exit code. Bad input gets one line on standard error."""

    @cleanup_on_signals()
    def main(arguments: Sequence[str] | None = None) -> int:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # a console may lack the letters of a name
        if "" not in sys.path and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())  # for module:factory
        try:
            code = function(sys.argv[1:] if arguments is None else list(map(str, arguments))) or 0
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

    return main


def say(text: object) -> None:
    print(printable(text), flush=True)


_RUN_FILES = (MANIFEST, SETTINGS, PROGRESS)  # they make a folder a run, so no report may take their names
_REPORT_ENDINGS = ("", ".json", ".csv", ".html", ".htm", ".png", ".svg", ".pdf", ".gif", ".txt")
_FOLDERS = {"replays": "game-*.json", "journal": "*.npz", "feedback": "feedback-*.txt"}  # and what they get


class Output(NamedTuple):
    name: str  # of its flag, such as "json"
    path: str

    def __str__(self) -> str:
        return f"{flag_for(self.name)} {self.path}"

    @property
    def target(self) -> Path:
        """The file that is written, or a pattern for those of a folder."""
        path = Path(self.path)
        is_zip = self.name == "feedback" and path.suffix.lower() == ".zip"
        return path / _FOLDERS[self.name] if self.name in _FOLDERS and not is_zip else path


def add_output(parser: Parser, name: str, meaning: str, metavar: str = "FILE") -> None:
    """The flag may be repeated. All such flags add to the list `outputs`."""
    details: dict[str, Any] = {"dest": "outputs", "action": "append", "type": lambda path: Output(name, path)}
    parser.add_argument(flag_for(name), metavar=metavar, help=meaning, **details)


def check_outputs(outputs: Sequence[Output], settings: Mapping[str, Any], agents: Sequence[Any], *inputs: Any) -> None:
    """Refuse, before any work, an output that cannot be written, or that is an input or another output.

    `settings` may name a tile file, and the outputs that a job writes by itself. `agents` are names, and `inputs` are
    any further files that are read. Both may hold None.
    """
    by_the_job = [Output(name, settings[name]) for name in ("game_log", "replays", "journal") if name in settings]
    outputs = list(dict.fromkeys([*outputs, *by_the_job]))
    for output, other in itertools.permutations(outputs, 2):
        first, second = Path(os.path.realpath(output.target)), Path(os.path.realpath(other.target))
        is_among = other.name in _FOLDERS and first.parent == second.parent and first.match(second.name)
        if is_among or first in [second, *second.parents]:
            raise ValueError(f"{output} and {other} both name one path; give each its own")
    read = [*inputs, settings.get("components"), *(path for name in agents if name for path in _files_of(name))]
    for output in outputs:
        if output.name == "plot":
            plot_format(output.path)
        if any(_is_same(output.target, path) for path in read if path):
            raise ValueError(f"{output} would replace an input; give it another name")
        if output.name != "journal":  # games can be played without one
            files.check_writable(output.target)


def is_one_agent(names: Sequence[str]) -> bool:
    """Whether a benchmark is of one agent, and not of runs to compare. Nothing is loaded."""
    with contextlib.suppress(ValueError):  # it names our published runs, or else the job will refuse it
        return len(names) == 1 and parse_agent(names[0]).kind not in (Kind.COLLECTION, Kind.OTHER_FILE)
    return False


def check_gradebook(export: str, columns: dict[str, Any], settings: dict[str, Any]) -> None:
    """Refuse, before the games, an export that could not be filled in."""
    from railgym.arena.classroom.platforms import Gradebook
    from railgym.arena.classroom.submissions import read_class

    if "points" not in settings:
        raise ValueError("--gradebook needs --points, the most that a student can get")
    uploads = [submission.upload for submission in read_class(parse_agents(settings["submissions"])).submissions]
    Gradebook(export, uploads, **columns)


def _is_same(target: Path, path: files.PathLike) -> bool:
    if os.path.exists(target) and os.path.exists(path):
        return os.path.samefile(target, path)
    return os.path.basename(path) in _RUN_FILES and os.path.realpath(target) == os.path.realpath(path)


def _files_of(name: Any) -> Iterator[Path]:
    """In a folder, a file that ends like a report is not the agent's, unless it lies with a student's script."""
    try:
        agent = parse_agent(name)
    except ValueError:  # it names our published runs, or else the job will refuse it
        yield from Path(arena.__file__).parent.rglob("*.json")
        return
    if agent.path and agent.path.is_dir():
        inside = [Path(folder, name) for folder, _, names in os.walk(agent.path, followlinks=True) for name in names]
        students = {path.parent for path in inside if path.suffix == ".py" and agent.kind is Kind.COLLECTION}
        students.discard(agent.path)
        for path in inside:
            if path.suffix not in _REPORT_ENDINGS or not students.isdisjoint(path.parents):
                yield path
        yield from (folder / name for folder in {agent.path, *(path.parent for path in inside)} for name in _RUN_FILES)
    elif agent.kind is Kind.BUILT_IN:
        yield from Path(pretrained.__file__).parent.rglob("*")
    elif file := agent.path or (agent.factory and agent.factory.file()):
        yield from (file, *file.parent.glob("*.py"), *file.parent.glob("*.pkl"))  # modules, and a zip's statistics


def write_outputs(subject: Any, outputs: Sequence[Output], writers: Mapping[str, Callable[..., None]]) -> list[Output]:
    """Write every output that can be written. Returns the others, each after a line on standard error.

    An output is written by the method `save_NAME` of `subject`, unless `writers` has a function for it.
    """
    failed = []
    for output in outputs:
        write = writers.get(output.name) or getattr(type(subject), f"save_{output.name}")
        try:
            write(subject, output.path)
        except (OSError, ValueError) as error:
            print(printable(f"error: {output} was not written: {error}"), file=sys.stderr)
            failed.append(output)
    return failed
