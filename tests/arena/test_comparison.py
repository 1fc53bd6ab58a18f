"""Comparing algorithms: normalised scores, their aggregates, the plot, and the exports."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from support import DATA, ROOT

from railgym import agents, arena
from railgym.arena.stats.aggregates import iqm_over_tasks, probability_of_improvement
from railgym.evaluate import main

TASKS = ["switcher-3p", "wishes-2p"]
QUICK = {"games": 120, "opponents": ["random"]}


def make_run(folder, algorithm, task, seed, **changes):
    """The algorithm "weak" plays the shipped network with its preferences reversed; any other plays it as it is."""
    rules = agents.tasks()[task].rules()
    network = agents.load(f"{agents.__path__[0]}/pretrained/v1/{task}")
    if algorithm == "weak":
        network.actor[-1] = tuple(-part for part in network.actor[-1])
    network.critic[-1][1][:] += seed  # so that it is no copy of another seed
    agents.save(network, folder)
    config = {"format": "railgym-run", "version": 1, "game": rules.name, "options": rules.options, "seed": seed}
    config |= {"algorithm": algorithm, "steps": 1000, "settings": {"evaluations": 2}} | changes
    curve = [
        {"steps": steps, "seconds": steps / 100, "simulator_calls": 3 * steps, "score": 0.5, "pretrained_v1": share}
        for steps, share in ((510 + seed, 0.1), (1020 + seed, 0.2))
    ]
    progress = {"format": "railgym-progress", "version": 1, "finished": True, "curve": curve} | curve[-1]
    (folder / "settings.json").write_text(json.dumps(config))
    (folder / "progress.json").write_text(json.dumps(progress))


@pytest.fixture
def grid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for algorithm in ("good", "weak"):
        for task in TASKS:
            for seed in (1, 2):
                make_run(tmp_path / algorithm / task / f"seed-{seed}", algorithm, task, seed)
    return ["good", "weak"]


def test_algorithms_in_several_folders_are_ranked(grid):
    results = arena.benchmark([*grid, "good/wishes-2p"], **QUICK)  # the last holds no new run
    good, weak = results["algorithms"]
    assert (good["name"], weak["name"], len(good["runs"])) == ("good", "weak", 4)
    assert good["iqm"] == pytest.approx(1, abs=0.1) and weak["high"] < 0.3
    assert good["probability_of_improvement"] == {"weak": 1} and weak["probability_of_improvement"] == {"good": 0}
    assert {line["measure"] for line in results["lines"]} == {"score against random"}
    matrices = results.score_matrices()
    assert matrices["weak"].shape == (2, 2) and results["compared_tasks"] == TASKS
    assert stats.trim_mean(matrices["good"], 0.25, axis=None) == good["iqm"]
    direct = arena.evaluate("choo_choo", ["weak/switcher-3p/seed-1", "pretrained-v1"], 120).agents[0].score
    assert matrices["weak"][0, 0] == pytest.approx(3 * direct)
    assert [point["normalised_score"] for point in good["runs"][0]["curve"]] == pytest.approx([0.3, 0.6])
    assert good["runs"][0]["simulator_calls"] == 3 * 1021 and "simulator calls" in str(results)


def test_the_command_writes_every_report_and_stored_runs_are_not_played_again(grid, tmp_path):
    outputs = "--json good/a.json --html a.html --csv a.csv --plot good/a.png --marl-eval good/marl.json"
    Image.new("RGB", (1, 1)).save("good/a.png")  # an earlier report may be replaced, also among the runs
    assert main(f"--benchmark good weak --games 12 --opponents random {outputs}".split()) == 0
    first = arena.load_results("good/a.json")
    assert Image.open("good/a.png").width == 990 and "<figcaption" in (tmp_path / "a.html").read_text("utf-8")
    exported = json.loads((tmp_path / "good" / "marl.json").read_text())["railgym"]
    assert list(exported) == TASKS and exported["wishes-2p"]["weak"]["run_2"] == {
        "step_1": {"step_count": 512, "normalised_score": [0.2]},
        "step_2": {"step_count": 1000, "normalised_score": [0.4]},
        "absolute_metrics": {"normalised_score": [first.score_matrices()["weak"][1, 1]]},
    }
    shutil.rmtree("weak")
    again = arena.benchmark(("good", "good/a.json"), 12, opponents=["random"])
    assert [own["name"] for own in again["algorithms"]] == ["good", "good (good/a.json)", "weak"]
    assert again["algorithms"][2]["iqm"] == first["algorithms"][1]["iqm"]


def test_an_uneven_grid_names_what_is_missing(grid):
    shutil.rmtree("weak/wishes-2p/seed-2")
    shutil.rmtree("good/switcher-3p")
    results = arena.benchmark(grid, 4, opponents=["random"])
    gaps = "good has no run of switcher-3p; weak has 1 of 2 runs of wishes-2p"
    assert results["compared_tasks"] == ["wishes-2p"] and gaps in str(results)
    with pytest.raises(ValueError, match=gaps):
        results.score_matrices()
    beside_ours = str(arena.benchmark([*grid, "published-v2"], 4, opponents=["random"]))
    assert "weak has no run of dice-2p, dice-4p, " in beside_ours and "weak has 1 of 2 runs" in beside_ours
    with pytest.raises(ValueError, match=gaps):
        results.save_marl_eval("out.json")


def test_other_settings_are_another_line_and_other_budgets_are_mentioned(grid, tmp_path):
    for task in TASKS:
        for seed in (1, 2):
            make_run(tmp_path / "longer" / task / f"seed-{seed}", "good", task, seed, steps=None, minutes=2)
    results = arena.benchmark(["good", "longer"], 4, opponents=["random"])
    assert [own["name"] for own in results["algorithms"]] == ["good (minutes=2)", "good (steps=1000)"]
    assert "good (minutes=2) had 2 min; good (steps=1000) had 1,000 steps" in str(results)
    with pytest.warns(UserWarning, match="budgets differ"), pytest.raises(ValueError, match="the same steps"):
        results.save_marl_eval("out.json")


def test_one_run_can_be_drawn_beside_the_published_ones(grid, tmp_path):
    results = arena.benchmark(["good/wishes-2p/seed-1", "published-v2"], 4, opponents=["random"])
    assert {own["name"] for own in results["algorithms"]} == {"good", "ppo", "dqn", "klent", "value"}
    assert results["compared_tasks"] == ["wishes-2p"] and results["games"] == 8
    results.save_plot("plot.svg")
    assert all(f">{name}<" in (tmp_path / "plot.svg").read_text("utf-8") for name in ("good", "value"))


def test_published_is_the_newest_set_and_the_manual_has_its_figures():
    results = arena.benchmark("published", tasks="all")
    newest = max(file.name[:2] for file in (ROOT / "arena" / "benchmarking" / "published").glob("*.json"))
    assert (results["agent"], results["games"]) == (f"published-{newest}", 0)
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert all(f"{row['iqm']:.3f} ± {row['high'] - row['iqm']:.3f}" in page for row in results["algorithms"])


def csv_rows(results, path):
    results.save_csv(path)
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("suite", ["all", "ladder-v1"])
def test_the_csv_has_a_row_for_each_run(tmp_path, suite):
    results = arena.benchmark("published-v2", tasks=suite)
    rows = csv_rows(results, tmp_path / "runs.csv")
    runs = [(algorithm["name"], run) for algorithm in results["algorithms"] for run in algorithm["runs"]]
    assert [(row["algorithm"], row["task"], float(row["score"])) for row in rows] == [
        (name, run["task"], run["score"]) for name, run in runs
    ]
    assert len(rows[0]) <= 25 and max(len(cell) for row in rows for cell in row.values()) < 40


def test_the_csv_of_one_agent_has_a_row_for_each_task(tmp_path):
    results = arena.benchmark("greedy", 12, tasks=["wishes-3p", "wishes-small-2p"], opponents=["random"], luck=True)
    rows = csv_rows(results, tmp_path / "one.csv")
    assert [(row["task"], float(row["score_against_random"])) for row in rows] == [
        (line["task"], line["mean"]["mean"]) for line in results["lines"] if line["measure"] == "score against random"
    ]
    assert {"regret", "exploitability"} <= rows[0].keys() and len(rows[0]) <= 25


@pytest.fixture(scope="module")
def ladder():
    return arena.benchmark("published-v2", tasks=["wishes-small-2p", "wishes-small-3p", "wishes-small-4p"])


def test_the_curves_have_a_row_for_each_measurement(ladder, tmp_path):
    ladder.save_curves(tmp_path / "curves.csv")
    rows = list(csv.DictReader((tmp_path / "curves.csv").read_text().splitlines()))
    assert [(row["name"], int(row["steps"]), float(row["exploitability"])) for row in rows] == [
        (run["name"], point["steps"], point["exploitability"])
        for algorithm in ladder["algorithms"]
        for run in algorithm["runs"]
        for point in run["curve"]
    ]
    assert {row["algorithm"] for row in rows if row["plans"] == "True"} == {"value", "AlphaZero"}


def test_each_group_has_its_leader_and_a_loss_to_greedy_is_named(ladder):
    assert "dqn leads the model-free algorithms, and value those that use the simulator" in str(ladder)
    assert "value gets less than a fair share against greedy-v0 on wishes-small-3p and wishes-small-4p" in str(ladder)
    with_retries = arena.benchmark("published-v2", tasks=["dice-small-2p"])
    assert "A2C leads the model-free algorithms" in str(with_retries)


def test_a_curve_has_only_what_was_measured(ladder, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: drawn.append(figure))
    ladder.save_plot(tmp_path / "curves.png", figure="curves")
    lines = {line.get_label().strip(): line for line in drawn[0].axes[1].lines}
    for algorithm in ladder["algorithms"]:
        curves = [run["curve"] for run in algorithm["runs"] if run["task"] == "wishes-small-3p"]
        points = [[(point["steps"], point["exploitability"]) for point in curve] for curve in curves]
        assert lines[algorithm["name"]].get_xydata() == pytest.approx(np.mean(points, axis=0))
    assert len({line.get_marker() for line in lines.values()}) == len(lines) == 6
    with pytest.raises(ValueError, match="needs --cross-play"):
        ladder.save_plot(tmp_path / "out.png", figure="cross-play")


def test_the_command_draws_each_figure_and_prints_its_caption(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    figures = "--plot a.pdf --figure ranking --plot b.svg --figure cross-play"
    assert main(f"--benchmark published-v2 --curves c.csv {figures}".split()) == 0
    assert "The caption of b.svg: The mean exploitability" in capsys.readouterr().out
    assert b"Type3" not in (tmp_path / "a.pdf").read_bytes() and "Score in cross" in (tmp_path / "b.svg").read_text()


def test_marl_eval_gets_no_score_before_it_was_measured(grid, tmp_path):
    for file in (tmp_path / "weak").rglob("progress.json"):
        progress = json.loads(file.read_text())
        progress["curve"] = [
            {"steps": steps, "seconds": 1, "score": 0, "pretrained_v1": steps / 2000} for steps in (10, 100, 1000)
        ]
        file.write_text(json.dumps(progress))
    arena.benchmark(grid, 4, tasks=["wishes-2p"], opponents=["random"]).save_marl_eval("out.json")
    run = json.loads((tmp_path / "out.json").read_text())["railgym"]["wishes-2p"]["weak"]["run_1"]
    assert run["step_1"] == {"step_count": 512, "normalised_score": [0.1]} and run["step_2"]["normalised_score"] == [1]


def test_runs_beside_the_published_ones_are_scored_as_those_were(grid):
    results = arena.benchmark(["good/wishes-2p/seed-1", "published-v2"], tasks=["wishes-2p"])
    assert (results["seed"], results["opponents"], results["games"]) == (2026, ["pretrained-v1"], 6000)
    assert "scored differently" not in str(results)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--benchmark good greedy", "'greedy' is neither"),
        (f"--benchmark good {DATA / 'benchmark-v1.json'}", "benchmark-v1.json: only the benchmark of a folder of runs"),
        ("--benchmark good --tasks dice-2p", "fits none of the tasks dice-2p"),
        ("--benchmark good --endgame 0", "endgame"),
        ("--benchmark good --figure curves", "one --figure for each --plot"),
        ("--benchmark greedy --tasks wishes-2p --plot a.png", "need a folder of runs"),
        ("--benchmark greedy --tasks wishes-2p --curves a.csv", "need a folder of runs"),
        ("--benchmark greedy --tasks wishes-2p --marl-eval a.json", "need a folder of runs"),
    ],
)
def test_bad_input_is_refused_before_any_game(grid, capsys, arguments, message):
    assert main(arguments.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.out == ""


def test_the_probability_of_improvement_by_hand():
    """On the first task 3 of 4 pairs are won. On the second, one pair is tied and the others are lost."""
    assert probability_of_improvement([[2, 4], [0, 1]], [[1, 3], [1, 2]]) == (3 / 4 + 0.5 / 4) / 2


@pytest.mark.parametrize(
    ("means", "spreads", "is_skewed"),
    [
        pytest.param(np.linspace(0.7, 1, 11), np.full(11, 0.02), False, marks=pytest.mark.slow),
        (np.full(11, 1.0), np.geomspace(0.003, 0.1, 11), False),
        pytest.param(np.linspace(0.8, 1, 11), np.full(11, 0.04), True, marks=pytest.mark.slow),
        (np.array([0.8, 0.9, 1.0]), np.full(3, 0.05), False),
    ],
)
def test_the_interval_covers_the_true_iqm_at_three_seeds(means, spreads, is_skewed):
    generator = np.random.default_rng(1)

    def draw(seeds):
        shape = (len(means), seeds)
        noise = 1 - generator.exponential(size=shape) if is_skewed else generator.normal(size=shape)
        return means[:, None] + spreads[:, None] * noise

    truth = stats.trim_mean(draw(100_000), 0.25, axis=None)
    found = [iqm_over_tasks(draw(3)) for _ in range(250)]
    assert np.mean([own["low"] <= truth <= own["high"] for own in found]) >= 0.92
    half_width = np.median([own["high"] - own["iqm"] for own in found])
    assert half_width < 4 * np.std([own["iqm"] for own in found])  # nor is it needlessly wide


def test_a_copy_of_a_run_counts_once(grid):
    shutil.copytree("good/wishes-2p/seed-1", "good/backup")
    shutil.rmtree("good/wishes-2p/seed-2")
    results = arena.benchmark("good", 4, tasks=["wishes-2p"], opponents=["random"])
    (good,) = results["algorithms"]
    assert len(good["runs"]) == 1 and good["low"] is None and "is the same run as backup" in str(results)


def test_one_seed_beats_nobody_and_two_seeds_on_one_task_could_be_luck(grid):
    results = arena.benchmark(grid, 40, tasks=["wishes-2p"], opponents=["random"])
    assert results["algorithms"][0]["not_told_apart_from"] == ["weak"] and "1.00?" in str(results)
    shutil.rmtree("weak/wishes-2p/seed-2")
    results = arena.benchmark(grid, 40, tasks=["wishes-2p"], opponents=["random"])
    assert [own["probability_of_improvement"] for own in results["algorithms"]] == [{}, {}]
    assert "no chance to beat another for weak" in str(results)
    assert "value is the best algorithm" in str(arena.benchmark("published-v2", tasks="all"))


def test_a_lines_interval_covers_the_dice_though_the_seeds_agree(grid):
    (line,) = arena.benchmark("good", 20, tasks=["wishes-2p"], opponents=["greedy"])["lines"]
    first, second = line["runs"]
    assert first["score"] == second["score"] and line["mean"] == pytest.approx(first["value"])


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"start_from": "pretrained-v1"}, "good (warm start from pretrained-v1)"),
        ({"settings": {"opponents": ["pretrained-v1"]}}, "good (trained against pretrained-v1)"),
    ],
)
def test_a_head_start_is_a_group_of_its_own(grid, tmp_path, changes, name):
    make_run(tmp_path / "helped", "good", "wishes-2p", 3, **changes)
    results = arena.benchmark(["good", "helped"], 4, opponents=["random"])
    assert {own["name"]: len(own["runs"]) for own in results["algorithms"]} == {"good": 4, name: 1}


def test_every_report_says_how_own_and_stored_runs_differ(grid, tmp_path):
    results = arena.benchmark(["good", "published-v2"], 4, tasks=["wishes-2p"], opponents=["random"], seed=0)
    results.save_html("a.html")
    for report in (str(results), results.save_plot("a.svg"), (tmp_path / "a.html").read_text("utf-8")):
        assert all(part in report for part in ("4 games with the seed 0", "6,000 games", "budgets differ"))
    assert "budgets" not in (tmp_path / "a.svg").read_text("utf-8")
    with pytest.warns(UserWarning) as caught:
        results.score_matrices()
    assert any("scored differently" in str(warning.message) for warning in caught)


def test_marl_eval_gets_keys_that_it_takes_and_tells_apart(grid, tmp_path):
    for folder, name in (("a", "GOOD"), ("b", "net [64, 64]")):
        for seed in (1, 2):
            make_run(tmp_path / folder / f"seed-{seed}", name, "wishes-2p", seed)
    arena.benchmark(["good", "a", "b"], 4, tasks=["wishes-2p"], opponents=["random"]).save_marl_eval("out.json")
    keys = list(json.loads((tmp_path / "out.json").read_text())["railgym"]["wishes-2p"])
    assert keys == ["GOOD", "good #2", "net [64; 64]"]
