"""Which runs are one algorithm in the benchmark, and the bounds of what is reported."""

import json
import math
from collections import Counter

import pytest
from support import ROOT

from railgym import agents, arena

NETWORKS = ROOT / "agents" / "pretrained" / "v1"
TWO, THREE = "wishes-2p", "wishes-3p"


def entropy(value):
    return {"settings": {"entropy": value}}


@pytest.mark.parametrize(
    ("runs", "algorithms"),
    [
        ([(TWO, {}), (TWO, {})], {"ppo": 2}),
        ([(TWO, {"algorithm": "ppo"}), (TWO, {"algorithm": "dqn"})], {"dqn": 1, "ppo": 1}),
        ([(TWO, entropy(value)) for value in (1, 2, 1)], {"ppo (entropy=1)": 2, "ppo (entropy=2)": 1}),
        ([(TWO, entropy(1)), (THREE, entropy(2))], {"ppo": 2}),
        (  # a grid over one setting, while another is tuned for each task
            [(task, {"settings": {"rate": rate, "encoder": task}}) for task in (TWO, THREE) for rate in (1, 2)],
            {"ppo (rate=1)": 2, "ppo (rate=2)": 2},
        ),
        (  # each task's tuned value, beside one that was set on both
            [(TWO, entropy(1)), (THREE, entropy(2)), (TWO, entropy(3)), (THREE, entropy(3))],
            {"ppo (entropy=3)": 2, "ppo (entropy=tuned)": 2},
        ),
        (  # a grid that is not finished
            [(TWO, entropy(1)), (TWO, entropy(2)), (THREE, entropy(1))],
            {"ppo (entropy=1)": 2, "ppo (entropy=2)": 1},
        ),
        ([(TWO, None), (THREE, None)], {"unknown": 2}),
        ([(TWO, None), (TWO, None)], {"unknown (run=0/a)": 1, "unknown (run=1/a)": 1}),
    ],
)
def test_runs_are_grouped_by_what_they_store_though_each_has_another_folder(tmp_path, runs, algorithms):
    for seed, (task, changes) in enumerate(runs):
        network, folder = agents.load(NETWORKS / task), tmp_path / str(seed) / "a"
        network.critic[-1][1][:] += seed  # so that it is no copy of another run
        agents.save(network, folder)
        if changes is not None:
            config = {"format": "railgym-run", "version": 1, "game": "choo_choo", "options": {}, "settings": {}}
            (folder / "settings.json").write_text(json.dumps(config | {"seed": seed} | changes))
    results = arena.benchmark(tmp_path, 6, opponents=["greedy"])
    assert {algorithm["name"]: len(algorithm["runs"]) for algorithm in results["algorithms"]} == algorithms
    in_lines = Counter(line.get("group") for line in results["lines"] for _ in line["runs"])
    assert in_lines == (algorithms if len(algorithms) > 1 else {None: len(runs)})
    assert all(0 <= line["mean"]["low"] <= line["mean"]["high"] <= 1 for line in results["lines"])


def test_bounds_cut_the_intervals_across_seeds():
    scores = [0.1, 0.2, 0.9]
    assert arena.across_seeds(scores, bounds=(0, 1))["mean"] == {"mean": pytest.approx(0.4), "low": 0, "high": 1}
    free = arena.across_seeds(scores)["mean"]
    assert free["low"] < 0 and arena.across_seeds(scores, bounds=(0, math.inf))["mean"] == free | {"low": 0}


@pytest.mark.parametrize("bounds", [(1, 0), (0,), "01", (0, math.nan), (0, 0.5)])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(ValueError, match="bounds|scores"):
        arena.across_seeds([0.1, 0.9], bounds=bounds)


def test_an_agent_that_always_forfeits_has_no_negative_score():
    cheat = agents.from_policy(lambda observations, masks: masks.argmin(axis=1))
    settings = {"regret": True, "components": "mini", "mode": "wishes"}
    results = [arena.evaluate("choo_choo", [cheat, "optimal"], 20, seed=seed, **settings) for seed in range(8)]
    scores = [result.agents[0].regret["score"] for result in results]
    assert all(0 <= score["low"] <= score["mean"] <= score["high"] <= 1 for score in scores)
    assert min(score["mean"] for score in scores) == 0
