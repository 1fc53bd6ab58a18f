"""The process in which one user's entrant runs, and how it is started. `subprocess_agent.py` is the arena's side.

Requests come as pickles. Each message to the arena is one line of JSON on the standard output, after a marker.
What the entrant prints goes the same way, so the arena can tell during which move it was printed.

Either kind of process leads a process group, so that whatever an entrant starts ends with it. It takes pickles from
`requests`, and all that it writes arrives at `output`: a socket, since Windows cannot wait for a pipe with a timeout.
`interrupt` makes it write its stack and end.
"""

import contextlib
import ctypes
import faulthandler
import importlib
import io
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents import source
from railgym.agents.factories import describe_error
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.local_agent import LocalAgent, seed_unseeded_generators, seeded_globals
from railgym.arena.execution.workers import ONE_THREAD, exit_with_parent, kill_group, leave
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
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


def stop_servers() -> None:
    for server in vars(_local).pop("servers", {}).values():
        server.stop()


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
