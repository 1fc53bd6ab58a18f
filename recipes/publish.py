"""Train and score `published-v2`, put it into the package, and draw its plots. `make published` runs this.

Run it again to carry on after a stop. It keeps each finished run, and each suite's scores, in runs/published.
"""

import argparse
import json
from pathlib import Path

from railgym import agents, arena, train
from railgym.arena.benchmarking import runs as inputs
from railgym.utils import files

ROOT = Path(__file__).parent.parent
OURS = ["value", "klent", "ppo", "dqn"]
SEED, ENDGAME = 2026, 3
GAMES = None  # the benchmark's default
STEPS = {"ladder-v1": 500_000, "all": 200_000}
KEPT_LAST = ["evaluations=2", "eval_games=600", "keep_last=true"]
# Each group of learners with its settings. AlphaZero's default of 16 simulations would take six times as long.
SUITES = {
    "ladder-v1": (
        [1, 2, 3, 4, 5],
        {
            "ours": (OURS, []),
            "a2c": ([f"{ROOT}/examples/a2c.py:A2C"], []),
            "alphazero": ([f"{ROOT}/examples/alphazero.py:AlphaZero"], ["simulations=4", "games=1024", "moves=4"]),
        },
    ),
    "all": ([1, 2, 3], {"ours": (OURS, [])}),
}


def train_suite(suite: str, folder: Path, workers: int) -> None:
    seeds, groups = SUITES[suite]
    for algorithms, settings in groups.values():
        words = ["--algorithms", *algorithms, "--tasks", suite, "--steps", STEPS[suite], "--seeds", *seeds]
        words += [word for setting in KEPT_LAST + settings for word in ("--set", setting)]
        if code := train.main([*words, "--workers", workers, "--out", folder, "--resume"]):
            raise SystemExit(code)


def score_suite(suite: str, folder: Path, workers: int) -> dict:
    """On the standard tiles, only Choo Choo gets a lower bound. A short endgame of Wagon Dice would show nothing."""
    rival = "greedy-v0" if suite == "ladder-v1" else "pretrained-v1"
    shared = {"opponents": [rival], "seed": SEED, "workers": workers}
    results = arena.benchmark([folder], GAMES, cross_play=True, journal=folder / ".journal", **shared).to_dict()
    if suite == "all":
        tasks = [name for name, task in agents.tasks().items() if task.game == "choo_choo"]
        bounds = arena.benchmark([folder], 1, tasks=tasks, exploitability=True, endgame=ENDGAME, **shared)
        found = {run["name"]: run["exploitability"] for algorithm in bounds["algorithms"] for run in algorithm["runs"]}
        for algorithm in results["algorithms"]:
            for run in algorithm["runs"]:
                if run["name"] in found:
                    run["exploitability"] = found[run["name"]]
    return results


def publish(suite: str, scores: Path) -> None:
    rounded = json.loads(scores.read_text(), parse_float=lambda text: round(float(text), 6))
    stored = rounded | {"agent": "published-v2", "lines": [], "notes": []}
    files.write_json(inputs.PUBLISHED_FOLDER / f"v2-{suite}.json", stored, indent=None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/published"))
    flags = parser.parse_args()
    for suite in SUITES:
        scores = flags.out / f"{suite}.json"
        if not scores.exists():
            train_suite(suite, flags.out / suite, flags.workers)
            files.write_json(scores, score_suite(suite, flags.out / suite, flags.workers))
        publish(suite, scores)
    for suite, image in (("ladder-v1", "ladder.png"), ("all", "algorithms.png")):
        without_notes = arena.benchmark("published-v2", tasks=suite).to_dict() | {"notes": []}  # the page has them
        arena.Results(without_notes).save_plot(ROOT / "docs" / "images" / image)
