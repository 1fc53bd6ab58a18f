"""What users of Gymnasium, SB3, SuperSuit and OpenSpiel expect of any environment."""

import copy
import functools
import pickle
import types
import warnings

import gymnasium
import numpy as np
import pyspiel
import pytest
from gymnasium import wrappers
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import DummyVecEnv, VecCheckNan, VecFrameStack, VecMonitor, VecNormalize
from support import LOPSIDED_DICE, advance, legal, started

from railgym import agents, envs
from railgym.envs.openspiel import spiel_state
from railgym.envs.rendering.renderer import Renderer

IDS = ["FrozenLake-v1", "railgym/ChooChoo-v0", "railgym/WagonDice-v0", "railgym/DiceTurn-v0"]
VIEWS = {
    "aec": lambda: envs.make("choo_choo"),
    "parallel": lambda: envs.make_parallel("choo_choo"),
    "single": lambda: envs.make_single("choo_choo"),
    "vec": lambda: envs.make_vec("choo_choo", 2),
    "batch": lambda: envs.make_batch("choo_choo", 2),
    "turn": envs.make_dice_turn,
}


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def next_games(view, env):
    seen = []
    for _ in range(12):
        first = env.reset()
        seen.append(env.step(0) if view == "turn" else first if view == "vec" else env_state(env))
    return str([np.asarray(one, object).tolist() for one in seen])


def env_state(env):
    return env.state() if hasattr(env, "state") else env.position()


@pytest.mark.parametrize("duplicate", [pickled, pytest.param(copy.deepcopy, marks=pytest.mark.slow)])
@pytest.mark.parametrize("view", VIEWS)
def test_copies_differ_until_the_environment_has_started(view, duplicate):
    env = VIEWS[view]()
    assert len({next_games(view, duplicate(env)) for _ in range(4)}) == 4
    env.reset()
    assert next_games(view, duplicate(env)) == next_games(view, env)


def test_copies_keep_a_seed_and_games_that_were_seen():
    for view, env in {
        "vec": envs.make_vec("choo_choo", 2, seed=1),
        "batch": envs.make_batch("choo_choo", 2, seed=1),
    }.items():
        assert next_games(view, pickled(env)) == next_games(view, env)
    batch = envs.make_batch("choo_choo", 20)
    assert not np.array_equal(pickled(batch).state(), pickled(batch).state())
    assert np.array_equal(batch.state(), pickled(batch).state())


@pytest.mark.parametrize("duplicate", [lambda env: env, pickled, copy.deepcopy])
@pytest.mark.parametrize("view", ["aec", "parallel", "single", "vec", "turn"])
def test_bool_masks_are_sampled_like_int8_ones(view, duplicate):
    env = duplicate(VIEWS[view]())
    space = env.action_space("player_0") if callable(env.action_space) else env.action_space
    plain = gymnasium.spaces.Discrete(space.n, seed=space.seed(5))
    for mask in [np.arange(space.n) % 3 == 1] * 20 + [np.zeros(space.n, bool)]:
        assert space.sample(mask) == plain.sample(mask.astype(np.int8))
    assert type(pickled(space)) is gymnasium.spaces.Discrete and pickled(space).sample() == plain.sample()


@pytest.mark.parametrize("name", IDS)
def test_our_ids_go_wherever_frozen_lake_does(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    options = {"on_illegal": "random"} if name in IDS[1:3] else {}
    vec = make_vec_env(name, 2, env_kwargs=options)
    assert len(vec.reset()) == 2 and vec.render().ndim == 3

    def stepped(mode, wrapper=lambda env: env):
        env = wrapper(gymnasium.make(name, render_mode=mode, **options))
        env.reset(seed=0)
        assert env.step(0)[0] in env.observation_space
        return env

    assert [frame.dtype for frame in stepped("rgb_array_list").render()] == [np.uint8] * 2
    assert [type(frame) for frame in stepped("ansi_list").render()] == [str] * 2
    assert stepped("human").render() is None
    with pytest.warns(UserWarning, match="render_mode"):
        assert stepped(None).render() is None
    stack = functools.partial(wrappers.FrameStackObservation, stack_size=2)
    for wrapper in (wrappers.AddRenderObservation, wrappers.FlattenObservation, wrappers.NormalizeReward, stack):
        stepped("rgb_array", wrapper)
    stepped("rgb_array", wrappers.RecordEpisodeStatistics)
    stepped("rgb_array", wrappers.HumanRendering).close()


class Counting:
    def __init__(self):
        self.calls = 0

    def __deepcopy__(self, memo):
        return types.SimpleNamespace(choose=lambda env: self.choose(env))  # so the copies' calls count here

    def choose(self, env):
        self.calls += 1
        return legal(env)[0]


def first_legal(vec):
    return np.array(vec.env_method("action_masks")).argmax(axis=1)


def outcome(call, *arguments, **named):
    """What a call returns or raises, and whether it warns."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return call(*arguments, **named), bool(caught)
        except (AttributeError, IndexError) as error:
            return type(error)


def test_sb3s_wrappers_treat_make_vec_like_dummy_vec_env():
    def trace(vec):
        vec = VecCheckNan(VecFrameStack(VecNormalize(VecMonitor(vec)), 2), raise_exception=True)
        vec.seed(3)
        seen = [vec.reset()]
        for _ in range(20):
            seen.append(vec.step(first_legal(vec)))
            seen[-1][3][0].get("episode", {}).pop("t", None)
        assert vec.episode_count > 1
        return seen

    options = {"mode": "wishes", "components": "mini"}
    dummy = DummyVecEnv([lambda: Monitor(envs.make_single("choo_choo", **options))])
    with pytest.warns(UserWarning, match="already wrapped with a `Monitor`"):
        np.testing.assert_equal(trace(envs.make_vec("choo_choo", 1, **options)), trace(dummy))


@pytest.mark.parametrize("mode", [None, "rgb_array", "human"])
def test_make_vec_is_like_dummy_vec_env(mode, monkeypatch):
    """Both have the same dice in slot 0."""
    shown = []
    monkeypatch.setattr(Renderer, "_show_in_window", lambda self, state: shown.append((self, state["turn"].item())))
    options = {"mode": "wishes", "components": "mini", "opponents": "greedy", "render_mode": mode}

    def trace(vec):
        shown.clear()
        vec.seed(3)
        seen = [vec.reset()[0], vec.reset_infos[0], vec.metadata["render_fps"], vec.metadata["render_modes"]]
        ended = 0
        for _ in range(30):
            observations, rewards, dones, infos = vec.step(first_legal(vec))
            infos[0].get("episode", {}).pop("t", None)
            seen += [observations[0], rewards[0], rewards.dtype, dones[0], infos[0], vec.reset_infos[0]]
            ended += dones[0]
        assert ended > 1
        seen.append([turn for renderer, turn in shown if renderer is shown[0][0]])
        for name in ("position", "scores", "action_masks", "render", "missing"):
            seen.append(outcome(vec.env_method, name, indices=[0, -3]))
        for name in ("render_mode", "action_names", "observation_slices", "opponents", "action_space", "missing"):
            seen += [outcome(vec.get_attr, name, indices) for indices in (None, 1, [2, -1], [], 3)]
        seen += [vec.get_attr("seat", 0), [vec.has_attr(name) for name in ("position", "action_masks", "missing")]]
        seen += [outcome(lambda: np.shape(vec.render())), outcome(lambda: np.shape(vec.get_images()))]
        seen += [outcome(vec.render, "ansi"), vec.env_is_wrapped(Monitor, [1]), vec.env_is_wrapped(wrappers.TimeLimit)]
        vec.env_method("set_opponents", ["random"], indices=1)
        vec.env_method("set_wrapper_attr", "opponents", None, indices=2)
        seen += [vec.get_attr("opponents"), vec.has_attr("level")]
        vec.set_options({"position": started("choo_choo", 8, mode="wishes", components="mini").position()})
        seen += [vec.reset(), copy.deepcopy(vec.reset_infos)]
        given = {"position": started("choo_choo", 9, mode="wishes", components="mini").position()}
        for each in (None, [None] * 3, [given, None, {}], [{"unknown": 1}, None, None, given]):
            vec.seed(4)
            vec.set_options(each)
            seen.append(vec.reset()[0])
        return [*seen, vec.close()]

    dummy = DummyVecEnv([lambda: Monitor(envs.make_single("choo_choo", **options))] * 3)
    np.testing.assert_equal(trace(envs.make_vec("choo_choo", 3, **options)), trace(dummy))


@pytest.mark.parametrize("kind", ["ours", "dummy", "wrapped"])
def test_opponents_can_be_changed_in_some_slots(kind):
    old, new = Counting(), Counting()
    options = {"opponents": old, "seat": 1}
    if kind == "ours":
        vec = envs.make_vec("choo_choo", 3, **options)
    else:
        wrap = Monitor if kind == "wrapped" else lambda env: env
        vec = DummyVecEnv([lambda: wrap(envs.make_single("choo_choo", **options))] * 3)
    if kind == "wrapped":
        vec.env_method("set_opponents", new, indices=[0, 2])
    else:
        vec.set_attr("opponents", new, [0, 2])
    vec.reset()
    assert old.calls >= 1 and new.calls >= 2 and vec.get_attr("opponents") == [new, old, new]
    vec.env_method("set_opponents", "greedy", indices=1)
    old.calls = 0
    vec.reset()
    assert old.calls == 0


def test_make_vec_refuses_what_one_slot_cannot_do():
    vec = envs.make_vec("choo_choo", 2)
    with pytest.raises(AttributeError, match="only 'opponents'"):
        vec.set_attr("level", 2)
    with pytest.raises(AttributeError, match="no method 'reset'"):
        vec.env_method("reset")
    assert vec.get_attr("tiles") == [vec.tiles] * 2


def test_a_name_plays_like_its_agent():
    def games(opponents):
        vec = envs.make_vec("choo_choo", 20, seed=0, mode="wishes", seat=1, opponents=opponents)
        return vec.reset().tolist()

    assert games("greedy") == games(agents.load("greedy")) != games("random")
    assert games(["greedy", "random"]) == games([agents.load("greedy"), agents.load("random")])


@pytest.mark.parametrize(
    "make", [lambda: "railgym/WagonDice-v0", lambda: make_vec_env("railgym/WagonDice-v0", 4), VIEWS["vec"]]
)
def test_plain_ppo_gets_one_warning_and_saves_no_class_of_ours(make, tmp_path):
    model = PPO("MlpPolicy", make(), n_steps=64, n_epochs=1, seed=0)
    with pytest.warns(UserWarning, match='MaskablePPO.*on_illegal="random"') as caught:
        model.learn(128)
    assert sum("forfeited" in str(warning.message) for warning in caught) == 1
    model.save(tmp_path / "model.zip")
    assert type(load_from_zip_file(tmp_path / "model.zip")[0]["action_space"]) is gymnasium.spaces.Discrete


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
@pytest.mark.parametrize("components", ["mini", LOPSIDED_DICE])
def test_openspiel_games_and_states_can_be_copied(components, duplicate):
    given = spiel_state(started("wagon_dice", components=components))
    loaded = pyspiel.load_game("railgym_choo_choo(mode=wishes)")
    for state in (given, duplicate(given.get_game()).new_initial_state(), duplicate(loaded).new_initial_state()):
        for _ in range(4):
            twin = duplicate(state)
            for one in (state, twin):
                one.apply_action(one.legal_actions()[-1])
            assert (str(twin), twin.history()) == (str(state), state.history())
            assert twin.clone().information_state_string(0) == state.information_state_string(0)
            assert twin.get_game().num_distinct_actions() == state.get_game().num_distinct_actions()


def test_openspiel_tells_positions_apart():
    env, strings = started("wagon_dice"), set()
    for seed in range(10):
        strings.add(spiel_state(env).information_state_string())
        advance(env, seed, 1)
    assert len(strings) == 10
