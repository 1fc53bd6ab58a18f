"""Workers, clusters, interruptions and entrants that misbehave."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest
from support import ROOT, TINY, wait_for

from railgym import agents, arena
from railgym.arena.execution.tally import Journal, Tally
from railgym.evaluate import main
from railgym.train import main as train_main

TEMPLATE = """
import os, pathlib, random, sys, time
class Agent:
    def __init__(self, seed):
        self.lots = random.Random(seed)
    def choose(self, env):
        {}
        return (self.lots if env.position()["turn"] % 2 else random).choice(env.legal_actions())
def make_agent(seed):
    return Agent(seed)
"""
DAWDLE = f"os.getpid() == {os.getpid()} or time.sleep(0.002)"  # in any process but the test's own
RULES = {"mode": "wishes", "components": "mini"}
FLAGS = ["--mode", "wishes", "--components", "mini"]


def submit(path, line="pass"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(TEMPLATE.format(line))
    return f"{path}:make_agent"


def slow(path, marker):
    """An entrant that takes its time in any other process, and writes its process's number to a marker."""
    mark = f"pathlib.Path({str(marker)!r}, str(os.getpid())).touch()"
    return submit(path, f"{DAWDLE}; {mark}; return self.lots.choice(env.legal_actions())")


def test_any_number_of_workers_gives_the_same_results(tmp_path, trained):
    entrants = [
        submit(tmp_path / "a.py"),
        trained,
        agents.from_policy(lambda observations, masks: masks.argmax(axis=1)),
    ]
    one, two = (arena.evaluate("choo_choo", entrants, 100, workers=workers) for workers in (1, 2))
    assert one == two and one["forfeits"] == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_an_interrupted_tournament_ends_with_the_same_table(tmp_path, stop):
    (tmp_path / "class").mkdir()
    submit(tmp_path / "class" / "a.py", f"{DAWDLE}; print(file=open({str(tmp_path / 'moves')!r}, 'a'))")
    arguments = ["choo_choo", tmp_path / "class", "greedy", *FLAGS, "--games", "300", "--journal", tmp_path / "journal"]
    with subprocess.Popen([sys.executable, ROOT / "evaluate.py", *arguments, "--workers", "2"]) as job:
        wait_for(lambda: list(tmp_path.glob("journal/*.npz")))
        children = psutil.Process(job.pid).children()
        job.send_signal(stop)
    wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    moves = {}
    for name, flags in (("resumed", ["--resume"]), ("whole", [])):
        (tmp_path / "moves").unlink()
        assert main([*arguments, *flags, "--json", tmp_path / name]) == 0
        moves[name] = (tmp_path / "moves").stat().st_size
    assert (tmp_path / "resumed").read_text() == (tmp_path / "whole").read_text() and moves["resumed"] < moves["whole"]
    assert not list(tmp_path.glob("journal/*.npz"))


def test_submissions_that_fail_forfeit_and_the_others_results_stand(tmp_path, capsys):
    faults = {"raises": "1 / 0", "quits": "sys.exit()", "illegal": "return 0", "junk": "return 'four'", "typo": "def"}
    faults |= {"hangs": "time.sleep(60)", "dies": "os._exit(3)"}
    submit(tmp_path / "class" / "fine.py", "print('chatter')")
    for name, line in faults.items():
        submit(tmp_path / "class" / f"{name}.py", line)
    arguments = ["choo_choo", "greedy", tmp_path / "class", "--field", *FLAGS, "--games", "8", "--move-seconds", "1"]
    assert main([*arguments, "--json", tmp_path / "out.json"]) == 0
    found = {agent["name"]: agent for agent in json.loads((tmp_path / "out.json").read_text())["agents"]}
    assert {name: agent["forfeits"] for name, agent in found.items()} == {"greedy": 0, "fine": 0} | dict.fromkeys(
        faults, 8
    )
    printed = capsys.readouterr().out
    causes = [
        "ZeroDivisionError",
        "SystemExit",
        "is illegal",
        "must be an integer",
        "SyntaxError",
        "more than 1 s",
        "ended its",
    ]
    for name, cause in zip(faults, causes):
        assert cause in found[name]["fault"] and f"{name} forfeited 8 games" in printed
    assert not [child for child in psutil.Process().children() if "execution.host" in " ".join(child.cmdline())]


def test_only_the_games_in_which_an_entrant_fails_are_lost(tmp_path):
    rare = "assert env.position()['turn'] or env.position()['tops'][0] or {}"
    raising, dying = (
        submit(tmp_path / "a.py", rare.format("False")),
        submit(tmp_path / "b.py", rare.format("os._exit(1)")),
    )
    counts = [arena.evaluate("choo_choo", [raising, "greedy"], 40, **RULES)["forfeits"]]
    counts.append(arena.evaluate("choo_choo", [dying, "greedy"], 40, move_seconds=5, **RULES)["forfeits"])
    assert 0 < counts[0] == counts[1] < 8


def test_an_entrant_that_kills_a_worker_gets_advice(tmp_path):
    with pytest.raises(OSError, match="--move-seconds"):
        arena.evaluate("choo_choo", [submit(tmp_path / "a.py", "os._exit(1)"), "random"], 4, workers=2)


@contextlib.contextmanager
def cluster(folder):
    """A real scheduler and two workers on loopback, working in a folder of their own."""
    folder.mkdir()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    file = ["--scheduler-file", folder / "scheduler.json"]

    def start(*arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *local, *file], cwd=folder, stderr=subprocess.DEVNULL
        )

    processes = [start("scheduler", "--port", "0")]
    try:
        wait_for(lambda: file[1].exists() and file[1].read_text().rstrip().endswith("}"))
        address = json.loads(file[1].read_text())["address"]
        processes += [start("worker", "--no-nanny", "--nthreads", str(n), "--local-directory", folder) for n in (1, 2)]
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(tmp_path, monkeypatch, trained):
    monkeypatch.chdir(tmp_path)
    markers = tmp_path / "markers"
    markers.mkdir()
    slow(tmp_path / "a.py", markers)
    shutil.copytree(trained, "run")
    arguments = ["choo_choo", "a.py:make_agent", "run", "--games", "100"]  # paths that the workers cannot open
    sweep = ["--task", "wishes-2p", "--seeds", "1", "2", "--steps", "600", "--opponents", "run"]
    shutil.copy(ROOT / "examples" / "a2c.py", "mine.py")
    learner = ["--task", "wishes-2p", "--algorithm", "mine.py:A2C", "--steps", "600", "--set", "eval_games=4"]
    sweep += [f"--set={name}={value}" for name, value in TINY.items()]
    with cluster(tmp_path / "elsewhere") as (address, workers):
        from distributed import Client

        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        with subprocess.Popen(
            [sys.executable, ROOT / "evaluate.py", *arguments, "--cluster", address, "--json", "far"]
        ) as job:
            wait_for((markers / str(workers[0].pid)).exists)
            assert job.poll() is None
            workers[0].kill()
        assert job.returncode == 0 and train_main([*sweep, "--cluster", address, "--out", "far-runs"]) == 0
        assert train_main([*learner, "--cluster", address, "--out", "own"]) == 0 and agents.load("own")
    assert not (markers / str(os.getpid())).exists()
    assert main([*arguments, "--json", "near"]) == 0 and train_main([*sweep, "--out", "near-runs"]) == 0
    assert (tmp_path / "far").read_text() == (tmp_path / "near").read_text()
    weights = [[path.name for path in sorted(tmp_path.glob(f"{place}-runs/*/*/*.f32"))] for place in ("far", "near")]
    assert weights[0] == weights[1] and len(set(weights[0])) == 2


class Counting:
    """Plays the first legal action, counts its moves, and presses Ctrl-C after `limit` of them."""

    def __init__(self, limit=None):
        self.moves, self.limit = 0, limit

    def choose(self, env):
        self.moves += 1
        if self.moves == self.limit:
            raise KeyboardInterrupt
        return env.legal_actions()[0]


def test_games_in_the_journal_are_not_played_again(tmp_path, monkeypatch):
    monkeypatch.setattr("railgym.arena.tournament.tournament.identity", lambda entrant: entrant.version)
    whole, resumed = Counting(), Counting()
    expected = arena.evaluate("choo_choo", [whole, "random"], 48, **RULES)
    with pytest.raises(KeyboardInterrupt):
        arena.evaluate("choo_choo", [Counting(whole.moves * 3 // 4), "random"], 48, journal=tmp_path, **RULES)
    assert arena.evaluate("choo_choo", [resumed, "random"], 48, journal=tmp_path, **RULES) == expected
    assert resumed.moves == pytest.approx(whole.moves / 2, rel=0.2)


@pytest.mark.parametrize("resume", [True, False])
def test_only_resume_reads_the_journal(tmp_path, monkeypatch, resume):
    """A journal whose count of steps is raised by a billion shows in the results if it is read."""
    write = Journal.write
    arguments = ["choo_choo", "greedy", "random", "--games", "50", *FLAGS, "--journal", tmp_path / "journal"]
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "write", lambda self, tally, now: write(self, replace(tally, steps=10**9), now))
        patch.setattr(Journal, "remove", lambda self: None)
        assert main(arguments) == 0
    assert main([*arguments, "--json", tmp_path / "out.json", *(["--resume"] if resume else [])]) == 0
    assert (arena.load_results(tmp_path / "out.json")["steps"] == 10**9) == resume


@pytest.mark.filterwarnings("error")
def test_a_journal_is_read_whole_or_not_at_all(tmp_path):
    journal = Journal(tmp_path, "0")
    journal.write(Tally({"score": np.array([1.5, 2.0])}, deals=4, steps=9, feedback={1: {"fault": "é\udce9"}}))
    whole = journal.path.read_bytes()

    def read(data):
        journal.path.write_bytes(data)
        tally = journal.read()
        return [values.tolist() for values in tally.sums.values()], tally.deals, tally.steps, tally.feedback

    good, empty = ([[1.5, 2.0]], 4, 9, {1: {"fault": "é\udce9"}}), ([], 0, 0, {})
    assert read(whole) == good
    for at in range(len(whole)):
        assert read(whole[:at]) == empty
        assert read(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]) in (good, empty)


@pytest.mark.parametrize(("can_fork", "hang"), [(True, "re.match('(a*)*b', 'a' * 99)"), (False, "time.sleep(99)")])
def test_a_hang_names_its_line_and_ends_with_its_children(tmp_path, monkeypatch, can_fork, hang):
    """The regular expression holds the interpreter's lock, so no thread could report it."""
    monkeypatch.setattr("railgym.arena.execution.host.CAN_FORK", can_fork and sys.platform == "linux")
    line = f"import re, subprocess; print(subprocess.Popen(['sleep', '99']).pid); {hang}"
    entrant = submit(tmp_path / "Zoë 火车.py", line)
    feedback = arena.evaluate("choo_choo", [entrant, "random"], 2, move_seconds=0.5, **RULES).agents[0].feedback
    assert (feedback["file"], feedback["line"], feedback["code"]) == ("Zoë 火车.py", 7, line)
    child = int(feedback["printed"])
    wait_for(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE)


def test_an_exit_is_noticed_though_a_child_lives_on(tmp_path):
    entrant = submit(tmp_path / "a.py", "print('bye'); os.system('sleep 99 &'); os._exit(1)")
    feedback = arena.evaluate("choo_choo", [entrant, "random"], 2, move_seconds=60, **RULES).agents[0].feedback
    assert (feedback["fault"], feedback["printed"]) == ("ended its process for a move", "bye\n")
