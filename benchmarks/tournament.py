"""A million games in the arena: time and peak memory, with one worker and with two."""

import json
import sys

from measuring import ratio, run_python, show, spread

REPEATS = 3
PLAY = """
import json, resource, sys, time
from railgym import arena
began = time.perf_counter()
results = arena.evaluate("wagon_dice", ["greedy", "greedy"], int(sys.argv[1]), workers=int(sys.argv[2]))
peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
print(json.dumps([time.perf_counter() - began, peak, results["agents"]]))
"""


def main() -> None:
    sizes = [(100_000, 1), (1_000_000, 1), (1_000_000, 2)]
    run_python("-c", PLAY, 2, 1)
    rounds = [{size: json.loads(run_python("-c", PLAY, *size)) for size in sizes} for _ in range(REPEATS)]
    assert rounds[0][sizes[1]][2] == rounds[0][sizes[2]][2], "the results differ with two workers"
    rates = {size: [size[0] / found[size][0] for found in rounds] for size in sizes}
    unit = 2**20 if sys.platform == "darwin" else 2**10
    rows = [
        (f"{size[0]:,}", size[1], spread(rates[size]), ratio(rates[size], rates[sizes[1]]), rounds[0][size][1] // unit)
        for size in sizes
    ]
    show(
        "greedy against greedy in Wagon Dice",
        ["Games", "Workers", "Games a second", "× one worker", "Peak MB a process"],
        rows,
    )
