"""Runs users' entrants in a second process, so that one that hangs or exits only forfeits. It is no sandbox."""

import atexit
import contextlib
import json
import os
import pickle
import queue
import secrets
import subprocess
import sys
import threading
import time
from typing import Any

import numpy as np

from railgym.arena.execution.children import ONE_THREAD, kill_group
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import Feedback, Printed, describe_position
from railgym.arena.execution.host import START_CLOCK, STOP_CLOCK, WHERE
from railgym.arena.execution.local_agent import RunningAgent
from railgym.arena.execution.workers import pack
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

LOAD_SECONDS = 30.0  # for importing an entrant and calling its factory, unless a move may take longer
STRIKES = 2  # hangs or exits in a row, after which an entrant forfeits the rest of its chunk of games
_POLL_SECONDS = 0.5
_START = (
    "import sys; parent, marker, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from railgym.arena.execution.host import Host; Host(marker).serve(int(parent))"
)
_SETTINGS = ONE_THREAD | {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1", "MPLBACKEND": "Agg"}


class _Lost(Exception):
    """The host did not answer, and has been ended. `place` is where the entrant was, if that is known."""

    def __init__(self, cause: str, place: Feedback) -> None:
        super().__init__(cause)
        self.place = place


class _Subprocess:
    """One for each thread of the arena. It is kept between chunks, since it takes a second to start."""

    def __init__(self) -> None:
        marker = secrets.token_hex(16)
        command = [sys.executable, "-c", _START, str(os.getpid()), marker, *map(str, sys.path)]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | _SETTINGS,
            start_new_session=True,  # so that the processes that entrants start can be ended with it
        )
        self._messages: queue.SimpleQueue[tuple[Printed, Any]] = queue.SimpleQueue()
        self.alive, self.owner = True, os.getpid()
        threading.Thread(target=self._listen, args=(marker.encode(),), daemon=True).start()
        atexit.register(self.end)
        printed = Printed()
        try:
            self.answer(None, printed)
        except _Lost:
            raise OSError(f"the process that runs the entrants does not start: {printed.text()}") from None

    def _listen(self, marker: bytes) -> None:
        """Queue each message with what was printed before it. The last message is None."""
        assert self.process.stdout is not None
        printed, unread = Printed(), b""
        with self.process.stdout as stream, contextlib.suppress(ValueError):  # an entrant's thread cut into a message
            while data := os.read(stream.fileno(), 65536):
                unread += data
                start = 0
                while (found := unread.find(marker, start)) >= 0 and (end := unread.find(b"\n", found)) >= 0:
                    printed.write(unread[start:found])
                    self._messages.put((printed, json.loads(unread[found + len(marker) : end])))
                    printed, start = Printed(), end + 1
                # What may be the start of a message waits for its rest.
                cut = found if found >= 0 else max(start, len(unread) - len(marker))
                printed.write(unread[start:cut])
                unread = unread[cut:]
        printed.write(unread)
        self._messages.put((printed, None))

    def send(self, *request: Any) -> None:
        self._write(pickle.dumps(request))

    def _write(self, request: bytes) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):  # `answer` reports that it has gone
            self.process.stdin.write(pickle.dumps(request))  # this pickle only frames it
            self.process.stdin.flush()

    def answer(self, seconds: float | None, printed: Printed) -> dict[str, Any]:
        """The next answer. The time that railgym spends on compiling or solving does not count."""
        deadline = time.monotonic() + (seconds or float("inf"))
        try:
            while (message := self._receive(deadline, printed)) == STOP_CLOCK:
                stopped = time.monotonic()
                while (message := self._receive(float("inf"), Printed())) not in (START_CLOCK, None):
                    pass
                deadline += time.monotonic() - stopped
                if message is None:
                    break
        except TimeoutError:
            place = self._ask_where(printed)
            self.end()
            with contextlib.suppress(TimeoutError):
                self._receive(time.monotonic() + _POLL_SECONDS, printed)  # the last of what it printed
            raise _Lost(f"took more than {seconds:g} s", place) from None
        except BaseException:
            self.end()
            raise
        if not isinstance(message, dict):
            self.end()
            raise _Lost("ended its process", {})
        return message

    def _receive(self, deadline: float, printed: Printed) -> Any:
        """The next message, or None if the process has ended."""
        while True:
            has_ended = self.process.poll() is not None  # a child of its own may keep the pipe open
            try:
                before, message = self._messages.get(timeout=min(max(deadline - time.monotonic(), 0), _POLL_SECONDS))
            except queue.Empty:
                if has_ended:
                    return None
                if time.monotonic() >= deadline:
                    raise TimeoutError from None
            else:
                printed.extend(before)
                return message

    def _ask_where(self, printed: Printed) -> Feedback:
        self._write(WHERE)
        with contextlib.suppress(TimeoutError):
            message = self._receive(time.monotonic() + 2 * _POLL_SECONDS, printed)
            return message.get("place", {}) if isinstance(message, dict) else {}
        return {}

    def end(self) -> None:
        if self.alive and self.owner == os.getpid():
            kill_group(self.process.pid)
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


class SubprocessAgent(RunningAgent):
    """Its feedback has what the entrant printed in its moves, up to its first fault."""

    def __init__(self, entrant: Entrant, game: Game, seed: int, move_seconds: float | None) -> None:
        super().__init__()
        self._game, self._seed, self._seconds = game, seed, move_seconds
        self._entrant = pack(entrant)
        self._host: _Subprocess | None = None
        self._strikes = 0
        self._printed = Printed()
        self.printed_while_loading = Printed()  # a script's top level prints only once in each process
        self._open()

    def _open(self) -> _Subprocess | None:
        """The host with this entrant in it; a new one if another entrant cost the last its life."""
        if self._strikes < STRIKES and (self._host is None or not self._host.alive):
            self._host = _host()
            if feedback := self._load(self._host):
                self.note_fault(feedback)
                self._strikes = STRIKES
        return self._host if self._strikes < STRIKES else None

    def _load(self, host: _Subprocess) -> Feedback:
        key, hung_before = derive_seed(self._entrant.hex()), vars(_local).setdefault("hung", {})
        if key not in hung_before:
            host.send("open", id(self), self._entrant, self._game, self._seed)
            seconds = None if self._seconds is None else max(LOAD_SECONDS, self._seconds)
            self.printed_while_loading = Printed()
            try:
                return host.answer(seconds, self.printed_while_loading)["feedback"]
            except _Lost as lost:
                hung_before[key] = {"fault": f"{lost} while it was loaded", **lost.place}
        return hung_before[key]

    def decide(self, decisions: Decisions) -> Array:
        actions, done = np.full(len(decisions.states), NONE, np.int64), 0
        while done < len(actions) and (host := self._open()):
            host.send("decide", id(self), decisions.states[done:], decisions.noise[done:])
            try:
                while done < len(actions):
                    answer = host.answer(self._seconds, Printed() if self.fault else self._printed)
                    actions[done] = answer["action"]
                    self.note_fault(answer["feedback"])
                    done, self._strikes = done + 1, 0
            except _Lost as lost:
                position = describe_position(self._game, decisions.states[done : done + 1])
                self.note_fault({"fault": f"{lost} for a move", **lost.place, **position})
                done, self._strikes = done + 1, self._strikes + 1
        if self._printed.size:
            self.feedback["printed"] = self._printed.text()
        return actions

    def close(self) -> None:
        if self._host is not None and self._host.alive:
            self._host.send("close", id(self))
