"""DQN learns by self-play, credits the right seat, and leaves a model that plain SB3 opens."""

import json
import subprocess
import sys

import numpy as np
import pytest
import stable_baselines3
import torch
from extractor import Extractor
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from support import RULE_SETS, label, logged, random_actions

from railgym import agents, arena, envs
from railgym.agents.policies import MaskedDQNPolicy
from railgym.train import train
from railgym.training.algorithms.dqn import DQN, Transitions

SMALL = {"num_envs": 64, "batch_size": 128, "buffer_size": 2000, "layers": [32]}
TINY = SMALL | {"evaluations": 2, "eval_games": 12}
QUICK = {"task": "wishes-2p", "algorithm": "dqn", "steps": 600, "settings": TINY}


def started_learner(game, options, **settings):
    learner = DQN(game=game, options=options, seed=0, settings=SMALL | settings, device="cpu")
    learner.on_training_start(Logger(None, []), 0, None)
    return learner


def midgame(game="choo_choo", **options):
    batch, generator = envs.make_batch(game, 50, seed=1, **options), np.random.default_rng(0)
    for _ in range(7):
        batch.step(random_actions(batch.observe()[1], generator))
    return batch


def checksum(folder):
    return json.loads((folder / "manifest.json").read_text())["sha256"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dqn")
    train(out=folder, **QUICK | {"steps": 40_000, "settings": TINY | {"eval_games": 200}})
    return folder


def test_it_learns_and_logs(run):
    assert arena.evaluate("choo_choo", [run, "random"], 400, mode="wishes").agents[0].low > 0.8
    figures = logged(run)
    assert set(figures["rollout/turns_per_game"]) == {24} and max(figures["rollout/truncated_share"]) == 0
    assert figures["rollout/exploration_rate"][0] > figures["rollout/exploration_rate"][-1]


def test_the_arrays_the_zip_and_plain_sb3_agree(run):
    batch, agent = midgame(mode="wishes"), agents.load(run)
    observations, masks = batch.observe()[:2]
    model, actions = stable_baselines3.DQN.load(run / "model.zip"), agent.choose(batch)
    assert agent.outputs_are_q_values and type(model.policy) is MaskedDQNPolicy
    q_values = model.q_net(torch.tensor(observations)).detach().numpy()
    assert agent.action_values(batch)[masks] == pytest.approx(q_values[masks], abs=1e-5)
    assert (agents.load(run / "model.zip", trust_zip=True).choose(batch) == actions).all()
    assert all((model.predict(observations)[0] == actions).all() for _ in range(50))
    assert model.predict(observations[0])[0].tolist() == actions[0]
    only = np.eye(masks.shape[1], dtype=bool)[np.arange(50) % masks.shape[1]]
    assert (model.policy.predict(observations, action_masks=only)[0] == only.argmax(axis=1)).all()
    with pytest.raises(ValueError, match="action_masks must have the shape"):
        model.policy.predict(observations, action_masks=masks[0])


def test_the_run_plays_without_torch(run):
    program = f"""
import sys
from railgym import agents, envs
agents.load({str(run)!r}).choose(envs.make_batch("choo_choo", 4, seed=0, mode="wishes"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_zip_goes_on_learning_in_sb3_with_legal_moves(run):
    env = envs.make_vec("choo_choo", 8, seed=0, mode="wishes", on_illegal="raise")
    model = stable_baselines3.DQN.load(run / "model.zip", env)
    before = model.q_net.head.value.weight.clone()
    model.learn(400)
    assert 0 < (model.q_net.head.value.weight - before).abs().max() < 0.1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_every_rule_set_trains_and_the_policy_reads_its_masks(rule_set):
    game, options = rule_set
    learner = started_learner(game, options, retries=1, num_envs=8, gradient_steps=1)
    figures = learner.update(0)
    assert (learner.env.steps, learner.env.simulator_calls) == (32, 64) and figures["loss"] > 0
    batch, generator = envs.make_batch(game, 8, seed=0, **options), np.random.default_rng(0)
    seen = []
    for _ in range(120):
        seen.append([array.copy() for array in batch.observe()[:2]])
        batch.step(random_actions(seen[-1][1], generator))
    observations, masks = map(np.concatenate, zip(*seen))
    assert ((learner.model.q_net(torch.tensor(observations)) > -1e6).numpy() == masks).all()


def test_each_seat_is_credited_with_its_own_reward_and_value():
    learner = started_learner("choo_choo", {"mode": "wishes", "num_players": 3}, num_envs=3, gamma=0.5)
    online, target = learner.model.q_net, learner.model.q_net_target
    observations, masks, _ = learner.env.observe()
    moves = (learner.encode(observations, masks)[0], torch.zeros(3, 1, dtype=torch.int64), torch.ones(3))
    with torch.no_grad():
        for parameter in [*online.parameters(), *target.parameters()]:
            parameter.zero_()
        # Outputs 4 to 7 are legal. The online network picks 5, though the target network prefers 6.
        online.head.advantage.bias[[0, 5]] = torch.tensor([9.0, 1.0])
        target.head.advantage.bias[[5, 6, 7]] = torch.tensor([4.0, 6.0, -10.0])
        learner.rivals_target.bias[:] = torch.tensor([22.0, 42.0])
    # So the next mover has the value 4, and the seats after it have 20 and 40. Seat 1 moves, and gets 200.
    rewards, never = np.tile(np.float32([100, 200, 300]), (3, 1)), np.zeros(3, bool)
    learner.remember(moves, np.array([1, 1, 1]), [(rewards, never, never, observations, masks, np.array([1, 2, 0]))])
    targets = learner.td_targets(Transitions(*learner.buffer.sample(100))).unique(dim=0)
    assert targets.tolist() == [[202, 310, 120], [210, 320, 102], [220, 302, 110]]


def test_a_move_that_is_cut_off_is_not_learned_from():
    learner = started_learner("choo_choo", {"mode": "wishes", "max_turns": 4}, train_freq=8)
    figures = learner.update(0)
    assert figures["rollout/truncated_share"] == 1 and 0 < len(learner.buffer) < learner.env.steps
    assert Transitions(*learner.buffer.sample(2000)).going_on.all()
    one_move_a_turn = [{"passengers": 1, "tickets": [number % 4]} for number in range(8)]
    with pytest.raises(ValueError, match="max_turns has cut off every move"):
        started_learner("choo_choo", {"mode": "wishes", "max_turns": 1, "components": one_move_a_turn}).update(0)


def test_a_seed_repeats_and_settings_take_effect(tmp_path):
    changes = [{}, {}, {"tau": 0.01}, {"opponents": ["greedy"]}, {"pool_size": 1}]
    for index, change in enumerate(changes):
        train(out=tmp_path / str(index), **QUICK | {"steps": 2500, "settings": TINY | change}, evaluator=lambda _: 0)
    first, *others = (checksum(tmp_path / str(index)) for index in range(len(changes)))
    assert first == others[0] and len(set(others)) == len(others)


def test_a_failed_run_resumes_with_its_optimiser(tmp_path):
    class Failing(BaseCallback):
        def _on_step(self):
            assert self.locals["action_masks"][np.arange(64), self.locals["actions"]].all()
            if self.num_timesteps > 1700:
                raise RuntimeError("the power is off")
            return True

    with pytest.raises(RuntimeError, match="power"):
        train(out=tmp_path, callback=Failing(), **QUICK | {"steps": 2048})
    assert json.loads((tmp_path / "progress.json").read_text())["steps"] == 1536
    progress = train(out=tmp_path, resume=True)
    assert progress["finished"] and progress["steps"] == progress["simulator_calls"] == 2048
    optimizer = torch.load(tmp_path / "checkpoint.pt")["parts"]["optimizer"]
    assert optimizer["state"][0]["step"] == 8 * DQN.settings_class().gradient_steps


def normalised(num_features, width):
    return torch.nn.Sequential(torch.nn.Linear(num_features, width), torch.nn.BatchNorm1d(width), torch.nn.ReLU())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("parts", "is_stored"),
    [
        ({"policy": "MlpPolicy"}, True),
        ({"policy_kwargs": {"optimizer_class": torch.optim.RMSprop, "activation_fn": torch.nn.Tanh}}, True),
        ({"policy_kwargs": {"features_extractor_class": Extractor}}, False),
        ({"policy_kwargs": {"network_class": normalised, "network_kwargs": {"width": 8}}}, False),
    ],
    ids=["MlpPolicy", "RMSprop", "extractor", "network_class"],
)
def test_a_users_own_parts_train_and_load(tmp_path, parts, is_stored):
    train(out=tmp_path, **QUICK | {"settings": TINY | {"evaluations": 1, "layers": [128, 128]}}, **parts)
    assert (tmp_path / "manifest.json").exists() == is_stored
    batch, model = midgame(mode="wishes"), stable_baselines3.DQN.load(tmp_path / "model.zip")
    assert (agents.load(tmp_path, trust_zip=True).choose(batch) == model.predict(batch.observe()[0])[0]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"buffer_size": 10**9, "retries": 64}}, "memory.*lower buffer_size"),
        ({"settings": {"buffer_size": 10}}, "at least num_envs"),
        ({"policy": "CnnPolicy"}, "subclass of MaskedDQNPolicy"),
        ({"policy_kwargs": {"net_arch": {"pi": [8]}}, "settings": {}}, "net_arch must be a list"),
        ({"start_from": "pretrained"}, "cannot use start_from"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        train(out=tmp_path, **QUICK | arguments)
