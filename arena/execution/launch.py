"""Starts the process of one entrant. A new Python takes a second, so on Linux it is forked from a prepared one."""

import atexit
import contextlib
import importlib
import io
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from typing import Any, Protocol

from railgym.arena.execution import host
from railgym.arena.execution.children import ONE_THREAD, kill_group
from railgym.envs.core.game import Game

CAN_FORK = sys.platform == "linux"
_SETTINGS = ONE_THREAD | {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1", "MPLBACKEND": "Agg"}
_SETTINGS["PYTHONHASHSEED"] = "0"  # so that the order of a set is the same in every process
_local = threading.local()


class Process(Protocol):
    """It leads a process group, so that whatever an entrant starts ends with it."""

    stdin: Any
    stdout: Any  # with its standard error

    def has_ended(self) -> bool: ...

    def end(self) -> None: ...


def launch(marker: str, game: Game, needs_torch: bool) -> Process:
    """A process that serves as a `Host`. If torch is needed, it is imported once for all such processes."""
    if not CAN_FORK:
        return _Started(marker)
    servers, key = vars(_local).setdefault("servers", {}), (os.getpid(), needs_torch)
    if key not in servers or servers[key].process.poll() is not None:
        servers[key] = _Server(game, needs_torch)
    return _Forked(servers[key], marker)


def stop_servers() -> None:
    for server in vars(_local).pop("servers", {}).values():
        server.stop()


def _python(call: str, *arguments: object, **streams: Any) -> Any:
    """Run a function of this module in a new Python, with these arguments as text."""
    code = (
        "import sys; first, second, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
        f"from {__name__} import {call}; {call}(first, second)"
    )
    command = [sys.executable, "-c", code, *map(str, (*arguments, *sys.path))]
    return subprocess.Popen(command, env=os.environ | _SETTINGS, start_new_session=True, **streams)


def _host(parent: str, marker: str) -> None:
    host.Host(marker).serve(int(parent))


class _Started:
    def __init__(self, marker: str) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = _python("_host", os.getpid(), marker, **pipes)
        self.stdin, self.stdout = self._process.stdin, self._process.stdout

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def end(self) -> None:
        kill_group(self._process.pid)
        self._process.kill()
        self._process.wait()


class _Forked:
    def __init__(self, server: "_Server", marker: str) -> None:
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
        self._server, self._id = server, server.ask("fork", marker, [its_input, its_output])
        os.close(its_input)
        os.close(its_output)

    def has_ended(self) -> bool:
        return not self._server.ask("poll", self._id)

    def end(self) -> None:
        self._server.ask("end", self._id)


class _Server:
    """The prepared process. It runs no user's code, and ends when its socket closes."""

    def __init__(self, game: Game, needs_torch: bool) -> None:
        self._socket, its_end = socket.socketpair()
        with its_end:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
            self.process = _python("_serve", its_end.fileno(), needs_torch, pass_fds=[its_end.fileno()], **streams)
        with contextlib.suppress(OSError), self.process.stdin as stream:
            pickle.dump(game, stream)
        self._owner = os.getpid()
        atexit.register(self.stop)

    def ask(self, verb: str, argument: object, descriptors: list[int] | None = None) -> int:
        """The id of a running process, or 0."""
        try:
            socket.send_fds(self._socket, [f"{verb} {argument}".encode()], descriptors or [])
            return int(self._socket.recv(64) or 0)
        except OSError:
            return 0
        except BaseException:  # its answer would be taken for that of the next question
            self.stop()
            raise

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._socket.close()
        if self._owner == os.getpid():
            self.process.kill()  # its children see that, and end
            self.process.wait()


def _serve(descriptor: str, needs_torch: str) -> None:
    host.warm_up(pickle.load(sys.stdin.buffer))
    if needs_torch == "True":
        with contextlib.suppress(ImportError):  # the entrant will get that error itself
            importlib.import_module("torch")
    running: set[int] = set()
    with socket.socket(fileno=int(descriptor)) as connection:
        while (request := socket.recv_fds(connection, 256, 2))[0]:
            verb, argument = request[0].decode().split()
            child = _fork(connection, argument, *request[1]) if verb == "fork" else int(argument)
            if verb == "fork":
                running.add(child)
            elif child in running and (
                verb == "end" or os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            ):
                kill_group(child)
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                running.remove(child)
            connection.sendall(str(child if child in running else 0).encode())


def _fork(connection: socket.socket, marker: str, its_input: int, its_output: int) -> int:
    child = os.fork()
    if child == 0:
        os.setsid()
        connection.close()
        for standard, descriptor in enumerate((its_input, its_output, its_output)):
            os.dup2(descriptor, standard)
        streams = _stream(0, "r"), _stream(1, "w"), _stream(2, "w")  # kept here, even if the entrant replaces them
        sys.stdin, sys.stdout, sys.stderr = streams
    os.close(its_input)
    os.close(its_output)
    if child == 0:
        try:
            _host(str(os.getppid()), marker)
        finally:
            os._exit(1)
    return child


def _stream(descriptor: int, mode: str) -> io.TextIOWrapper:
    """The server's own streams remember that they were no pipes."""
    file = io.FileIO(descriptor, mode, closefd=False)
    return io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", write_through=True)
