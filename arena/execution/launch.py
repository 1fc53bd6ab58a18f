"""Starts the process of one entrant. A new Python takes a second, so on Linux it is forked from a prepared one.

Either kind of process leads a process group, so that whatever an entrant starts ends with it. It takes pickles from
`requests`, and all that it writes arrives at `output`: a socket, since Windows cannot wait for a pipe with a timeout.
`interrupt` makes it write its stack and end.
"""

import contextlib
import faulthandler
import importlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from railgym.arena.execution.children import ONE_THREAD, exit_with_parent, kill_group, leave
from railgym.arena.execution.host import Host
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.core.game import Game

CAN_FORK = sys.platform == "linux"
_SETTINGS = ONE_THREAD | {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1", "MPLBACKEND": "Agg"}
_SETTINGS["PYTHONHASHSEED"] = "0"  # so that the order of a set is the same in every process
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
        self.requests = self._process.stdin
        self.output, its_end = socket.socketpair()
        threading.Thread(target=_forward, args=(self._process.stdout, its_end), daemon=True).start()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def interrupt(self) -> None:
        self.requests.close()

    def end(self) -> None:
        kill_group(self._process.pid)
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
            self._server, self._id = server, server.ask("fork", marker, its_input, its_output.fileno())
        if not self._id:
            raise OSError(f"the process for an entrant does not start: {server.process.stdout.read().decode()}")

    def has_ended(self) -> bool:
        return not self._server.ask("poll", self._id)

    def interrupt(self) -> None:
        if not self.has_ended():
            os.kill(self._id, signal.SIGUSR1)

    def end(self) -> None:
        self._server.ask("end", self._id)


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
        connection.close()
        os.dup2(its_output, 1)
        os.dup2(its_output, 2)
        faulthandler.register(signal.SIGUSR1, its_output, chain=True)
        exit_with_parent(os.getppid(), threading.Event().wait)
        Host(marker).serve(os.fdopen(its_input, "rb"))
    finally:
        leave()
