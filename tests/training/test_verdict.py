"""Training ends with a verdict, and with a command that works when it is pasted."""

import json
import shlex

import pytest

from railgym import evaluate
from railgym.train import main

LEARNER = """
from railgym import agents
class Fixed:
    def __init__(self, *, settings, **given):
        self.name = settings["plays"]
    def update(self, fraction_done):
        return {"steps": 1}
    def agent(self):
        return agents.load(self.name)
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass
"""
FLAGS = ["--algorithm", "fixed.py:Fixed", "--steps", "1", "--set", "eval_games=600"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Trains, and runs the command in the last line. Returns what the training printed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fixed.py").write_text(LEARNER)

    def train_and_paste(*flags):
        assert main(flags) == 0
        printed = capsys.readouterr().out
        command, *words = shlex.split(printed.splitlines()[-1])
        assert command == "railgym-evaluate" and evaluate.main([*words, "--games", "6"]) == 0
        capsys.readouterr()
        return printed

    return train_and_paste


@pytest.mark.parametrize(
    ("task", "plays", "words", "out"),
    [
        ("wishes-2p", "random", "loses to greedy", "Ann's run; $1"),
        ("wishes-2p", "greedy", "cannot be told apart from greedy", "greedy"),
        ("wishes-4p", "pretrained", "beats greedy", "-a"),
    ],
)
def test_the_verdict_and_the_next_command(run, task, plays, words, out):
    printed = run(*FLAGS, "--task", task, "--set", f"plays={plays}", "--set", "evaluations=0", f"--out={out}")
    assert f"The agent {words}, at the 95% level." in printed and "95% interval" in printed


def test_the_dice_are_not_those_that_picked_the_checkpoint(run, tmp_path):
    printed = run(*FLAGS, "--task", "wishes-2p", "--set", "plays=pretrained", "--set", "evaluations=1", "--out", "a")
    best = json.loads((tmp_path / "a" / "progress.json").read_text())["best"]
    assert "beats greedy" in printed and f"scored {best['greedy']:.3f}" not in printed


def test_a_finished_run_that_can_run_code_is_opened_only_if_trusted(run):
    first = run(*FLAGS, "--task", "wishes-2p", "--set", "plays=random", "--set", "evaluations=0", "--out", "a")
    assert "The agent" not in run("--out", "a", "--resume")
    assert run("--out", "a", "--resume", "--trust-zip") == first


@pytest.mark.parametrize("rules", [["--task", "wishes-2p"], ["choo_choo", "--mode", "wishes", "--components", "mini"]])
def test_a_sweep_ends_with_the_command_that_ranks_it(run, rules):
    flags = [*FLAGS, *rules, "--set", "plays=random", "--set", "evaluations=0", "--seeds", "1", "2"]
    assert "--benchmark './my runs' --trust-zip" in run(*flags, "--out", "my runs")
