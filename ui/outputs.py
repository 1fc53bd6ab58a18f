"""The files that a command writes: none may replace an input or another output, and one failure loses no other."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from railgym.agents import pretrained
from railgym.agents.runs import MANIFEST, PROGRESS, SETTINGS
from railgym.agents.source import AgentSource, Kind
from railgym.ui.cli import flag_for
from railgym.utils import files
from railgym.utils.text import printable

_RUN_FILES = (MANIFEST, SETTINGS, PROGRESS)  # they make a folder a run, so no report may take their names
_REPORT_ENDINGS = ("", ".json", ".csv", ".html", ".htm", ".png", ".svg", ".pdf", ".gif", ".txt")
_REPLAY_NAME = re.compile(r"game-\d{7,}(-\d+)+\.json")


class Output(NamedTuple):
    name: str  # of its flag, such as "json"
    path: str

    def __str__(self) -> str:
        return f"{flag_for(self.name)} {self.path}"


def named_outputs(flags: argparse.Namespace, names: Sequence[str]) -> list[Output]:
    """The files that these flags name. Each flag may be given several times."""
    return list(dict.fromkeys(Output(name, path) for name in names for path in getattr(flags, name) or ()))


def check_outputs(
    outputs: Sequence[Output],
    inputs: Mapping[str, Sequence[str]],
    agents: Sequence[AgentSource],
    replays: str | None = None,
    journal: str | None = None,
    feedback: str | None = None,
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input or another output.

    Args:
        outputs: The files to write.
        inputs: The files that are read, by the name of their flag.
        agents: The agents that are read.
        replays: The folder that a tournament's replays go to.
        journal: The folder that a tournament's progress goes to.
        feedback: The folder that the students' feedback goes to.
    """
    for output in outputs:
        files.check_writable(output.path)
    named = {"replays": replays, "journal": journal, "feedback": feedback}
    folders = [Output(name, path) for name, path in named.items() if path]
    if feedback:
        files.check_writable(Path(feedback, "feedback.txt"))
    _check_nesting(outputs, folders)
    if replays:
        for output in outputs:
            if _real(output.path).parent == _real(replays) and _REPLAY_NAME.fullmatch(_real(output.path).name):
                raise ValueError(f"{output} has the name of a replay in --replays {replays}; give it another")
        earlier = [path for path in Path(replays).glob("game-*.json") if _REPLAY_NAME.fullmatch(path.name)]
        outputs += [Output("replays", str(path)) for path in earlier]

    taken = {_identity(path): name for name, paths in inputs.items() for path in paths if os.path.exists(path)}
    for output in outputs:
        first = taken.setdefault(_identity(output.path), output.name)
        if first != output.name:
            both = f"{flag_for(first)} and {flag_for(output.name)}"
            raise ValueError(f"{both} both name {output.path}; give each its own file")
    for agent in agents:
        _check_spares(agent, outputs)


def _real(path: files.PathLike) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: files.PathLike) -> object:
    """The same for all the names of a file, which need not exist yet."""
    with contextlib.suppress(OSError):
        found = os.stat(path)
        if found.st_ino:
            return found.st_dev, found.st_ino
    return _real(path)


def _check_nesting(outputs: Sequence[Output], folders: Sequence[Output]) -> None:
    needed = {folder: output for output in (*outputs, *folders) for folder in _real(output.path).parents}
    needed |= {_real(folder.path): folder for folder in folders}
    for output in outputs:
        if other := needed.get(_real(output.path)):
            raise ValueError(f"{output} is a file, but {other} needs a folder there")


def _check_spares(agent: AgentSource, outputs: Sequence[Output]) -> None:
    """Refuse an output that would replace or add to the files that make up an agent."""
    for output in outputs:
        target = _real(output.path)
        if agent.path and target.name in _RUN_FILES and _real(agent.path) in target.parents:
            raise ValueError(f"{output} would be read as a file of the agent {agent.name}; give it another name")
    existing = {_identity(output.path): output for output in outputs if os.path.exists(output.path)}
    for path in _files_of(agent) if existing else ():
        if clash := existing.get(_identity(path)):
            raise ValueError(f"{clash} would replace {path}, a file of the agent {agent.name}; give it another name")


def _files_of(agent: AgentSource) -> Iterator[Path]:
    """In a folder, a file that ends like a report is not the agent's, unless it lies with a student's script."""
    if agent.path and agent.path.is_dir():
        inside = [Path(folder, name) for folder, _, names in os.walk(agent.path, followlinks=True) for name in names]
        students = {path.parent for path in inside if path.suffix == ".py" and agent.kind is Kind.COLLECTION}
        students.discard(agent.path)
        for path in inside:
            if path.name in _RUN_FILES or path.suffix not in _REPORT_ENDINGS or not students.isdisjoint(path.parents):
                yield path
    elif agent.kind is Kind.BUILT_IN:
        yield from Path(pretrained.__file__).parent.rglob("*")
    elif file := agent.path or (agent.factory and agent.factory.file()):
        yield from (file, *file.parent.glob("*.py"), *file.parent.glob("*.pkl"))  # modules, and a zip's statistics


def write_outputs(outputs: Iterable[Output], writers: Mapping[str, Callable[[str], None]]) -> list[Output]:
    """Write every output that can be written. Returns the others, each after a line on standard error."""
    failed = []
    for output in outputs:
        try:
            writers[output.name](output.path)
        except (OSError, ValueError) as error:
            print(
                printable(f"error: {output} was not written: {getattr(error, 'strerror', None) or error}"),
                file=sys.stderr,
            )
            failed.append(output)
    return failed
