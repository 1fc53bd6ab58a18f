"""The Parallel view, OpenSpiel, and Gymnasium's and SB3's own vector environments."""

import functools
import pickle

import gymnasium
import numpy as np
import pyspiel
import pytest
from open_spiel.python.algorithms import minimax
from pettingzoo.test import parallel_api_test, parallel_seed_test
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize
from support import ROOT, RULE_SETS, advance, label, legal, random_actions, started

from railgym import agents, arena, envs
from railgym.envs import wagon_dice_v0
from railgym.envs.openspiel import spiel_state


@pytest.mark.filterwarnings("ignore:game forfeited")
@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_the_parallel_view_conforms(rule_set):
    parallel_api_test(envs.make_parallel(rule_set[0], on_illegal="raise", **rule_set[1]), num_cycles=150)
    parallel_seed_test(lambda: envs.make_parallel(rule_set[0], **rule_set[1]), num_cycles=20)


def test_waiting_players_have_one_action_and_get_their_rewards():
    options = {"num_players": 3, "reward": "points", "components": "mini"}
    env, twin = wagon_dice_v0.parallel_env(**options), started("wagon_dice", 4, **options)
    seen, totals = env.reset(seed=4)[0], np.zeros(3)
    while env.agents:
        actions = {agent: np.flatnonzero(seen[agent]["action_mask"])[-1] for agent in env.agents}
        assert [agent for agent in actions if actions[agent] != 26] == [twin.agent_selection]
        twin.step(actions[twin.agent_selection])
        seen, rewards, *_ = env.step(actions)
        totals += list(rewards.values())
    assert totals.tolist() == twin.scores() == env.scores() and totals.sum() == 25


def test_the_mover_cannot_wait():
    env = envs.make_parallel("choo_choo")
    env.reset()
    with pytest.raises(ValueError, match="lacks the key 'player_0'"):
        env.step({"player_1": 11})
    with pytest.warns(UserWarning, match="forfeited"):
        _, rewards, _, _, infos = env.step({"player_0": 11, "player_1": 11})
    assert rewards["player_0"] == -1 and infos["player_0"] == {"illegal_action": 11} and not env.agents


@pytest.mark.parametrize(
    "name",
    [
        "railgym_choo_choo",
        "railgym_choo_choo(mode=wishes,face_down=True,num_players=3)",
        "railgym_choo_choo(mode=switcher,idle_limit=0,num_players=4)",
        "railgym_wagon_dice(components=mini,letters=next,num_players=3)",
        "railgym_wagon_dice(max_turns=30)",
    ],
)
def test_openspiels_random_simulation(name):
    game = pyspiel.load_game(name)
    pyspiel.random_sim_test(game, num_sims=2, serialize=True, verbose=False)
    assert pickle.loads(pickle.dumps(game)).num_players() == game.num_players()


@pytest.mark.parametrize("face_down", [False, True])
def test_openspiels_expectiminimax_agrees_with_optimal(face_down):
    values = []
    for seed in range(30):
        env = started("choo_choo", seed, mode="wishes", components="mini", face_down=face_down)
        while sum(env.position()["heights"]) > 4 - face_down:
            advance(env, seed, 1)
        state = spiel_state(env)
        values.append(minimax.expectiminimax(state, 20, None, state.current_player())[0])
        assert state.legal_actions() == legal(env)
        assert values[-1] == pytest.approx(max(agents.load("optimal").action_values(env).values()))
    assert len(set(values)) > 2


@pytest.mark.slow
def test_openspiels_mcts_bot_enters_the_arena():
    bot = f"{ROOT / 'examples' / 'openspiel_mcts.py'}:Bot"
    results = arena.evaluate("choo_choo", [bot, "random"], 40, mode="wishes", components="mini")
    assert results["forfeits"] == 0 and results.agents[0].low > 0.5


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_gymnasiums_make_vec(mode):
    details = {"vector_kwargs": {"context": "spawn"}} if mode == "async" else {}
    vec = gymnasium.make_vec("railgym/ChooChoo-v0", 2, mode, on_illegal="raise", mode="wishes", **details)
    vec.reset(seed=0)
    generator = np.random.default_rng(0)
    ended = sum(vec.step(random_actions(np.array(vec.call("action_masks")), generator))[2] for _ in range(60))
    vec.close()
    assert ended.min() >= 2


def test_masks_survive_spawned_workers_normalising_and_evaluation(tmp_path):
    options = {"mode": "wishes", "on_illegal": "raise", "opponents": agents.load("greedy")}
    make = functools.partial(envs.make_single, "choo_choo", **options)
    vec = VecNormalize(
        make_vec_env(make, 2, seed=0, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "spawn"})
    )
    judged = VecNormalize(envs.make_vec("choo_choo", 8, **options), training=False)
    callback = MaskableEvalCallback(
        judged, n_eval_episodes=16, eval_freq=64, best_model_save_path=str(tmp_path), verbose=0
    )
    model = MaskablePPO("MlpPolicy", vec, n_steps=64, n_epochs=1).learn(128, callback=callback)
    assert arena.evaluate("choo_choo", [agents.from_sb3(model), "random"], 10, mode="wishes")["forfeits"] == 0
    vec.close()
    assert (tmp_path / "best_model.zip").exists() and len(model.ep_info_buffer) > 4


@pytest.mark.parametrize(
    ("algorithm", "details"),
    [
        (PPO, {"n_steps": 16, "batch_size": 256, "n_epochs": 4}),
        (DQN, {"train_freq": 1, "batch_size": 128, "gradient_steps": 2, "gamma": 0.3}),
    ],
)
def test_algorithms_without_masks_learn(algorithm, details):
    vec = envs.make_vec("choo_choo", 64, seed=0, mode="wishes", reward="margin", on_illegal="random")
    model = algorithm("MlpPolicy", vec, learning_rate=2e-3, seed=0, **details).learn(25_000)
    assert arena.evaluate("choo_choo", [agents.from_sb3(model), "random"], 600, mode="wishes").agents[0].low > 0.6
