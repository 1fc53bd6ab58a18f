"""No flag is dropped in silence."""

import io

import pytest
from support import DATA

from railgym import evaluate, play, train

MATCH = "choo_choo random random --max-turns 4"


@pytest.mark.parametrize(
    ("command", "arguments", "name", "value"),
    [
        (evaluate, "--tasks a b --games 2 --tasks c a", "tasks", ["a", "b", "c"]),
        (evaluate, "--opponents a --opponents b", "opponents", ["a", "b"]),
        (train, "--opponents a a --opponents b", "opponents", ["a", "a", "b"]),
        (train, "--seeds 1 --seeds 2 3", "seeds", [1, 2, 3]),
        (train, "--seed 1 choo_choo --seed 1", "seed", 1),
        (evaluate, "--benchmark a --benchmark b", "benchmark", ["a", "b"]),
        (play, "--replay a --replay a", "replay", "a"),
    ],
)
def test_lists_add_up_and_the_same_value_may_be_repeated(command, arguments, name, value, capsys):
    assert getattr(command._parser().read(arguments.split())[0], name) == value and not capsys.readouterr().err


@pytest.mark.parametrize("command", [evaluate, play, train])
@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        ("--seed 1 --seed=2", "seed", 2),
        ("--num_players 3 --num-players 4", "num_players", 4),
        ("--components a.toml --components b.toml", "components", "b.toml"),
        ("--end-when-decided --no-end-when-decided", "end_when_decided", False),
    ],
)
def test_the_last_single_value_counts_with_a_warning(command, arguments, name, value, capsys):
    assert getattr(command._parser().read(arguments.split())[0], name) == value
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"warning: --{name.replace('_', '-')} ") and f"{value} is used" in line


def test_a_second_replay_is_refused(capsys):
    assert play.main(["--replay", "a", "--replay", "b"]) == 2 and "got a and b" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "arguments", "unused"),
    [
        (evaluate, f"{MATCH} --games 2 --replay-games 1", ["--replay-games"]),
        (evaluate, f"{MATCH} --games 2 --replay-games 1 --replays out", []),
        (play, f"{MATCH} --terminal --pause 1 --hints --seed 1", ["--pause", "--hints"]),
        (play, "--replay REPLAY --terminal --seed 0 --pause 1 --trust-zip", ["--seed", "--pause", "--trust-zip"]),
        (play, "--replay REPLAY --terminal", []),
    ],
)
def test_a_flag_without_effect_gets_a_warning(command, arguments, unused, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert command.main([DATA / "replay-v1.json" if word == "REPLAY" else word for word in arguments.split()]) == 0
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines() if "has no effect" in line] == unused


def test_a_sweep_says_that_it_does_not_use_a_single_task_or_seed(capsys):
    train._parser().read(["--task", "a", "--tasks", "b", "--seed", "1", "--seeds", "2"])
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == ["--task", "--seed"]
