"""Exact measures of a network on two rungs, against the release 0.2.0. It needs the git history."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import cores, show

from railgym.train import train

RELEASE = "f8572f0"
RUNGS = ("wishes-small-3p", "switcher-small-3p")
MEASURE = """
import json, resource, sys, time
from railgym import agents, arena
task, seconds = agents.tasks("ladder-v1")[sys.argv[1]], []
tiles = [{"passengers": 1, "tickets": [colour]} for colour in range(4)]
arena.exploitability(task.game, "greedy", **task.options | {"components": tiles})  # so that Numba has compiled
for _ in range(int(sys.argv[3])):
    agent = agents.load(sys.argv[2])  # a new one, since a graph keeps the answers of an agent that it has asked
    began = time.perf_counter()
    figure = arena.exploitability(task.game, agent, endgame=99, **task.options)["exploitability"]["mean"]
    seconds.append(time.perf_counter() - began)
print(json.dumps([seconds, figure, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000]))
"""


def measure(rung: str, run: Path, repeats: int, **variables: str) -> tuple[list[float], float, float]:
    """The seconds of each measure in a new process, the figure, and the peak MB."""
    command = [sys.executable, "-c", MEASURE, rung, str(run), str(repeats)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | variables
    return tuple(json.loads(subprocess.check_output(command, env=environment, cwd=run)))


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder, cores(1):
        command = ["git", "archive", "--prefix=railgym/", RELEASE]
        archive = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for rung in RUNGS:
            run = Path(folder, rung)
            train(task=rung, steps=30_000, out=run, settings={"evaluations": 0})
            (first, *later), figure, megabytes = measure(rung, run, 4)
            before, their_figure, _ = measure(rung, run, 2, PYTHONPATH=folder)
            ratios = [f"{before[0] / first:.1f}", f"{min(before) / statistics.median(later):.0f}"]
            seconds = [f"{value:.2f}" for value in (before[0], min(before), first, statistics.median(later))]
            rows.append([rung, *seconds, *ratios, f"{megabytes:,.0f}", f"{abs(figure - their_figure):.0e}"])
    header = ["Rung", "Release: first", "best", "Now: first", "later", "Ratio: first", "later", "Peak MB", "Difference"]
    show("Seconds for an exact measure", header, rows)
