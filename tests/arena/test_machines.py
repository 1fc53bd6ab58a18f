"""Slim containers, killed parents, lost schedulers, and entrants that draw from torch."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import zipfile

import psutil
import pytest
from support import ROOT, python, wait_for

from railgym import arena
from railgym.arena.execution.workers import Workers
from railgym.evaluate import main

FLAGS = ["--mode", "wishes", "--components", "mini"]


def entrant(folder, line):
    (folder / "entrant.py").write_text(
        "import os, pathlib, time\n"
        f"class Agent:\n    def choose(self, env):\n        {line}\n        return env.legal_actions()[0]\n"
        "def make_agent(seed):\n    return Agent()\n"
    )
    return f"{folder / 'entrant.py'}:make_agent"


def complaints(stderr):
    return [line for line in stderr.splitlines() if not line.startswith("playing ")]


def wait_until_gone(processes):
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes))


def starting_with(folder, code):
    """An environment in which every Python process runs `code` first."""
    (folder / "site").mkdir()
    (folder / "site" / "sitecustomize.py").write_text(code)
    paths = [str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.mark.parametrize(("line", "code", "error_lines"), [("pass", 0, 0), ("os._exit(1)", 2, 1)])
def test_workers_need_no_other_program(tmp_path, line, code, error_lines):
    env = os.environ | {"PATH": ""}
    arguments = ["choo_choo", entrant(tmp_path, line), "random", *FLAGS, "--games", "48", "--workers", "2"]
    done = python(ROOT / "evaluate.py", *arguments, env=env)
    assert (done.returncode, len(complaints(done.stderr))) == (code, error_lines), done.stderr


def test_children_end_with_a_killed_parent_though_getppid_never_changes(tmp_path):
    env = starting_with(tmp_path, "import os; first = os.getppid(); os.getppid = lambda: first")
    hanging = entrant(tmp_path, f"pathlib.Path({str(tmp_path / 'moving')!r}).touch(); time.sleep(600)")
    arguments = ["choo_choo", hanging, "random", *FLAGS, "--games", "4", "--workers", "2", "--move-seconds", "600"]
    with subprocess.Popen([sys.executable, ROOT / "evaluate.py", *arguments], env=env) as job:
        try:
            wait_for((tmp_path / "moving").exists)
            children = psutil.Process(job.pid).children(recursive=True)
        finally:
            job.kill()
    assert len(children) >= 4
    wait_until_gone(children)


FROM_PYTHON = "from railgym import arena; arena.evaluate('choo_choo', ['class', 'random'], 4, move_seconds=600)"


@pytest.mark.parametrize(
    ("stop", "arguments"),
    [
        (signal.SIGTERM, [ROOT / "evaluate.py", "choo_choo", "class", "random", "--games=4", "--move-seconds=600"]),
        (signal.SIGHUP, ["-c", FROM_PYTHON]),
    ],
    ids=["command", "python"],
)
def test_a_signal_leaves_no_folder_and_no_process(tmp_path, stop, arguments):
    for name in ("class", "temp"):
        (tmp_path / name).mkdir()
    entrant(tmp_path, f"os.system('touch {tmp_path / 'moving'}; sleep 600')")
    with zipfile.ZipFile(tmp_path / "class" / "ada.zip", "w") as archive:
        archive.write(tmp_path / "entrant.py", "agent.py")
    env = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    with subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, env=env) as job:
        try:
            wait_for((tmp_path / "moving").exists)
            children = psutil.Process(job.pid).children(recursive=True)
            assert len(children) >= 2 and list((tmp_path / "temp").iterdir())
        finally:
            job.send_signal(stop)
    assert job.returncode == -stop and not list((tmp_path / "temp").iterdir())
    wait_until_gone(children)


def test_a_programs_own_handling_of_signals_is_left_alone():
    class Signalling:
        def choose(self, env):
            signal.raise_signal(signal.SIGHUP)
            return env.legal_actions()[0]

    heard, before = [], signal.getsignal(signal.SIGTERM)
    old = signal.signal(signal.SIGHUP, lambda number, frame: heard.append(number))
    try:
        arena.evaluate("choo_choo", [Signalling(), "random"], 2, mode="wishes", components="mini")
    finally:
        signal.signal(signal.SIGHUP, old)
    assert heard and signal.getsignal(signal.SIGTERM) is before


SWALLOWING = """
import signal, time
from railgym.utils import cleanup
cleanup.GRACE_SECONDS = 0.1
folder = cleanup.TemporaryFolder()
with cleanup.cleanup_on_signals():
    try:
        signal.raise_signal(signal.SIGTERM)
    except BaseException:
        time.sleep(20)
        print("still here", flush=True)
"""


def test_code_that_catches_everything_does_not_outlive_sigterm(tmp_path):
    done = python("-c", SWALLOWING, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, "", [])


def test_a_worker_gives_each_library_one_thread(monkeypatch):
    names = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")]
    names.append("VECLIB_MAXIMUM_THREADS")
    for name in names:
        monkeypatch.setenv(name, "2")
    with Workers(2) as workers:
        assert list(workers.map(os.getenv, names)) == ["1"] * len(names)


def test_an_unreachable_scheduler_gets_one_line(capsys, monkeypatch):
    monkeypatch.setattr("railgym.arena.execution.workers.TIMEOUT", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert main(["choo_choo", "greedy", "random", "--cluster", address]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{address} cannot be reached" in line and "--resume" in line


def test_a_lost_scheduler_gets_one_line_and_the_journal_stays(tmp_path):
    file = tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    commands = [["scheduler", "--port", "0"], ["worker", "--no-nanny", "--nthreads", "1"]]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command, *local], cwd=tmp_path, stderr=subprocess.DEVNULL)
        for command in commands
    ]
    try:
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        arguments = ["choo_choo", "greedy", "random", *FLAGS, "--games", "100000000", "--journal", tmp_path]
        arguments += ["--cluster", json.loads(file.read_text())["address"]]
        job = subprocess.Popen([sys.executable, ROOT / "evaluate.py", *arguments], stderr=subprocess.PIPE, text=True)
        processes.append(job)
        wait_for(lambda: list(tmp_path.glob("*.npz")))
        processes[0].kill()
        errors = job.communicate(timeout=120)[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert job.returncode == 2 and len(complaints(errors)) == 1, errors
    assert "was lost" in errors and "--resume" in errors and list(tmp_path.glob("*.npz"))


SAMPLING = """
class Agent:
    def __init__(self, torch):
        self.torch, self.offset = torch, int(torch.randint(99, ()))
    def choose(self, env):
        legal = env.legal_actions()
        return legal[(self.offset + int(self.torch.randint(99, ()))) % len(legal)]
def make_agent(seed):
    import torch
    return Agent(torch)
"""
REPEATING = """
import sys
from railgym import arena
def play(entrants, **settings):
    return arena.evaluate("choo_choo", entrants, 72, mode="wishes", components="mini", **settings)["agents"]
play(["greedy", "random"])
assert "torch" not in sys.modules
entrants = [sys.argv[1], "random"]
first = play(entrants)
assert not first[0]["forfeits"] and first == play(entrants) == play(entrants, workers=2)
assert play(entrants, move_seconds=60) == play(entrants, move_seconds=60, workers=2)
"""


@pytest.mark.slow
def test_an_entrant_that_imports_torch_in_its_factory_gives_one_score(tmp_path):
    (tmp_path / "sampling.py").write_text(SAMPLING)  # a submission, so that its first import falls within the games
    done = python("-c", REPEATING, tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_callers_torch_state_neither_matters_nor_changes(tmp_path):
    import torch

    (tmp_path / "sampling.py").write_text(SAMPLING)
    results = []
    for seed in (1, 2):
        before = torch.manual_seed(seed).get_state()
        results.append(arena.evaluate("choo_choo", [f"{tmp_path / 'sampling.py'}:make_agent", "random"], 8))
        assert torch.equal(torch.get_rng_state(), before)
    assert results[0] == results[1]


@pytest.mark.parametrize("flags", [[], pytest.param(["--move-seconds", "60"], marks=pytest.mark.slow)])
def test_files_in_the_current_folder_hide_no_library_from_a_process(tmp_path, flags):
    for name in ("random", "numpy", "json", "loky", "multiprocessing", "signal"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong file')")
    (tmp_path / "package").mkdir()
    entrant(tmp_path / "package", "import beside; assert not os.environ.get('PYTHONSAFEPATH')")
    (tmp_path / "beside.py").write_text("")
    arguments = [ROOT / "evaluate.py", "choo_choo", "package.entrant:make_agent", "random", *FLAGS, "--games", "48"]
    alone, shared = (python(*arguments, *flags, "--workers", count, cwd=tmp_path) for count in (1, 2))
    assert (shared.returncode, complaints(shared.stderr)) == (0, []), shared.stderr
    assert shared.stdout == alone.stdout and "forfeited" not in shared.stdout


def test_a_worker_that_grows_is_kept(recwarn):
    def grow(megabytes):
        vars(sys).setdefault("ballast", []).append(b"x" * megabytes * 10**6)
        time.sleep(0.6)  # loky looks once a second
        return os.getpid()

    with Workers(2) as workers:
        assert len(set(workers.map(grow, [0, 0, 0, 0, 350, 350, 0, 0, 0, 0, 0, 0]))) <= 2
    assert not [warning for warning in recwarn if "memory" in str(warning.message)]
