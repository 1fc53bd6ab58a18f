"""The samples in tests/data were written by earlier releases. They must open, whole, in every later one."""

import json
import re
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
from support import DATA, started

from railgym import agents, arena, envs
from railgym.train import main, train

MINI = {"mode": "wishes", "components": "mini"}


@pytest.mark.parametrize("folder", ["dqn-run-v1", "value-run-v1", "value-run-v1/planner"])
def test_a_q_network_a_policy_and_a_planner_give_their_values(folder):
    values = agents.load(DATA / folder).action_values(envs.make_batch("choo_choo", 4, seed=0, **MINI))
    assert values[:, 4:8] == pytest.approx(np.array(json.loads((DATA / folder / "values.json").read_text())), abs=1e-5)


@pytest.mark.parametrize("run", ["dqn-run-v1", "value-run-v1"])
def test_a_runs_zip_and_its_checkpoint_hold_its_agent(run, tmp_path):
    batch = envs.make_batch("choo_choo", 50, seed=0, **MINI)
    moves = agents.load(DATA / run).choose(batch).tolist()
    assert agents.load(DATA / run / "model.zip", trust_zip=True).choose(batch).tolist() == moves
    shutil.copytree(
        DATA / run, tmp_path / run, ignore=shutil.ignore_patterns("manifest.json", "model.zip", "progress.json")
    )
    train(out=tmp_path / run, resume=True)
    assert agents.load(tmp_path / run).choose(batch).tolist() == moves


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the sample holds code that Python 3.11 compiled")
@pytest.mark.parametrize("run", ["learner-v1-class", "learner-v1-settings", "learner-v1-agent"])
def test_a_pickled_learner_finds_the_functions_and_classes_that_it_used(run):
    agent = agents.load(DATA / run, trust_zip=True)
    assert agent.choose(started("choo_choo", mode="wishes")) == 7


@pytest.mark.parametrize("name", ["benchmark-v1-comparison", "results-v1-marks"])
def test_a_comparison_and_a_class_read_as_they_did(name):
    results = arena.load_results(DATA / f"{name}.json")
    assert results.to_dict() == json.loads((DATA / f"{name}.json").read_text())
    printed_then = (DATA / f"{name}.txt").read_text()
    assert Counter(re.findall(r"\d+\.\d+", printed_then)) <= Counter(re.findall(r"\d+\.\d+", str(results)))
    assert str(results).splitlines()[0] == printed_then.splitlines()[0]


def test_a_zip_of_stock_sb3_makes_its_moves():
    agent = agents.load(DATA / "stock-zip-v1" / "model.zip", 0, trust_zip=True)
    batch = envs.make_batch("choo_choo", 8, seed=0, mode="wishes")
    for moves in json.loads((DATA / "stock-zip-v1" / "choices.json").read_text()):
        assert agent.choose(batch).tolist() == moves
        batch.step(np.array(moves))


def test_a_learner_is_rebuilt_from_the_text_of_a_file_that_is_gone():
    agent = agents.load(DATA / "learner-v1-file", trust_zip=True)
    assert agent.choose(started("choo_choo", mode="wishes")) == 7


def test_a_learner_whose_base_class_is_gone_plays_the_policy_in_its_zip():
    run = DATA / "learner-v1-sb3"
    with pytest.warns(UserWarning, match="model.zip plays instead"):
        odds = agents.load(run, trust_zip=True).action_probabilities(envs.make_batch("choo_choo", 4, seed=0, **MINI))
    assert odds == pytest.approx(np.array(json.loads((run / "odds.json").read_text())), abs=1e-6)
    with pytest.raises(ValueError, match="--trust-zip"):
        agents.load(run)


def progress(run):
    return json.loads((run / "progress.json").read_text())


def assert_carried_on(run, sample):
    before, after = progress(sample), progress(run)
    assert not before["finished"] and after["finished"] and (after["steps"], after["starts"]) == (1024, 2)
    assert after["curve"][:1] == before["curve"] and after["pool"] == 2 * before["pool"]


@pytest.mark.parametrize("name", ["klent-run-v1", "ppo-run-v1"])  # both with Muon, and ppo with a pool
def test_a_half_finished_run_plays_and_resumes(name, tmp_path):
    batch = envs.make_batch("choo_choo", 4, seed=0, **MINI)
    odds = agents.load(DATA / name).choice_probabilities(batch)
    assert odds == pytest.approx(np.array(json.loads((DATA / name / "odds.json").read_text())), abs=1e-5)
    run = shutil.copytree(DATA / name, tmp_path / name)
    train(out=run, resume=True)
    assert_carried_on(run, DATA / name)


def test_a_half_finished_sweep_that_named_no_task_resumes_in_its_folders(tmp_path):
    sample = DATA / "sweep-v1" / "wishes-2p"  # the first seed is finished, the second is not, and the third is missing
    runs = shutil.copytree(sample, tmp_path / "wishes-2p")
    command = ["choo_choo", "--mode=wishes", "--components=mini", "--steps=1024", "--resume", "--seeds", 1, 2, 3]
    settings = ["layers=[8]", "num_envs=16", "n_steps=8", "batch_size=64", "evaluations=2", "eval_games=12"]
    assert main([*command, *(f"--set={setting}" for setting in settings), "--out", tmp_path]) == 0
    assert list(tmp_path.iterdir()) == [runs] and progress(runs / "seed-1") == progress(sample / "seed-1")
    assert_carried_on(runs / "seed-2", sample / "seed-2")
    assert progress(runs / "seed-3")["finished"]


def test_a_tournament_that_also_gave_marks_opens_whole():
    path = DATA / "results-v1-with-marks.json"
    results = arena.load_results(path)
    assert results.to_dict() == json.loads(path.read_text())
    marks = str(results).partition("Marks:")[2].partition("\n\n")[0]
    marked = [agent for agent in results["agents"] if "against_greedy" in agent]
    assert marked and all(re.search(rf"{a['name']} +{a['against_greedy']['score']:.3f}", marks) for a in marked)
