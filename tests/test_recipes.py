"""Each script in recipes/ does its job, on a small budget and in a folder of the test's."""

import dataclasses
import re
import runpy
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, legal, started

from railgym import agents, arena


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Runs a copy of a script, so that what it writes beside itself stays out of the project."""
    shutil.copytree(ROOT / "recipes", tmp_path / "recipes")
    (tmp_path / "docs" / "images").mkdir(parents=True)

    def run(name, *arguments, run_name="__main__"):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(tmp_path / "recipes" / name), run_name=run_name)

    yield run
    torch.set_flush_denormal(False)


def test_distil_and_ship(recipe, tmp_path, monkeypatch):
    recipe("distil.py", "wishes-2p", "--teacher", "greedy", "--updates", 100, "--layers", 32, "--out", tmp_path / "a")
    monkeypatch.setattr("railgym.agents.pretrained.FOLDER", tmp_path)
    recipe("ship.py", "wishes-2p", tmp_path / "a")
    shipped = tmp_path / "v1" / "wishes-2p"
    assert arena.evaluate("choo_choo", [shipped, "random"], 200).agents[0].low > 0.8
    assert np.count_nonzero(agents.load(shipped).actor[0][0]) < np.count_nonzero(
        agents.load(tmp_path / "a").actor[0][0]
    )


def test_planner(recipe, tmp_path):
    recipe("planner.py", "wishes-2p", "--updates", 5, "--out", tmp_path / "a")
    planner, env = agents.load(tmp_path / "a"), started("choo_choo", mode="wishes")
    assert planner.choose(env) in legal(env) and planner.critic[-1][0].any()  # that layer starts at 0


def test_exploiters_gives_the_rows_of_its_table(recipe, capsys):
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8").split("### Trained exploiters")[1]
    rows = re.findall(r"\| `(\S+)` \| `(\S+)` \| ([\d.]+) \|", page)
    planned = recipe("study.py", run_name="study")["EXPLOITERS"]
    assert [(task, network, str(steps / 1e6)) for task, network, steps in planned] == rows
    recipe("study.py", "exploiters", "--scale", 0.0005)
    assert re.findall(r"\| `(\S+)` \| `(\S+)` \|", capsys.readouterr().out) == [row[:2] for row in rows]


@pytest.mark.slow
def test_ingredients_gives_the_rows_of_its_table(recipe, capsys):
    recipe("study.py", "ingredients", "--scale", 0.005)
    titles = re.findall(r"(?m)^\| `\S+` (\| .*? \|)", capsys.readouterr().out)
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert len(titles) == 15 and all(title in page for title in titles)


def test_exploitability_gives_a_cell_of_its_table(recipe):
    cell = recipe("exploitability.py", run_name="recipe")["cell"](agents.tasks()["wishes-3p"], "greedy-v0", endgame=3)
    assert re.fullmatch(r"0\.\d{4} ± 0\.\d{4} \(3\)", cell) and float(cell.split()[0]) > 0


def test_grades_finds_the_losses_of_all_but_perfect_play(recipe, monkeypatch):
    task = agents.tasks()["dice-2p"]
    small = dataclasses.replace(task, options=task.options | {"components": "mini"})
    monkeypatch.setattr(agents, "tasks", lambda: {"small": small})
    losses = recipe("grades.py", run_name="grades")["losses"]
    assert len(losses("optimal", "small")) == 0 and 0 < losses("greedy", "small").max() <= 1


def test_publish_gives_the_published_runs_back(recipe, tmp_path, monkeypatch):
    published = arena.benchmark("published")
    published.save_json(tmp_path / "table.json")
    monkeypatch.setattr("railgym.arena.benchmarking.inputs.PUBLISHED_FILE", tmp_path / "published.json")
    recipe("publish.py", tmp_path / "table.json")
    again = arena.load_results(tmp_path / "published.json")
    assert [own["iqm"] for own in again["algorithms"]] == pytest.approx(
        [own["iqm"] for own in published["algorithms"]], abs=1e-5
    )
    assert (tmp_path / "docs" / "images" / "algorithms.png").exists()


def test_figures_draws_the_pictures_of_the_docs(recipe, tmp_path):
    recipe("figures.py")
    drawn = sorted((tmp_path / "docs" / "images").iterdir())
    assert len(drawn) == 8
    for path in drawn:
        with Image.open(path) as new, Image.open(ROOT / "docs" / "images" / path.name) as old:
            assert new.size == old.size
