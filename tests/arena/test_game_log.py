"""The log with a row for each game and seat."""

import csv
import statistics

import pytest

from railgym import arena
from railgym.evaluate import main

RULES = {"mode": "wishes", "components": "small", "num_players": 3}


def read(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_the_rows_add_up_to_the_results_and_agree_with_the_replays(tmp_path):
    entrants, log = {"=zoë": "greedy", "b": "random", "c": "random", "d": "greedy"}, tmp_path / "games.csv"
    results = arena.evaluate("choo_choo", entrants, 900, game_log=log, replays=tmp_path / "replays", **RULES)
    rows = read(log)
    assert list(rows[0]) == ["game", "deal", "seat", "agent", "score", "points", "turns", "ending"]
    assert [(row["game"], row["deal"], row["seat"]) for row in rows] == [
        (str(game), str(game // 3), str(seat)) for game in range(results["games"]) for seat in range(3)
    ]
    for name, agent in zip(["'=zoë", "b", "c", "d"], results.agents):
        for column, expected in (("score", agent.score), ("points", agent.points["mean"])):
            mean = statistics.fmean(float(row[column]) for row in rows if row["agent"] == name)
            assert mean == pytest.approx(expected)
    replay = arena.load_replay(min((tmp_path / "replays").iterdir()))
    assert replay.scores == [int(row["points"]) for row in rows[:3]] and any(replay.scores)
    assert f"{replay.names[2]} {replay.scores[2]}" in repr(replay)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["games.csv", "replays"]


class Quitter:
    def choose(self, env):
        return -5 if env.position()["player"] == 0 else env.legal_actions()[0]


def test_endings_are_named(tmp_path):
    arena.evaluate("wagon_dice", [Quitter(), "random"], 2, game_log=tmp_path / "log.csv", max_turns=2)
    assert sorted(row["ending"] for row in read(tmp_path / "log.csv")) == ["forfeited"] * 2 + ["truncated"] * 2


class Interrupting:
    calls, limit = 0, None

    def choose(self, env):
        Interrupting.calls += 1
        if Interrupting.calls == Interrupting.limit:
            raise KeyboardInterrupt
        return env.legal_actions()[0]


def test_an_interrupted_log_is_carried_on(tmp_path):
    def play(name, limit=None):
        Interrupting.calls, Interrupting.limit = 0, limit
        settings = {"game_log": tmp_path / name, "journal": tmp_path / "journal"}
        arena.evaluate("choo_choo", [Interrupting(), "random"], 240, **settings, **RULES)
        return Interrupting.calls

    all_calls = play("whole.csv")
    with pytest.raises(KeyboardInterrupt):
        play("resumed.csv", limit=all_calls // 2)
    assert not (tmp_path / "resumed.csv").exists() and len(read(next(tmp_path.glob("*.partial")))) > 100
    assert play("resumed.csv") < all_calls and read(tmp_path / "resumed.csv") == read(tmp_path / "whole.csv")


def test_the_log_replaces_no_other_output(tmp_path, capsys):
    assert main(["wagon_dice", "greedy", "random", "--csv", tmp_path / "a.csv", "--game-log", tmp_path / "a.csv"]) == 2
    assert "both name" in capsys.readouterr().err
