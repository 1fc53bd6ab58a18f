"""Agents that draw lots: their odds, their seeds, their files, and the same play in SB3."""

import json

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from support import DATA

from railgym import agents, arena, envs
from railgym.training import AfterstateEnv, SelfPlayEnv

RULES = {"mode": "wishes", "num_players": 3}


def network(temperature, encoded="symmetric-v1"):
    games = SelfPlayEnv("choo_choo", 1, encoded=encoded, **RULES)
    torch.manual_seed(0)
    module = torch.nn.Linear(games.num_features, games.num_actions)
    return agents.from_torch(module, "choo_choo", encoded=encoded, temperature=temperature, **RULES)


def endgames(count, tiles):
    batch, greedy = envs.make_batch("choo_choo", count, seed=0, autoreset=False, **RULES), agents.load("greedy", seed=0)
    while (is_early := np.array([sum(batch.position(row)["heights"]) > tiles for row in range(count)])).any():
        batch.step(greedy.choose(batch), is_early)
    return batch


def copies(count, steps=0, seed=0):
    """A batch that has one position in all its games."""
    one, batch = (envs.make_batch("choo_choo", size, seed=seed, autoreset=False, **RULES) for size in (1, count))
    for _ in range(steps):
        one.step(agents.load("greedy", seed=0).choose(one))
    batch.set_positions(envs.Positions.concatenate([one.get_positions()] * count))
    return batch


def test_a_network_plays_with_the_odds_that_it_states():
    agent, batch = network(0.5), copies(20_000)
    values = agent.action_values(batch)[0]
    odds = agent.choice_probabilities(batch)[0]
    assert odds == pytest.approx(np.exp(values / 0.5) / np.exp(values / 0.5).sum()) and odds.max() < 0.8
    assert np.bincount(agent.choose(batch), minlength=11) / 20_000 == pytest.approx(odds, abs=0.015)
    assert set(network(0).choose(batch)) == {values.argmax()}


def test_a_stored_network_keeps_its_temperature_and_follows_its_seed(tmp_path):
    agents.save(network(0.5), tmp_path / "samples")
    agents.save(network(0), tmp_path / "best")
    versions = [json.loads((tmp_path / name / "manifest.json").read_text())["version"] for name in ("best", "samples")]
    batch = copies(200)
    first, again, other = (agents.load(tmp_path / "samples", seed).choose(batch) for seed in (1, 1, 2))
    assert versions == [2, 2] and first.tolist() == again.tolist() != other.tolist()
    results = arena.evaluate("choo_choo", [tmp_path / "samples", tmp_path / "best"], 3)
    assert results.agents[0].agent != results.agents[1].agent


def test_sb3_gives_the_same_odds_and_a_zip_keeps_the_temperature(tmp_path):
    agent, batch = network(1.0), copies(4)
    agents.to_sb3(agent).save(tmp_path / "model.zip")
    observations, masks, _ = batch.observe()
    in_sb3 = MaskablePPO.load(tmp_path / "model.zip").policy.get_distribution(torch.tensor(observations), masks)
    odds = agent.choice_probabilities(batch)
    assert in_sb3.distribution.probs.detach().numpy() == pytest.approx(odds, abs=1e-5)
    assert agents.load(tmp_path / "model.zip", trust_zip=True).choice_probabilities(batch) == pytest.approx(odds)
    assert agents.from_sb3(agents.to_sb3(agent), temperature=0).choice_probabilities(batch).max() == 1


@pytest.mark.parametrize("temperature", [-1, float("nan"), "hot"])
def test_a_bad_temperature_is_refused(temperature):
    with pytest.raises(ValueError, match="temperature"):
        network(temperature)


def test_solving_all_seats_at_once_gives_what_solving_each_does():
    class Mine:  # the arena does not know that it samples
        choose, choice_probabilities = (lambda self, env: agent.choose(env)), (lambda self, env: odds(env))

    agent, starts = network(0.5), endgames(12, 3).get_positions()
    odds = agent.choice_probabilities
    together, apart = (arena.exploitability("choo_choo", own, starts=starts, **RULES) for own in (agent, Mine()))
    assert together["exploitability"]["mean"] == pytest.approx(apart["exploitability"]["mean"], abs=1e-6)
    assert together["exploitability"]["mean"] > 0.001


def test_the_planners_values_foresee_its_own_lots():
    """With four tiles left it plans to the end, so its values must be the exact shares of its own play."""
    games = AfterstateEnv("choo_choo", 1, temperature=0.1, **RULES)
    planner = games.planner(
        [(np.zeros((games.num_outputs, games.num_features), "f"), np.zeros(games.num_outputs, "f"))]
    )
    batch = endgames(12, 4)
    seats = arena.exploitability("choo_choo", planner, starts=batch.get_positions(), **RULES)["exploitability"]["seats"]
    foreseen = (2 * planner.seat_values(batch).mean(axis=0) + 1) / 3
    assert [seat["own"] for seat in seats] == pytest.approx(foreseen, abs=0.002)
    assert (planner.choice_probabilities(batch).max(axis=1) < 0.9).any()


def test_the_second_encoder_adds_the_gaps_in_whole_points():
    first, second = (SelfPlayEnv("choo_choo", 64, seed=0, encoded=own, **RULES) for own in (True, "symmetric-v1"))
    for _ in range(12):
        actions = first.observe()[1].argmax(axis=1)
        first.step(actions)
        second.step(actions)
    (old, _, movers), (new, _, _), scores = first.observe(), second.observe(), second.scores()
    ahead, behind = new[:, old.shape[1] + 28 : old.shape[1] + 40].reshape(64, 2, 6).sum(axis=2).T
    gaps = scores[np.arange(64), (movers + 1) % 3] - scores[np.arange(64), movers]
    assert (new[:, : old.shape[1]] == old).all() and (ahead - behind == gaps.clip(-6, 6)).all() and gaps.std() > 1


def test_the_stored_sample_of_version_2_plays_as_it_did():
    odds = agents.load(DATA / "agent-v2").choice_probabilities(copies(1, steps=20))[0]
    assert odds == pytest.approx(json.loads((DATA / "agent-v2-odds.json").read_text()), abs=1e-5)
