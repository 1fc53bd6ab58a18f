"""Without torch, with the other pygame, and on a console that has few letters."""

import os
import re
import tomllib

import pytest
from support import DATA, ROOT, python

from railgym import envs, play

WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "stable_baselines3", "sb3_contrib", "tensorboard"]))
from railgym import evaluate, play, train
assert evaluate.main("wagon_dice pretrained search --games 2 --max-turns 9 --html out.html".split()) == 0
assert play.main("choo_choo optimal greedy --components mini --mode wishes --terminal --gif out.gif".split()) == 0
sys.exit(train.main("wagon_dice --out run".split()))
"""


def test_everything_but_training_works_without_torch(tmp_path):
    ran = python("-c", WITHOUT_TORCH, cwd=tmp_path)
    assert ran.returncode == 2 and "training needs torch" in ran.stderr and "Traceback" not in ran.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.gif", "out.html"]


def test_the_light_requirements_are_all_the_others():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    light = [line for line in (ROOT / "requirements-no-torch.txt").read_text().splitlines() if not line.startswith("#")]
    assert light == [line for line in needed if not re.match("sb3|stable|tensorboard|torch", line)]


def test_pygame_installed_over_pygame_ce_gets_one_line(monkeypatch, capsys):
    from railgym.envs.rendering.pixels import pygame

    for name in ("IS_CE", "Window", "FRect"):
        monkeypatch.delattr(pygame, name)
    assert play.main(["wagon_dice", "human", "random", "--window"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "pip uninstall -y pygame pygame-ce" in line
    env = envs.make("wagon_dice", render_mode="human")
    with pytest.raises(ValueError, match="installed over"):
        env.reset(seed=0)
        env.render()


def test_a_cp1252_console(tmp_path):
    console = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252", "cwd": tmp_path}
    for arguments in (
        [
            "evaluate.py",
            "choo_choo",
            "火车 Żółw=greedy",
            "random",
            "--games",
            "4",
            "--csv",
            "żółw.csv",
            "--workers",
            "2",
        ],
        ["play.py", "wagon_dice", "火车 Żółw=greedy", "human", "--terminal"],
    ):
        ran = python(ROOT / arguments[0], *arguments[1:], input="\nq\n", **console)
        assert ran.returncode == 0 and "\\u706b\\u8f66 \\u017bó" in ran.stdout, ran.stderr
    assert "火车 Żółw" in (tmp_path / "żółw.csv").read_text(encoding="utf-8-sig")


PLOTTING = """
import os, sys
from railgym import arena
results = arena.load_results(sys.argv[1])
results.save_plot("plot.png")
results.save_html("page.html")
import matplotlib
print(os.environ["MPLBACKEND"], dict.get(matplotlib.rcParams, "backend"))
"""


@pytest.mark.parametrize(("backend", "is_kept"), [("unknown", False), ("module://not_installed.inline", True)])
def test_reports_need_no_back_end_and_keep_the_users(tmp_path, backend, is_kept):
    env = os.environ | {"MPLBACKEND": backend}
    ran = python("-c", PLOTTING, DATA / "benchmark-v1-comparison.json", cwd=tmp_path, env=env)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.split().count(backend) == 1 + is_kept
    assert "image/svg" in (tmp_path / "page.html").read_text("utf-8") and (tmp_path / "plot.png").stat().st_size
