"""The AEC environment: rewards, endings, bad actions, seeds and copies."""

import copy
import pickle
import random
import warnings

import gymnasium
import numpy as np
import pytest
from support import advance, choo_at, dice_at, dice_endgame, legal, python, started

from railgym import envs


def test_a_reward_is_shown_once_within_a_turn():
    env = started("choo_choo", position=choo_at(player=1), mode="wishes", reward="points")
    env.step(4)  # player_1 must bring tile 0 to player_0
    assert (env.agent_selection, env.last()[1]) == ("player_0", 2)
    env.step(6)
    assert (env.agent_selection, env.last()[1]) == ("player_0", 0)


@pytest.mark.parametrize(
    ("trains", "paid"),
    [([[1, 3, 5, 7, 9], [2, 4], [6, 8]], [1, -0.5, -0.5]), ([[1, 3, 2], [5, 7, 4, 6], [9, 8]], [0.25, 0.25, -0.5])],
)
def test_win_rewards_for_three(trains, paid):
    env = started("wagon_dice", position=dice_at([0, 0, 1, 2], trains=trains), components="mini", num_players=3)
    env.step(16)
    assert list(env.rewards.values()) == paid


@pytest.mark.filterwarnings("ignore:game forfeited")
@pytest.mark.parametrize("ending", ["win", "truncation", "forfeit"])
def test_each_player_comes_up_once_more(ending):
    position = dice_endgame([0, 1] if ending == "truncation" else [0], [0, 0, 1, 2], players=3)
    env = started("wagon_dice", position=position, num_players=3, max_turns=41)
    env.step(15 if ending == "forfeit" else 16)
    owed, seen = dict(env.rewards), {}
    assert any(owed.values()) == (ending != "truncation")
    for agent in env.agent_iter():
        observation, seen[agent], terminated, truncated, _ = env.last()
        assert (terminated, truncated) == (ending != "truncation", ending == "truncation")
        assert not observation["action_mask"].any()
        with pytest.raises(ValueError, match="None"):
            env.step(0)
        assert pickle.loads(pickle.dumps(env)).last()[1] == owed[agent]
        env.step(None)
    assert seen == owed and env.agents == []
    with pytest.raises(RuntimeError, match="reset"):
        env.step(None)


@pytest.mark.parametrize(
    ("game", "options", "penalty"),
    [
        ("wagon_dice", {}, -1),
        ("wagon_dice", {"reward": "points"}, -80),
        ("wagon_dice", {"reward": "margin", "letters": "next", "letter_bonus": 2}, -140),
        ("choo_choo", {"reward": "points"}, -50),
    ],
)
def test_forfeit(game, options, penalty):
    env = started(game, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env.step(10)
    assert len(caught) == 1 and "[0]" in str(caught[0].message)
    assert env.rewards == {"player_0": penalty, "player_1": 0}
    assert env.infos == {"player_0": {"illegal_action": 10}, "player_1": {}}


@pytest.mark.parametrize("action", [15, -1, 46, 1.5, 0.0, True, None, "0", np.array([0]), np.array(0.0), 10**30])
def test_a_refused_action_changes_neither_position_nor_dice(action):
    env, twin = (started("wagon_dice", on_illegal="raise") for _ in range(2))
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert advance(env, 0, 30) == advance(twin, 0, 30) and env.position() == twin.position()


@pytest.mark.parametrize("action", [0, np.int32(0), np.uint8(0), np.array(0)])
def test_integer_actions_of_any_type(action):
    env = started("wagon_dice")
    env.step(action)
    assert env.position() != dice_at()


def test_an_illegal_action_can_be_replaced_at_random():
    def replaced(seed):
        env = started("choo_choo", seed, choo_at(), mode="wishes", on_illegal="random")
        env.step(0)
        return env.position()["heights"].index(5)

    assert {replaced(seed) for seed in range(40)} == {0, 1, 2, 3}
    assert [replaced(seed) for seed in range(9)] == [replaced(seed) for seed in range(9)]


def test_use_before_reset_and_a_loop_without_a_step():
    env = envs.make("choo_choo", render_mode="ansi")
    calls = [env.last, env.state, env.position, env.scores, env.render, env.agent_iter]
    for call in [*calls, lambda: env.step(0), lambda: env.observe("player_0")]:
        with pytest.raises(RuntimeError, match="reset"):
            call()
    env.reset()
    with pytest.raises(RuntimeError, match="step"):
        list(env.agent_iter())


def test_returned_data_is_not_shared():
    env, twin = started("choo_choo"), started("choo_choo")
    seen, position = env.observe("player_0"), env.position()
    kept = copy.deepcopy(seen)
    env.step(0)
    assert all(np.array_equal(seen[key], kept[key]) for key in seen) and position == twin.position()
    twin.step(0)
    env.observe(env.agent_selection)["action_mask"][:] = 0
    env.position()["heights"][0] = 0
    assert legal(env) == legal(twin) and env.position() == twin.position()


def test_seeds():
    def two_games(env, seed):
        random.seed()
        np.random.seed()
        env.reset(seed=seed)
        first = advance(env, 0, 40), env.position()
        env.reset()
        return first, (advance(env, 0, 40), env.position())

    used = envs.make("wagon_dice")
    games = two_games(used, 0)
    assert games == two_games(used, 0) == two_games(envs.make("wagon_dice"), np.int64(0))
    assert games[0] != games[1] and two_games(used, 1)[0] not in games
    code = "from railgym import envs; e = envs.make('choo_choo'); e.reset(seed=0); e.step(0); print(e.position())"
    env = started("choo_choo")
    env.step(0)
    assert python("-c", code).stdout.strip() == str(env.position())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    ("game", "position"),
    [("wagon_dice", dice_at([0, 1, 1, 3], 2)), ("choo_choo", choo_at(heights=[5, 6, 6, 6], carrying=19))],
)
def test_a_copy_keeps_the_game(clone, game, position):
    env = started(game, 5, position, reward="margin", render_mode="ansi")
    text = env.render()
    twin = clone(env)
    actions = advance(twin, 1)
    assert env.position() == position and env.render() == text != twin.render()
    assert advance(env, 1) == actions and env.last()[1:] == twin.last()[1:] and env.position() == twin.position()


def test_masked_samples_are_those_of_a_plain_discrete():
    ours, plain = envs.make("wagon_dice").action_space("player_0"), gymnasium.spaces.Discrete(46, seed=3)
    ours.seed(3)
    for mask in (np.random.default_rng(0).random((200, 46)) < 0.05).astype(np.int8):
        assert ours.sample(mask) == plain.sample(mask)
    assert ours == plain


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        ("chess", {}, "choo_choo, wagon_dice"),
        ("wagon_dice", {"mode": "die"}, "letters"),
        ("wagon_dice", {"num_player": 3}, "did you mean 'num_players'"),
        ("wagon_dice", {"num_players": 7}, "2 to 6"),
        ("wagon_dice", {"num_players": 2.0}, "whole number"),
        ("wagon_dice", {"letter_bonus": True}, "whole number"),
        ("wagon_dice", {"max_turns": 2**40}, "max_turns"),
        ("choo_choo", {"mode": "wish"}, "die, wishes, switcher"),
        ("choo_choo", {"face_down": "no"}, "True or False"),
        ("choo_choo", {"idle_limit": 0}, "1 to 1,000"),
        ("choo_choo", {"end_when_decided": True, "reward": "points"}, "reward='win'"),
        ("choo_choo", {"render_mode": "svg"}, "ansi"),
    ],
)
def test_bad_options_get_one_line(game, options, message):
    with pytest.raises(ValueError, match=message) as error:
        envs.make(game, **options)
    assert "\n" not in str(error.value)
