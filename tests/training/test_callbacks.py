"""SB3's callbacks work in `train` as they do in SB3."""

import json

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, ProgressBarCallback
from support import TINY

from railgym.train import train

QUICK = {"game": "choo_choo", "mode": "wishes", "components": "mini", "settings": TINY | {"evaluations": 0}}


@pytest.mark.filterwarnings("ignore:rich is experimental")
@pytest.mark.parametrize("budget", [{"steps": 600}, {"minutes": 0.005}])
def test_sb3s_own_callbacks(tmp_path, budget):
    bar, saver = ProgressBarCallback(), CheckpointCallback(4, str(tmp_path / "saved"))
    progress = train(out=tmp_path / "run", callback=[bar, saver], **QUICK, **budget)
    assert bar.pbar.n == progress["steps"]
    assert MaskablePPO.load(tmp_path / "saved" / "rl_model_128_steps.zip").num_timesteps == 128


def test_infos_and_the_episode_buffer(tmp_path):
    class Reader(BaseCallback):
        finals = ()

        def _on_step(self):
            infos, dones = self.locals["infos"], self.locals["dones"]
            assert ["episode" in info for info in infos] == dones.tolist()
            self.finals += tuple(info for info in infos if info)
            return True

    reader = Reader()
    train(steps=1000, out=tmp_path, callback=reader, reward="win", **QUICK)
    assert list(reader.model.ep_info_buffer) == [info["episode"] for info in reader.finals[-100:]] != []
    for info in reader.finals:
        assert info["episode"]["r"] == np.sign(info["scores"][info["seat"]] - info["scores"][1 - info["seat"]])


class Setter(BaseCallback):
    def __init__(self, **attributes):
        super().__init__()
        self.attributes = attributes

    def _on_training_start(self):
        vars(self.model).update(self.attributes)

    def _on_step(self):
        return True


def weights_after(callback, out):
    train(steps=600, out=out, callback=callback, **QUICK)
    return json.loads((out / "manifest.json").read_text())["sha256"]


@pytest.fixture(scope="module")
def usual_weights(tmp_path_factory):
    return weights_after(None, tmp_path_factory.mktemp("usual"))


def test_an_idle_callback_changes_nothing(tmp_path, usual_weights):
    assert weights_after(Setter(), tmp_path) == usual_weights


@pytest.mark.parametrize(
    "change",
    [{"ent_coef": 3.0}, {"learning_rate": 0.05}, {"lr_schedule": lambda _: 0.05}, {"n_epochs": 2}, {"vf_coef": 9.0}],
    ids=lambda change: next(iter(change)),
)
def test_a_callback_can_change_the_update(tmp_path, usual_weights, change):
    callback = Setter(**change)
    assert weights_after(callback, tmp_path) != usual_weights
    if "learning_rate" in change:
        assert callback.model.policy.optimizer.param_groups[0]["lr"] == 0.05
