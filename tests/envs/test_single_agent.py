"""The Gymnasium view and the SB3 VecEnv."""

import copy
import pickle

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.distributions import MaskableCategorical
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecMonitor
from support import LOPSIDED_DICE, legal, random_actions

from railgym import agents, envs


def play(env, seed):
    """One game with the highest legal action. Returns the observations, the rewards and the last info."""
    observations, rewards, done = [env.reset(seed=seed)[0]], [], False
    while not done:
        assert env.action_masks().sum() > (1 if rewards else 0)
        observation, reward, terminated, truncated, info = env.step(np.flatnonzero(env.action_masks())[-1])
        observations.append(observation)
        rewards.append(reward)
        done = terminated or truncated
    return np.array(observations), rewards, info


@pytest.mark.parametrize(("players", "seat"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)])
def test_the_last_step_pays_the_learners_own_result(players, seat):
    env = envs.make_single(
        "wagon_dice", components="mini", num_players=players, seat=seat, opponents=agents.load("greedy")
    )
    last_movers = set()
    for seed in range(25):
        _, rewards, info = play(env, seed)
        winners = np.array(info["scores"]) == max(info["scores"])
        assert rewards[-1] == (players * winners[seat] / winners.sum() - 1) / (players - 1) and not any(rewards[:-1])
        last_movers.add((env.position()["player"] - 1) % players == seat)
    assert last_movers == {True, False}


def test_points_won_before_the_first_move_are_paid():
    env = envs.make_single("choo_choo", num_players=4, seat=3, reward="points")
    assert all(sum(play(env, seed)[1]) == env.scores()[3] for seed in range(20))


def test_one_seed_fixes_seat_opponents_and_dice():
    env = envs.make_single("choo_choo", mode="wishes", opponents=[agents.load("greedy"), agents.load("random")])
    games = [play(env, seed) for seed in (0, None, 0, None)]
    assert np.array_equal(games[0][0], games[2][0]) and np.array_equal(games[1][0], games[3][0])
    assert not np.array_equal(games[0][0], games[1][0])
    assert {env.reset()[1]["seat"] for _ in range(30)} == {0, 1}


def test_a_copy_keeps_the_game():
    env = envs.make_single("choo_choo", mode="switcher", opponents=agents.load("greedy"))
    env.reset(seed=1)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step(1)[0]
    assert all(np.array_equal(twin.step(1)[0], expected) for twin in twins)


@pytest.mark.parametrize(
    "options",
    [
        {"max_turns": 1},
        {"max_turns": 1, "seat": 1},
        {"components": LOPSIDED_DICE[:2], "num_players": 3},
        {"components": LOPSIDED_DICE[2:4], "end_when_decided": True},
    ],
)
def test_rules_that_can_end_before_the_learner_moves_are_refused(options):
    for make in (envs.make_single, lambda game, **rest: envs.make_vec(game, 2, **rest)):
        with pytest.raises(ValueError, match="before a learner"):
            make("wagon_dice", **options)
    assert envs.make_single("wagon_dice", **options | {"seat": 0}).reset()[1]["seat"] == 0


def test_an_opponent_that_meddles_with_its_environment_changes_nothing():
    class Opponent:
        def __init__(self, meddles):
            self.meddles = meddles

        def choose(self, env):
            action = legal(env)[0]
            if self.meddles:
                env.step(action)
                env.reset(seed=3)
            return action

    games = [play(envs.make_single("choo_choo", opponents=Opponent(meddles)), 0)[0] for meddles in (False, True)]
    assert np.array_equal(*games)


def test_bad_opponents_are_named():
    with pytest.raises(ValueError, match="unknown agent 'gredy'"):
        envs.make_single("choo_choo", opponents="gredy")
    cheat = agents.from_policy(lambda observations, masks: masks.argmin(axis=1))
    with pytest.raises(ValueError, match="opponent's action"):
        envs.make_single("choo_choo", opponents=cheat, seat=1).reset()


def test_vec_slot_zero_is_the_single_view():
    vec, single = (envs.make_vec("choo_choo", 3, seed=7, mode="wishes"), envs.make_single("choo_choo", mode="wishes"))
    observations, rewards, _ = play(single, 7)
    kept = [vec.reset()]
    for expected in rewards:
        seen, paid, dones, infos = vec.step(10 - get_action_masks(vec)[:, ::-1].argmax(axis=1))
        kept.append(seen)
        assert paid[0] == expected
    assert np.array_equal(np.array(kept)[:-1, 0], observations[:-1])
    assert dones[0] and np.array_equal(infos[0]["terminal_observation"], observations[-1])
    assert infos[0]["episode"]["r"] == sum(rewards) and infos[0]["TimeLimit.truncated"] is False
    assert np.array_equal(seen[0], single.reset()[0]) and np.array_equal(vec.action_masks()[0], single.action_masks())


def test_vec_flags_truncation_with_the_learners_own_view():
    vec, generator = (
        envs.make_vec("choo_choo", 20, seed=0, max_turns=3, seat=1, mode="wishes"),
        np.random.default_rng(0),
    )
    vec.reset()
    _, rewards, dones, infos = vec.step(random_actions(vec.action_masks(), generator))
    assert dones.any() and not rewards.any()
    for info in np.array(infos)[dones]:
        assert info["TimeLimit.truncated"] is True
        assert info["terminal_observation"][vec.observation_slices["scores"]][0] * 16 == info["scores"][1]


def test_vec_seeds_share_no_dice():
    vec = envs.make_vec("choo_choo", 30)
    openings = []
    for seed in (0, 1, 0):
        vec.seed(seed)
        vec.reset()
        openings.append({str(position) for position in vec.env_method("position")})
    assert openings[0] == openings[2] and not openings[0] & openings[1]


def test_masks_reach_maskable_ppo():
    options = {"components": "mini", "on_illegal": "raise"}
    with pytest.warns(UserWarning, match="already wrapped"):
        vec = VecMonitor(envs.make_vec("wagon_dice", 8, **options))
    model = MaskablePPO("MlpPolicy", vec, n_steps=64, n_epochs=1, seed=0).learn(1024)
    rewards, _ = evaluate_policy(model, envs.make_vec("wagon_dice", 4, **options), 8, return_episode_rewards=True)
    assert len(rewards) == 8 and len(model.ep_info_buffer) > 0
    env = envs.make_single("wagon_dice", **options)
    assert (
        env.step(model.predict(env.reset()[0], action_masks=env.action_masks())[0])[0].shape
        == vec.observation_space.shape
    )


@pytest.mark.parametrize("allowed", [1, 30])
def test_extreme_logits_can_be_masked_again(allowed):
    distribution = MaskableCategorical(logits=torch.linspace(-300, 300, 46)[None])
    assert distribution.probs.sum() == pytest.approx(1)
    distribution.apply_masking(np.arange(46)[None] < allowed)
    assert distribution.probs[0, allowed:].sum() == 0
    with pytest.raises(ValueError, match="logits"):
        MaskableCategorical(logits=torch.full((1, 46), torch.nan))
