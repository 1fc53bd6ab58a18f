"""Which runs share a line of the benchmark, and the bounds of what is reported."""

import json
import math

import pytest
from support import ROOT

from railgym import agents, arena

NETWORK = ROOT / "agents" / "pretrained" / "v0" / "wishes-2p"


def benchmark(folder, runs):
    for seed, (name, changes) in enumerate(runs.items()):
        network = agents.load(NETWORK)
        network.critic[-1][1][:] += seed  # so that it is no copy of another run
        agents.save(network, folder / name)
        if changes is not None:
            config = {"format": "railgym-run", "version": 1, "game": "choo_choo", "options": {}, "settings": {}}
            (folder / name / "settings.json").write_text(json.dumps(config | {"seed": seed} | changes))
    return arena.benchmark(folder, 8, tasks=["wishes-2p"], opponents=["greedy"])


LOW, HIGH = {"settings": {"entropy": 0.05}}, {"settings": {"entropy": 0.1}}


@pytest.mark.parametrize(
    ("runs", "groups"),
    [
        ({"wishes-2p/seed-1": {}, "wishes-2p/seed-2": {}}, {None: 2}),
        ({"seed-1/wishes-2p": {}, "seed-2/wishes-2p": {}}, {None: 2}),
        ({f"{name}/wishes-2p/seed-{n}": {} for name in ("ppo", "dqn") for n in (1, 2)}, {"dqn": 2, "ppo": 2}),
        ({"a": LOW, "b": HIGH, "c": LOW}, {"entropy=0.05": 2, "entropy=0.1": 1}),
        ({"a": {"algorithm": "ppo"}, "b": {"algorithm": "dqn"}}, {"algorithm=ppo": 1, "algorithm=dqn": 1}),
        ({"step-1": None, "step-2": None}, {"step-1": 1, "step-2": 1}),
        ({"seed-1": None, "seed-2": None}, {None: 2}),
    ],
)
def test_only_runs_that_differ_by_seed_share_a_line(tmp_path, runs, groups):
    results = benchmark(tmp_path / "runs", runs)
    assert {line.get("group"): len(line["runs"]) for line in results["lines"]} == groups
    assert all(0 <= line["mean"]["low"] <= line["mean"]["high"] <= 1 for line in results["lines"])
    results.save_csv(tmp_path / "out.csv")
    results.save_html(tmp_path / "out.html")
    for report in (str(results), (tmp_path / "out.csv").read_text(), (tmp_path / "out.html").read_text("utf-8")):
        assert ("group" in report) == (None not in groups)
        assert all(label in report for label in groups if label)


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
