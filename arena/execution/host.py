"""Runs a user's entrant in a process of its own, the host, so that it costs nobody else. It is no sandbox.

Requests come as pickles. Each message to the arena is one line of JSON on the standard output, after a marker.
What the entrant prints goes the same way, so the arena can tell during which move it was printed.

A host, started or forked, leads a process group, so that whatever an entrant starts ends with it. It takes pickles from
`requests`, and all that it writes arrives at `output`: a socket, since Windows cannot wait for a pipe with a timeout.
`interrupt` makes it write its stack and end.
"""

import contextlib
import ctypes
import faulthandler
import importlib
import io
import json
import math
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from railgym.agents import source
from railgym.agents.factories import describe_error
from railgym.arena.execution import entrant as entrants
from railgym.arena.execution.entrant import Entrant, Feedback, LocalAgent, Printed, RunningAgent
from railgym.arena.execution.workers import ONE_THREAD, exit_with_parent, kill_group, leave, pack
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.core.game import NONE, Array, Decisions, Game
from railgym.envs.core.jit import listeners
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
        listeners.append(lambda change: self._send({"one_off": change}))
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
        reseed = self._seeding.enter_context(entrants.seeded_globals(seed))
        try:
            self._entrant = self._entrant or self._move_in(pickle.loads(packed))
            if self._entrant.submitted:
                self._seeding.enter_context(entrants.seed_unseeded_generators(seed))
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


CAN_FORK = sys.platform == "linux"
_SETTINGS = ONE_THREAD | {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1", "MPLBACKEND": "Agg"}
_SETTINGS["PYTHONHASHSEED"] = "0"  # so that the order of a set is the same in every process
# A library's idle threads must sleep. If they spun, they would use the more CPU time the busier the machine is.
_SETTINGS |= {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "4"}
_local = threading.local()


def launch(marker: str, game: Game, needs_torch: bool) -> "_Started | _Forked":
    """A process that serves as a `Host`. If torch is needed, it is imported once for all such processes."""
    if not CAN_FORK:
        return _Started(marker)
    servers = vars(_local).setdefault("servers", {})
    if needs_torch not in servers or servers[needs_torch].process.poll() is not None:
        servers[needs_torch] = _Server(game, needs_torch)
    return _Forked(servers[needs_torch], marker)


def _python(function: Callable[..., None], *arguments: object, descriptors: tuple[int, ...] = ()) -> Any:
    """Run a function of this module in a new Python."""
    name = function.__name__
    code = f"import sys; sys.path[:] = {list(map(str, sys.path))}; from {__name__} import {name}; {name}(*{arguments})"
    command, env = [sys.executable, "-c", code], os.environ | _SETTINGS
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=env, start_new_session=True, pass_fds=descriptors, **pipes)


def _forward(pipe: Any, target: socket.socket) -> None:
    with contextlib.suppress(OSError), pipe, target:
        while data := pipe.read1():
            target.sendall(data)


class _Started:
    def __init__(self, marker: str) -> None:
        self._process = _python(_serve_started, os.getpid(), marker)
        self.pid, self.requests = self._process.pid, self._process.stdin
        self.output, its_end = socket.socketpair()
        threading.Thread(target=_forward, args=(self._process.stdout, its_end), daemon=True).start()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def interrupt(self) -> None:
        self.requests.close()

    def end(self) -> None:
        kill_group(self.pid)
        self._process.kill()
        self._process.wait()


def _serve_started(parent: int, marker: str) -> None:
    pipe, (requests, its_end) = os.fdopen(os.dup(0), "rb"), socket.socketpair()

    def read_pipe() -> None:
        _forward(pipe, its_end.dup())
        faulthandler.dump_traceback(2)

    exit_with_parent(parent, read_pipe)
    Host(marker).serve(requests.makefile("rb"))


class _Forked:
    def __init__(self, server: "_Server", marker: str) -> None:
        (its_input, to_it), (self.output, its_output) = os.pipe(), socket.socketpair()
        self.requests = os.fdopen(to_it, "wb")
        with its_output, os.fdopen(its_input):
            self._server, self.pid = server, server.ask("fork", marker, its_input, its_output.fileno())
        if not self.pid:
            raise OSError(f"the process for an entrant does not start: {server.process.stdout.read().decode()}")

    def has_ended(self) -> bool:
        return not self._server.ask("poll", self.pid)

    def interrupt(self) -> None:
        if not self.has_ended():
            os.kill(self.pid, signal.SIGUSR1)

    def end(self) -> None:
        self._server.ask("end", self.pid)


class _Server:
    """The prepared process. It runs no user's code, and ends when its socket closes."""

    def __init__(self, game: Game, needs_torch: bool) -> None:
        self._socket, its_end = socket.socketpair()
        with its_end:
            self.process = _python(_serve_forks, its_end.fileno(), needs_torch, descriptors=(its_end.fileno(),))
        with contextlib.suppress(OSError), self.process.stdin as stream:
            pickle.dump(game, stream)

    def ask(self, verb: str, argument: object, *descriptors: int) -> int:
        """For "fork", the new process's id. For "poll", 1 if that process runs. It is 0 if the server has gone."""
        try:
            socket.send_fds(self._socket, [f"{verb} {argument}".encode()], descriptors)
            return int(self._socket.recv(64) or 0)
        except OSError:
            return 0
        except BaseException:  # its answer would be taken for that of the next question
            self.stop()
            raise

    def stop(self) -> None:
        self._socket.close()
        with self.process:
            self.process.kill()  # its children see that, and end


def _serve_forks(descriptor: int, needs_torch: bool) -> None:
    env = RailEnv(pickle.load(sys.stdin.buffer), render_mode="ansi")
    env.reset(seed=0)  # these steps load the compiled code that most entrants use
    env.last()
    env.step(env.legal_actions()[0])
    if needs_torch:
        with contextlib.suppress(ImportError):  # the entrant will get that error itself
            importlib.import_module("torch")
    running: set[int] = set()
    with contextlib.suppress(OSError), socket.socket(fileno=descriptor) as connection:
        while (request := socket.recv_fds(connection, 256, 2))[0]:
            verb, argument = request[0].decode().split()
            if verb == "fork":
                answer = _fork(connection, argument, *request[1])
                running.add(answer)
            elif verb == "poll":  # the child is not reaped, so no other process can get its id
                answer = int(not os.waitid(os.P_PID, int(argument), os.WEXITED | os.WNOHANG | os.WNOWAIT))
            else:
                os.kill(int(argument), signal.SIGKILL)  # it may not lead its group yet
                kill_group(int(argument))
                answer, _ = os.waitpid(int(argument), 0)
                running.remove(answer)
            connection.sendall(str(answer).encode())
    for child in running:
        kill_group(child)


def _fork(connection: socket.socket, marker: str, its_input: int, its_output: int) -> int:
    if child := os.fork():
        os.close(its_input)
        os.close(its_output)
        return child
    try:
        os.setsid()
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER: it adopts orphans, so their CPU time counts
        connection.close()
        os.dup2(its_output, 1)
        os.dup2(its_output, 2)
        faulthandler.register(signal.SIGUSR1, its_output, chain=True)
        exit_with_parent(os.getppid(), threading.Event().wait)
        Host(marker).serve(os.fdopen(its_input, "rb"))
    finally:
        leave()


LOAD_SECONDS = 30.0  # of CPU time, for importing an entrant and calling its factory, unless a move may take longer
STRIKES = 2  # hangs or exits in a row, after which an entrant forfeits the rest of its chunk of games
MAX_LOSSES = 8  # the same, where they are not in a row
MAX_PROCESSES = 16  # that each thread of the arena keeps
_POLL_SECONDS = 0.2
_ROUNDING_SECONDS = 0.02  # the system counts user time and system time in hundredths of a second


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


@contextlib.contextmanager
def subprocesses() -> Iterator[None]:
    """Those that start inside this block end with it, since the next job may have another folder and other settings."""
    try:
        yield
    finally:
        end_hosts()
        for server in vars(_local).pop("servers", {}).values():
            server.stop()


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
        return {"fault": f"{cause} {when}", **entrants.place_of_hang(self._host.entrant, stack)}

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
                position = entrants.describe_position(self._game, decisions.states[done : done + 1])
                self.note_fault(self._describe(lost, "for a move") | position)
                done, self._losses = done + 1, self._losses + 1
                self._strikes = STRIKES if self._losses >= MAX_LOSSES else self._strikes + 1
        if self._printed.size:
            self.feedback["printed"] = self._printed.text()
        return actions

    def close(self) -> None:
        if self._host.alive:
            self._host.send("close", id(self))
