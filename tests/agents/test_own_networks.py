"""Users' torch modules, alone and behind the symmetry encoder."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn

from railgym import agents, envs
from railgym.agents.policies import SymmetricPolicy

BATCH = envs.make_batch("choo_choo", 16, seed=0, mode="wishes")
OBSERVATIONS, MASKS, _ = BATCH.observe()
SIZE, ACTIONS = OBSERVATIONS.shape[1], BATCH.num_actions


def stack(*between):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Sequential(nn.Linear(SIZE, 8), *between), nn.Linear(8, ACTIONS, bias=False))


def outputs_of(module):
    observations = torch.tensor(OBSERVATIONS, dtype=next(module.parameters()).dtype)
    return np.where(MASKS, module.eval()(observations).detach().double().numpy(), -np.inf)


def test_a_plain_stack_is_stored_with_its_rules(tmp_path):
    module = stack(nn.SiLU(inplace=True), nn.Dropout(0.5), nn.Identity()).double()
    agents.save(agents.from_torch(module, "choo_choo", mode="wishes"), tmp_path)
    assert module.training
    agent = agents.load(tmp_path)
    assert agent.trained_for.options["mode"] == "wishes"
    assert agent.action_values(BATCH) == pytest.approx(outputs_of(module), abs=1e-5)
    with pytest.raises(ValueError, match="no critic"):
        agent.state_values(BATCH)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (stack(nn.GELU()).bfloat16(), "GELU"),
        (stack(nn.LeakyReLU(0.3)), "0.3"),
        (stack(nn.ReLU(), nn.BatchNorm1d(8)), "BatchNorm1d"),
        (stack(), "plain stack"),
    ],
)
def test_any_other_module_plays_as_a_snapshot(tmp_path, module, reason):
    agent, expected = agents.from_torch(module, "choo_choo", mode="wishes"), outputs_of(module)
    nn.init.zeros_(module[-1].weight)
    assert pickle.loads(pickle.dumps(agent)).action_values(BATCH) == pytest.approx(expected)
    with pytest.raises(ValueError, match=reason):
        agents.save(agent, tmp_path)
    with pytest.raises(ValueError, match="cannot play wagon_dice"):
        agent.action_values(envs.make_batch("wagon_dice", 2))


@pytest.mark.parametrize("module", [nn.Linear(3, ACTIONS), nn.Linear(SIZE, 1), nn.LSTM(SIZE, ACTIONS)])
def test_a_wrong_shape_is_refused_at_once(module):
    with pytest.raises(ValueError, match=rf"must map observations of the shape \(n, {SIZE}\)"):
        agents.from_torch(module, "choo_choo")


class Body(nn.Sequential):
    def __init__(self, num_features, width):
        super().__init__(nn.Linear(num_features, width), nn.LayerNorm(width))


class BothBodies(nn.Module):
    def __init__(self, num_features, width):
        super().__init__()
        self.latent_dim_pi, self.latent_dim_vf = width, 5
        self.forward_actor, self.forward_critic = Body(num_features, width), Body(num_features, 5)


def symmetric_model(**policy_kwargs):
    policy_kwargs |= {"game": "choo_choo", "options": {"mode": "wishes"}}
    vec = envs.make_vec("choo_choo", 2, seed=0, mode="wishes")
    return MaskablePPO(SymmetricPolicy, vec, n_steps=32, n_epochs=1, policy_kwargs=policy_kwargs, seed=0)


@pytest.mark.parametrize("network_class", [Body, BothBodies])
def test_a_network_behind_the_encoder_learns_and_survives_a_zip(tmp_path, network_class):
    model = symmetric_model(network_class=network_class, network_kwargs={"width": 7})
    before = [weight.clone() for weight in model.policy.parameters()]
    model.learn(64).save(tmp_path / "model.zip")
    assert not any(map(torch.equal, before, model.policy.parameters()))
    agent = agents.load(tmp_path / "model.zip", trust_zip=True)
    assert np.array_equal(agent.choose(BATCH), model.predict(OBSERVATIONS, action_masks=MASKS, deterministic=True)[0])
    assert agent.state_values(BATCH) == pytest.approx(agents.from_sb3(model).state_values(BATCH))
    with pytest.raises(ValueError, match=network_class.__name__):
        agents.save(agent, tmp_path / "agent")


@pytest.mark.parametrize(
    "policy_kwargs",
    [
        {"features_extractor_class": NatureCNN},
        {"network_kwargs": {"width": 7}},
        {"network_class": partial(nn.LSTM, hidden_size=4)},
    ],
)
def test_a_network_that_cannot_be_used_is_refused(policy_kwargs):
    with pytest.raises(ValueError, match="network_class"):
        symmetric_model(**policy_kwargs)
