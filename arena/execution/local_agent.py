"""Runs an entrant in this process, with the global random generators seeded."""

import contextlib
import functools
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from railgym.agents.factories import AgentFailed, describe_error
from railgym.agents.networks import TrainedAgent
from railgym.agents.planning.planner import Planner
from railgym.agents.source import rules_of
from railgym.arena.execution.entrant import Entrant, Feedback, describe_position, place_of_error, place_of_function
from railgym.envs.adapters import players
from railgym.envs.adapters.players import BatchPlayer, ChooseAdapter, Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array
from railgym.utils.text import without_folder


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
        self._player: BatchPlayer | None = None
        try:
            agent = entrant.factory(seed) if entrant.factory else entrant.agent
            self.rules = rules_of(agent)
            player = players.as_batch_player(agent, game)
            if isinstance(player, ChooseAdapter):
                seeds = [derive_seed(seed, seat) % 2**32 for seat in range(1, seats)]
                player.players += [players.another_player(agent, entrant.factory, seat_seed) for seat_seed in seeds]
                self.takes_batches = False
            self._player, self._choose = player, agent.choose
            self.remark = agent.remark(game) if isinstance(agent, TrainedAgent | Planner) else None
        except (AgentFailed, ValueError) as error:
            if isinstance(error, players.CannotCopy) and not entrant.submitted:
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

    def _ask(self, player: BatchPlayer, decisions: Decisions) -> Array:
        if isinstance(player, ChooseAdapter):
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
        if isinstance(agent, LocalAgent) and isinstance(agent._player, ChooseAdapter):
            seats = agent._player.players
            if id(seats[0]) in seated:
                seats[0] = players.copy_player(seats[0], derive_seed(seed, len(seated)))
            seated.add(id(seats[0]))
