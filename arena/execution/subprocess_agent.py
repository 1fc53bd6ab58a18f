"""Runs users' entrants in a second process, so that one that hangs or exits only forfeits. It is no sandbox.

Requests go to the host's standard input as pickles, and each gets one line of JSON for every decision.
"""

import atexit
import contextlib
import json
import os
import pickle
import queue
import subprocess
import sys
import threading
from typing import IO, Any

import numpy as np

from railgym.agents.baselines import Greedy
from railgym.agents.factories import describe_error
from railgym.arena.entrants import Entrant, LocalAgent
from railgym.arena.execution.children import ONE_THREAD, exit_with_parent
from railgym.arena.execution.global_seeds import seeded_globals
from railgym.arena.execution.workers import pack
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

LOAD_SECONDS = 30.0  # for importing an entrant and calling its factory, unless a move may take longer
STRIKES = 2  # hangs or exits in a row, after which an entrant forfeits the rest of its chunk of games
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from railgym.arena.execution.subprocess_agent import serve; serve(int(sys.argv[1]))"
)


class _Lost(Exception):
    """The host did not answer, and has been ended."""


class _Subprocess:
    """One for each thread of the arena. It is kept between chunks, since it takes a second to start."""

    def __init__(self) -> None:
        command = [sys.executable, "-c", _START, str(os.getpid()), *map(str, sys.path)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD
        )
        self.answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.alive, self.owner = True, os.getpid()
        threading.Thread(target=self._listen, args=(self.process.stdout,), daemon=True).start()
        atexit.register(self.end)

    def _listen(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self.answers.put(line)
        self.answers.put(b"")

    def send(self, *request: Any) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):  # `answer` reports that it has gone
            self.process.stdin.write(pickle.dumps(pickle.dumps(request)))  # the outer one only frames it
            self.process.stdin.flush()

    def answer(self, seconds: float | None) -> Any:
        try:
            return json.loads(self.answers.get(timeout=seconds))
        except BaseException as error:
            self.end()
            if isinstance(error, queue.Empty):
                raise _Lost(f"took more than {seconds:g} s") from None
            if isinstance(error, ValueError):
                raise _Lost("ended its process") from None
            raise

    def end(self) -> None:
        self.alive = False
        atexit.unregister(self.end)
        self.process.kill()
        with contextlib.suppress(OSError):
            self.process.stdin.close()  # type: ignore[union-attr]
        self.process.wait()


_local = threading.local()


def _host() -> _Subprocess:
    host = getattr(_local, "host", None)
    if host is None or not host.alive or host.owner != os.getpid():
        host = _local.host = _Subprocess()
    return host


def stop_subprocess() -> None:
    """End this thread's host, and with it all that entrants have imported or left behind."""
    vars(_local).pop("hung", None)
    if host := vars(_local).pop("host", None):
        host.end()


class SubprocessAgent:
    def __init__(self, entrant: Entrant, game: Game, seed: int, move_seconds: float) -> None:
        self.fault: str | None = None
        self._game, self._seed, self._seconds = game, seed, move_seconds
        self._entrant = pack(entrant)
        self._host: _Subprocess | None = None
        self._strikes = 0
        self._open()

    def _open(self) -> _Subprocess | None:
        """The host with this entrant in it; a new one if another entrant cost the last its life."""
        if self._strikes < STRIKES and (self._host is None or not self._host.alive):
            host = self._host = _host()
            host.send("warm", self._game)
            try:
                host.answer(None)
            except _Lost:
                raise OSError("the process that runs the entrants does not start") from None
            key = derive_seed(self._entrant.hex())
            hung_before = vars(_local).setdefault("hung", {})
            try:
                if key in hung_before:
                    raise _Lost(hung_before[key])
                host.send("open", id(self), self._entrant, self._game, self._seed)
                fault = host.answer(max(LOAD_SECONDS, self._seconds))
            except _Lost as lost:
                fault = f"{lost} while it was loaded"
                hung_before[key] = str(lost)
            if fault:
                self.fault, self._strikes = self.fault or fault, STRIKES
        return self._host if self._strikes < STRIKES else None

    def decide(self, decisions: Decisions) -> Array:
        actions, done = np.full(len(decisions.states), NONE, np.int64), 0
        while done < len(actions) and (host := self._open()):
            host.send("decide", id(self), decisions.states[done:], decisions.noise[done:])
            try:
                while done < len(actions):
                    actions[done], fault = host.answer(self._seconds)
                    done, self._strikes, self.fault = done + 1, 0, self.fault or fault
            except _Lost as lost:
                done, self._strikes, self.fault = done + 1, self._strikes + 1, self.fault or f"{lost} for a move"
        return actions

    def close(self) -> None:
        if self._host is not None and self._host.alive:
            self._host.send("close", id(self))


def serve(parent: int) -> None:
    """The host's side. What entrants print goes to standard error, and they have no standard input."""
    pipe, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_requests() -> None:
        with contextlib.suppress(pickle.UnpicklingError):  # the parent ended in the middle of one
            while True:
                requests.put(pickle.load(pipe))

    exit_with_parent(parent, read_requests)
    seats: dict[int, tuple[LocalAgent, Game]] = {}
    seeding = contextlib.ExitStack()
    while True:
        match pickle.loads(requests.get()):
            case "warm", game:
                _warm_up(game)
                print("null", file=answers)
            case "open", number, entrant, game, seed:
                seeding.close()
                reseed = seeding.enter_context(seeded_globals(seed))
                try:
                    seats[number] = LocalAgent(pickle.loads(entrant), game, seed, lenient=True), game
                    fault = seats[number][0].fault
                except Exception as error:
                    fault = f"could not be loaded: {describe_error(error)}"
                reseed()
                print(json.dumps(fault), file=answers)
            case "decide", number, states, noise:
                seat, game = seats[number]
                for row in range(len(states)):
                    action = seat.decide(Decisions(game, states, noise).subset([row]))[0]
                    print(json.dumps([int(action), seat.fault]), file=answers)
            case "close", number:
                seats.pop(number, None)


def _warm_up(game: Game) -> None:
    """Load the kernels that entrants commonly use, so that no move is charged for it."""
    env = RailEnv(game)
    env.reset(seed=0)
    env.set_scratch_state(env.live_state(), 0)
    env.last()
    env.outcomes(env.legal_actions()[0])
    greedy = Greedy()
    greedy.choose_among(greedy.decision_in(env))
    env.step(greedy.choose(env))
