"""The process in which one user's entrant runs. `subprocess_agent.py` is the arena's side.

Requests come to its standard input as pickles. Each answer is one line of JSON on its standard output, after a marker.
What the entrant prints goes into the same pipe, so the arena can tell during which move it was printed.
"""

import contextlib
import json
import os
import pickle
import queue
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents import source
from railgym.agents.factories import describe_error
from railgym.arena.execution.children import exit_with_parent
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import place_of_frame
from railgym.arena.execution.global_seeds import seed_unseeded_generators, seeded_globals
from railgym.arena.execution.local_agent import LocalAgent
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils import one_off
from railgym.utils.memory import limit_memory

WHERE = b"where"  # a request that is answered at once, even while the entrant is thinking
STOP_CLOCK, START_CLOCK = "stop the clock", "start the clock"


def warm_up(game: Game) -> None:
    """Load the compiled code that most entrants use, so that the forks of this process have it."""
    env = RailEnv(game, render_mode="ansi")
    env.reset(seed=0)
    env.last()
    env.step(env.legal_actions()[0])


class Host:
    def __init__(self, marker: str) -> None:
        self._marker, self._pipe, self._answers = marker, os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # the entrant has no standard input
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._seats: dict[int, tuple[LocalAgent, Game]] = {}
        self._seeding = contextlib.ExitStack()
        self._entrant: Entrant | None = None
        self._own_modules = contextlib.ExitStack()  # it stays open, since a move may import a module

    def serve(self, parent: int) -> None:
        exit_with_parent(parent, self._read_requests)
        one_off.listeners.append(lambda is_working: self._answer(STOP_CLOCK if is_working else START_CLOCK))
        self._answer({})
        while True:
            match pickle.loads(self._requests.get()):
                case "open", number, entrant, game, seed, seats:
                    self._open(number, entrant, game, seed, seats)
                case "decide", number, game_number, states, noise:
                    seat, game = self._seats[number]
                    seat.game_number, states = game_number, np.frombuffer(states, game.initial_state.dtype).copy()
                    self._decide(seat, Decisions(game, states, np.array(noise, np.uint64)))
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
                elif self._entrant:
                    frame = sys._current_frames()[threading.main_thread().ident or 0]
                    self._answer({"place": place_of_frame(self._entrant, frame)})

    def _move_in(self, entrant: Entrant) -> None:
        self._entrant = entrant
        if entrant.factory:
            self._own_modules.enter_context(entrant.factory.own_modules())
        if entrant.submitted and entrant.factory:
            with contextlib.suppress(OSError):  # a cluster's worker has only the script's text
                os.chdir(Path(entrant.factory.module).parent)
        if entrant.memory_gb:
            limit_memory(entrant.memory_gb)

    def _open(self, number: int, packed: bytes, game: Game, seed: int, seats: int) -> None:
        self._seeding.close()
        reseed = self._seeding.enter_context(seeded_globals(seed))
        try:
            entrant = self._entrant or pickle.loads(packed)
            if self._entrant is None:
                self._move_in(entrant)
            if entrant.submitted:
                self._seeding.enter_context(seed_unseeded_generators(seed))
            seat = LocalAgent(entrant, game, seed, lenient=True, seats=seats)
            self._seats[number] = seat, game
            answer: dict[str, Any] = {"feedback": seat.feedback, "remark": seat.remark, "rules": seat.rules}
            answer["takes_batches"] = seat.takes_batches
        except Exception as error:
            answer = {"feedback": {"fault": f"could not be loaded: {describe_error(error)}"}}
        reseed()
        self._answer(answer | {"built_in": sorted(source.loaded_built_in)})

    def _decide(self, seat: LocalAgent, decisions: Decisions) -> None:
        for row in range(len(decisions.states)):
            had_fault = seat.fault is not None
            action = seat.decide(decisions.subset([row]))[0]
            feedback = {} if had_fault else seat.feedback
            self._answer({"action": int(action), "feedback": feedback, "built_in": sorted(source.loaded_built_in)})
