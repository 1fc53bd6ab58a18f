"""SB3 models in and out, and the shipped networks."""

import json

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize
from support import DATA, ROOT, RULE_SETS, TINY, advance, label, least_score, legal, python, random_steps, started

from railgym import agents, arena, envs
from railgym.train import train

TASKS = agents.tasks()


def best_legal(model, env):
    seen = env.observe(env.agent_selection)
    observation = torch.tensor(seen["observation"][None])
    if isinstance(model, MaskablePPO):
        return model.predict(seen["observation"], action_masks=seen["action_mask"], deterministic=True)[0]
    outputs = (
        model.q_net(observation)
        if isinstance(model, DQN)
        else model.policy.get_distribution(observation).distribution.logits
    )
    return np.where(seen["action_mask"], outputs.detach().numpy()[0], -np.inf).argmax()


@pytest.mark.parametrize(
    ("algorithm", "activation"),
    [(PPO, torch.nn.Tanh), (MaskablePPO, torch.nn.ELU), (DQN, torch.nn.ReLU), (PPO, torch.nn.LeakyReLU)],
)
def test_a_users_model_is_saved_and_makes_the_same_choices(tmp_path, algorithm, activation):
    vec = envs.make_vec("wagon_dice", 2, seed=0, on_illegal="random")
    details = {"learning_starts": 20, "buffer_size": 500} if algorithm is DQN else {"n_steps": 64, "n_epochs": 1}
    model = algorithm("MlpPolicy", vec, policy_kwargs={"activation_fn": activation}, seed=0, **details).learn(128)
    model.save(tmp_path / "model.zip")
    agents.save(agents.from_sb3(model), tmp_path / "agent")
    entered = [
        agents.from_sb3(model),
        agents.load(tmp_path / "agent"),
        agents.load(tmp_path / "model.zip", trust_zip=True),
    ]
    env = started("wagon_dice")
    for _ in random_steps(env, 0, 80):
        assert {agent.choose(env) for agent in entered} == {int(best_legal(model, env))}
    with pytest.raises(ValueError, match="already exists"):
        agents.save(entered[0], tmp_path / "agent")
    with pytest.raises(ValueError, match="--trust-zip"):
        arena.evaluate("wagon_dice", [tmp_path / "model.zip", "random"])


@pytest.mark.parametrize("obstacle", ["GELU", "VecNormalize"])
def test_what_cannot_be_stored_still_plays(tmp_path, obstacle):
    vec = envs.make_vec("choo_choo", 2, mode="wishes")
    kwargs = {"activation_fn": torch.nn.GELU} if obstacle == "GELU" else {}
    agent = agents.from_sb3(MaskablePPO("MlpPolicy", vec if kwargs else VecNormalize(vec), policy_kwargs=kwargs))
    assert arena.evaluate("choo_choo", [agent, "random"], 10, mode="wishes")["forfeits"] == 0
    with pytest.raises(ValueError, match=obstacle):
        agents.save(agent, tmp_path / "agent")
    assert not (tmp_path / "agent").exists()


@pytest.mark.parametrize("algorithm", [MaskablePPO, PPO, DQN])
def test_later_training_leaves_an_agent_as_it_was(algorithm):
    vec = VecNormalize(envs.make_vec("choo_choo", 8, mode="wishes", on_illegal="random", seed=0))
    details = {"learning_starts": 8} if algorithm is DQN else {"n_steps": 8, "n_epochs": 2}
    model = algorithm("MlpPolicy", vec, learning_rate=0.05, seed=0, **details).learn(64)
    frozen = agents.from_sb3(model)

    def points(agent):
        return arena.evaluate("choo_choo", [agent, "greedy"], 40, mode="wishes").agents[0].points

    before = points(frozen)
    model.learn(256)
    assert points(frozen) == before != points(agents.from_sb3(model))


def test_our_zip_can_be_fine_tuned(trained):
    model = MaskablePPO.load(
        trained / "model.zip", env=envs.make_vec("choo_choo", 64, mode="wishes", on_illegal="raise")
    )
    before = agents.from_sb3(model).actor[0][0]
    agent = agents.from_sb3(model.learn(2048))
    assert not np.array_equal(before, agent.actor[0][0])
    assert arena.evaluate("choo_choo", [agent, "random"], 400, mode="wishes").agents[0].low > 0.8


NEW_IN_V1 = ("wishes-3p", "wishes-4p", "switcher-3p")
SHIPPED = [("v0", name) for name in TASKS if name not in NEW_IN_V1] + [("v1", name) for name in TASKS]


@pytest.mark.parametrize(("games", "shortfall"), [(600, 0.04), pytest.param(4800, 0.015, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("version", "name"), SHIPPED)
def test_each_task_has_a_shipped_network(version, name, games, shortfall):
    task, pretrained = TASKS[name], agents.load(f"pretrained-{version}")
    manifest = json.loads((ROOT / "agents" / "pretrained" / version / name / "manifest.json").read_text())
    assert manifest["command"] and manifest["seconds"] > 0 and "seed" in manifest
    results = arena.evaluate(task.game, [pretrained, "greedy"], games, seed=5, **task.options)
    assert results.agents[0].low > least_score(task, shortfall) and results["truncated"] == 0
    assert "nearest" not in str(results)
    turns = [arena.evaluate(task.game, [a, a], 240, **task.options)["mean_turns"] for a in (pretrained, "greedy")]
    makes_empty_trips = version == "v1" and name.startswith("switcher")  # unlike v0, it paid nothing for a turn
    assert turns[0] < (2.5 if makes_empty_trips else 1.4) * turns[1]
    model, env = (
        agents.to_sb3(pretrained, envs.make_vec(task.game, 2, **task.options)),
        started(task.game, **task.options),
    )
    same = [best_legal(model, env) == pretrained.choose(env) for _ in random_steps(env, 0, 60)]
    assert np.mean(same) > 0.95  # actions that keep alike dice may tie to the last bit


def test_shipped_networks_need_no_torch():
    code = "from railgym import arena; arena.evaluate('wagon_dice', ['pretrained'] * 2, 2)"
    code += "; import sys; print('torch' in sys.modules)"
    assert python("-c", code).stdout.strip() == "False"


def test_outside_the_suite_the_nearest_network_says_so():
    env = started("wagon_dice", num_players=5)
    assert agents.load("pretrained").choose(env) in legal(env)
    assert "nearest network, wishes-2p" in str(
        arena.evaluate("choo_choo", ["pretrained-v0", "random"], 3, mode="wishes", num_players=3)
    )
    with pytest.raises(ValueError, match="standard tiles"):
        arena.evaluate("wagon_dice", ["pretrained", "random"], components="mini")


def test_training_can_start_from_a_shipped_network(tmp_path):
    train(
        task="wishes-2p",
        steps=256,
        out=tmp_path,
        start_from="pretrained",
        settings=TINY | {"learning_rate": 1e-5, "layers": [256, 256]},
    )
    assert arena.evaluate("choo_choo", [tmp_path, "greedy"], 400).agents[0].low > 0.6


def test_the_stored_sample_zip_makes_the_recorded_choices():
    """The zip names its policy class by its module, so this fails if that class moves."""
    model = MaskablePPO.load(DATA / "model-v1" / "model.zip")
    agent = agents.load(DATA / "model-v1" / "model.zip", trust_zip=True)
    recorded = json.loads((DATA / "model-v1" / "choices.json").read_text())
    env = started("choo_choo", **recorded["options"])
    for action in recorded["actions"]:
        assert best_legal(model, env) == agent.choose(env) == action
        env.step(action)


def recorded_logits(game, options):
    env = started(game, 2026, **options)
    advance(env, 0, 12)
    while len(legal(env)) == 1:
        env.step(legal(env)[0])
    return [round(value, 3) for value in agents.load("pretrained-v1").action_values(env).values()]


def test_version_1_has_the_recorded_logits():
    recorded = json.loads((DATA / "pretrained-v1.json").read_text())
    for rule_set in [rule_set for rule_set in RULE_SETS if "components" not in rule_set[1]]:
        assert recorded_logits(*rule_set) == pytest.approx(recorded[label(rule_set)], abs=0.01)
