"""Agents on batches of games."""

import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, MaskablePPO
from stable_baselines3 import DQN

from railgym import agents, envs

RULES = [("wagon_dice", {"components": "mini"}), ("choo_choo", {"mode": "wishes"})]


def partly_ended(game, **options):
    batch, player = envs.make_batch(game, 24, seed=0, autoreset=False, **options), agents.load("random", seed=0)
    while (live := batch.observe()[1].any(axis=1)).sum() > 16:
        batch.step(player.choose(batch))
    assert live.any()
    return batch, live


@pytest.mark.parametrize(
    ("name", "game", "options"),
    [("greedy", *RULES[0]), ("greedy", *RULES[1]), ("optimal", *RULES[0]), ("pretrained", *RULES[1])],
)
def test_a_batch_gets_the_values_of_its_single_games(name, game, options):
    (batch, live), agent, env = partly_ended(game, **options), agents.load(name, seed=0), envs.make(game, **options)
    values, actions = agent.action_values(batch), agent.choose(batch)
    assert actions.dtype == np.int64 and not actions[~live].any()
    assert np.array_equal(values > -np.inf, batch.observe()[1])
    for row in np.flatnonzero(live):
        env.reset(options={"position": batch.position(row)})
        single = agent.action_values(env)
        assert values[row, list(single)] == pytest.approx(list(single.values()), abs=1e-4)
        assert values[row, actions[row]] == pytest.approx(values[row].max())


def test_agents_play_a_batch_to_its_end_and_beyond():
    first_legal = agents.from_policy(lambda observations, masks: masks.argmax(axis=1))
    for agent in (first_legal, agents.load("search", seed=0, nodes=50), agents.load("pretrained")):
        batch = envs.make_batch("choo_choo", 4, seed=0, mode="wishes", autoreset=False, on_illegal="raise")
        while batch.observe()[1].any():
            batch.step(agent.choose(batch))
        assert agent.choose(batch).tolist() == [0] * 4
    assert not agent.state_values(batch).any() and not agent.action_probabilities(batch).any()


@pytest.mark.parametrize("activation", [torch.nn.SiLU, torch.nn.GELU])
def test_probabilities_and_values_are_the_models(activation):
    vec = envs.make_vec("choo_choo", 2, mode="wishes")
    model = MaskablePPO("MlpPolicy", vec, policy_kwargs={"activation_fn": activation, "ortho_init": False}, seed=0)
    (batch, live), agent = partly_ended("choo_choo", mode="wishes"), agents.from_sb3(model)
    observations, masks, _ = batch.observe()
    with torch.no_grad():
        probabilities = model.policy.get_distribution(torch.tensor(observations), masks).distribution.probs.numpy()
        values = model.policy.predict_values(torch.tensor(observations)).numpy()[:, 0]
    assert agent.action_probabilities(batch) == pytest.approx(probabilities * live[:, None], abs=1e-5)
    assert agent.state_values(batch) == pytest.approx(values * live, abs=1e-5)
    env, row = envs.make("choo_choo", mode="wishes"), live.argmax()
    env.reset(options={"position": batch.position(row)})
    assert agent.state_values(env) == pytest.approx(values[row], abs=1e-5)
    assert agent.action_probabilities(env) == pytest.approx(probabilities[row], abs=1e-5)


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_a_q_network_values_a_state_by_its_best_legal_action(tmp_path, algorithm):
    agent = agents.from_sb3(algorithm("MlpPolicy", envs.make_vec("choo_choo", 1, mode="wishes"), buffer_size=9, seed=0))
    if algorithm is DQN:
        agents.save(agent, tmp_path)
        agent = agents.load(tmp_path)
    batch, live = partly_ended("choo_choo", mode="wishes")
    assert agent.state_values(batch) == pytest.approx(np.where(live, agent.action_values(batch).max(axis=1), 0))
    assert np.array_equal(agent.action_probabilities(batch)[np.arange(24), agent.choose(batch)], live)
