"""JSON, CSV, the page and the terminal, and the benchmark."""

import csv
import html
import itertools
import random
import re
import subprocess
import sys

import pytest
from support import DATA, TINY, started

from railgym import agents, arena
from railgym.evaluate import main
from railgym.train import main as train_main

NAMES = ["<script>document.title='x'</script>", "=HYPERLINK(1)", "[bold]$\\frac{$\x1b[2J\nŻółw 火车"]


@pytest.fixture(scope="module")
def results(trained):
    return arena.evaluate("choo_choo", list(zip(NAMES, [trained, "greedy", "random"])), 40)


def test_json_holds_the_settings_and_comes_back(results, tmp_path):
    results.save_json(tmp_path / "out.json")
    stored = arena.load_results(tmp_path / "out.json")
    assert stored == results and str(stored) == str(results) and len(stored.agents[0].curve) == 3
    assert (stored["version"], stored["options"]["mode"], stored["seed"]) == (1, "wishes", 0) and "numba" in stored[
        "versions"
    ]


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet(results, tmp_path):
    assert "\x1b" not in str(results) and "[bold]$\\frac{$\\x1b[2J\\nŻółw" in str(results)
    results.save_csv(tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["name"] for row in rows][:2] == [NAMES[0], f"'{NAMES[1]}"] and len(rows) == 3
    assert float(rows[2]["rating"]) < 0 and float(rows[0]["seat_1_score"]) == results.agents[0].seats[1]["score"]


def test_the_text_is_the_same_in_every_terminal_and_cuts_no_name(monkeypatch):
    names = ["[red]:smile: " + "a long name " * 15 + "A", "best"]
    results = arena.evaluate("choo_choo", list(zip(names, ["random", "optimal"])), 20, mode="wishes", components="mini")
    text = str(results)
    assert re.search(rf"^1 +best +0.* 20 .*\n2 +{re.escape(names[0])} +0.* 20 ", text, re.MULTILINE)
    for setting in ({"COLUMNS": "20", "FORCE_COLOR": "1"}, {"TERM": "dumb", "TTY_COMPATIBLE": "1"}):
        for name, value in setting.items():
            monkeypatch.setenv(name, value)
        assert str(results) == text and "\x1b" not in text


def standings(results):
    """The place, the name and the group of each row."""
    table = str(results).partition("Standings:")[2].partition("\n\n")[0]
    return re.findall(r"^(\d+) +(.+?) +[01]\.\d{3}  (.*?) *[01]\.\d{3} to", table, re.MULTILINE)


def with_pairs(size, pairs):
    """A tournament whose agents were entered worst first, and in which only these pairs cannot be told apart."""
    data = arena.load_results(DATA / "results-v1.json").to_dict()
    rows = []
    for number in range(size):
        alike = [other for other in range(size) if (number, other) in pairs or (other, number) in pairs]
        rating = {"mean": number, "low": number - 1, "high": number + 1}
        rows.append(data["agents"][0] | {"name": f"n{number}", "rating": rating, "not_told_apart_from": alike})
    return arena.Results(data | {"agents": rows})


@pytest.mark.parametrize("seed", range(8))
def test_two_agents_share_a_letter_exactly_when_they_cannot_be_told_apart(seed, tmp_path):
    generator, every = random.Random(seed), list(itertools.combinations(range(15), 2))
    pairs = {(a, b) for a, b in every if b - a <= seed and generator.random() < 0.9}
    results = with_pairs(15, pairs)
    rows = standings(results)
    assert [row[:2] for row in rows] == [(str(place), f"n{15 - place}") for place in range(1, 16)]
    letters = [set(group) - {" "} for *_, group in reversed(rows)]
    assert {(a, b) for a, b in every if letters[a] & letters[b]} == pairs and "a" in letters[-1]
    results.save_csv(tmp_path / "out.csv")
    sheet = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(int(row["place"]), set(row["group"])) for row in sheet] == list(zip(range(15, 0, -1), letters))


def test_where_the_letters_run_out_a_group_is_a_span_of_places():
    results = with_pairs(40, {(number, number + 2) for number in range(38)})
    assert [group for *_, group in standings(results)][:4] == ["#1-3", "#2-4", "#1-5", "#2-6"]
    assert "outside its group" in str(results) and "share a letter" not in str(results)


def test_agents_of_one_name_keep_their_own_figures():
    results = arena.evaluate("choo_choo", ["x=random", "x=optimal", "random"], 100, mode="wishes", components="mini")
    assert standings(results)[0] == ("1", "x 2", "a") and "x 2 won, and that is sure at the 95% level" in str(results)
    ahead = results.agents[1].versus[0]["ahead"]["mean"]
    assert re.search(rf"^x 2 +- .*{ahead:.2f}", str(results), re.MULTILINE)


def test_an_entry_that_did_not_play_is_in_no_group():
    assert standings(arena.load_results(DATA / "results-v1-marks.json"))[-1] == ("3", "cy", "")


def test_a_benchmark_has_letters_too_and_calls_nothing_sure_without_a_test():
    results = arena.benchmark("published-v2")
    rows = dict(re.findall(r"^\d+ +(\w+) +0\.\d{4}  ([a-z ]+)", str(results), re.MULTILINE))
    for algorithm, other in itertools.permutations(results["algorithms"], 2):
        shared = set(rows[algorithm["name"]]) & set(rows[other["name"]]) - {" "}
        assert bool(shared) == (other["name"] in algorithm["not_told_apart_from"])
    untested = str(arena.load_results(DATA / "benchmark-v1-comparison.json"))
    assert "not sure to beat dqn" in untested and "that is sure" not in untested


def test_a_tournaments_worst_moves_are_in_chances_to_win():
    rules = {"mode": "wishes", "components": "mini"}
    results = arena.evaluate("choo_choo", ["greedy", "optimal"], 40, regret=True, **rules)
    move = results.agents[0].regret["worst_moves"][0]
    values = agents.load("optimal").action_values(started("choo_choo", 0, move["position"], **rules))
    played, better = ((values[move[key]] + 1) / 2 for key in ("action", "better_action"))
    assert f"({played:.1%} chance to win). Better: '{move['better']}' ({better:.1%})" in str(results)
    assert f"It cost {better - played:.1%}." in str(results)


def test_a_tournaments_reports_need_no_matplotlib(results, tmp_path):
    results.save_json(tmp_path / "out.json")
    program = """
import sys
from railgym import arena
results = arena.load_results("out.json")
str(results), results.save_csv("out.csv"), results.save_html("out.html")
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_the_page_stands_alone(results, tmp_path):
    results.save_html(tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<script" not in page and NAMES[0] in html.unescape(page)
    assert not re.search("(src|href)=", page)


def test_the_page_in_a_browser(results, tmp_path, page):
    results.save_html(tmp_path / "out.html")
    page.goto((tmp_path / "out.html").as_uri())
    assert page.title().startswith("choo_choo") and NAMES[0] in page.inner_text("body")


@pytest.mark.parametrize("name", ["results-v1.json", "results-v1-class.json", "benchmark-v1.json"])
def test_stored_samples_open(name, tmp_path):
    stored = arena.load_results(DATA / name)
    stored.save_html(tmp_path / "out.html")
    stored.save_csv(tmp_path / "out.csv")
    assert "95% interval" in str(stored) and "<table" in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_the_benchmark_plays_one_agent_on_the_tasks_that_it_fits(trained):
    results = arena.benchmark(trained, 8, tasks=["wishes-2p", "die-4p", "dice-4p"])
    assert [(line["task"], line["measure"]) for line in results["lines"]] == [
        (task, f"score against {rival}") for task in ("wishes-2p", "die-4p") for rival in ("greedy-v0", "pretrained-v1")
    ]
    assert "want of an agent that fits: dice-4p" in str(results) and "die-4p: " in str(results)


def test_a_sweep_and_its_benchmark(tmp_path, capsys):
    sweep = ["--tasks", "wishes-2p", "die-4p", "--seeds", "1", "2", "--steps", "600", "--out", tmp_path / "runs"]
    sweep += [f"--set={name}={value}" for name, value in TINY.items()]
    assert train_main(sweep) == 0 and train_main(sweep) == 2 and train_main([*sweep, "--resume"]) == 0
    reports = [word for kind in ("json", "csv", "html") for word in (f"--{kind}", tmp_path / f"out.{kind}")]
    assert main(["--benchmark", tmp_path / "runs", "--games", "40", "--opponents", "random", *reports]) == 0
    lines = arena.load_results(tmp_path / "out.json")["lines"]
    assert [[run["name"] for run in line["runs"]] for line in lines] == [
        [f"{t}/seed-1", f"{t}/seed-2"] for t in ("die-4p", "wishes-2p")
    ]
    assert lines[1]["mean"]["mean"] == pytest.approx(sum(run["score"] for run in lines[1]["runs"]) / 2)
    assert "IQM" in capsys.readouterr().out and (tmp_path / "out.html").read_text(encoding="utf-8").count("<img") == 2


@pytest.mark.slow
def test_the_benchmark_adds_regret_where_the_game_is_solved():
    lines = arena.benchmark("greedy", 2000, tasks=["dice-2p"])["lines"]
    assert lines[-1]["measure"] == "regret" and lines[-2]["mean"]["mean"] == pytest.approx(0.490, abs=0.002)
