"""One agent of a tournament, and what its author is told of a fault. An `Entrant` can be sent to another process."""

import linecache
import re
import shutil
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict

from railgym.agents.base import Agent
from railgym.agents.factories import is_in_a_library
from railgym.agents.source import OWN_CLASSES, AgentSource, Kind
from railgym.envs.adapters.players import as_batch_player
from railgym.envs.core.game import Game, Position
from railgym.utils.arrays import Array


@dataclass(eq=False)
class Entrant(AgentSource):
    submitted: bool = False  # from a folder of submissions: if it fails to load, it forfeits
    defect: str | None = None  # why a submission could not even be read
    memory_gb: float | None = None  # the limit of its process
    unpack: Callable[[], tuple[Path, Path] | None] | None = None  # gives a new folder of its files, and the agent in it
    folder: Path | None = None  # that folder, if it is a copy

    @classmethod
    def of(cls, source: AgentSource, submitted: bool = False) -> Self:
        """Its agent is loaded now, so that any error comes at once and workers need no file."""
        entrant = cls(source.name, source.kind, source.origin, source.trust_zip, submitted=submitted)
        entrant.agent = source.agent
        return entrant

    def copy(self) -> Self:
        """A submission has no files until it is copied. Any other entrant stays as it is."""
        if not (unpacked := self.unpack and self.unpack()):
            return self
        folder, path = unpacked
        origin = replace(self.factory, module=str(path)) if self.factory else path
        return replace(self, origin=origin, unpack=None, folder=folder)

    def remove_copy(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def is_built_in(self) -> bool:
        """Whether only railgym's own code runs when it plays."""
        return not (self.submitted and self.kind is Kind.PICKLE) and type(self.agent) in OWN_CLASSES

    @property
    def needs_torch(self) -> bool:
        text = (self.factory and self.factory.source) or ""
        return self.kind is Kind.PICKLE or any(name in text for name in ("torch", "stable_baselines3", "sb3_contrib"))

    def check_rules(self, game: Game) -> str | None:
        """Refuse rules that the agent cannot play; return a remark if they are not its own."""
        if self.agent is None:
            return None
        as_batch_player(self.agent, game)
        return self.agent.remark(game) if isinstance(self.agent, Agent) else None


class Feedback(TypedDict, total=False):
    fault: str
    file: str
    line: int
    code: str
    position: Position
    board: list[str]
    printed: str
    likely_fix: str


KEPT_BYTES = 1000  # of the start of what is printed, and as many of its end
_LONGEST_LINE = 300
_PACKAGE = Path(__file__).parents[2]
_OUR_FOLDERS = [_PACKAGE / name for name in ("utils", "envs", "agents", "arena", "training", "ui")]

# The first pattern that a fault matches gives its advice.
_FIXES = {
    r"EOFError|reading from stdin": "Remove input(). Nobody types in a tournament, so choose must decide by itself.",
    r"integer, not tensor": "Return a Python int, not a tensor: write action.item().",
    r"integer, not None": "choose returned nothing. Check that every path through it ends with a return.",
    r"integer, not (np\.)?(array|\[|\()": "Return one int, not a list, a tuple or an array: write int(actions[0]).",
    r"integer, not ['\"]": "Return the action's number, not its name: write env.action_names.index(name).",
    r"must be an integer": "Return a Python int: write int(action).",
    r"is illegal|outside the action space": "Return one of env.legal_actions(), not an index into that list.",
    r"get_ipython": "Remove the notebook's commands, such as %pip and !ls, from the exported script.",
    r"(Syntax|Indentation|Tab)Error": "Python cannot read this line. Run the file with python before you hand it in.",
    r"ModuleNotFoundError": "Import only the libraries that your teacher allows, and hand in your own modules too.",
    r"FileNotFoundError": "Hand in that file too, beside your script, and open it by its name alone.",
    r"MemoryError": "It used more memory than is allowed. Look for a list or a table that grows without end.",
    r"choose\(\) (takes|missing)": "Define the method as choose(self, env), and return an object, not its class.",
    r"more than .* while it was loaded": "Do not train when the file is imported. Train once, and load the weights.",
    r"more than .* for a move": "If choose loads a model, load it in make_agent instead, which has more time. "
    "Otherwise look for a long wait or a loop that never ends, or search less deeply.",
    r"SystemExit|ended its process": "Do not exit. Put a script's own commands under if __name__ == '__main__'.",
    r"--trust-zip": "Hand in the folder that agents.save(agents.from_sb3(model), folder) writes.",
}


class Printed:
    """The start and the end of what an entrant prints, however much that is."""

    def __init__(self) -> None:
        self.start, self.end, self.size = b"", b"", 0

    def write(self, data: bytes) -> None:
        room = KEPT_BYTES - len(self.start)
        self.start += data[:room]
        self.end = (self.end + data[room:])[-KEPT_BYTES:]
        self.size += len(data)

    def text(self) -> str:
        """Bytes that are no UTF-8 are shown as escapes."""
        left_out = self.size - len(self.start) - len(self.end)
        gap = f"\n[... {left_out:,} bytes left out ...]\n" if left_out else ""
        return (self.start + gap.encode() + self.end).decode("utf-8", "backslashreplace").replace("\r\n", "\n")


def describe_position(game: Game, state: Array) -> Feedback:
    """`state` is a one-element array."""
    return {"position": game.position(state[0]), "board": game.describe(state[0]).splitlines()}


def place_of_error(entrant: Entrant, error: BaseException) -> Feedback:
    """The last line of the user's own code that an error passed through."""
    cause = error.__cause__ or error
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(cause.__traceback__)]
    if isinstance(cause, SyntaxError) and cause.filename and cause.lineno:
        places.append((cause.filename, cause.lineno))
    return _users_place(entrant, reversed(places))


def place_of_hang(entrant: Entrant, dump: bytes) -> Feedback:
    """The line of the user's own code that was running, from what `faulthandler` wrote. That escapes all but ASCII."""
    main_thread = dump.decode("ascii", "replace").rpartition("most recent call first")[2]
    text = re.sub(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})", lambda code: chr(int(code[1][1:], 16)), main_thread)
    return _users_place(entrant, [(file, int(line)) for file, line in re.findall(r'File "(.*)", line (\d+)', text)])


def place_of_function(entrant: Entrant, function: Any) -> Feedback:
    code = getattr(function, "__code__", None)
    return _users_place(entrant, [(code.co_filename, code.co_firstlineno)] if code else [])


def _users_place(entrant: Entrant, innermost_first: Iterable[tuple[str, int]]) -> Feedback:
    script = entrant.factory if entrant.factory and entrant.factory.source is not None else None
    for file, line in innermost_first:
        if script and file == script.module:
            code = "".join(str(script.source).splitlines()[line - 1 : line])
        elif _is_users_file(file):
            code = linecache.getline(file, line)
        else:
            continue
        return {"file": Path(file).name, "line": line, "code": code.strip()[:_LONGEST_LINE]}
    return {}


def _is_users_file(file: str) -> bool:
    is_ours = any(Path(file).is_relative_to(folder) for folder in _OUR_FOLDERS)
    return not (is_ours or file.startswith("<") or is_in_a_library(file))


def first_fault(earlier: Feedback, later: Feedback) -> Feedback:
    """The feedback of the first games with a fault, or else of the first in which anything was printed."""
    return later if not earlier or ("fault" in later and "fault" not in earlier) else earlier


def with_likely_fix(feedback: Feedback) -> Feedback:
    fault = feedback.get("fault", "")
    fix = next((advice for pattern, advice in _FIXES.items() if re.search(pattern, fault)), None)
    return feedback | {"likely_fix": fix} if fix else feedback
