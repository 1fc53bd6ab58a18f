"""The ladder: its frozen rungs, the ranking by exploitability, and cross-play."""

import csv
import json
import shutil

import numpy as np
import pytest
from support import DATA, ROOT

from railgym import agents, arena, evaluate, train
from railgym.arena.stats.aggregates import mean_over_tasks

RUNG = "wishes-small-3p"


def test_the_ladder_is_frozen_and_the_suite_is_as_it_was():
    found = {
        name: [task.game, task.options, task.steps, task.openings] for name, task in agents.tasks("ladder-v1").items()
    }
    assert list(found.items()) == list(json.loads((DATA / "ladder-v1.json").read_text()).items())
    assert len(agents.tasks()) == 11 and not agents.tasks().keys() & found.keys()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """PPO with a learning rate of 0 stays as it began."""
    out = tmp_path_factory.mktemp("ladder")
    command = (
        f"--task {RUNG} --steps 16000 --seeds 1 2 --grid learning_rate=0,0.01 --set evaluations=1 --set num_envs=64"
    )
    command += " --set temperature=0 --set n_steps=16"  # an agent that samples takes longer to measure
    assert train.main([*command.split(), "--set", "batch_size=256", "--set", "eval_games=12", "--out", out]) == 0
    return out


@pytest.fixture(scope="module")
def results(runs):
    return arena.benchmark(runs, 600, cross_play=True)


def test_runs_are_ranked_by_exact_exploitability(runs, results):
    idle, trained = results["algorithms"]
    assert (results["ranked_by"], results["compared_tasks"]) == ("exploitability", [RUNG])
    direct = arena.exploitability("choo_choo", runs / trained["runs"][0]["name"])["exploitability"]["mean"]
    assert trained["runs"][0]["exploitability"]["mean"] == pytest.approx(direct)
    assert trained["runs"][0]["curve"][-1]["exploitability"] == pytest.approx(direct)
    matrix = results.score_matrices()[trained["name"]]
    assert trained["exploitability"]["mean"] == pytest.approx(matrix.mean()) and matrix.shape == (2, 1)
    assert matrix.max() < results.score_matrices("exploitability")[idle["name"]].min()
    assert trained["probability_of_improvement"] == {"ppo (learning_rate=0)": 1}
    assert "ppo (learning_rate=0.01) is first" in str(results)
    assert results.score_matrices("normalised_score")[trained["name"]][0, 0] == trained["runs"][0]["normalised_score"]
    assert "The ladder's budget is 500,000 steps" in str(results)


def test_cross_play_is_the_score_at_the_others_table(runs, results):
    best, worst = results["cross_play"]["algorithms"]
    pairs = [[runs / f"learning_rate={rate}" / RUNG / f"seed-{seed}" for rate in (0.01, 0)] for seed in (1, 2)]
    task = agents.tasks("ladder-v1")[RUNG]
    game, direct = agents.tabular_game(task.game, **task.options), 0
    for ours, theirs in (map(game.policy_of, pair) for pair in pairs):
        for seat in range(3):
            direct += game.values([ours if other == seat else theirs for other in range(3)])[seat] / len(pairs)
    assert best["against"] == {worst["name"]: pytest.approx(direct)} and worst["score"]["mean"] < 1 < direct
    assert "the same order" in str(results)


def test_no_game_is_played_for_an_exact_score(results):
    assert results["games"] == 0 and str(results).splitlines()[0].endswith("exact scores")
    assert {run["games"] for algorithm in results["algorithms"] for run in algorithm["runs"]} == {0}


def test_each_run_holds_its_settings(results, tmp_path):
    rates = [run["settings"]["learning_rate"] for algorithm in results["algorithms"] for run in algorithm["runs"]]
    results.save_html(tmp_path / "out.html")
    assert rates == [0, 0, 0.01, 0.01] and "n_steps&#34;: 16" in (tmp_path / "out.html").read_text("utf-8")


def test_the_baselines_are_measured_and_then_drawn_without_a_graph(results, tmp_path, monkeypatch):
    measured = {"greedy-v0": pytest.approx(0.120, abs=0.001), "equilibrium": pytest.approx(0, abs=1e-6)}
    assert results["baselines"] == {RUNG: measured}
    results.save_json(tmp_path / "out.json")
    monkeypatch.setattr("railgym.agents.responses.whole.kept_graph", None)
    for figure in ("ranking", "curves", "cross-play"):
        arena.benchmark(tmp_path / "out.json").save_plot(tmp_path / "out.svg", figure)
        assert "equilibrium<" in (tmp_path / "out.svg").read_text("utf-8")


def test_runs_play_the_published_networks_on_equal_terms(runs, results, tmp_path, monkeypatch):
    """Here the idle runs are published as ppo, with the network of their first seed."""
    idle = results["algorithms"][0] | {"name": "ppo"}
    stored = results.to_dict() | {"algorithms": [idle], "seed": 77, "lines": [], "notes": [], "cross_play": None}
    for name in ("v9", "v10"):
        (tmp_path / f"{name}-ladder-v1.json").write_text(json.dumps(stored))
    agents.save(agents.load(runs / idle["runs"][0]["name"]), tmp_path / "v10" / "ppo" / RUNG)
    monkeypatch.setattr("railgym.arena.benchmarking.runs.PUBLISHED_FOLDER", tmp_path)
    mine = runs / "learning_rate=0.01"
    beside = arena.benchmark([mine, "published"], cross_play=True)
    best, worst = beside["cross_play"]["algorithms"]
    assert (best["name"], worst["name"], beside["seed"]) == ("ppo", "ppo (published-v10)", 77)
    tables = [str(mine / RUNG / f"seed-{seed}") for seed in (1, 2)]
    lines = arena.benchmark(tmp_path / "v10" / "ppo" / RUNG, tasks=[RUNG], opponents=tables)["lines"]
    direct = 3 * np.mean([line["mean"]["mean"] for line in lines[:2]])
    assert worst["score"]["mean"] == pytest.approx(direct) and "networks of one seed" in str(beside)


def test_an_order_that_differs_is_named():
    assert "The order in cross-play is value, dqn, AlphaZero, ppo" in str(arena.benchmark("published-v2"))


def test_every_report_holds_the_figures_and_stored_runs_keep_them(results, tmp_path):
    for kind in ("json", "csv", "html"):
        getattr(results, f"save_{kind}")(tmp_path / f"out.{kind}")
    trained = results["algorithms"][1]
    row = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))[-1]
    assert float(row["exploitability"]) == trained["runs"][-1]["exploitability"]["mean"] and row["steps"] == "16384"
    assert f"{trained['exploitability']['mean']:.4f}" in (tmp_path / "out.html").read_text()
    assert arena.benchmark(tmp_path / "out.json")["algorithms"] == results["algorithms"]


def test_the_stored_sample_opens(tmp_path):
    results = arena.load_results(DATA / "benchmark-v1-ladder.json")
    results.save_plot(tmp_path / "plot.svg")
    assert "Mean exploitability" in (tmp_path / "plot.svg").read_text() and "Cross-play:" in str(results)


def test_on_the_standard_tiles_it_is_a_lower_bound_that_does_not_rank(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    results = arena.benchmark([tmp_path, "published-v2"], 4, opponents=["random"], exploitability=True, endgame=4)
    mine = results["algorithms"][0]
    assert not mine["runs"][0]["exploitability"]["exact"] and "ranked_by" not in results
    assert f">= {mine['exploitability']['mean']:.4f}" in str(results) and "from different starts" in str(results)


def test_one_agent_gets_a_line_of_exploitability():
    lines = arena.benchmark("greedy", 3, tasks=[RUNG])["lines"]
    assert [line["measure"] for line in lines] == ["score against greedy-v0", "exploitability"]
    assert lines[1]["mean"]["mean"] == pytest.approx(0.120, abs=0.001)


def test_cross_play_needs_two_algorithms(runs, capsys):
    assert evaluate.main(["--benchmark", runs / "learning_rate=0", "--cross-play"]) == 2
    assert "two or more algorithms" in capsys.readouterr().err


def test_who_beats_whom_tells_eight_long_names_apart(tmp_path):
    data = arena.benchmark("published-v2", tasks="all").to_dict()
    data["algorithms"] = [
        data["algorithms"][n % 3] | {"name": f"a long name (learning_rate=0.00{n})"} for n in range(8)
    ]
    (tmp_path / "many.json").write_text(json.dumps(data))
    table = str(arena.benchmark(tmp_path / "many.json")).split("row beats column:\n")[1].split("\n\n")[0].splitlines()
    assert len(table) == 10 and len({line.split("  ")[0][2:] for line in table[2:]}) == 8


def test_the_interval_of_a_mean_over_tasks_covers():
    generator, truths = np.random.default_rng(0), np.array([0.01, 0.05, 0.1, 0.3])
    ends = [mean_over_tasks(generator.normal(truths, truths / 4, (3, 4)).T.tolist())[1:] for _ in range(600)]
    assert 0.91 < np.mean([low <= truths.mean() <= high for low, high in ends]) < 0.99


def test_published_v2_has_both_suites_with_equal_steps_and_shows_the_one_that_fits(runs, trained):
    ladder, eleven = arena.benchmark("published-v2"), arena.benchmark("published-v2", tasks="all")
    ours = ["dqn", "klent", "ppo", "value"]
    assert {name: own.shape for name, own in ladder.score_matrices("exploitability").items()} == dict.fromkeys(
        [*ours, "A2C", "AlphaZero"], (5, 8)
    )
    assert {name: own.shape for name, own in eleven.score_matrices().items()} == dict.fromkeys(ours, (3, 11))
    for results in (ladder, eleven):
        assert len(results["cross_play"]["algorithms"]) == len(results["algorithms"]) and "differ:" not in str(results)
    beside = arena.benchmark([runs / "learning_rate=0.01", "published-v2"], 3)
    assert (beside["compared_tasks"], beside["ranked_by"], len(beside["algorithms"])) == ([RUNG], "exploitability", 7)
    assert len(arena.benchmark([trained, "published-v2"], 2, opponents=["random"])["algorithms"]) == 5


def test_the_published_ladder_is_whole_and_on_equal_terms():
    for algorithm in arena.benchmark("published-v3")["algorithms"]:
        assert len(algorithm["runs"]) == 8 * 5
        for run in algorithm["runs"]:
            assert len(run["curve"]) == run["settings"]["evaluations"] == 10
            assert (run["simulator_calls"] > run["steps"]) == (algorithm["name"] in ("value", "AlphaZero"))
    networks = list((ROOT / "arena" / "benchmarking" / "published" / "v3").glob("*/*/*"))
    assert len(networks) == 6 * 8 * 2 and sum(file.stat().st_size for file in networks) < 8e6
