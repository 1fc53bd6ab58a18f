"""The files that a command writes: none may replace an input or another output, and one failure loses no other."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from railgym import arena
from railgym.agents import pretrained
from railgym.agents.runs import MANIFEST, PROGRESS, SETTINGS
from railgym.agents.source import Kind, parse_agent
from railgym.ui import cli
from railgym.utils import files
from railgym.utils.text import printable
from railgym.utils.validation import check_choice

_RUN_FILES = (MANIFEST, SETTINGS, PROGRESS)  # they make a folder a run, so no report may take their names
_REPORT_ENDINGS = ("", ".json", ".csv", ".html", ".htm", ".png", ".svg", ".pdf", ".gif", ".txt")
_FOLDERS = {"replays": "game-*.json", "journal": "*.npz", "feedback": "feedback-*.txt"}  # and what they get


class Output(NamedTuple):
    name: str  # of its flag, such as "json"
    path: str

    def __str__(self) -> str:
        return f"{cli.flag_for(self.name)} {self.path}"

    @property
    def target(self) -> Path:
        """The file that is written, or a pattern for those of a folder."""
        path = Path(self.path)
        is_zip = self.name == "feedback" and path.suffix.lower() == ".zip"
        return path / _FOLDERS[self.name] if self.name in _FOLDERS and not is_zip else path


def add_output(parser: cli.Parser, name: str, meaning: str, metavar: str = "FILE") -> None:
    """The flag may be repeated. All such flags add to the list `outputs`."""
    details: dict[str, Any] = {"dest": "outputs", "action": "append", "type": lambda path: Output(name, path)}
    parser.add_argument(cli.flag_for(name), metavar=metavar, help=meaning, **details)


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
            check_choice(f"the ending of {output.path}", Path(output.path).suffix.lower(), (".png", ".svg", ".pdf"))
        if any(_is_same(output.target, path) for path in read if path):
            raise ValueError(f"{output} would replace an input; give it another name")
        if output.name != "journal":  # games can be played without one
            files.check_writable(output.target)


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
