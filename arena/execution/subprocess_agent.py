"""Runs each user's entrant in a process of its own, so that what it does there costs nobody else. It is no sandbox."""

import contextlib
import json
import math
import pickle
import secrets
import threading
import time
from typing import Any

import numpy as np
import psutil

from railgym.arena.execution.entrant import Entrant, Feedback, Printed, describe_position, place_of_hang
from railgym.arena.execution.host import launch, stop_servers
from railgym.arena.execution.local_agent import RunningAgent
from railgym.arena.execution.workers import pack
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

LOAD_SECONDS = 30.0  # of CPU time, for importing an entrant and calling its factory, unless a move may take longer
STRIKES = 2  # hangs or exits in a row, after which an entrant forfeits the rest of its chunk of games
MAX_LOSSES = 8  # the same, where they are not in a row
MAX_PROCESSES = 16  # that each thread of the arena keeps
_POLL_SECONDS = 0.2
_ROUNDING_SECONDS = 0.02  # the system counts user time and system time in hundredths of a second
_local = threading.local()


class _Lost(Exception):
    """The host did not answer, and has been ended. Its arguments are the cause, and the stack that the host wrote."""


def _cpu_use(pid: int) -> tuple[float, bool]:
    """The CPU seconds of a process and its descendants, living or ended, and whether one of them wants a core now."""
    seconds, wants_a_core = 0.0, False
    with contextlib.suppress(psutil.Error):
        host = psutil.Process(pid)
        for process in [host, *host.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):  # it has just ended
                seconds += sum(process.cpu_times()[:4])  # its threads, and the children that it has waited for
                wants_a_core |= psutil.LINUX and process.status() == psutil.STATUS_RUNNING  # elsewhere a sleeper "runs"
    return seconds, wants_a_core


class _Subprocess:
    """It is kept between chunks, so that a script's top level seldom runs again."""

    def __init__(self, entrant: Entrant, game: Game) -> None:
        self.entrant = entrant.copy()
        self._has_copied = self.entrant is not entrant
        self._marker, self._unread, self.alive = secrets.token_hex(16).encode(), b"", True
        self._process = launch(self._marker.decode(), game, entrant.needs_torch)
        printed = Printed()
        try:
            self.answer(math.inf, printed)
        except _Lost:
            raise OSError(f"the process for an entrant does not start: {printed.text()}") from None

    def send(self, *request: Any) -> None:
        with contextlib.suppress(OSError):  # `answer` reports that it has gone
            pickle.dump(request, self._process.requests)
            self._process.requests.flush()

    def answer(self, seconds: float, printed: Printed) -> dict[str, Any]:
        """The next answer, within `seconds` of CPU time. Time in which the entrant sleeps or waits has a longer limit.

        Neither limit counts the wait for a core, or railgym's own compiling and solving, whose prints are dropped too.
        Reading the CPU time costs more than a quick move, so it begins only after a fiftieth of the limit.
        """
        used, idle, one_off_depth = -_ROUNDING_SECONDS, 0.0, 0
        last_reading, read_at, pause = None, time.monotonic(), min(seconds / 50, _POLL_SECONDS)
        try:
            while True:
                self._process.output.settimeout(pause)
                message = self._receive(Printed() if one_off_depth else printed)
                if time.monotonic() - read_at >= pause or (message and last_reading is not None):
                    reading, wants_a_core = _cpu_use(self._process.pid)
                    if last_reading is not None and not one_off_depth:
                        used += reading - last_reading
                        idle += 0 if message or wants_a_core or reading > last_reading else pause
                    last_reading, read_at = reading, time.monotonic()
                    pause = min(max(seconds - used, _ROUNDING_SECONDS), _POLL_SECONDS)
                if used > seconds or idle > 2 * seconds + 3:
                    printed.write(self._unread)
                    raise _Lost(f"took more than {seconds:g} s", self._stack())
                if message and "one_off" in message:
                    one_off_depth += message["one_off"]
                elif message:
                    return message
        except (EOFError, ValueError):  # the latter if an entrant's thread cut into a message
            printed.write(self._unread)
            self.end()
            raise _Lost("ended its process", b"") from None
        except BaseException:
            self.end()
            raise

    def _receive(self, printed: Printed) -> dict[str, Any] | None:
        """The next message, if one comes soon. What comes before it was printed."""
        if b"\n" not in self._unread.partition(self._marker)[2]:
            try:
                data = self._process.output.recv(65536)
            except TimeoutError:
                if not self._process.has_ended():  # a child of its own may keep the socket open
                    return None
                data = b""
            if not data:
                raise EOFError
            self._unread += data
        before, marker, after = self._unread.partition(self._marker)
        line, is_whole, rest = after.partition(b"\n")
        cut = len(before) if marker else -len(self._marker)  # what may be the start of a marker waits for its rest
        printed.write(self._unread[:cut])
        self._unread = rest if is_whole else self._unread[cut:]
        return json.loads(line) if is_whole else None

    def _stack(self) -> bytes:
        self._process.interrupt()
        self._process.output.settimeout(1)
        stack, deadline = b"", time.monotonic() + 1
        with contextlib.suppress(OSError):
            while time.monotonic() < deadline and (data := self._process.output.recv(65536)):
                stack = stack[-65536:] + data
        return stack

    def end(self) -> None:
        if self.alive:
            self.alive = False
            self._process.end()
            self._process.output.close()
            with contextlib.suppress(OSError):
                self._process.requests.close()

    def close(self) -> None:
        """The copy outlives the process, since the line of a hang is read from it."""
        self.end()
        if self._has_copied:
            self.entrant.remove_copy()


def _host(entrant: Entrant, game: Game) -> _Subprocess:
    """The process of this entrant. The one that was used longest ago makes room for it."""
    hosts, packed = vars(_local).setdefault("hosts", {}), pack(entrant)
    if (host := hosts.pop(packed, None)) and not host.alive:
        host.close()
    if len(hosts) >= MAX_PROCESSES:
        hosts.pop(next(iter(hosts))).close()
    hosts[packed] = host if host and host.alive else _Subprocess(entrant, game)
    return hosts[packed]


def end_hosts() -> None:
    """End this thread's hosts, and with them all that entrants have imported or left behind."""
    for host in vars(_local).pop("hosts", {}).values():
        host.close()


def stop_subprocesses() -> None:
    """Call this when a job is done, since the next may have another folder and other settings."""
    end_hosts()
    stop_servers()


class SubprocessAgent(RunningAgent):
    """Its feedback has what the entrant printed in its moves, up to its first fault."""

    def __init__(self, entrant: Entrant, game: Game, seed: int, move_seconds: float | None, seats: int = 1) -> None:
        super().__init__()
        self._entrant, self._game, self._seed, self._seats = entrant, game, seed, seats
        self._seconds = move_seconds or math.inf
        self._strikes = self._losses = 0
        self._printed = Printed()
        self._load()

    def _load(self) -> None:
        self._host, printed = _host(self._entrant, self._game), Printed()
        self._host.send("load", id(self), pack(self._host.entrant), self._game, self._seed, self._seats)
        try:
            answer = self._host.answer(max(LOAD_SECONDS, self._seconds) * self._seats, printed)
            self.remark, self.rules, self.built_in = answer.get("remark"), answer.get("rules"), answer["built_in"]
            self.takes_batches, feedback = answer.get("takes_batches", True), answer["feedback"]
        except _Lost as lost:
            feedback = self._describe(lost, "while it was loaded")
        self.printed_while_loading = printed.text()
        if feedback:
            self.note_fault(feedback)
            self._strikes = STRIKES

    def _describe(self, lost: _Lost, when: str) -> Feedback:
        cause, stack = lost.args
        return {"fault": f"{cause} {when}", **place_of_hang(self._host.entrant, stack)}

    def decide(self, decisions: Decisions) -> Array:
        actions, done = np.full(len(decisions.states), NONE, np.int64), 0
        while done < len(actions) and self._strikes < STRIKES:
            if not self._host.alive:
                self._load()
                continue
            states, noise = decisions.states[done:].tobytes(), decisions.noise[done:].tolist()  # arrays pickle slowly
            self._host.send("decide", id(self), self.game_number, states, noise)
            try:
                while done < len(actions):
                    answer = self._host.answer(self._seconds, Printed() if self.fault else self._printed)
                    actions[done], self.built_in = answer["action"], answer["built_in"]
                    self.note_fault(answer["feedback"])
                    done, self._strikes = done + 1, 0
            except _Lost as lost:
                position = describe_position(self._game, decisions.states[done : done + 1])
                self.note_fault(self._describe(lost, "for a move") | position)
                done, self._losses = done + 1, self._losses + 1
                self._strikes = STRIKES if self._losses >= MAX_LOSSES else self._strikes + 1
        if self._printed.size:
            self.feedback["printed"] = self._printed.text()
        return actions

    def close(self) -> None:
        if self._host.alive:
            self._host.send("close", id(self))
