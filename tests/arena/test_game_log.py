"""The log with a row for each game and seat."""

import csv
import errno
import os
import statistics

import pytest

from railgym import arena
from railgym.arena.execution.match import play_chunk
from railgym.arena.tournament import tournament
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


def before_each_chunk(monkeypatch, action):
    """`action` gets the chunk's number."""
    chunks = []

    def play(chunk):
        action(len(chunks))
        chunks.append(chunk)
        return play_chunk(chunk)

    monkeypatch.setattr(tournament, "play_chunk", play)
    return chunks


def test_an_interrupted_log_is_carried_on(tmp_path, monkeypatch):
    def play(name):
        settings = {"game_log": tmp_path / name, "journal": tmp_path / "journal"}
        arena.evaluate("choo_choo", ["greedy", "random"], 6000, **settings, **RULES)

    def interrupt(number):
        if number == 2:
            raise KeyboardInterrupt

    play("whole.csv")
    before_each_chunk(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        play("resumed.csv")
    assert not (tmp_path / "resumed.csv").exists() and len(read(next(tmp_path.glob("*.partial")))) > 100
    chunks = before_each_chunk(monkeypatch, lambda number: None)
    play("resumed.csv")
    assert chunks[0].deals[0] > 0 and read(tmp_path / "resumed.csv") == read(tmp_path / "whole.csv")


def test_the_log_is_renamed_through_a_link_and_keeps_the_permissions(tmp_path, monkeypatch):
    target, link, grown = tmp_path / "disk" / "log.csv", tmp_path / "link.csv", []
    target.parent.mkdir()
    target.touch(0o600)
    link.symlink_to(target)
    before_each_chunk(monkeypatch, lambda number: grown.append(next(tmp_path.rglob("*.partial")).stat().st_ino))
    arena.evaluate("choo_choo", ["greedy", "random"], 6, game_log=link, **RULES)
    assert link.is_symlink() and len(read(target)) == 18
    assert target.stat().st_ino == grown[0] and target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("failing", ["write", "rename"])
def test_a_log_that_fails_loses_no_other_output(tmp_path, monkeypatch, capsys, failing):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if failing == "write":
        before_each_chunk(monkeypatch, lambda number: monkeypatch.setattr(csv, "writer", fail))
    else:
        before_each_chunk(monkeypatch, lambda number: (tmp_path / "log.csv").mkdir())
    outputs = ["--json", tmp_path / "out.json", "--game-log", tmp_path / "log.csv"]
    with pytest.warns(UserWarning, match="game log .* cannot be written"):
        assert main(["wagon_dice", "greedy", "random", "--games", "10", *outputs]) == 2
    printed = capsys.readouterr()
    assert "greedy" in printed.out and "missing reports" in printed.err
    assert arena.load_results(tmp_path / "out.json")["games"] == 10
    assert [len(read(path)) for path in tmp_path.glob("*.partial")] == ([20] if failing == "rename" else [])


def test_the_log_replaces_no_other_output(tmp_path, capsys):
    assert main(["wagon_dice", "greedy", "random", "--csv", tmp_path / "a.csv", "--game-log", tmp_path / "a.csv"]) == 2
    assert "both name" in capsys.readouterr().err
