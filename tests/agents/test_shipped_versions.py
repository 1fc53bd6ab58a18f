"""`pretrained-v2` and `planner-v1`: what is new in them, what is reused, and that they never change."""

import json

import numpy as np
import pytest
from support import DATA, ROOT

from railgym import agents, arena, envs

NEW_TASKS = ("wishes-3p", "wishes-4p", "switcher-3p")
PREDECESSORS = {"pretrained-v2": "pretrained-v1", "planner-v1": "planner-v0"}


def played(options, tiles, games=4):
    """A batch in which `greedy` has played until this many tiles are left."""
    batch, greedy = envs.make_batch("choo_choo", games, seed=0, autoreset=False, **options), agents.load("greedy", 0)
    while (is_early := np.array([sum(batch.position(row)["heights"]) > tiles for row in range(games)])).any():
        batch.step(greedy.choose(batch), is_early)
    return batch


def odds(name, task):
    return np.concatenate(
        [agents.load(name).choice_probabilities(played(agents.tasks()[task].options, left)) for left in (15, 5)]
    )


@pytest.mark.parametrize("name", PREDECESSORS)
def test_they_have_the_recorded_odds(name):
    recorded = json.loads((DATA / f"{name}.json").read_text())
    for task in NEW_TASKS:
        assert odds(name, task) == pytest.approx(np.array(recorded[task]), abs=2e-3)
    assert agents.load(name.rpartition("-")[0]).name == name


@pytest.mark.filterwarnings("ignore:pretrained plays its nearest")
@pytest.mark.parametrize("name", PREDECESSORS)
def test_under_other_rules_they_play_like_their_predecessors(name):
    for options in ({"mode": "wishes"}, {"mode": "wishes", "num_players": 3, "face_down": True}):
        new, old = (agents.load(own).action_values(played(options, 9)) for own in (name, PREDECESSORS[name]))
        assert (new == old).all()


@pytest.mark.parametrize(("name", "part"), [("pretrained-v2", 0.75), ("planner-v1", 1 / 3)])
def test_a_best_response_gains_less_from_them(name, part):
    options = agents.tasks()["wishes-3p"].options
    starts = played(options, 4, games=300).get_positions()
    new, old = (arena.exploitability("choo_choo", own, starts=starts, **options) for own in (name, "pretrained-v1"))
    assert new["exploitability"]["mean"] < part * old["exploitability"]["mean"]


@pytest.mark.parametrize("task", NEW_TASKS)
@pytest.mark.parametrize("name", PREDECESSORS)
def test_once_its_result_is_certain_it_does_not_leave_points_lying(name, task):
    batch, chances = played(agents.tasks()[task].options, 4, games=500), []
    agent, greedy = agents.load(name, seed=0), agents.load("greedy")
    while (masks := batch.observe()[1]).any():
        scores, movers = batch.scores(), batch.observe()[2]
        own, left = scores[np.arange(500), movers], 50 - scores.sum(axis=1)
        is_certain = (own + left < scores.max(axis=1)) | (own > np.sort(scores)[:, -2] + left)
        values = np.where(masks, greedy.action_values(batch), -9)
        is_poor = masks & (values < values.max(axis=1, keepdims=True) - 1.9)
        chances += (agent.choice_probabilities(batch) * is_poor).sum(axis=1)[is_certain & is_poor.any(axis=1)].tolist()
        batch.step(agent.choose(batch))
    assert len(chances) >= 5 and np.mean(chances) < 0.03


def test_all_weights_together_stay_under_16_mb():
    assert sum(file.stat().st_size for file in (ROOT / "agents" / "pretrained").rglob("*.f32")) < 16e6
