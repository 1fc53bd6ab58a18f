"""Every output flag against every kind of path."""

import io
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support import DATA, ROOT

from railgym import arena, evaluate, play

STARTS = {"--json": b"{", "--csv": b"number,", "--html": b"<!", "--save": b"{", "--gif": b"GIF"}
SCRIPT = """
import os

class Agent:
    def choose(self, env):
        if os.path.isdir("gone"):
            os.rmdir("gone")
            open("gone", "w").close()
        open("asked", "w").close()
        return env.legal_actions()[0]

def make_agent(seed):
    return Agent()
"""
every_flag = pytest.mark.parametrize("flag", STARTS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shutil.copytree(DATA / "agent-v1-choo_choo", "run")
    shutil.copy(ROOT / "examples/tiles/choo_choo.toml", "tiles.toml")
    Path("class/ada").mkdir(parents=True)
    for name in ("mine.py", "helper.py", "class/ada/agent.py", "class/ada/table.csv", "model.zip", "vecnormalize.pkl"):
        Path(name).write_text(SCRIPT)
    Path("class/bo.ipynb").write_text("{}")
    os.link("tiles.toml", "hard")
    os.link("class/ada/agent.py", "hard-agent")
    os.symlink("run/manifest.json", "soft")
    os.symlink("loop", "loop")
    os.mkfifo("pipe")


def run(flag, path, words="random"):
    arguments = ["choo_choo", "random", *words.split(), "--max-turns", "4", flag, path]
    if flag in ("--save", "--gif"):
        return play.main([*arguments, "--terminal"])
    return evaluate.main([*arguments, "--games", "2"])


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("flag", ["--csv", "--save"])
@pytest.mark.parametrize(
    ("words", "path"),
    [
        ("random --components tiles.toml", "tiles.toml"),
        ("random --components tiles.toml", "hard"),
        ("random --components tiles.toml", "class/../tiles.toml"),
        ("run", "run/manifest.json"),
        ("Bo=run", "soft"),
        ("run", "run/settings.json"),
        ("run/manifest.json", "run/policy-405b799ab9f5.f32"),
        ("mine.py:make_agent", "mine.py"),
        ("Bo=mine:make_agent", "mine.py"),
        ("mine.py:make_agent", "helper.py"),
        ("model.zip --trust-zip", "model.zip"),
        ("model.zip --trust-zip", "vecnormalize.pkl"),
        ("class", "class/ada/table.csv"),
        ("class", "hard-agent"),
        ("class", "class/bo.ipynb"),
        ("random", "class"),
        ("random", "mine.py/out"),
        ("random", "loop"),
        ("random", "pipe"),
        ("random", "x" * 300),
    ],
    ids=lambda text: text[:30],
)
def test_no_input_is_replaced(flag, words, path, capsys):
    before = snapshot()
    assert run(flag, path, words) == 2 and snapshot() == before
    assert re.search(f"(cannot write|both name|{flag}) {re.escape(path)}", capsys.readouterr().err)


@pytest.mark.parametrize(
    "arguments",
    [
        "--benchmark . --json run/manifest.json",
        "--benchmark random --opponents run --csv soft",
        "choo_choo class --marks a --csv class/ada/table.csv",
        "choo_choo run --exploitability --csv soft",
        "choo_choo random random --json a --csv ./a",
        "choo_choo random random --json a --csv a/b",
        "choo_choo random random --json a --replays a",
        "choo_choo random random --json a --journal a/b",
        "choo_choo random random --json a/game-0000000-1-2.json --replays a",
    ],
)
def test_nor_is_a_benchmarks_agent_or_another_output(arguments, capsys):
    before = snapshot()
    assert evaluate.main(arguments.split()) == 2 and snapshot() == before
    assert re.search("--json|--csv", capsys.readouterr().err)


@pytest.mark.parametrize("flag", ["--json", "--save"])
def test_a_report_may_go_inside_an_agents_folder_again_and_again(flag):
    assert run(flag, "class/report", "class") == 0 and run(flag, "class/report", "class") == 0


@pytest.mark.parametrize("name", ["report.json", "report.csv", "report.html", "report"])
def test_so_may_one_in_a_runs_folder(name):
    assert run("--csv", f"run/{name}", "run") == 0 and run("--csv", f"run/{name}", "run") == 0


@every_flag
def test_links_are_written_through_and_a_repeated_flag_writes_each(flag):
    Path("old").write_text("old")
    os.symlink("old", "link")
    os.symlink("new/file", "dangling")
    assert run(flag, "plain", f"random {flag} link {flag} dangling") == 0
    assert Path("plain").read_bytes().startswith(STARTS[flag])
    assert Path("plain").read_bytes() == Path("old").read_bytes() == Path("new/file").read_bytes()
    assert Path("link").is_symlink() and Path("dangling").is_symlink()


def test_one_report_that_fails_loses_no_other(capsys):
    os.mkdir("gone")
    assert run("--csv", "ok.csv", "mine.py:make_agent --json gone/x.json") == 2
    printed = capsys.readouterr()
    assert "mine.py" in printed.out and "mine.py" in Path("ok.csv").read_text()
    assert "--json gone/x.json was not written" in printed.err and "run the command again" in printed.err
    assert run("--json", "x.json", "mine.py:make_agent") == 0 and arena.load_results("x.json")["games"] == 2


@pytest.mark.parametrize(("failing", "other"), [("--save", "--gif"), ("--gif", "--save")])
def test_nor_is_a_played_game_lost(failing, other, capsys):
    os.mkdir("gone")
    assert run(other, "ok", f"mine.py:make_agent {failing} gone/x") == 2
    assert Path("ok").read_bytes().startswith(STARTS[other])
    assert arena.load_replay(re.search("the game is in (.*); to get", capsys.readouterr().err)[1]).is_over
