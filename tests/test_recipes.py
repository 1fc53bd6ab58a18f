"""Each script in recipes/ does its job, on a small budget and in a folder of the test's."""

import dataclasses
import json
import re
import runpy
import shutil
import sys

import pytest
import torch
from PIL import Image
from support import ROOT

from railgym import agents, arena

LEARNERS = ("ppo", "dqn", "klent", "mmd", "nfsp", "value")


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Runs a copy of a script, so that what it writes beside itself stays out of the project."""
    monkeypatch.syspath_prepend(shutil.copytree(ROOT / "recipes", tmp_path / "recipes"))
    (tmp_path / "docs" / "images").mkdir(parents=True)

    def run(name, *arguments, run_name="__main__"):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(tmp_path / "recipes" / name), run_name=run_name)

    yield run
    torch.set_flush_denormal(False)


def test_a_planner_and_its_student(recipe, tmp_path):
    recipe("planner.py", "wishes-3p", "--updates", 30, "--num-envs", 32, "--layers", 16, "--out", tmp_path / "a")
    recipe("distil.py", tmp_path / "a", "--updates", 60, "--layers", 32, "--out", tmp_path / "b")
    planner, student = agents.load(tmp_path / "a"), agents.load(tmp_path / "b")
    assert (planner.temperature, student.temperature) == (0.01, 1) and planner.critic[-1][0].any()  # it starts at 0
    assert arena.evaluate("choo_choo", [tmp_path / "b", "random"], 300).agents[0].low > 0.6


def test_each_learner_is_tuned_with_the_same_effort_and_the_ladder_has_only_what_it_tried(recipe):
    for name, by_algorithm in recipe("tune.py", run_name="tune")["TRIALS"].items():
        assert {algorithm: len(tries) for algorithm, tries in by_algorithm.items()} == dict.fromkeys(LEARNERS, 8)
        for algorithm, tries in by_algorithm.items():
            tried = [setting for changes in tries for setting in changes.items()]
            assert all(setting in tried for setting in agents.tasks("ladder-v1")[name].settings[algorithm].items())


@pytest.mark.slow
def test_ingredients_gives_the_rows_of_its_table(recipe, capsys):
    docstring = recipe("ingredients.py", "--scale", 0.005)["__doc__"]
    titles = re.findall(r"(?m)^\| `\S+` \| (.*?) \|", capsys.readouterr().out)
    assert len(titles) == 15 and all(title in docstring for title in titles)


def test_exploitability_finds_a_gain_against_greedy(recipe):
    gain = recipe("exploitability.py", run_name="recipe")["gain"]
    assert 0 < gain(agents.tasks()["wishes-3p"], "greedy-v0", tiles=3) < 0.1


def test_grades_finds_the_losses_of_all_but_perfect_play(recipe, monkeypatch):
    task = agents.tasks()["dice-2p"]
    small = dataclasses.replace(task, options=task.options | {"components": "mini"})
    monkeypatch.setattr(agents, "tasks", lambda: {"small": small})
    losses = recipe("grades.py", run_name="grades")["losses"]
    assert len(losses("optimal", "small")) == 0 and 0 < losses("greedy", "small").max() <= 1


def test_publish_trains_scores_and_carries_on(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("railgym.arena.benchmarking.runs.PUBLISHED_FOLDER", tmp_path)
    script, runs = recipe("publish.py", run_name="publish"), tmp_path / "runs"
    for _ in range(2):
        script["train_runs"](["wishes-small-2p"], ["klent", "ppo"], 100, [1], runs, 1)
    (tmp_path / "scores.json").write_text(json.dumps(script["score_ladder"](runs, 1)))
    script["publish_scores"]("ladder-v1", tmp_path / "scores.json")
    script["publish_networks"](runs)
    again = arena.benchmark([runs / "ppo", "published"], 2, cross_play=True)
    assert {row["name"] for row in again["cross_play"]["algorithms"]} == {"klent", "ppo", "ppo (published-v3)"}


def test_figures_draws_the_pictures_of_the_docs(recipe, tmp_path):
    recipe("figures.py")
    drawn = sorted((tmp_path / "docs" / "images").iterdir())
    assert len(drawn) == 8
    for path in drawn:
        with Image.open(path) as new, Image.open(ROOT / "docs" / "images" / path.name) as old:
            assert new.size == old.size
