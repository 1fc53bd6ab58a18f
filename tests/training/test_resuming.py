"""Training loses nothing to Ctrl-C, SIGTERM or kill -9, and is repeatable."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from support import DATA, ROOT, TINY, wait_for

from railgym import agents
from railgym.agents.runs import read_checkpoint
from railgym.train import main, train


def stored(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def test_the_same_seed_and_steps_give_the_same_weights(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        train(task="die-4p", steps=512, seed=seed, out=tmp_path / name, settings=TINY | {"pool_size": 1})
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


@pytest.mark.parametrize(
    ("stop", "code", "seconds"),
    [(signal.SIGKILL, -signal.SIGKILL, 3), pytest.param(signal.SIGTERM, -signal.SIGTERM, 12, marks=pytest.mark.slow)],
    ids=["SIGKILL", "SIGTERM"],
)
def test_a_requeued_job(tmp_path, capsys, stop, code, seconds):
    """The job is stopped twice: first as a process of its own, and then in this one."""
    out = tmp_path / "run"
    arguments = ["--task", "wishes-2p", "--minutes", str(seconds / 60), "--out", str(out), "--resume"]
    arguments += [f"--set={name}={value}" for name, value in (TINY | {"evaluations": 30}).items()]

    def wait_until_past(steps):
        wait_for(lambda: (out / "progress.json").exists() and stored(out, "progress")["steps"] > steps)

    def interrupt_when_past(steps):
        wait_until_past(steps)
        signal.raise_signal(signal.SIGINT)

    with subprocess.Popen([sys.executable, ROOT / "train.py", *arguments]) as job:
        wait_until_past(0)
        job.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
        second_writer = main(arguments)
        job.send_signal(stop)
        job.send_signal(signal.SIGCONT)
    assert second_writer == 2 and "another process" in capsys.readouterr().err
    assert job.returncode == code and agents.load(out)
    with ThreadPoolExecutor() as threads:
        threads.submit(interrupt_when_past, stored(out, "progress")["steps"])
        assert main(arguments) == 128 + signal.SIGINT and agents.load(out)
    steps = stored(out, "progress")["steps"]
    assert main([*arguments, "--seed", "5", "--set", "entropy=0"]) == 2
    assert "seed was 0, not 5" in capsys.readouterr().err
    assert main(arguments) == 0
    finished = stored(out, "progress")
    assert finished["steps"] > steps and seconds <= finished["seconds"] < seconds + 6 and finished["starts"] == 3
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


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture(scope="module")
def stopped_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("stopped")
    with pytest.raises(KeyboardInterrupt):
        train(task="wishes-2p", steps=2048, out=run, settings=TINY, callback=Watcher(stop_at=1280))
    return run


@pytest.mark.parametrize("also_lost", [[], ["progress.json"], ["progress.json", "manifest.json"]])
def test_resuming_without_a_checkpoint_is_refused(stopped_run, tmp_path, also_lost):
    run = shutil.copytree(stopped_run, tmp_path / "run")
    for name in ["checkpoint.pt", *also_lost]:
        (run / name).unlink()
    before = contents(run)
    with pytest.raises(ValueError, match="checkpoint.pt is missing.*--start-from"):
        train(out=run, resume=True)
    assert contents(run) == before


def test_an_older_checkpoint_never_replaces_the_agent(tmp_path):
    run = shutil.copytree(DATA / "run-v1", tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        train(out=run, resume=True, callback=Watcher(stop_at=768))
    shutil.copy(DATA / "run-v1" / "checkpoint.pt", run)
    with pytest.raises(ValueError, match="checkpoint.pt is older.*--start-from"):
        train(out=run, resume=True)


def test_a_run_that_was_killed_after_its_last_checkpoint_writes_its_other_files(tmp_path):
    finished = train(task="wishes-2p", steps=512, out=tmp_path, settings=TINY)
    weights = stored(tmp_path, "manifest")["sha256"]
    for name in ("manifest.json", "model.zip", "progress.json"):
        (tmp_path / name).unlink()
    assert train(out=tmp_path, resume=True) == finished
    assert stored(tmp_path, "manifest")["sha256"] == weights and (tmp_path / "model.zip").exists()


def as_plain(state):
    return json.dumps(state, default=torch.Tensor.tolist)


def test_a_checkpoint_with_seeded_damage_reads_the_same_or_is_refused(tmp_path):
    whole, generator, refused = (DATA / "run-v1" / "checkpoint.pt").read_bytes(), random.Random(0), 0
    expected = as_plain(read_checkpoint(DATA / "run-v1" / "checkpoint.pt"))
    for case in range(int(os.environ.get("RAILGYM_FUZZ_CASES", 300))):
        data, at = bytearray(whole), generator.randrange(len(whole))
        if case % 4 == 0:
            data[at : at + 4096] = bytes(len(data[at : at + 4096]))
        elif case % 4 == 1:
            del data[at:]
        else:
            data[at if case % 4 == 2 else -at // 5] ^= 1 << generator.randrange(8)  # the zip's directory is at its end
        (tmp_path / "checkpoint.pt").write_bytes(data)
        try:
            found = read_checkpoint(tmp_path / "checkpoint.pt")
        except ValueError as error:
            assert "checkpoint.pt is damaged" in str(error)
            refused += 1
        else:
            assert as_plain(found) == expected
    assert refused > 150


def test_a_checkpoint_that_cannot_be_written_gets_one_line(tmp_path, capsys):
    """A limit on the size of files stands in for a full quota."""
    run = shutil.copytree(DATA / "run-v1", tmp_path / "run")
    train(out=shutil.copytree(run, tmp_path / "warm"), resume=True)  # so that nothing is left to compile
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        code = main(["--out", run, "--resume"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    errors = capsys.readouterr().err
    assert code == 2 and "Traceback" not in errors and str(run) in errors.splitlines()[-1]
    assert train(out=run, resume=True)["finished"]


@pytest.mark.parametrize(("where", "steps"), [("evaluation", 512), ("update", 256)])
def test_ctrl_c_cuts_an_evaluation_short_and_a_second_one_an_update(tmp_path, where, steps):
    def endless(*arguments):
        for _ in range(1 if where == "evaluation" else 2):
            signal.raise_signal(signal.SIGINT)
        wait_for(lambda: False, 60)

    class Hanging(BaseCallback):
        def _on_step(self):
            return self.num_timesteps < 300 or endless()

    slow = {"evaluator": endless} if where == "evaluation" else {"callback": Hanging()}
    with pytest.raises(KeyboardInterrupt):
        train(task="wishes-2p", steps=512, out=tmp_path, settings=TINY | {"evaluations": 1}, **slow)
    assert stored(tmp_path, "progress")["steps"] == steps
    progress = train(out=tmp_path, resume=True)
    assert progress["finished"] and [point["steps"] for point in progress["curve"]] == [512]


def test_sigterm_lets_the_update_end_and_writes_a_checkpoint(tmp_path):
    program = f"""
import signal
from railgym.train import train
def stop(local, _):
    if local["self"].num_timesteps == 640:
        signal.raise_signal(signal.SIGTERM)
    return True
train(task="wishes-2p", steps=10**6, out={str(tmp_path)!r}, settings={TINY!r}, callback=stop)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGTERM
    assert stored(tmp_path, "progress")["steps"] == 768 and agents.load(tmp_path)


@pytest.mark.parametrize("as_sweep", [False, True])
def test_in_a_run_of_the_first_release_pretrained_means_v0(tmp_path, as_sweep):
    run, names = tmp_path / "wishes-2p" / "seed-0", ["pretrained", "greedy"]
    settings = TINY | {"layers": [128, 128]}
    with pytest.raises(KeyboardInterrupt):
        asked = {"settings": settings, "opponents": names, "start_from": "pretrained-v0"}
        train(task="wishes-2p", steps=512, out=run, callback=Watcher(stop_at=256), **asked)
    config = stored(run, "settings")
    assert (config["settings"]["opponents"], config["start_from"]) == (["pretrained-v2", "greedy-v0"], "pretrained-v0")
    config["settings"]["opponents"], config["start_from"] = names, "pretrained"
    (run / "settings.json").write_text(json.dumps(config))
    flags = ["--task", "wishes-2p", "--steps", "512", "--resume", "--start-from", "pretrained"]
    flags += [f"--set={name}={value}" for name, value in settings.items()]
    flags += ["--seeds", "0", "--out", tmp_path] if as_sweep else ["--out", run]
    assert main([*flags, "--opponents", "pretrained-v1", "greedy"]) == 2
    assert main([*flags, "--opponents", *names]) == 0
    assert stored(run, "manifest")["method"] == "play against pretrained-v0, greedy-v0"
