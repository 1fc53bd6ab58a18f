"""What is solved: the first player's value, the time and memory to solve it, and how far endgames reach."""

import json
import os
import tempfile
import time

from measuring import CHOO_MODES, show, with_peak_memory

from railgym import agents, envs

WISHES = {"mode": "wishes", "face_down": False}  # solved from the start
SOLVE = """
import itertools, json, pathlib, os, sys, time
from railgym import agents, envs
game, options = json.loads(sys.argv[1])
env, optimal = envs.make(game, **options), agents.load("optimal")
env.reset(seed=0)
began = time.perf_counter()
values = [max(optimal.action_values(env).values())]
seconds = time.perf_counter() - began
if game == "choo_choo":  # the mean over all deals; by symmetry, one setting of the switches stands for all
    start, values, tiles = env.position(), [], range(len(env.game.tiles))
    deals = itertools.combinations(tiles, 4) if options["mode"] == "wishes" else itertools.permutations(tiles, 4)
    for tops in [start["tops"]] if options["face_down"] else deals:
        env.reset(options={"position": start | {"tops": tops}})
        values.append(max(optimal.action_values(env).values()))
size = sum(path.stat().st_size for path in pathlib.Path(os.environ["RAILGYM_CACHE"]).rglob("*.npy"))
print(json.dumps([sum(values) / len(values), seconds, size / 2**20]))
"""


def name(options: dict[str, object]) -> str:
    return f"{options['mode']}, face {'down' if options['face_down'] else 'up'}"


def endgame_reach(options: dict[str, object], games: int = 4) -> tuple[str, str]:
    """The most tiles left at which each of some greedy games could be solved, each time by a fresh solver."""
    greedy, reached = agents.load("greedy", seed=0), []
    for seed in range(games):
        env, positions = envs.make("choo_choo", **options), {}
        env.reset(seed=seed)
        while env.legal_actions():
            positions.setdefault(sum(env.position()["heights"]), env.position())
            env.step(greedy.choose(env))
        for left in range(1, 25):
            os.environ["RAILGYM_CACHE"] = f"unused-{seed}-{left}"  # each cache folder has its own solver
            env.reset(options={"position": positions[left]})
            try:
                began = time.perf_counter()
                agents.load("optimal").action_values(env)
            except ValueError:
                reached.append((left - 1, time.perf_counter() - began))
                break
        else:
            reached.append((24, 0.0))
    tiles, seconds = zip(*reached)
    return f"{min(tiles)} to {max(tiles)}", f"{max(seconds):.1f}"


def main() -> None:
    cases = {"Wagon Dice, mini": ("wagon_dice", {"components": "mini"}), "Wagon Dice": ("wagon_dice", {})}
    cases |= {f"Choo Choo mini, {name(mode)}": ("choo_choo", mode | {"components": "mini"}) for mode in CHOO_MODES}
    compiling = list(cases.items())[::3]
    cases["Choo Choo, wishes, face up"] = ("choo_choo", WISHES)
    rows = []
    for title, case in [*compiling, *cases.items()]:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"RAILGYM_CACHE": cache}
            (value, seconds, size), peak = with_peak_memory(SOLVE, json.dumps(case), env=environment)
        rows.append((title, f"{value:+.6f}", f"{seconds:.1f}", f"{peak:.0f}", f"{size:.1f}"))
    show(
        "Solved from the start", ["Game", "First player's value", "Seconds", "Peak MB", "File MB"], rows[-len(cases) :]
    )
    rows = [(name(mode), *endgame_reach(mode)) for mode in CHOO_MODES if mode != WISHES]
    show("Endgames", ["Standard Choo Choo", "Tiles left", "Seconds to give up"], rows)
