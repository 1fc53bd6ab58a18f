"""In each mode of each command, every flag of its parser takes effect, or the user is told.

A command runs without the flag and with it. A new flag has no sample value here, so it fails until it gets one.
"""

import argparse
import contextlib
import io
import re
import shutil
import warnings
from pathlib import Path

import pytest
from support import DATA

from railgym import evaluate, play, train
from railgym.arena.execution.workers import Workers

# A learner that writes down all that it is given.
LEARNER = """
from railgym import agents
class Spy:
    def __init__(self, *, start_from=None, **given):
        self.seen = [given, start_from is None]
    def update(self, fraction_done):
        return {"steps": 10}
    def set_opponents(self, opponents):
        self.seen.append(len(opponents))
    def on_training_start(self, logger, steps, total_steps):
        self.seen.append(total_steps)
    def agent(self):
        return agents.load("stored")
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass
    def save(self, folder):
        (folder / "seen.out").write_text(repr(self.seen))
class Other(Spy):
    def save(self, folder):
        (folder / "seen.out").write_text("the other learner")
"""
TRAIN = "choo_choo --mode wishes --algorithm spy.py:Spy --steps 20 --settings quick.toml"
SHORT_GAME = ["--max-turns", "1", "--terminal", "--save", "game.json"]
MODES = {
    "tournament": (evaluate, "choo_choo greedy random --mode switcher --games 40"),
    "exploitability": (evaluate, "choo_choo greedy --mode switcher --exploitability --endgame 2 --games 30"),
    "benchmark": (evaluate, "--benchmark greedy --tasks die-4p --games 8 --opponents random"),
    "stored scores": (evaluate, "--benchmark published"),
    "run": (train, f"{TRAIN} --out new"),
    "resumed run": (train, "--out done --resume"),
    "sweep": (train, f"{TRAIN} --seeds 1 --out new"),
    "help": (train, "--algorithm dqn --help-settings"),
    "game": (play, "choo_choo greedy random --mode wishes --max-turns 4 --terminal --seed 0"),
    "replay": (play, "--replay game.json --terminal"),
    "export": (play, "--replay game.json --save copy.json --gif game.gif"),
}
SAMPLES = {
    **{"--num-players": "3", "--reward": "margin", "--max-turns": "3", "--on-illegal": "random"},
    **{"--components": "mini", "--mode": "die", "--idle-limit": "2", "--letters": "next", "--letter-bonus": "2"},
    **{"--games": "12", "--total-games": "12", "--seed": "7", "--move-seconds": "5", "--journal": "journal"},
    **{"--workers": "2", "--cluster": " ", "--replays": "replays", "--replay-games": "4", "--marks-games": "4"},
    **{"--json": "a.json", "--csv": "a.csv", "--html": "a.html", "--marks": "m.csv", "--feedback": "feedback"},
    **{"--benchmark": "random", "--plot": "a.svg", "--marl-eval": "m.json", "--tasks": "switcher-3p"},
    **{"--opponents": "greedy", "--task": "switcher-3p", "--algorithm": "spy.py:Other", "--device": "mps"},
    **{"--minutes": "0.001", "--steps": "30", "--out": "other", "--pool": "1", "--start-from": "stored"},
    **{"--settings": "more.toml", "--set": "stride=2", "--seeds": "5", "--algorithms": "spy.py:Other"},
    **{"--endgame": "1", "--exploiter": "random", "--exploit-minutes": "0", "--max-positions": "2"},
    **{"--grid": "stride=4,5", "--game-log": "games.csv", "--goal": "5"},  # the last is Pig's
    **{"--against": "random", "--points": "7", "--scale": "0=0 1=1", "--memory-gb": "2", "--due": "2027-01-15T12:00"},
    **{"--gradebook": "in.csv out.csv", "--column": "Grade", "--feedback-column": "Notes"},
    **{"--pause": "0.1", "--save": "b.json", "--gif": "b.gif", "--replay": "other.json"},
}
QUICKER = {("benchmark", "--exploitability"): ["--endgame", "1"]}
# These ask for what the command does anyway, so they are honoured though nothing changes.
ALREADY_SO = {("tournament", "--field"), ("run", "--resume"), ("sweep", "--resume")}
# Whether the game is decided within these four turns is left to the dice. tests/envs shows that the option works.
ALREADY_SO.add(("game", "--end-when-decided"))


ALREADY_SO |= {(mode, "--trust-zip") for mode in ("run", "resumed run", "sweep", "help")}


def flags_of(mode):
    command, words = MODES[mode]
    parser = command._parser()
    parser.read([])
    for action in parser._actions:
        if action.option_strings and not isinstance(action, argparse._HelpAction | argparse._VersionAction):
            flag = action.option_strings[0]
            if (action.nargs != 0 or flag not in words) and (mode, flag) not in ALREADY_SO:
                yield [flag, *(QUICKER.get((mode, flag), []) if action.nargs == 0 else SAMPLES[flag].split() or [" "])]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "spy.py").write_text(LEARNER)
    (folder / "quick.toml").write_text("evaluations = 0")
    (folder / "more.toml").write_text("stride = 3")
    shutil.copytree(DATA / "agent-v1-choo_choo", folder / "stored")
    with contextlib.chdir(folder):
        assert play.main(["choo_choo", "random", "random", "--mode", "wishes", *SHORT_GAME]) == 0
        assert train.main(f"{TRAIN} --out done".split()) == 0
    return folder


def outcome(command, words, inputs, folder, capsys, monkeypatch):
    """What the command did, and what it told the user. Lines that only repeat the flags are left out."""
    monkeypatch.chdir(shutil.copytree(inputs, folder))
    monkeypatch.setattr("sys.stdin", io.StringIO())
    workers = []
    # Starting workers takes seconds, and tests/arena shows that they work. Here it is enough that they are asked for.
    monkeypatch.setattr(Workers, "__enter__", lambda self: workers.append((self.count, self.cluster)) or self)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        code = command.main(words)
    printed = capsys.readouterr()
    shown = [line for line in printed.out.splitlines() if not re.match(r"Training|Finished|.*, seed \d+$", line)]
    paths = [path for path in Path().rglob("*") if "logs" not in path.parts]
    written = {path: path.read_text() if path.suffix == ".out" else None for path in paths}
    return code, (shown, written, workers), printed.err + "".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("mode", MODES)
def test_every_flag_takes_effect_or_is_answered(mode, inputs, tmp_path, capsys, monkeypatch):
    command, words = MODES[mode][0], MODES[mode][1].split()
    code, plain, told = outcome(command, words, inputs, tmp_path / "plain", capsys, monkeypatch)
    assert code == 0 and "no effect" not in told
    ignored = []
    for flag in flags_of(mode):
        code, did, told = outcome(command, words + flag, inputs, tmp_path / flag[0], capsys, monkeypatch)
        name = flag[0][2:].replace("-", ".")
        name = f"({name}|stride)" if flag[0] in ("--set", "--settings", "--grid") else name
        is_told = "error: " in told if code else re.search(rf"{name}\w* has no effect", told)
        if did == plain and not is_told:
            ignored.append(flag[0])
    assert ignored == []
