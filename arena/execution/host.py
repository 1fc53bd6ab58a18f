"""The process in which one user's entrant runs. `subprocess_agent.py` is the arena's side.

Requests come as pickles. Each message to the arena is one line of JSON on the standard output, after a marker.
What the entrant prints goes the same way, so the arena can tell during which move it was printed.
"""

import contextlib
import io
import json
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents import source
from railgym.agents.factories import describe_error
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.global_seeds import seed_unseeded_generators, seeded_globals
from railgym.arena.execution.local_agent import LocalAgent
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils import one_off
from railgym.utils.memory import limit_memory


class Host:
    def __init__(self, marker: str) -> None:
        self._marker, self._output = marker, os.dup(1)
        self._seeding = contextlib.ExitStack()
        self._imports = contextlib.ExitStack()  # it stays open, since a move may import a module
        self._entrant: Entrant | None = None
        self._agents: dict[int, LocalAgent] = {}  # one entrant may be entered twice

    def serve(self, requests: io.BufferedReader) -> None:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # the entrant has no standard input
        one_off.listeners.append(lambda change: self._send({"one_off": change}))
        self._send({})
        verbs: dict[str, Any] = {"load": self._load, "decide": self._decide, "close": self._close}
        while requests.peek(1):
            verb, *arguments = pickle.load(requests)
            verbs[verb](*arguments)

    def _send(self, message: dict[str, Any]) -> None:
        message["built_in"] = sorted(source.loaded_built_in)
        os.write(self._output, f"{self._marker}{json.dumps(message)}\n".encode())

    def _move_in(self, entrant: Entrant) -> Entrant:
        if entrant.factory:
            self._imports.enter_context(entrant.factory.own_modules())
        if entrant.submitted and entrant.factory:
            with contextlib.suppress(OSError):  # a cluster's worker has only the script's text
                os.chdir(Path(entrant.factory.module).parent)
        if entrant.memory_gb:
            limit_memory(entrant.memory_gb)
        return entrant

    def _load(self, number: int, packed: bytes, game: Game, seed: int, seats: int) -> None:
        self._seeding.close()
        reseed = self._seeding.enter_context(seeded_globals(seed))
        try:
            self._entrant = self._entrant or self._move_in(pickle.loads(packed))
            if self._entrant.submitted:
                self._seeding.enter_context(seed_unseeded_generators(seed))
            agent = LocalAgent(self._entrant, game, seed, lenient=True, seats=seats)
            self._agents[number], self._game = agent, game
            answer = {name: getattr(agent, name) for name in ("feedback", "remark", "rules", "takes_batches")}
        except Exception as error:
            answer = {"feedback": {"fault": f"could not be loaded: {describe_error(error)}"}}
        reseed()
        self._send(answer)

    def _decide(self, number: int, game_number: int, data: bytes, noise: list[int]) -> None:
        """Each position gets an answer of its own, since each move has its own time limit."""
        agent, states = self._agents[number], np.frombuffer(bytearray(data), self._game.initial_state.dtype)
        agent.game_number = game_number
        for row, word in enumerate(noise):
            action = int(agent.decide(Decisions(self._game, states[row : row + 1], np.array([word], np.uint64)))[0])
            self._send({"action": action, "feedback": agent.feedback})

    def _close(self, number: int) -> None:
        self._agents.pop(number, None)
