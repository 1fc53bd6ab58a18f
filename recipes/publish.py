"""Train and score `published-v3`, put it into the package, and draw its figures. `make published` runs this.

Run it again to carry on after a stop. It keeps each finished run, and each suite's scores, in runs/published.
"""

import argparse
import json
import shutil
from pathlib import Path

from PIL import Image

from railgym import agents, arena, train
from railgym.arena.benchmarking import runs as inputs
from railgym.training.config import make_config
from railgym.utils import files

ROOT = Path(__file__).parent.parent
VERSION, SEED, ENDGAME = "v3", 2026, 3
OURS = ["value", "ppo", "dqn", "klent", "mmd", "nfsp"]
EXAMPLES = [f"{ROOT}/examples/a2c.py:A2C", f"{ROOT}/examples/alphazero.py:AlphaZero"]
KEPT = ["value", "ppo", "dqn", "klent"]  # they have not changed on the eleven tasks, so their runs are published-v2's
SETTINGS = """
eval_games = 600
keep_last = true

[AlphaZero]  # its default of 16 simulations would take six times as long
simulations = 4
games = 1024
moves = 4
"""
SUITES = {  # the algorithms, the steps and the seeds
    "ladder-v1": (OURS + EXAMPLES, 500_000, [1, 2, 3, 4, 5]),
    "all": ([name for name in OURS if name not in KEPT], 200_000, [1, 2, 3]),
}


def train_runs(tasks: list[str], algorithms: list[str], steps: int, seeds: list[int], out: Path, workers: int) -> None:
    settings = out.with_suffix(".toml")
    out.mkdir(parents=True, exist_ok=True)
    settings.write_text(SETTINGS if EXAMPLES[1] in algorithms else SETTINGS.partition("[")[0])
    words = ["--algorithms", *algorithms, "--tasks", *tasks, "--steps", steps, "--seeds", *seeds]
    if code := train.main([*words, "--settings", settings, "--workers", workers, "--out", out, "--resume"]):
        raise SystemExit(code)


def score_ladder(folder: Path, workers: int) -> dict:
    """Every figure that is published comes from the graphs. Games would only give regret, so it plays the fewest."""
    return arena.benchmark([folder], 1, cross_play=True, seed=SEED, workers=workers).to_dict()


def score_tasks(folder: Path, workers: int) -> dict:
    results = arena.benchmark([folder, "published-v2"], journal=folder / ".journal", workers=workers).to_dict()
    return completed(results, folder, workers)


def completed(results: dict, folder: Path, workers: int) -> dict:
    """With the settings of the kept runs, and with lower bounds on exploitability for the new ones.

    Only Choo Choo gets those, since a short endgame of Wagon Dice would show nothing.
    """
    tasks = [name for name, task in agents.tasks().items() if task.game == "choo_choo"]
    bounds = arena.benchmark([folder], 1, tasks=tasks, exploitability=True, endgame=ENDGAME, seed=SEED, workers=workers)
    found = {run["name"]: run["exploitability"] for algorithm in bounds["algorithms"] for run in algorithm["runs"]}
    for algorithm in results["algorithms"]:
        for run in algorithm["runs"]:
            if algorithm["name"] in KEPT:
                given = {"evaluations": run["evaluations"], "eval_games": 600, "keep_last": True}
                config = make_config(task=run["task"], algorithm=algorithm["name"], settings=given)
                run["settings"] = config.to_dict()["settings"]
            else:
                run["name"] = Path(run["name"]).relative_to(folder).as_posix()
                run["exploitability"] = found.get(run["name"])
    return results


def publish_scores(suite: str, scores: Path) -> None:
    rounded = json.loads(scores.read_text(), parse_float=lambda text: round(float(text), 6))
    stored = rounded | {"agent": f"published-{VERSION}", "lines": [], "notes": []}
    files.write_json(inputs.PUBLISHED_FOLDER / f"{VERSION}-{suite}.json", stored, indent=None)


def publish_networks(folder: Path) -> None:
    """Those of the first seed. They only play, so their critics are left out."""
    shutil.rmtree(inputs.PUBLISHED_FOLDER / VERSION, ignore_errors=True)
    for run in (run for name in OURS for run in folder.glob(f"{name}/*/seed-1")):
        agent = agents.load(run)
        agent.critic = []
        agent.record = {key: agent.record[key] for key in ("algorithm", "method", "task", "seed", "steps")}
        agents.save(agent, inputs.PUBLISHED_FOLDER / VERSION / run.parent.relative_to(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/published"))
    flags = parser.parse_args()
    for suite, score in (("ladder-v1", score_ladder), ("all", score_tasks)):
        scores = flags.out / f"{suite}.json"
        if not scores.exists():
            train_runs([suite], *SUITES[suite], flags.out / suite, flags.workers)
            files.write_json(scores, score(flags.out / suite, flags.workers))
    for suite in SUITES:
        publish_scores(suite, flags.out / f"{suite}.json")
    publish_networks(flags.out / "ladder-v1")
    for figure in ("ranking", "curves", "cross-play"):
        path = ROOT / "docs" / "images" / f"ladder-{figure}.png"
        arena.benchmark(f"published-{VERSION}").save_plot(path, figure)
        Image.open(path).reduce(2).save(path, optimize=True)  # a screen needs fewer dots than a printer
