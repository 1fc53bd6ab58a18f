"""Time limits are on CPU time, so that the load of the machine changes no result."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from railgym import arena

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the children that have ended")

SCRIPT = """
import os, subprocess, sys, threading, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
def child(seconds):
    if not (pid := os.fork()):
        burn(seconds)
        os._exit(0)
    return pid
def orphan(seconds):
    reading, writing = os.pipe()
    if not os.fork():
        child(seconds)
        os._exit(0)
    os.close(writing)
    os.read(reading, 1)
pool = ProcessPoolExecutor(1)
{top}
class Agent:
    moves = 0
    def choose(self, env):
        self.moves += 1
        if self.moves <= {slow_moves}:
            {line}
        return env.legal_actions()[0]
def make_agent(seed):
    return Agent()
"""
RULES = {"mode": "wishes", "components": "mini"}
WORK = {
    "itself": "burn({})",
    "a thread": "ThreadPoolExecutor().submit(burn, {}).result()",
    "a living child": "pool.submit(burn, {}).result()",
    "ended children": "[os.waitpid(child({} / 10), 0) for _ in range(10)]",
    "an orphan": "orphan({})",
}


def checked(tmp_path, line, top="", slow_moves=1, move_seconds=0.3):
    path = tmp_path / "agent.py"
    path.write_text(SCRIPT.format(line=line, top=top, slow_moves=slow_moves))
    return arena.check("choo_choo", path, games=2, move_seconds=move_seconds, **RULES)["students"][0]


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_all_of_an_entrants_cpu_time_counts_for_the_move_that_used_it(tmp_path, work):
    assert not checked(tmp_path, work.format(0.12), slow_moves=4)["cause"]
    student = checked(tmp_path, work.format(0.6))
    assert "took more than 0.3 s for a move" in student["cause"]
    assert "load it in make_agent" in student["feedback"]["likely_fix"]


def test_a_short_wait_is_free_but_an_endless_one_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr("railgym.arena.execution.host.LOAD_SECONDS", 1)
    monkeypatch.setattr("railgym.arena.execution.host.STRIKES", 1)
    assert not checked(tmp_path, "time.sleep(0.6)", top="time.sleep(1.3)")["cause"]
    assert "took more than 0.05 s" in checked(tmp_path, "while True: time.sleep(0.05)", move_seconds=0.05)["cause"]
    assert "took more than 1 s while it was loaded" in checked(tmp_path, "pass", top="burn(2)")["cause"]


def test_waiting_for_a_core_costs_nothing_in_a_tournament(tmp_path):
    core, path = min(os.sched_getaffinity(0)), tmp_path / "agent.py"
    pin = f"import os; os.sched_setaffinity(0, [{core}])"
    path.write_text(SCRIPT.format(line="burn(0.2)", top=pin, slow_moves=1))
    command = [sys.executable, "-c", f"{pin}\nwhile True: pass"]
    busy = [subprocess.Popen(command, start_new_session=True) for _ in range(3)]
    try:
        results = arena.evaluate("choo_choo", [f"{path}:make_agent", "random"], 2, move_seconds=0.3, **RULES)
    finally:
        for process in busy:
            process.kill()
            process.wait()
    assert results["forfeits"] == 0


def autograde(root, programs):
    env = os.environ | {"AUTOGRADER": str(root), "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", ROOT / "examples" / "gradescope" / "run_autograder"], env=env, check=True)
    return json.loads((root / "results" / "results.json").read_text())


def test_a_crash_of_the_autograder_leaves_a_result_that_says_so(tmp_path):
    (tmp_path / "railgym-check").symlink_to(shutil.which("false"))
    results = autograde(tmp_path, tmp_path)
    assert results["score"] == 0 and results["output_format"] == "text" and results["output"].startswith("NOT MARKED")


def test_the_autograder_says_that_work_that_finished_no_game_is_not_marked(tmp_path):
    (tmp_path / "submission").mkdir()
    (tmp_path / "submission" / "agent.py").write_text("import a_missing_library\ndef make_agent(seed): pass")
    results = autograde(tmp_path, os.path.dirname(sys.executable))
    assert results["output"].startswith("NOT MARKED") and "a_missing_library" in results["output"]
    assert results["output_format"] == "text" and not results["leaderboard"]


def test_an_agent_that_keeps_filling_its_memory_is_not_asked_again(tmp_path):
    for error, asked in (("MemoryError", 8), ("KeyError", 20)):
        log = tmp_path / f"{error}.txt"
        lines = ["class Agent:", " def choose(self, env):", f"  open({str(log)!r}, 'a').write('x'); raise {error}"]
        (tmp_path / "agent.py").write_text("\n".join([*lines, "def make_agent(seed): return Agent()"]))
        results = arena.check("choo_choo", tmp_path / "agent.py", games=20, mode="switcher")
        assert results["students"][0]["forfeits"] == 20 and len(log.read_text()) == asked
