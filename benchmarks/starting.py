"""The time from a new process to the first step, with a warm cache and with none."""

import os
import tempfile
import time
from functools import partial

from measuring import GAMES, in_turns, ratio, run_python, show, spread

FIRST_STEP = """
import sys
from railgym import envs
env = envs.make({!r}); env.reset(); env.last(); env.step(0)
assert "torch" not in sys.modules
"""


def seconds(code: str, **variables: str) -> float:
    began = time.perf_counter()
    run_python("-c", code, env=os.environ | variables)
    return time.perf_counter() - began


def main() -> None:
    codes = {"import numba, pettingzoo": "import numba, pettingzoo"} | {game: FIRST_STEP.format(game) for game in GAMES}
    times = in_turns({name: partial(seconds, code) for name, code in codes.items()})
    rows = []
    for name, code in codes.items():
        with tempfile.TemporaryDirectory() as empty:
            cold = f"{seconds(code, NUMBA_CACHE_DIR=empty):.1f}" if name in GAMES else ""
        rows.append((name, spread(times[name], ".2f"), ratio(times[name], times["import numba, pettingzoo"]), cold))
    show("Start-up", ["Process", "Seconds", "× the imports", "Seconds with no cache"], rows)
