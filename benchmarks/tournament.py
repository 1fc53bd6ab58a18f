"""A million games in the arena: time and peak memory, with one worker and with two."""

from measuring import ratio, run_python, show, spread, with_peak_memory

REPEATS = 3
PLAY = """
import json, sys, time
from railgym import arena
began = time.perf_counter()
results = arena.evaluate("wagon_dice", ["greedy", "greedy"], int(sys.argv[1]), workers=int(sys.argv[2]))
print(json.dumps([time.perf_counter() - began, results["agents"]]))
"""


def main() -> None:
    sizes = [(100_000, 1), (1_000_000, 1), (1_000_000, 2)]
    run_python("-c", PLAY, 2, 1)
    rates: dict[tuple[int, int], list[float]] = {size: [] for size in sizes}
    peaks, tables = dict.fromkeys(sizes, 0.0), {}
    for size in sizes * REPEATS:
        (seconds, tables[size]), peak = with_peak_memory(PLAY, *size)
        rates[size].append(size[0] / seconds)
        peaks[size] = max(peaks[size], peak)
    assert tables[sizes[1]] == tables[sizes[2]], "the results differ with two workers"
    rows = [
        (f"{size[0]:,}", size[1], spread(rates[size]), ratio(rates[size], rates[sizes[1]]), f"{peaks[size]:.0f}")
        for size in sizes
    ]
    show(
        "greedy against greedy in Wagon Dice",
        ["Games", "Workers", "Games a second", "× one worker", "Peak MB a process"],
        rows,
    )
