"""What an SB3 user expects of PPO: own networks and optimisers, the usual settings, and the usual logs."""

import json

import pytest
import torch
from extractor import Extractor
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.logger import Logger
from support import TINY, logged, started

from railgym import agents, arena
from railgym.train import train
from railgym.training.algorithms.ppo import PPO

QUICK = {"task": "wishes-2p", "steps": 600, "settings": TINY | {"evaluations": 0}}


class Residual(torch.nn.Module):
    def __init__(self, num_features):
        super().__init__()
        self.first, self.second = torch.nn.Linear(num_features, 16), torch.nn.Linear(16, 16)

    def forward(self, features):
        hidden = self.first(features).relu()
        return hidden + self.second(hidden).relu()


class OwnPolicy(MaskableActorCriticPolicy):
    pass


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "parts",
    [
        {"policy_kwargs": {"features_extractor_class": Extractor}},
        {"policy_kwargs": {"features_extractor_class": Extractor, "share_features_extractor": False}},
        {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}},
        {"policy_kwargs": {"network_class": Residual}},
        {"policy": OwnPolicy},
    ],
    ids=["extractor", "two extractors", "RMSprop", "network_class", "policy"],
)
def test_a_users_own_parts_train_and_load(tmp_path, parts):
    settings = TINY | {"pool_size": 1, "num_envs": 256, "n_steps": 4, "batch_size": 256, "learning_rate": 0.005}
    if "policy" in parts or "network_class" in parts["policy_kwargs"]:
        del settings["layers"]
    train(task="wishes-2p", steps=16_000, out=tmp_path, settings=settings, evaluator=lambda agent: 0, **parts)
    agent, model = agents.load(tmp_path, trust_zip=True), MaskablePPO.load(tmp_path / "model.zip")
    env = started("choo_choo", mode="wishes")
    seen = env.last()[0]
    assert (
        agent.choose(env) == model.predict(seen["observation"], action_masks=seen["action_mask"], deterministic=True)[0]
    )
    results = arena.evaluate("choo_choo", [tmp_path, "random"], 600, trust_zip=True)
    assert results["options"]["mode"] == "wishes" and results.agents[0].low > 0.55


def test_the_usual_figures_are_logged(trained):
    figures = logged(trained)
    assert all(0 <= value < 0.1 for value in figures["train/approx_kl"]) and max(figures["train/approx_kl"]) > 0
    assert 0 < max(figures["train/clip_fraction"]) < 1 and min(figures["train/policy_gradient_loss"]) < 0
    assert figures["train/explained_variance"][0] < figures["train/explained_variance"][-1] <= 1


@pytest.mark.parametrize("change", [{"gamma": 0.5}, {"vf_coef": 20.0}])
def test_gamma_and_vf_coef_take_effect(tmp_path, change):
    for name, settings in (("a", QUICK["settings"]), ("b", QUICK["settings"] | change)):
        train(out=tmp_path / name, device="auto", **QUICK | {"settings": settings})
    a, b = (json.loads((tmp_path / name / "manifest.json").read_text())["sha256"] for name in "ab")
    assert a != b and change.items() <= vars(MaskablePPO.load(tmp_path / "b" / "model.zip")).items()


def test_an_agent_object_is_an_opponent_like_its_name(tmp_path):
    for name, opponent in (("a", "greedy"), ("b", agents.load("greedy"))):
        train(out=tmp_path / name, **QUICK | {"opponents": [opponent]})
    assert next(tmp_path.glob("a/*.f32")).name == next(tmp_path.glob("b/*.f32")).name


def test_a_game_that_is_cut_off_keeps_its_value():
    """The critic says 3 everywhere and no game finishes, so every target is 3. A cut-off as an ending would give 0."""
    options, settings = {"mode": "wishes", "max_turns": 3}, {"num_envs": 8, "layers": [4]}
    learner = PPO(game="choo_choo", options=options, seed=0, settings=settings, device="cpu")
    learner.on_training_start(Logger(None, []), 0, None)
    for head in (learner.model.policy.value_net, learner.rivals):
        torch.nn.init.zeros_(head.weight)
        torch.nn.init.constant_(head.bias, 3)
    assert learner.rollout()[-1].unique().tolist() == [3]
    assert learner.update(0)["rollout/truncated_share"] == 1
