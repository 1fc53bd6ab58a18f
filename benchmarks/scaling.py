"""Cost and memory against the size of a batch, and memory over a long run."""

import tracemalloc
from functools import partial

import numpy as np
import psutil
from measuring import GAMES, cores, in_turns, show, spread
from stepping import Replay

from railgym import envs


def bytes_per_game(game: str, size: int) -> float:
    tracemalloc.start()
    batch = envs.make_batch(game, size, **GAMES[game])
    batch.step(batch.observe()[1].argmax(axis=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / size


def growth(game: str) -> float:
    """Megabytes of resident memory gained over ten million steps, after a million to settle."""
    batch, generator = envs.make_batch(game, 1000, seed=0, **GAMES[game]), np.random.default_rng(0)
    resident = []
    for steps in (1000, 10_000):
        for _ in range(steps):
            masks = batch.observe()[1]
            batch.step((generator.random(masks.shape, np.float32) + 2 * masks).argmax(axis=1))
        resident.append(psutil.Process().memory_info().rss)
    return (resident[1] - resident[0]) / 2**20


def main() -> None:
    rows = []
    with cores(1):
        for game in GAMES:
            for size in (1000, 10_000, 100_000):
                replay = Replay(game, size, 60)
                rates = in_turns({"fresh": replay.rate, "out": partial(replay.rate, reuse=True)})
                costs = [spread([1e9 / rate for rate in values]) for values in rates.values()]
                rows.append((game, f"{size:,}", *costs, f"{bytes_per_game(game, size):,.0f}"))
    show("Batch size", ["Game", "Games", "ns a step", "With `out=`", "Peak bytes a game"], rows)
    show("Ten million steps", ["Game", "Growth in MB"], [(game, f"{growth(game):.2f}") for game in GAMES])
