"""What SB3's docs do with callbacks, checkpoints, logs and policy classes works for every learner."""

import json

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DQN
from stable_baselines3.common import callbacks
from stable_baselines3.common.logger import HParam
from support import TINY, logged

from railgym import envs
from railgym.agents.policies import MaskedDQNPolicy, SymmetricPolicy
from railgym.train import train

RULES = {"mode": "wishes", "components": "mini"}
SETTINGS = {
    "ppo": TINY,
    "dqn": {"num_envs": 32, "batch_size": 64, "buffer_size": 2000, "layers": [16]},
    "value": {"num_envs": 32, "layers": [16], "policy_layers": [16], "policy_updates": 1},
}
STEPS = {"ppo": 768, "dqn": 768, "value": 3 * 544}
each_learner = pytest.mark.parametrize("algorithm", SETTINGS)


def run(algorithm, out, settings=(), **arguments):
    settings = SETTINGS[algorithm] | {"evaluations": 0} | dict(settings)
    arguments = {"steps": STEPS[algorithm], **RULES, **arguments}
    return train("choo_choo", algorithm=algorithm, out=out, settings=settings, **arguments)


def weights(out):
    return json.loads((out / "manifest.json").read_text())["sha256"]


def evaluation(**keywords):
    vec = envs.make_vec("choo_choo", 4, seed=1, on_illegal="raise", **RULES)
    return MaskableEvalCallback(vec, n_eval_episodes=4, verbose=0, **keywords)


class AtStart(callbacks.BaseCallback):
    def __init__(self, act):
        super().__init__()
        self.act = act

    def _on_training_start(self):
        self.act(self.model)

    def _on_step(self):
        return True


def record_own_figures(model):
    model.logger.record("own/number", np.float32(7))
    model.logger.record("hparams", HParam({"gamma": model.gamma}, {"train/loss": 0.0}), exclude="stdout")


@each_learner
@pytest.mark.filterwarnings("ignore:rich is experimental")
def test_sb3s_callbacks_change_no_weights_and_save_zips_like_the_runs_own(tmp_path, algorithm):
    bar, saver = callbacks.ProgressBarCallback(), callbacks.CheckpointCallback(3, tmp_path / "saved")
    best = evaluation(eval_freq=3, best_model_save_path=tmp_path)
    others = [callbacks.LogEveryNTimesteps(500), AtStart(record_own_figures)]
    progress = run(algorithm, tmp_path / "run", callback=[bar, saver, best, *others])
    run(algorithm, tmp_path / "plain")
    assert weights(tmp_path / "run") == weights(tmp_path / "plain") and bar.pbar.n == progress["steps"]
    assert logged(tmp_path / "run")["own/number"] == [7] and "eval/mean_reward" in logged(tmp_path / "run")

    kind = DQN if algorithm == "dqn" else MaskablePPO
    final = kind.load(tmp_path / "run" / "model.zip")
    for path in (min((tmp_path / "saved").iterdir()), tmp_path / "best_model.zip"):
        model = kind.load(path)
        for name in ("learning_rate", "ent_coef", "buffer_size", "exploration_rate", "exploration_final_eps"):
            assert vars(model).get(name) == vars(final).get(name), name


def test_a_dqn_checkpoint_goes_on_in_sb3_with_a_new_replay_buffer(tmp_path):
    run("dqn", tmp_path / "run", callback=callbacks.CheckpointCallback(20, tmp_path, save_replay_buffer=True))
    model = DQN.load(tmp_path / "rl_model_640_steps.zip", envs.make_vec("choo_choo", 32, on_illegal="raise", **RULES))
    assert not list(tmp_path.glob("*.pkl"))
    assert model.buffer_size == 2000 and model.learn(256).replay_buffer.size() == 256 // 32


def test_training_loses_no_digits_and_leaves_torchs_settings_alone(tmp_path):
    matrix, exact = torch.full((256, 256), 1 + 2**-12), []

    def multiply(local, _):
        exact.append(torch.equal(matrix @ torch.eye(256), matrix))
        return True

    run("ppo", tmp_path, callback=multiply)
    assert set(exact) == {True} and torch.get_float32_matmul_precision() == "highest"


@each_learner
@pytest.mark.parametrize("cause", ["reward", "episodes"])
def test_a_callback_stops_the_run(tmp_path, algorithm, cause):
    stop = callbacks.StopTrainingOnMaxEpisodes(1)
    if cause == "reward":
        stop = evaluation(eval_freq=2, callback_on_new_best=callbacks.StopTrainingOnRewardThreshold(-2))
    progress = run(algorithm, tmp_path, steps=20_000, callback=stop)
    assert progress["finished"] and 0 < progress["steps"] == stop.num_timesteps < 10_000


@each_learner
@pytest.mark.parametrize("rate", [{"lr_schedule": lambda _: np.float64(0.25)}, {"learning_rate": np.float32(0.25)}])
def test_numpy_numbers_steer_a_run(tmp_path, algorithm, rate):
    def steer(model):
        numbers = dict.fromkeys(("gamma", "tau", "ent_coef", "vf_coef", "max_grad_norm"), np.float32(0.5))
        counts = {"n_epochs": np.int64(2), "gradient_steps": np.int64(2), "batch_size": np.int64(64)}
        schedules = dict.fromkeys(("clip_range", "exploration_schedule"), lambda _: np.float32(0.1))
        vars(model).update(rate | numbers | counts | schedules)
        model.policy.optimizer.param_groups[0]["weight_decay"] = np.float64(0.01)

    assert run(algorithm, tmp_path, callback=AtStart(steer))["finished"]
    assert set(logged(tmp_path)["train/learning_rate"]) == {0.25}


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_the_logs_have_sb3s_names(tmp_path, algorithm):
    """Four tiles take four turns, so each game costs 1. Every turn but the last has at least one choice."""
    tiles = [{"passengers": 1, "tickets": [number]} for number in range(4)]
    run(algorithm, tmp_path, {"win": 0, "margin": 0, "turn_cost": 0.25}, components=tiles)
    figures = logged(tmp_path)
    assert set(figures["rollout/ep_rew_mean"]) == {-1} and set(figures["rollout/ep_len_mean"]) == {3}
    assert {"train/loss", "train/learning_rate", "time/fps"} <= figures.keys()
    if algorithm == "ppo":
        assert max(figures["train/entropy_loss"]) < 0 and figures["train/clip_range"][0] == pytest.approx(0.2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("algorithm", "base", "fixed"),
    [
        ("dqn", MaskedDQNPolicy, {"net_arch": [7], "symmetry": False}),
        ("dqn", MaskedDQNPolicy, {"net_arch": [7], "optimizer_class": torch.optim.RMSprop}),
        ("ppo", SymmetricPolicy, {"net_arch": [7], "encoder": "symmetric-v1"}),
        ("ppo", MaskableActorCriticPolicy, {"net_arch": [7], "optimizer_kwargs": {"eps": 0.1}}),
    ],
)
def test_a_policy_class_may_fix_its_own_keywords(tmp_path, algorithm, base, fixed):
    class Fixed(base):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs, **fixed)

    run(algorithm, tmp_path, {"layers": [7]}, policy=Fixed)
    assert (DQN if algorithm == "dqn" else MaskablePPO).load(tmp_path / "model.zip").policy.net_arch == [7]


def test_what_ppo_does_not_read_is_refused(tmp_path):
    class Own(MaskableActorCriticPolicy):
        def evaluate_actions(self, *args):
            return super().evaluate_actions(*args)

    with pytest.raises(ValueError, match="would not call its evaluate_actions"):
        run("ppo", tmp_path, policy=Own)
    with pytest.raises(ValueError, match="target_kl"):
        run("ppo", tmp_path, callback=AtStart(lambda model: setattr(model, "target_kl", 0.01)))


@pytest.mark.parametrize("export", [torch.jit.trace, torch.export.export])
@pytest.mark.parametrize("kind", [SymmetricPolicy, MaskedDQNPolicy])
def test_a_trace_that_would_ignore_its_input_is_refused(kind, export):
    vec = envs.make_vec("choo_choo", 2)
    policy = kind(vec.observation_space, vec.action_space, lambda _: 0.0, game="choo_choo")
    with pytest.raises(ValueError, match="export the network behind it"):
        export(policy, (torch.tensor(vec.reset()),))
