"""`--help-settings` and `--grid`."""

import json

import pytest

from railgym import arena
from railgym.train import main

LEARNER = """
import torch
from railgym import agents
from railgym.training import setting

class Mine:
    defaults = {"rate": setting(0.5, 0, 1, "How fast it learns"), "kind": "plain", "layers": [8]}
    def __init__(self, *, game, options, seed, settings, device):
        self.network = torch.nn.Linear(126, 46)
    def update(self, fraction_done):
        return {"steps": 1}
    def agent(self):
        return agents.from_torch(self.network, "wagon_dice")
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass

class Other(Mine):
    defaults = {"kind": "plain"}
"""
QUICK = "--task dice-4p --steps 1 --set evaluations=0 --out runs"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(LEARNER)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "value"])
def test_every_setting_of_a_run_is_explained(algorithm, tmp_path, capsys):
    assert main(["--algorithm", algorithm, "--help-settings"]) == 0 and not (tmp_path / "runs").exists()
    lines = capsys.readouterr().out.splitlines()
    explained = [line.split()[0] for line, meaning in zip(lines, lines[1:]) if " = " in line and meaning[:6].isspace()]
    assert main([*QUICK.split(), "--algorithm", algorithm, "--set", "num_envs=4"]) == 0
    assert sorted(explained) == sorted(json.loads((tmp_path / "runs" / "settings.json").read_text())["settings"])


def test_help_shows_a_tasks_values_and_a_users_settings(capsys):
    assert main(["--task", "dice-2p", "--help-settings"]) == 0
    assert "entropy = 0.3  (from 0 to 10)" in capsys.readouterr().out
    assert main(["--algorithm", "mine.py:Mine", "--help-settings"]) == 0
    assert 'rate = 0.5  (from 0 to 1)\n      How fast it learns\n  kind = "plain"' in capsys.readouterr().out


def test_a_grid_trains_each_combination_and_the_report_names_what_differs(tmp_path):
    command = f"{QUICK} --algorithms mine.py:Mine mine.py:Other --grid rate=0.1,0.2 --grid layers=[4,4],[8] --seeds 1"
    assert main(command.split()) == 0
    stored = json.loads((tmp_path / "runs/Mine/rate=0.2,layers=[4,4]/dice-4p/seed-1/settings.json").read_text())
    assert (stored["settings"]["rate"], stored["settings"]["layers"]) == (0.2, [4, 4])
    names = [entry["name"] for entry in arena.benchmark("runs", 2, opponents=["random"])["algorithms"]]
    assert names == [
        *(f"Mine (rate={rate},layers={size})" for rate in (0.1, 0.2) for size in ("[4,4]", "[8]")),
        "Other",
    ]


def test_a_text_value_stays_inside_the_sweeps_folder(tmp_path):
    assert main([*QUICK.split(), "--algorithm", "mine.py:Mine", "--grid", "kind=../../up,plain"]) == 0
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["kind=.._.._up", "kind=plain"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid rate=0.5,2", "rate must be"),
        ("--grid rat=0.1,0.2", "rate"),
        ("--grid rate", "NAME=A,B"),
        ("--grid rate=0.1,0.2 --set rate=0.3", "both fixed and swept"),
        ("--grid kind=a,A", "share the folder"),
    ],
)
def test_a_bad_grid_is_refused_before_any_run(flags, message, tmp_path, capsys):
    assert main(f"{QUICK} --algorithm mine.py:Mine {flags}".split()) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "runs").exists()
