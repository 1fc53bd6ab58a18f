"""Runs each user's entrant in a process of its own, so that what it does there costs nobody else. It is no sandbox."""

import atexit
import contextlib
import itertools
import json
import os
import pickle
import queue
import secrets
import threading
import time
from typing import Any

import numpy as np

from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import Feedback, Printed, describe_position
from railgym.arena.execution.host import START_CLOCK, STOP_CLOCK, WHERE
from railgym.arena.execution.launch import launch, stop_servers
from railgym.arena.execution.local_agent import RunningAgent
from railgym.arena.execution.workers import pack
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

LOAD_SECONDS = 30.0  # for importing an entrant and calling its factory, unless a move may take longer
STRIKES = 2  # hangs or exits in a row, after which an entrant forfeits the rest of its chunk of games
MAX_LOSSES = 8  # the same, where they are not in a row
MAX_PROCESSES = 16  # that each thread of the arena keeps
_POLL_SECONDS = 0.5


class _Lost(Exception):
    """The host did not answer, and has been ended. `place` is where the entrant was, if that is known."""

    def __init__(self, cause: str, place: Feedback) -> None:
        super().__init__(cause)
        self.place = place


class _Subprocess:
    """It is kept between chunks, so that a script's top level seldom runs again."""

    def __init__(self, game: Game, needs_torch: bool) -> None:
        marker = secrets.token_hex(16)
        self.process = launch(marker, game, needs_torch)
        self._messages: queue.SimpleQueue[tuple[Printed, Any]] = queue.SimpleQueue()
        self.alive, self.owner = True, os.getpid()
        threading.Thread(target=self._listen, args=(marker.encode(),), daemon=True).start()
        atexit.register(self.end)
        printed = Printed()
        try:
            self.answer(None, printed)
        except _Lost:
            raise OSError(f"the process for an entrant does not start: {printed.text()}") from None

    def _listen(self, marker: bytes) -> None:
        """Queue each message with what was printed before it. The last message is None."""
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
        for has_waited in itertools.chain([False], itertools.repeat(True)):
            has_ended = has_waited and self.process.has_ended()  # a child of its own may keep the pipe open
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
            self.process.end()
        self.alive = False
        atexit.unregister(self.end)
        with contextlib.suppress(OSError):
            self.process.stdin.close()


_local = threading.local()


def _host(key: int, game: Game, needs_torch: bool) -> _Subprocess:
    """The process of this entrant. The one that was used longest ago makes room for it."""
    hosts = vars(_local).setdefault("hosts", {})
    host = hosts.pop(key, None)
    if len(hosts) >= MAX_PROCESSES:
        hosts.pop(next(iter(hosts))).end()
    is_usable = host is not None and host.alive and host.owner == os.getpid()
    hosts[key] = host if is_usable else _Subprocess(game, needs_torch)
    return hosts[key]


def end_hosts() -> None:
    """End this thread's hosts, and with them all that entrants have imported or left behind."""
    vars(_local).pop("hung", None)
    for host in vars(_local).pop("hosts", {}).values():
        host.end()


def stop_subprocesses() -> None:
    """Call this when a job is done, since the next may have another folder and other settings."""
    end_hosts()
    stop_servers()


class SubprocessAgent(RunningAgent):
    """Its feedback has what the entrant printed in its moves, up to its first fault."""

    def __init__(self, entrant: Entrant, game: Game, seed: int, move_seconds: float | None, seats: int = 1) -> None:
        super().__init__()
        self._game, self._seed, self._seconds, self._seats = game, seed, move_seconds, seats
        self._entrant, self._needs_torch = pack(entrant), entrant.needs_torch
        self._key = derive_seed(self._entrant.hex())
        self._host: _Subprocess | None = None
        self._strikes = self._losses = 0
        self._printed = Printed()
        self.printed_while_loading = Printed()  # a script's top level prints only once in each process
        self._open()

    def _open(self) -> _Subprocess | None:
        """The host with this entrant in it; a new one if the last is gone."""
        is_gone = self._host is None or not self._host.alive
        if self._strikes < STRIKES and is_gone and (feedback := self._load()):
            self.note_fault(feedback)
            self._strikes = STRIKES
        return self._host if self._strikes < STRIKES else None

    def _load(self) -> Feedback:
        key, hung_before = self._key, vars(_local).setdefault("hung", {})
        if key not in hung_before:
            host = self._host = _host(key, self._game, self._needs_torch)
            host.send("open", id(self), self._entrant, self._game, self._seed, self._seats)
            seconds = None if self._seconds is None else max(LOAD_SECONDS, self._seconds) * self._seats
            self.printed_while_loading = Printed()
            try:
                answer = host.answer(seconds, self.printed_while_loading)
                self.remark, self.rules, self.built_in = answer.get("remark"), answer.get("rules"), answer["built_in"]
                self.takes_batches = answer.get("takes_batches", True)
                return answer["feedback"]
            except _Lost as lost:
                hung_before[key] = {"fault": f"{lost} while it was loaded", **lost.place}
        return hung_before[key]

    def decide(self, decisions: Decisions) -> Array:
        actions, done = np.full(len(decisions.states), NONE, np.int64), 0
        while done < len(actions) and (host := self._open()):
            states, noise = decisions.states[done:].tobytes(), decisions.noise[done:].tolist()  # arrays pickle slowly
            host.send("decide", id(self), self.game_number, states, noise)
            try:
                while done < len(actions):
                    answer = host.answer(self._seconds, Printed() if self.fault else self._printed)
                    actions[done], self.built_in = answer["action"], answer["built_in"]
                    self.note_fault(answer["feedback"])
                    done, self._strikes = done + 1, 0
            except _Lost as lost:
                position = describe_position(self._game, decisions.states[done : done + 1])
                self.note_fault({"fault": f"{lost} for a move", **lost.place, **position})
                done, self._losses = done + 1, self._losses + 1
                self._strikes = STRIKES if self._losses >= MAX_LOSSES else self._strikes + 1
        if self._printed.size:
            self.feedback["printed"] = self._printed.text()
        return actions

    def close(self) -> None:
        if self._host is not None and self._host.alive:
            self._host.send("close", id(self))
