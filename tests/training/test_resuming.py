"""Training loses nothing to Ctrl-C, SIGTERM or kill -9, and is repeatable."""

import json
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from support import DATA, ROOT, TINY, wait_for

from railgym import agents
from railgym.train import main, train


def stored(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def test_the_same_seed_and_steps_give_the_same_weights(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        train(task="die-4p", steps=1000, seed=seed, out=tmp_path / name, settings=TINY | {"pool_size": 1})
    a, b, c = (stored(tmp_path / name, "manifest")["sha256"] for name in "abc")
    assert a == b != c


class Watcher(BaseCallback):
    """Notes the state at each rollout's start, and presses Ctrl-C at a given step."""

    def __init__(self, stop_at=None):
        super().__init__()
        self.stop_at, self.rates, self.rewards = stop_at, [], []

    def _on_rollout_start(self):
        self.rates.append(self.model.policy.optimizer.param_groups[0]["lr"])

    def _on_step(self):
        self.rewards.append(self.locals["rewards"].tolist())
        if self.num_timesteps == self.stop_at:
            signal.raise_signal(signal.SIGINT)
        return True


def test_everything_carries_on_after_ctrl_c(tmp_path):
    settings = TINY | {"evaluations": 4, "pool_size": 4, "learning_rate": 0.008}
    first, second = Watcher(stop_at=1280), Watcher()
    with pytest.raises(KeyboardInterrupt):
        train(
            task="wishes-2p", steps=2048, out=tmp_path, settings=settings, callback=first, evaluator=lambda agent: 0.7
        )
    before = stored(tmp_path, "progress")
    assert (before["steps"], before["pool"], before["finished"]) == (1280, 2, False)
    after = train(out=tmp_path, resume=True, callback=second, evaluator=lambda agent: 0.1)
    assert (after["steps"], after["pool"], after["best"]) == (2048, 4, before["best"])
    assert after["seconds"] > before["seconds"] and after["curve"][:2] == before["curve"]
    assert second.rates == pytest.approx([0.004, 0.003, 0.002]) and second.rewards[0] != first.rewards[0]
    optimiser = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["parts"]["optimizer"]
    assert optimiser["state"][0]["step"] == 2048 / TINY["batch_size"]


def test_a_requeued_job(tmp_path, capsys):
    out = tmp_path / "run"
    arguments = ["--task", "wishes-2p", "--minutes", "0.1", "--out", str(out), "--resume"]
    arguments += [f"--set={name}={value}" for name, value in (TINY | {"evaluations": 30}).items()]
    steps = 0
    for stop, code in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 128 + signal.SIGTERM)):
        with subprocess.Popen([sys.executable, ROOT / "train.py", *arguments]) as job:
            wait_for(
                lambda steps=steps: (out / "progress.json").exists() and stored(out, "progress")["steps"] > steps + 600
            )
            assert main(arguments) == 2 and "another process" in capsys.readouterr().err
            job.send_signal(stop)
        assert job.returncode == code and agents.load(out)
        steps = stored(out, "progress")["steps"]
    assert main([*arguments, "--seed", "5", "--set", "entropy=0"]) == 2
    assert "seed was 0, not 5" in capsys.readouterr().err
    assert main(arguments) == 0
    finished = stored(out, "progress")
    assert finished["steps"] > steps and 6 <= finished["seconds"] < 12 and finished["starts"] == 3
    assert main(arguments) == 0 and stored(out, "progress") == finished
    assert len(list(out.glob("checkpoints/*"))) <= 8 and len(list(out.glob("*.f32"))) == 1


def test_the_stored_sample_run_resumes(tmp_path):
    run = shutil.copytree(DATA / "run-v1", tmp_path / "run")
    progress = train(out=run, resume=True)
    assert progress["finished"] and progress["curve"][0] == stored(DATA / "run-v1", "progress")["curve"][0]


def test_a_damaged_checkpoint_is_refused_and_kept(tmp_path):
    run = shutil.copytree(DATA / "run-v1", tmp_path / "run")
    (run / "checkpoint.pt").write_bytes(b"PK")
    with pytest.raises(ValueError, match="checkpoint.pt is damaged"):
        train(out=run, resume=True)
    assert (run / "checkpoint.pt").read_bytes() == b"PK" and agents.load(run)
