"""Stock SB3 learns by self-play, on every single-agent view."""

import re
import zipfile

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize
from support import ROOT, TINY, python

from railgym import agents, envs
from railgym.train import train
from railgym.training import SelfPlayCallback

RULES = {"mode": "wishes", "num_players": 3, "on_illegal": "random"}
ID = "railgym.envs:railgym/ChooChoo-v0"
VIEWS = {
    "make_vec": lambda: envs.make_vec("choo_choo", 2, **RULES),
    "make": lambda: gymnasium.make(ID, **RULES),
    "make_vec_env": lambda: make_vec_env(lambda: gymnasium.make(ID, **RULES), 2),
    "normalised": lambda: VecNormalize(VecMonitor(envs.make_vec("choo_choo", 2, **RULES))),
    "processes": lambda: VecNormalize(SubprocVecEnv([lambda: gymnasium.make(ID, **RULES)])),
}
ROLLOUT = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
ALGORITHMS = {MaskablePPO: ROLLOUT, PPO: ROLLOUT, A2C: {}, DQN: {"buffer_size": 200, "learning_starts": 8}}


class Watcher(BaseCallback):
    """Keeps each new list of opponents, by the step at which it first played."""

    def __init__(self):
        super().__init__()
        self.seen = {}

    def _on_step(self):
        opponents = self.training_env.get_attr("opponents")[0]
        if opponents not in self.seen.values():
            self.seen[self.num_timesteps] = opponents
        return True


def learned(algorithm, view, steps, *callbacks):
    return algorithm("MlpPolicy", VIEWS[view](), seed=0, **ALGORITHMS[algorithm]).learn(steps, list(callbacks))


@pytest.mark.filterwarnings("ignore:.*already wrapped with a `Monitor`")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("view", [*list(VIEWS)[:-1], pytest.param("processes", marks=pytest.mark.slow)])
def test_the_opponent_is_a_copy_of_the_model(algorithm, view, tmp_path):
    model, callback = learned(algorithm, view, 64, SelfPlayCallback(every=16)), SelfPlayCallback(every=10**6)
    batch = envs.make_batch("choo_choo", 8, seed=0, **RULES)
    before = agents.from_sb3(model).action_values(batch)
    model.learn(64, callback, reset_num_timesteps=False)
    (opponent,) = model.env.get_attr("opponents")[0]
    assert np.allclose(opponent.action_values(batch), before, equal_nan=True)
    assert not np.allclose(agents.from_sb3(model).action_values(batch), before, equal_nan=True)
    assert opponent.temperature == (algorithm is not DQN)
    model.save(tmp_path / "model.zip")
    assert b"opponent" not in zipfile.ZipFile(tmp_path / "model.zip").read("data")
    assert algorithm.load(tmp_path / "model.zip").num_timesteps == model.num_timesteps
    model.env.close()


def test_short_rollouts_get_a_copy_only_so_often_and_a_second_learn_starts_anew():
    callback, first, second = SelfPlayCallback(every=40), Watcher(), Watcher()
    learned(A2C, "make", 100, callback, first).learn(50, [callback, second])
    assert list(first.seen) == [1, 41, 81] and list(second.seen) == [1, 41]


def test_the_pool_holds_past_selves_from_the_whole_run():
    watcher = Watcher()
    learned(A2C, "make", 200, SelfPlayCallback(pool_size=4, every=5), watcher)
    copies, (_, *pool) = [opponents[0] for opponents in watcher.seen.values()], watcher.seen[196]
    ages = sorted(copies.index(agent) for agent in pool)
    assert len(set(ages)) == 4 and ages[0] < 20 < ages[-1] < 39


def test_what_has_no_opponents_to_replace_is_refused(tmp_path):
    with pytest.raises(ValueError, match="needs an environment with opponents"):
        A2C("MlpPolicy", "CartPole-v1").learn(5, SelfPlayCallback())
    with pytest.raises(ValueError, match="for a pool, set pool_size"):
        train(task="wishes-2p", steps=1, out=tmp_path, settings=TINY, callback=SelfPlayCallback(3))
    with pytest.raises(ValueError, match="pool_size"):
        SelfPlayCallback(pool_size=-1)


def test_the_package_imports_no_torch():
    assert python("-c", "import sys, railgym.training; print('torch' in sys.modules)").stdout.strip() == "False"


@pytest.mark.slow
def test_the_manuals_lines_beat_greedy():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "frameworks.md").read_text("utf-8"), re.DOTALL)
    names = {}
    for code in blocks[:2]:
        exec(code, names)
        assert names["results"].agents[0].low > 0.62
