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
from railgym.agents.pretrained.planner import ShippedPlanner
from railgym.agents.registry import BUILT_IN, exists
from railgym.agents.runs import PROGRESS, SETTINGS
from railgym.agents.runs.storage import MANIFEST
from railgym.ui.cli import flag_for
from railgym.utils import files
from railgym.utils.text import printable

_RUN_FILES = (MANIFEST, SETTINGS, PROGRESS)  # they make a folder a run, so no report may take their names
_BESIDE_AN_AGENT = (".py", ".pkl")  # a script's own modules, and a zip's statistics
_REPLAY_NAME = re.compile(r"game-\d{7,}(-\d+)+\.json")
_OWN_OUTPUT = re.compile(
    rb"""\s*\Z | GIF8 | \x89PNG | %PDF | <\?xml.*<svg | \{\s*"railgym":
    | .*"format":\s*"railgym-(results|benchmark|replay)"
    | <!doctype\ html>.*Content-Security-Policy
    | (\xef\xbb\xbf)?(number|student),[^\n]*\bforfeits\b""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)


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
    agents: Sequence[str],
    replays: str | None = None,
    journal: str | None = None,
    feedback: str | None = None,
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input or another output.

    Args:
        outputs: The files to write.
        inputs: The files that are read, by the name of their flag.
        agents: The agents, as they were typed.
        replays: The folder that a tournament's replays go to.
        journal: The folder that a tournament's progress goes to.
        feedback: The folder that the students' feedback goes to.
    """
    for output in outputs:
        files.check_writable(output.path)
    outputs = [output for output in outputs if not files.is_stream(output.path) or os.path.isfile(output.path)]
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

    taken = {_identity(path): name for name, paths in inputs.items() for path in paths if exists(path)}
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


def _check_spares(agent: str, outputs: Sequence[Output]) -> None:
    """Refuse an output that would replace or add to the files that make up an agent."""
    existing = {_identity(output.path): output for output in outputs if os.path.exists(output.path)}
    for source in _sources(agent):
        for output in outputs:
            target = _real(output.path)
            if target.name in _RUN_FILES and _real(source) in target.parents and not _is_own_output(target):
                raise ValueError(f"{output} would be read as a file of the agent {agent}; give it another name")
        for path in _files_of(source) if existing else ():
            clash = existing.get(_identity(path))
            if clash and (path == source or not _is_own_output(path)):
                raise ValueError(f"{clash} would replace {path}, a file of the agent {agent}; give it another name")


def _sources(agent: str) -> Iterator[Path]:
    """The files and folders that an agent's name can stand for, wherever its NAME= may end."""
    starts = [0, *(match.end() for match in re.finditer("=", agent))]
    for name in (agent[start:] for start in starts):
        if name in BUILT_IN:
            if issubclass(BUILT_IN[name], pretrained.Pretrained | ShippedPlanner):
                yield pretrained.FOLDER
        elif exists(name):
            yield Path(name).parent if Path(name).name == MANIFEST else Path(name)
        elif module := name.rpartition(":")[0]:
            stem = module.replace(".", os.sep)
            scripts = [
                os.path.join(folder, stem + end) for folder in ("", *sys.path) for end in (".py", "/__init__.py")
            ]
            yield from map(Path, filter(exists, [module, *scripts]))


def _files_of(source: Path) -> Iterator[Path]:
    if not source.is_dir():
        yield source
        for suffix in _BESIDE_AN_AGENT:
            yield from source.parent.glob(f"*{suffix}")
        return
    visited = set()
    for folder, subfolders, names in os.walk(source, followlinks=True):
        if _identity(folder) in visited:
            subfolders.clear()
        else:
            visited.add(_identity(folder))
            yield from (Path(folder, name) for name in names)


def _is_own_output(path: Path) -> bool:
    """Whether a file is an earlier report, replay or GIF, or is empty."""
    try:
        with open(path, "rb") as file:
            return path.suffix not in _BESIDE_AN_AGENT and _OWN_OUTPUT.match(file.read(4096)) is not None
    except OSError:
        return False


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
