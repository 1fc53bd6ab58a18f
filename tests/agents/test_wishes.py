"""The table for Switch Wishes: its values, and who may start its solve."""

import os
import shutil

import numpy as np
import pytest
from support import LOPSIDED_CHOO, TINY, choo_at, choo_endgame, python, started

from railgym import agents, arena, envs
from railgym.agents.base import is_costly_to_solve
from railgym.agents.choo_choo import solver, wishes
from railgym.agents.choo_choo import wishes as wishes_table
from railgym.agents.planning import cache
from railgym.envs.core.game import LIVE, load_game
from railgym.ui.session import GameSession
from railgym.utils import memory

OPTIMAL = agents.load("optimal", seed=0)
STANDARD = load_game("choo_choo", mode="wishes")
TWELVE = [*LOPSIDED_CHOO, *({"passengers": size, "tickets": [0, 1, 3]} for size in (1, 1, 2, 4))]
SOLVE_WHOLE_GAME = wishes.solve_whole_game  # conftest.py puts a guard in its place


def random_states(games, **options):
    """All the states of some random games."""
    batch, player, states = (
        envs.make_batch("choo_choo", games, seed=1, mode="wishes", **options),
        agents.load("random", seed=1),
        [],
    )
    for _ in range(2 * len(batch.game.tiles)):
        states.append(batch.states[batch.states["status"] == LIVE].copy())
        batch.step(player.choose(batch))
    return batch.game, np.concatenate(states)


def solved(game, most_tiles=None):
    swings, _, counts = wishes.tile_kinds(game)
    return wishes_table.solve(swings, counts, lambda fraction: None, most_tiles)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RAILGYM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def lower_layers():
    return solved(STANDARD, most_tiles=6)


@pytest.mark.parametrize("tiles", ["mini", LOPSIDED_CHOO, LOPSIDED_CHOO[:4], TWELVE], ids=["mini", "8", "4", "12"])
def test_small_tile_sets_against_the_other_solver(tiles):
    game, states = random_states(12, components=tiles)
    expected = solver.q_values(game, states, False)[0]
    assert wishes.table_values(game, states, solved(game)) == pytest.approx(expected, abs=1e-12)
    assert len(np.unique(expected)) > 2 and (states["carrying"] >= 0).any()


def test_standard_endgames_are_the_same_to_the_last_bit_with_a_table(lower_layers, empty_cache):
    states = random_states(300)[1]
    states = states[states["heights"].sum(axis=1) <= 8]
    alone = wishes.q_values(STANDARD, states, False)[0]
    assert alone == pytest.approx(solver.q_values(STANDARD, states, False)[0], abs=1e-12)
    assert wishes.table_values(STANDARD, states, lower_layers) == pytest.approx(alone, abs=1e-12)
    assert not empty_cache.exists()
    cache.cached("wishes", [wishes.TABLE_VERSION, STANDARD.tiles], lambda: lower_layers)
    assert wishes.q_values(STANDARD, states, False)[0].tobytes() == alone.tobytes()


@pytest.mark.parametrize("player", range(2))
def test_long_endgames_and_high_stacks_need_no_table(player, empty_cache):
    for stacks in ([[23, 5, 0, 7], [22, 6, 2, 9], [4, 16, 18], [21, 11, 13]], [[23, 5, 0, 7, 22, 6, 2], [4], [], [21]]):
        env = started("choo_choo", position=choo_endgame(stacks, player=player), mode="wishes")
        assert all(abs(value) < 1 for value in OPTIMAL.action_values(env).values())
    assert not empty_cache.exists()


def test_a_decided_game_needs_no_table(empty_cache):
    position = choo_at(heights=[5, 4, 4, 4], tops=[0, 1, 2, 3], stations=[[5, 7, 9, 17, 21, 22, 23], [], [], []])
    for player, result in enumerate([1, -1]):
        env = started("choo_choo", position=position | {"player": player}, mode="wishes")
        assert OPTIMAL.action_values(env) == dict.fromkeys(range(4, 8), result)


def test_a_high_stack_early_in_the_game_is_refused(monkeypatch):
    monkeypatch.setattr(solver, "ENDGAME_NODES", 1000)
    with pytest.raises(ValueError, match="higher than the 6 tiles"):
        OPTIMAL.action_values(started("choo_choo", position=choo_at(heights=[7, 5, 6, 6]), mode="wishes"))


def test_only_these_rules_are_costly():
    assert is_costly_to_solve(STANDARD) and not is_costly_to_solve(load_game("wagon_dice"))
    for change in (
        {"face_down": True},
        {"num_players": 3},
        {"components": "mini"},
        {"mode": "die"},
        {"reward": "points"},
    ):
        assert not is_costly_to_solve(STANDARD.with_options(**change))


def test_too_little_memory_or_disk_is_refused_before_the_work(empty_cache, monkeypatch):
    monkeypatch.setattr(wishes, "solve_whole_game", SOLVE_WHOLE_GAME)
    monkeypatch.setattr(wishes_table, "solve", lambda *arguments: pytest.fail("the work began"))
    env = started("choo_choo", mode="wishes")
    monkeypatch.setattr(memory, "memory_limit", lambda: memory.GIGABYTE)
    with pytest.raises(ValueError, match=r"GB of memory, but there are 1\.0 GB"):
        OPTIMAL.action_values(env)
    monkeypatch.setattr(memory, "memory_limit", lambda: 8 * memory.GIGABYTE)
    usage = shutil.disk_usage(empty_cache)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=memory.GIGABYTE // 2))
    with pytest.raises(ValueError, match=r"0\.5 GB are free; set RAILGYM_CACHE"):
        OPTIMAL.action_values(env)


def test_a_killed_writer_leaves_no_table_and_its_leftover_goes(empty_cache):
    killed = """
import os, numpy
from railgym.agents.planning.cache import cached
os.fsync = lambda file: os._exit(9)
cached("test", 1, lambda: {"values": numpy.ones(3, "int16")})"""
    assert python("-c", killed, env=os.environ).returncode == 9
    assert list(empty_cache.glob("*/.*.partial")) and cache.load("test", 1) is None
    again = cache.cached("test", 1, lambda: {"values": np.arange(2.0)})
    assert again["values"].tolist() == [0, 1] and not list(empty_cache.glob("*/.*.partial"))


def test_training_by_regret_does_not_solve(tmp_path):
    from railgym.train import train

    best = train("choo_choo", mode="wishes", steps=300, out=tmp_path, settings=TINY | {"by_regret": True})["best"]
    assert "greedy" in best and "regret" not in best


@pytest.mark.slow
def test_the_whole_standard_game(monkeypatch):
    monkeypatch.setattr(solver, "ENDGAME_NODES", 12_000_000)
    rng, openings = np.random.default_rng(0), envs.make_batch("choo_choo", 50_000, seed=0, mode="wishes")
    assert OPTIMAL.action_values(openings).max(axis=1).mean() == pytest.approx(-0.2516, abs=4e-3)
    assert sum(path.stat().st_size for path in cache.cache_folder().glob("wishes-*/*")) < wishes.DISK

    states = random_states(40)[1]
    for tiles_left, error in [(11, 1e-12), (12, 1e-12), (13, 1e-12), (14, 1e-12), (15, 2e-4)]:
        some = rng.choice(states[states["heights"].sum(axis=1) == tiles_left], 3)
        expected = solver.endgame_values(STANDARD, some)
        with_table = wishes.q_values(STANDARD, some, False)[0]
        assert with_table == pytest.approx(expected, abs=error)
        if tiles_left <= wishes.ENDGAME_TILES:
            with monkeypatch.context() as patched:
                patched.setattr(cache, "already_open", lambda name, question: None)
                assert wishes.q_values(STANDARD, some, False)[0].tobytes() == with_table.tobytes()

    greedy, optimal = arena.evaluate("choo_choo", ["greedy", "optimal"], 2000, regret=True, mode="wishes").agents
    assert optimal.regret["mean"] == 0 and greedy.regret["score"]["mean"] == pytest.approx(greedy.score, abs=0.04)
    assert GameSession(STANDARD, ["Ada", "Bo"], [None, None], 0, hints=True).hints().source == "optimal"
