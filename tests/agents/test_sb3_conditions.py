"""A model plays as it was trained, or is refused: its observations, its rules and its algorithm."""

import functools
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize
from support import random_steps, started

from railgym import agents, arena, envs
from railgym.arena import RegretCallback

ROLLOUTS = {"n_steps": 8, "batch_size": 16}
REPLAY = {"learning_starts": 8, "buffer_size": 100}
DETAILS = {A2C: {}, ARS: {"n_delta": 1, "zero_policy": False}, DQN: REPLAY, QRDQN: REPLAY}


def wishes(size=2):
    return envs.make_vec("choo_choo", size, mode="wishes", on_illegal="random", seed=0)


def learned(env, algorithm=MaskablePPO, callback=None):
    return algorithm("MlpPolicy", env, seed=0, **DETAILS.get(algorithm, ROLLOUTS)).learn(32, callback=callback)


def zipped(model, path):
    model.save(path)
    return agents.load(path, trust_zip=True)


def choices(agent):
    env = started("choo_choo", mode="wishes")
    return [agent.choose(env) for _ in random_steps(env, 0, 60)]


def report(agent, **options):
    return " ".join(arena.evaluate("choo_choo", [agent, "random"], 2, trust_zip=True, **options)["notes"])


@pytest.fixture(scope="module")
def normalised():
    return learned(VecNormalize(wishes()))


def preferences(model, observation):
    batch = torch.tensor(observation[None])
    if isinstance(model, ARS):
        return model.policy.action_net(batch)
    if isinstance(model, QRDQN):
        return model.quantile_net(batch).mean(1)
    if isinstance(model, DQN):
        return model.q_net(batch)
    return model.policy.get_distribution(batch).distribution.logits


@pytest.mark.parametrize("algorithm", [MaskablePPO, PPO, A2C, TRPO, DQN, QRDQN, ARS])
@pytest.mark.parametrize("normalise", [False, True])
def test_a_model_and_its_zip_choose_as_sb3_does(tmp_path, algorithm, normalise):
    vec = wishes(1 if algorithm is ARS else 2)
    vec = VecNormalize(vec) if normalise else vec
    model = learned(vec, algorithm)
    if normalise:
        vec.save(tmp_path / "vecnormalize.pkl")
    live, stored = agents.from_sb3(model), zipped(model, tmp_path / "model.zip")
    env = started("choo_choo", mode="wishes")
    for _ in random_steps(env, 0, 60):
        seen = env.observe(env.agent_selection)
        observation = vec.normalize_obs(seen["observation"]) if normalise else seen["observation"]
        values = preferences(model, observation).detach().numpy()[0]
        assert values.argmax() == model.predict(observation, deterministic=True)[0]
        assert live.choose(env) == stored.choose(env) == np.where(seen["action_mask"], values, -np.inf).argmax()


@pytest.mark.parametrize("algorithm", [MaskablePPO, DQN])
def test_a_model_is_refused_without_its_statistics(tmp_path, algorithm):
    model = learned(VecNormalize(wishes()), algorithm)
    with pytest.raises(ValueError, match="vecnormalize.pkl beside the zip"):
        zipped(model, tmp_path / "a.zip")
    for env in [None] if algorithm is DQN else [None, wishes()]:  # with an env, DQN drops the only sign
        with pytest.raises(ValueError, match="VecNormalize"):
            report(algorithm.load(tmp_path / "a.zip", env=env))
    VecNormalize(envs.make_vec("choo_choo", 2)).save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(ValueError, match="another model"):
        report(tmp_path / "a.zip")
    model.get_env().save(tmp_path / "vecnormalize.pkl")
    assert str(tmp_path / "vecnormalize.pkl") in report(tmp_path / "a.zip")


@pytest.mark.parametrize("algorithm", [MaskablePPO, DQN])
@pytest.mark.parametrize("wrap", [lambda vec: vec, functools.partial(VecNormalize, norm_obs=False)])
def test_a_model_of_raw_observations_takes_no_statistics(tmp_path, normalised, algorithm, wrap):
    model = learned(wrap(wishes()), algorithm)
    assert choices(zipped(model, tmp_path / "a.zip")) == choices(agents.from_sb3(model))
    normalised.get_env().save(tmp_path / "vecnormalize.pkl")
    assert choices(zipped(model, tmp_path / "a.zip")) == choices(agents.from_sb3(model))


@pytest.mark.parametrize("content", [b"", b"damaged", pickle.dumps([1])])
def test_bad_statistics_are_named_and_never_opened_without_trust(tmp_path, normalised, content):
    (tmp_path / "vecnormalize.pkl").write_bytes(content)
    with pytest.raises(ValueError, match="vecnormalize.pkl"):
        zipped(normalised, tmp_path / "a.zip")
    with pytest.raises(ValueError, match="--trust-zip"):
        agents.load(tmp_path / "a.zip")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gymnasium.wrappers.TransformObservation(env, lambda seen: seen / 2, None),
        lambda env: gymnasium.wrappers.RescaleObservation(env, np.float32(-1), np.float32(1)),
        gymnasium.wrappers.NormalizeObservation,
    ],
)
def test_changed_observations_are_refused(tmp_path, wrap):
    env = wrap(envs.make_single("choo_choo", mode="wishes"))
    model = MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=8, seed=0).learn(8)
    with pytest.raises(ValueError, match=type(env).__name__):
        agents.from_sb3(model)
    with pytest.raises(ValueError, match="other observations"):
        zipped(model, tmp_path / "a.zip")


def test_the_callback_refuses_before_any_training():
    env = envs.make_single("wagon_dice", components="mini", on_illegal="random")
    model = PPO("MlpPolicy", gymnasium.wrappers.NormalizeObservation(env))
    with pytest.raises(ValueError, match="NormalizeObservation"):
        model.learn(8, callback=RegretCallback())
    recurrent = RecurrentPPO("MlpLstmPolicy", env)
    with pytest.raises(ValueError, match="recurrent"):
        recurrent.learn(8, callback=RegretCallback())
    assert model.num_timesteps == recurrent.num_timesteps == 0


def test_models_that_need_the_past_are_refused_with_the_cause(tmp_path):
    models = {
        "recurrent": RecurrentPPO("MlpLstmPolicy", wishes()),
        "stack frames": PPO("MlpPolicy", VecFrameStack(wishes(), 3)),
    }
    for cause, model in models.items():
        with pytest.raises(ValueError, match=cause):
            agents.from_sb3(model)
        with pytest.raises(ValueError, match=cause):
            report(zipped(model, tmp_path / "a.zip"), mode="wishes")


def test_a_normalised_model_scores_the_same_with_two_workers(normalised):
    agent = pickle.loads(pickle.dumps(agents.from_sb3(normalised)))
    one, two = (arena.evaluate("choo_choo", [agent, "random"], 40, mode="wishes", workers=n) for n in (1, 2))
    assert one.agents[0].points == two.agents[0].points


def test_a_fine_tuned_network_has_the_rules_that_it_went_on_to_learn(tmp_path):
    pretrained = agents.load("pretrained-v0")  # it has no network of its own for three players
    model = agents.to_sb3(pretrained, envs.make_vec("choo_choo", 2, mode="wishes", num_players=3))
    agents.save(agents.from_sb3(model), tmp_path / "agent")
    for agent in (agents.from_sb3(model), zipped(model, tmp_path / "a.zip"), agents.load(tmp_path / "agent")):
        assert arena.evaluate("choo_choo", [agent, "random"], 3)["options"]["num_players"] == 3
        assert choices(agent) == choices(pretrained)


def test_to_sb3_takes_what_leaves_the_network_as_it_is():
    pretrained = agents.load("pretrained")
    vec = VecNormalize(wishes(), norm_obs=False)
    model = agents.to_sb3(pretrained, vec, policy_kwargs={"optimizer_class": torch.optim.SGD})
    assert isinstance(model.policy.optimizer, torch.optim.SGD)
    assert choices(agents.from_sb3(model)) == choices(pretrained)
    with pytest.raises(ValueError, match="norm_obs=False"):
        agents.to_sb3(pretrained, VecNormalize(wishes()))
    with pytest.raises(ValueError, match="norm_obs=False"):
        agents.to_sb3(agents.from_sb3(MaskablePPO("MlpPolicy", wishes())), VecNormalize(wishes()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"policy_kwargs": {"net_arch": [3]}}, "net_arch"),
        ({"env": "choo_choo"}, "make_vec"),
    ],
)
def test_to_sb3_names_what_it_cannot_take(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        agents.to_sb3(agents.load("pretrained"), **{"env": wishes()} | arguments)


def test_a_model_outlives_the_processes_of_its_environment():
    vec = SubprocVecEnv([functools.partial(envs.make_single, "choo_choo", mode="wishes")], "spawn")
    model = MaskablePPO("MlpPolicy", vec)
    before = choices(agents.from_sb3(model))
    vec.close()
    assert choices(agents.from_sb3(model)) == before
    assert arena.evaluate("choo_choo", [model, "random"], 2)["options"]["mode"] == "wishes"
