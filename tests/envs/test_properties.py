"""What holds in every game under every rule set."""

import copy
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RULE_SETS, advance, label, legal, random_steps, rule_sets, seeds, started

from railgym import agents, envs

rewards = st.sampled_from(["win", "points", "margin"])


@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_tiles_are_conserved_and_observations_fit(rule_set):
    game, options = rule_set
    env, twin = started(game, 1, **options), envs.make(game, **options)
    tiles = env.game.tiles
    for _ in random_steps(env, 1):
        position = json.loads(json.dumps(env.position()))
        twin.reset(options={"position": position})  # refuses lost or doubled tiles
        assert twin.position() == position and twin.scores() == env.scores()
        for agent in env.agents:
            seen = env.observe(agent)
            assert env.observation_space(agent).contains(seen)
            assert seen["action_mask"].any() == (agent == env.agent_selection)
            assert all(np.array_equal(seen[key], value) for key, value in twin.observe(agent).items())
    final = env.position()
    assert sorted(sum(final.get("trains") or final["stations"], [])) == list(range(len(tiles)))  # noqa: RUF017
    assert all(env.observation_space(agent).contains(env.observe(agent)) for agent in env.agents)


@given(rule_sets, seeds, rewards)
def test_rewards_add_up(rule_set, seed, reward):
    env = started(rule_set[0], seed, reward=reward, **rule_set[1])
    bot, players = agents.load("greedy", seed=seed), len(env.agents)
    paid, shown = np.zeros(players), np.zeros(players)
    for agent in env.agent_iter(3000):
        _, owed, terminated, truncated, _ = env.last()
        shown[int(agent[-1])] += owed
        env.step(None if terminated or truncated else bot.choose(env) if seed % 2 else legal(env)[-1])
        paid += [env.rewards.get(name, 0) for name in env.possible_agents]
    scores = np.array(env.scores())
    share = (scores == scores.max()) / (scores == scores.max()).sum()
    won = (players * share - 1) / (players - 1) * (not env.agents)
    expected = {"points": scores, "margin": scores - (scores.sum() - scores) / (players - 1), "win": won}[reward]
    assert paid == pytest.approx(expected)
    assert env.agents or shown == pytest.approx(expected)


@given(rule_sets, seeds, st.integers(0, 60))
def test_masks_match_what_step_accepts_and_outcomes_what_it_does(rule_set, seed, steps):
    env = started(rule_set[0], seed, on_illegal="raise", **rule_set[1])
    advance(env, seed, steps)
    for action in range(env.action_space("player_0").n if legal(env) else 0):
        if action not in legal(env):
            with pytest.raises(ValueError, match="illegal"):
                env.step(action)
        elif action >= 7 or action % 3 == seed % 3:
            trial, outcomes = copy.deepcopy(env), env.outcomes(action)
            trial.step(action)
            assert trial.position() in [position for _, position in outcomes]
            assert sum(probability for probability, _ in outcomes) == pytest.approx(1)


@given(rule_sets, seeds, rewards)
def test_aec_and_batch_play_identical_games(rule_set, seed, reward):
    game, options = rule_set[0], rule_set[1] | {"reward": reward, "max_turns": 40}
    env, batch = started(game, seed, **options), envs.make_batch(game, 3, seed=seed, **options)
    for _ in range(2):
        done = False
        while not done:
            observations, masks, players = batch.observe()
            seen = env.observe(env.agent_selection)
            assert np.array_equal(observations[0], seen["observation"]) and np.array_equal(
                masks[0], seen["action_mask"]
            )
            assert f"player_{players[0]}" == env.agent_selection and np.array_equal(batch.state()[0], env.state())
            actions = masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)
            paid, terminated, truncated = batch.step(actions)
            env.step(actions[0])
            assert paid[0].tolist() == pytest.approx(list(env.rewards.values()))
            assert (terminated[0], truncated[0]) == (env.terminations["player_0"], env.truncations["player_0"])
            done = terminated[0] or truncated[0]
        assert batch.final_scores()[0].tolist() == env.scores()
        assert np.array_equal(batch.final_observations(seat=1)[0], env.observe("player_1")["observation"])
        env.reset()


@given(rule_sets, seeds)
def test_end_when_decided_picks_the_same_winner(rule_set, seed):
    full, short = (started(rule_set[0], seed, end_when_decided=early, **rule_set[1]) for early in (False, True))
    actions, fewer = advance(full, seed), advance(short, seed)
    assert fewer == actions[: len(fewer)] and short.rewards == full.rewards


@given(rule_sets, seeds, st.lists(st.integers(-3, 90), min_size=200, max_size=200))
def test_any_integers_are_played_or_refused(rule_set, seed, numbers):
    batch = envs.make_batch(rule_set[0], 2, seed=seed, on_illegal="random", **rule_set[1])
    for number in numbers:
        if 0 <= number < batch.num_actions:
            batch.step([number, 0])
            assert batch.observation_space.contains(batch.observe()[0][0])
        else:
            with pytest.raises(ValueError, match="outside"):
                batch.step([0, number])
