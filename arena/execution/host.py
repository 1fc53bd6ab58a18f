"""The second process in which users' entrants run. `subprocess_agent.py` is the arena's side.

Requests come to its standard input as pickles. Each answer is one line of JSON on its standard output, after a marker.
What entrants print goes into the same pipe, so the arena can tell during which move it was printed.
"""

import contextlib
import json
import os
import pickle
import queue
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from railgym.agents.factories import Factory, describe_error
from railgym.arena.execution.children import exit_with_parent
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import place_of_frame
from railgym.arena.execution.global_seeds import seeded_globals
from railgym.arena.execution.local_agent import LocalAgent
from railgym.arena.execution.process_settings import ProcessSettings
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils import one_off

WHERE = b"where"  # a request that is answered at once, even while an entrant is thinking
STOP_CLOCK, START_CLOCK = "stop the clock", "start the clock"


class Host:
    def __init__(self, marker: str) -> None:
        self._marker, self._pipe, self._answers = marker, os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # entrants have no standard input
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._seats: dict[int, tuple[LocalAgent, Game]] = {}
        self._seeding = contextlib.ExitStack()
        self._running: Entrant | None = None
        self._settings: dict[Factory | str, ProcessSettings] = defaultdict(ProcessSettings)

    def serve(self, parent: int) -> None:
        exit_with_parent(parent, self._read_requests)
        one_off.listeners.append(lambda is_working: self._answer(STOP_CLOCK if is_working else START_CLOCK))
        self._answer({})
        while True:
            match pickle.loads(self._requests.get()):
                case "open", number, entrant, game, seed:
                    self._open(number, entrant, game, seed)
                case "decide", number, states, noise:
                    seat, game = self._seats[number]
                    with self._run_as(seat.entrant):
                        self._decide(seat, Decisions(game, states, noise))
                case "close", number:
                    self._seats.pop(number, None)

    def _answer(self, answer: Any) -> None:
        os.write(self._answers, f"{self._marker}{json.dumps(answer)}\n".encode())

    def _read_requests(self) -> None:
        with contextlib.suppress(pickle.UnpicklingError):  # the parent ended in the middle of one
            while True:
                request = pickle.load(self._pipe)
                if request != WHERE:
                    self._requests.put(request)
                elif self._running:
                    frame = sys._current_frames()[threading.main_thread().ident or 0]
                    self._answer({"place": place_of_frame(self._running, frame)})

    @contextlib.contextmanager
    def _run_as(self, entrant: Entrant) -> Iterator[None]:
        """A script's top level runs once in a process, so what it sets there must last through all its games."""
        self._running = entrant
        own_modules = entrant.factory.own_modules() if entrant.factory else contextlib.nullcontext()
        with own_modules, self._settings[entrant.factory or entrant.name].applied():
            yield

    def _open(self, number: int, packed: bytes, game: Game, seed: int) -> None:
        self._seeding.close()
        reseed = self._seeding.enter_context(seeded_globals(seed))
        try:
            entrant = pickle.loads(packed)
            with self._run_as(entrant):
                self._seats[number] = LocalAgent(entrant, game, seed, lenient=True), game
            feedback = self._seats[number][0].feedback
        except Exception as error:
            feedback = {"fault": f"could not be loaded: {describe_error(error)}"}
        reseed()
        self._answer({"feedback": feedback})

    def _decide(self, seat: LocalAgent, decisions: Decisions) -> None:
        for row in range(len(decisions.states)):
            had_fault = seat.fault is not None
            action = seat.decide(decisions.subset([row]))[0]
            self._answer({"action": int(action), "feedback": {} if had_fault else seat.feedback})
