"""Tournaments: seats, seeds, scores and forfeits."""

import copy
import json
from typing import ClassVar

import pytest
from support import legal

from railgym import agents, arena


class First:
    def choose(self, env):
        return legal(env)[0]


class Illegal:
    def choose(self, env):
        return 10


def test_an_agent_against_itself_is_even_only_across_seats():
    results = arena.evaluate("wagon_dice", ["greedy", "greedy"], games=3999)
    first = results.agents[0]
    assert (first.games, first.score, first.agent) == (4000, 0.5, "greedy-v0") and first.low < 0.5 < first.high
    assert first.seats[0]["low"] > 0.5 > first.seats[1]["high"] and first.ties > 0


@pytest.mark.parametrize(
    ("entrants", "players", "games"),
    [(2, 2, [12, 12]), (3, 2, [24] * 3), (2, 4, [12, 36]), (3, 4, [48] * 3), (5, 3, [72] * 5)],
)
def test_everyone_sits_equally_often_in_every_seat(entrants, players, games):
    results = arena.evaluate("choo_choo", ["random"] * entrants, games=11, num_players=players)
    assert [agent.games for agent in results.agents] == games
    assert sum(agent.score * agent.games for agent in results.agents) == pytest.approx(results["games"])

    class Counting(First):
        def __init__(self):
            self.openings = [0] * players

        def __deepcopy__(self, memo):
            return copy.copy(self)  # its other seats count in the same list

        def choose(self, env):
            self.openings[env.position()["player"]] += env.position()["carrying"] is None
            return super().choose(env)

    spies = [Counting() for _ in range(entrants)]
    arena.evaluate("choo_choo", spies, games=11, num_players=players, max_turns=players)
    assert [spy.openings for spy in spies] == [[count // players] * players for count in games]


def test_games_differ_and_the_seed_repeats_them():
    class Recording(First):
        def __init__(self):
            self.openings = set()

        def choose(self, env):
            if env.position()["turn"] == 0 and env.position()["carrying"] is None:
                self.openings.add(str(env.position()))
            return super().choose(env)

    spy = Recording()
    tables = [arena.evaluate("choo_choo", [spy, "greedy"], games=40, seed=seed, mode="wishes") for seed in (1, 1, 2)]
    assert tables[0] == tables[1] and tables[0]["agents"] != tables[2]["agents"] and len(spy.openings) == 40


def test_stepping_a_copy_foretells_nothing():
    class Peeking:
        foretold: ClassVar = []
        came: ClassVar = []

        def choose(self, env):
            if env.position()["turn"] == 1:
                self.came.append(env.position()["tops"])
            elif env.position()["carrying"] is None:
                future = copy.deepcopy(env)
                future.step(4)
                self.foretold.append(future.position()["tops"])
            return legal(env)[0]

    spy = Peeking()
    arena.evaluate("choo_choo", [spy, spy], games=200, mode="wishes", max_turns=2)
    assert len(spy.foretold) == 200 and sum(tops in spy.came for tops in spy.foretold) < 40


def test_forfeits_and_truncations_are_scored_and_counted():
    results = arena.evaluate("choo_choo", [Illegal(), "random", "greedy"], games=30, num_players=3)
    assert [(agent.score, agent.forfeits) for agent in results.agents] == [(0, 30), (0.5, 0), (0.5, 0)]
    assert "Illegal forfeited 30 games" in str(results)
    results = arena.evaluate("wagon_dice", ["greedy", "random"], games=12, max_turns=5, num_players=4)
    assert (results.agents[0].score, results.agents[0].truncated, results["truncated"]) == (0.25, 12, 12)


def test_rules_come_from_the_run_folder(trained):
    assert arena.evaluate("choo_choo", [trained, "random"], games=2)["options"]["mode"] == "wishes"
    outside = arena.evaluate("choo_choo", [f"mine={trained}", "random"], games=2, mode="switcher")
    assert "mine was trained for choo_choo (num_players=2, mode=wishes)" in str(outside)


def test_the_command(tmp_path, capsys):
    from railgym.evaluate import main

    assert main(["choo_choo", "random", "greedy", "random", "--games", "20", "--json", tmp_path / "out.json"]) == 0
    stored = json.loads((tmp_path / "out.json").read_text())["agents"]
    assert [agent["name"] for agent in stored] == ["random", "greedy", "random"]
    assert all(agent["games"] == 40 and agent["low"] < agent["score"] < agent["high"] for agent in stored)
    assert "nearly pure luck" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chess greedy random", "choo_choo, wagon_dice"),
        ("wagon_dice greedy nobody", "random, greedy"),
        ("wagon_dice greedy", "2 to 1,000 agents"),
        ("wagon_dice greedy random --mode wishes", "letters"),
        ("wagon_dice greedy random --letters on", "off, next, ascending"),
        ("wagon_dice greedy random --num-player 3", "unrecognized arguments: --num-player"),
        ("wagon_dice greedy random --num_players 3", "unrecognized arguments: --num_players"),
        ("wagon_dice greedy random --games 0", "games"),
        ("wagon_dice greedy random --games many", "--games"),
        ("wagon_dice greedy random --json .", "folder"),
        ("wagon_dice greedy random --json out --csv ./out", "--json out and --csv ./out both name"),
        ("wagon_dice greedy absent.py:make", "no such file"),
        ("wagon_dice greedy RUN", "trained for choo_choo"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, capsys, trained):
    from railgym.evaluate import main

    assert main(arguments.replace("RUN", str(trained)).split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_agents_must_be_agents():
    for entrants in ("greedy", [3, "greedy"], [First, "greedy"]):
        with pytest.raises(ValueError, match="agent"):
            arena.evaluate("choo_choo", entrants)
    assert arena.evaluate("choo_choo", {"a": First(), "b": agents.load("random")}, games=2).agents[1].name == "b"


def test_replays_that_cannot_be_saved_do_not_end_the_tournament(tmp_path):
    class Blocking(First):
        def choose(self, env):
            (tmp_path / "gone").touch()
            return super().choose(env)

    with pytest.warns(UserWarning, match="replay cannot be saved"):
        assert arena.evaluate("choo_choo", [Blocking(), "random"], 4, replays=tmp_path / "gone")["games"] == 4


JOB_FLAGS = {"": "--total-games", "--benchmark": "--cross-play", "--marks": "--due", "--exploitability": "--exploiter"}


@pytest.mark.parametrize("job", JOB_FLAGS)
def test_each_job_shows_and_takes_only_its_flags(job, capsys):
    from railgym.evaluate import main

    with pytest.raises(SystemExit):
        main([*job.split(), "--help"])
    shown = capsys.readouterr().out
    assert [flag for flag in JOB_FLAGS.values() if f"\n  {flag}" in shown] == [JOB_FLAGS[job]]
    words = {"--benchmark": "--benchmark greedy", "--marks": "wagon_dice class --marks out.csv"}
    for flag in set(JOB_FLAGS.values()) - {JOB_FLAGS[job]}:
        assert main([*words.get(job, f"wagon_dice greedy {job}").split(), flag]) == 2
        assert f"unrecognized arguments: {flag}" in capsys.readouterr().err
