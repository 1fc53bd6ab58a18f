"""One agent of a tournament: how it runs in this process, and what its author is told of a fault."""

import contextlib
import functools
import linecache
import random
import re
import shutil
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict
from unittest import mock

import numpy as np

from railgym.agents.base import Agent
from railgym.agents.factories import AgentFailed, describe_error, is_in_a_library
from railgym.agents.networks import TrainedAgent
from railgym.agents.planning.planner import Planner
from railgym.agents.source import OWN_CLASSES, AgentSource, Kind, rules_of
from railgym.envs.adapters import opponents
from railgym.envs.core.game import NONE, Array, Decisions, Game, Position
from railgym.utils import derive_seed, without_folder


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
        opponents.as_batch_player(self.agent, game)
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


class TorchSeeder:
    """Seeds torch's CPU generator without importing torch. On `sys.meta_path`, it does so once an entrant has."""

    def __init__(self) -> None:
        self._seed = 0
        self._state_before: Any = None

    def seed(self, seed: int) -> None:
        self._seed = seed
        generator = getattr(sys.modules.get("torch"), "default_generator", None)
        if generator is not None:
            if self._state_before is None:
                self._state_before = generator.get_state()
            generator.manual_seed(seed)

    def restore(self) -> None:
        if self._state_before is not None:
            sys.modules["torch"].default_generator.set_state(self._state_before)

    def find_spec(self, *arguments: Any) -> None:
        """Python calls this for each import. Torch imports much after it has made its generator, and draws nothing."""
        if self._state_before is None:
            self.seed(self._seed)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[Callable[[], None]]:
    """Seed the global generators, and leave the caller's state as it was.

    Call the function that this yields once the entrants are loaded. It seeds torch anew, so that their moves do not
    depend on what an import drew, which happens only once in each process.
    """
    before, torch_seeder = (random.getstate(), np.random.get_state()), TorchSeeder()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch_seeder.seed(seed)
    sys.meta_path.insert(0, torch_seeder)
    try:
        yield lambda: torch_seeder.seed(seed ^ 1)
    finally:
        sys.meta_path.remove(torch_seeder)
        torch_seeder.restore()
        random.setstate(before[0])
        np.random.set_state(before[1])


@contextlib.contextmanager
def seed_unseeded_generators(seed: int) -> Iterator[None]:
    """`random.seed()`, `random.Random()` and `np.random.default_rng()` then follow this seed, and not the system."""
    seeds, seed_generator = random.Random(seed), random.Random.seed

    def seed_instead(generator: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(generator, seeds.getrandbits(64) if a is None else a, version)

    with (
        mock.patch.object(random.Random, "seed", seed_instead),
        mock.patch.object(random, "seed", functools.partial(seed_instead, random.seed.__self__)),  # type: ignore[attr-defined]
        mock.patch("numpy.random.bit_generator.randbits", seeds.getrandbits),
    ):
        yield


class RunningAgent(ABC):
    def __init__(self) -> None:
        self.feedback: Feedback = {}  # on the first thing that went wrong
        self.remark: str | None = None  # if the rules are not the agent's own
        self.rules: dict[str, Any] | None = None  # as `rules_of` gives them, even if it cannot play this game
        self.built_in: list[str] = []  # our agents that it has loaded, if it has a process of its own
        self.printed_while_loading = ""  # likewise; a script's top level prints only once in each process
        self.takes_batches = True  # else it must be asked about one game at a time, from its start to its end
        self.game_number = 0  # change it to tell such an agent that a new game begins

    @property
    def fault(self) -> str | None:
        return self.feedback.get("fault")

    def note_fault(self, details: Feedback) -> None:
        if self.fault is None:
            self.feedback |= details

    def add_loading_prints(self, feedback: Feedback) -> Feedback:
        printed = self.printed_while_loading + feedback.get("printed", "")
        return feedback | {"printed": printed} if printed else feedback

    @abstractmethod
    def decide(self, decisions: Decisions) -> Array:
        """An action for each position, or NONE where the entrant forfeits."""

    def close(self) -> None:  # noqa: B027 - most have nothing to close
        pass


MAX_MEMORY_ERRORS = 8  # filling the memory is slow, so an entrant then forfeits the rest of its chunk


class LocalAgent(RunningAgent):
    """If `lenient`, an error in the entrant forfeits the game instead of being raised.

    `seats` is the most that it fills in one game. A `choose(env)` entrant has an agent for each.
    """

    def __init__(self, entrant: Entrant, game: Game, seed: int, lenient: bool, seats: int = 1) -> None:
        super().__init__()
        self.entrant, self._lenient, self._memory_errors = entrant, lenient, 0
        self._player: opponents.BatchPlayer | None = None
        try:
            agent = entrant.factory(seed) if entrant.factory else entrant.agent
            self.rules = rules_of(agent)
            player = opponents.as_batch_player(agent, game)
            if isinstance(player, opponents.ChooseAdapter):
                seeds = [derive_seed(seed, seat) % 2**32 for seat in range(1, seats)]
                player.players += [opponents.another_player(agent, entrant.factory, seat_seed) for seat_seed in seeds]
                self.takes_batches = False
            self._player, self._choose = player, agent.choose
            self.remark = agent.remark(game) if isinstance(agent, TrainedAgent | Planner) else None
        except (AgentFailed, ValueError) as error:
            if isinstance(error, opponents.CannotCopy) and not entrant.submitted:
                raise
            self._fail(str(error), place_of_error(entrant, error))

    def _fail(self, fault: str, details: Feedback) -> None:
        if self.entrant.submitted and self.entrant.factory:  # its folder is the teacher's, or a temporary one
            fault = without_folder(fault, Path(self.entrant.factory.module).parent)
        self.note_fault({"fault": fault, **details})

    def decide(self, decisions: Decisions) -> Array:
        size = len(decisions.states)
        if self._player is None:
            return np.full(size, NONE, np.int64)
        try:
            return self._forfeit_illegal(decisions, self._ask(self._player, decisions))
        except (Exception, SystemExit) as error:
            if not self._lenient:
                raise
            if size == 1:
                self._fail_at(f"raised {describe_error(error)}", decisions, 0, error)
                self._memory_errors += isinstance(error, MemoryError)
                if self._memory_errors == MAX_MEMORY_ERRORS:
                    self._player = None
                return np.full(1, NONE, np.int64)
        # One at a time, so that only the games in which it fails are lost.
        return np.concatenate([self.decide(decisions.subset([row])) for row in range(size)])

    def _ask(self, player: opponents.BatchPlayer, decisions: Decisions) -> Array:
        if isinstance(player, opponents.ChooseAdapter):
            return player.decide(decisions, self.game_number)
        actions = player.decide(decisions)
        if self._lenient and (outside := actions[(actions < 0) | (actions >= decisions.game.num_actions)]).size:
            raise ValueError(f"action {outside[0]} is outside the action space")
        return actions

    def _forfeit_illegal(self, decisions: Decisions, actions: Array) -> Array:
        game = decisions.game
        if game.options["on_illegal"] != "forfeit":
            return actions
        legal = game.are_legal(decisions.states, actions)
        if legal.all():
            return actions
        row = int(legal.argmin())
        self._fail_at(game.explain_illegal(decisions.states[row : row + 1], int(actions[row])), decisions, row)
        return np.where(legal, actions, NONE)

    def _fail_at(self, fault: str, decisions: Decisions, row: int, error: BaseException | None = None) -> None:
        """A bad action passes through no line of the entrant, so its place is the start of `choose`."""
        if self.fault is None:
            place = place_of_error(self.entrant, error) if error else {}
            place = place or place_of_function(self.entrant, self._choose)
            self._fail(fault, place | describe_position(decisions.game, decisions.states[row : row + 1]))


def keep_apart(agents: Iterable[RunningAgent | None], seed: int) -> None:
    """Where several entrants are one `choose(env)` object, the first keeps it and the others get copies."""
    seated: set[int] = set()
    for agent in agents:
        if isinstance(agent, LocalAgent) and isinstance(agent._player, opponents.ChooseAdapter):
            seats = agent._player.players
            if id(seats[0]) in seated:
                seats[0] = opponents.copy_player(seats[0], derive_seed(seed, len(seated)))
            seated.add(id(seats[0]))
