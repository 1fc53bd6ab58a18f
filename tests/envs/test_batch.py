"""The batch: partial steps, endings, buffers, threads and bad arrays."""

import copy
import pickle

import numpy as np
import pytest
from support import random_actions

from railgym import envs


def trace(batch, steps=120):
    """All that a batch returns while the highest legal action is played."""
    seen = []
    for _ in range(steps):
        observed = batch.observe()
        seen += [*observed, *batch.step(batch.num_actions - 1 - observed[1][:, ::-1].argmax(axis=1))]
    return seen


def same(first, second, rows=slice(None)):
    return all(np.array_equal(a[rows], b[rows]) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
def test_games_depend_only_on_seed_and_slot(game):
    batch = envs.make_batch(game, 101, seed=4)
    games = trace(batch)
    assert same(games, trace(envs.make_batch(game, 7, seed=4)), slice(7))
    batch.reset(4)
    assert same(games, trace(batch))
    nearby = trace(envs.make_batch(game, 101, seed=5))
    assert not any(same([a[1:] for a in games], nearby, row) for row in range(100))


def test_copies_keep_the_games():
    batch = envs.make_batch("choo_choo", 5, seed=0, threads=2)
    trace(batch, 9)
    twins = [copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))]
    games = trace(batch)
    assert all(same(games, trace(twin)) for twin in twins)


def test_only_active_games_move():
    batch = envs.make_batch("choo_choo", 2, seed=0)
    before = batch.position(1)
    batch.step([0, -7], active=np.array([True, False]))
    assert batch.position(1) == before and batch.position(0)["heights"] != before["heights"]


def test_without_autoreset_ended_games_wait_and_pay_once():
    batch, generator = (
        envs.make_batch("choo_choo", 50, seed=0, autoreset=False, reward="points"),
        np.random.default_rng(0),
    )
    paid = sum(batch.step(random_actions(batch.observe()[1], generator))[0] for _ in range(300))
    assert batch.step(np.zeros(50, int))[1].all() and not batch.observe()[1].any()
    assert np.array_equal(paid, batch.scores()) and np.array_equal(paid, batch.final_scores())


def test_any_seats_observation():
    batch = envs.make_batch("wagon_dice", 3, seed=0, num_players=3)
    observations, masks, players = batch.observe(seat=[0, 1, 2])
    assert masks.any(axis=1).tolist() == [True, False, False] and players.tolist() == [0, 0, 0]
    assert observations[:, batch.observation_slices["mover"]].argmax(axis=1).tolist() == [0, 2, 1]


def test_arrays_are_fresh_unless_out_is_given():
    batch = envs.make_batch("wagon_dice", 4, seed=0)
    first = batch.observe()
    kept = copy.deepcopy(first)
    stepped = batch.step(np.zeros(4, np.uint8))
    second = batch.observe()
    assert same(first, kept) and not same(first, second)
    assert batch.observe(out=first)[0] is first[0] and same(first, second)
    assert batch.step(second[1].argmax(axis=1), out=stepped)[0] is stepped[0]


def test_a_forfeit_warns_once_and_restarts():
    batch = envs.make_batch("wagon_dice", 3, seed=0)
    with pytest.warns(UserWarning, match="legal actions are") as caught:
        rewards, terminated, truncated = batch.step([15, 0, 15])
    assert len(caught) == 1 and rewards.tolist() == [[-1, 0], [0, 0], [-1, 0]]
    assert terminated.tolist() == [True, False, True] and not truncated.any() and batch.observe()[1][0, 0]


BAD_CALLS = {
    "shape": lambda b: b.step([0, 0]),
    "shape ": lambda b: b.step(np.zeros((3, 1), int)),
    "integers": lambda b: b.step(np.zeros(3)),
    "integers,": lambda b: b.step(np.zeros(3, bool)),
    "game 2: action 46": lambda b: b.step([0, 0, 46]),
    "outside": lambda b: b.step(np.array([0, 0, 2**64 - 1], np.uint64)),
    "game 1: action 15": lambda b: b.step([0, 15, 0]),
    "active": lambda b: b.step([0, 0, 0], active=[0, 1, 2]),
    "seat must": lambda b: b.observe(seat=2),
    "seat must be": lambda b: b.observe(seat=[0, -1, 0]),
    "out must": lambda b: b.observe(out=b.observe()[0]),
    r"out\[0\]": lambda b: b.observe(out=[array[:2] for array in b.observe()]),
    r"out\[1\]": lambda b: b.step([0, 0, 0], out=[np.zeros((3, 2), np.float32), np.zeros(3), np.zeros(3, bool)]),
    "index": lambda b: b.position(3),
    "seed": lambda b: b.reset(-1),
    "1,000,000": lambda b: envs.make_batch("wagon_dice", 10**12),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_call_changes_no_game(message):
    batch, twin = (envs.make_batch("wagon_dice", 3, seed=0, on_illegal="raise") for _ in range(2))
    with pytest.raises(ValueError, match=message):
        BAD_CALLS[message](batch)
    assert same(trace(batch, 5), trace(twin, 5))


@pytest.mark.parametrize("method", ["reset_rows", "play_forced", "noise", "decisions"])
def test_no_method_reaches_past_the_batch(method):
    batch = envs.make_batch("wagon_dice", 3, seed=0)
    with pytest.raises(IndexError):
        getattr(batch, method)(np.array([3]))
    with pytest.raises(AttributeError):
        batch.num_games = 4


@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
def test_threads_play_identical_games(game):
    assert same(*(trace(envs.make_batch(game, 3500, seed=4, threads=threads), 50) for threads in (1, 3)))


def test_large_arrays_are_not_reused_while_any_view_of_them_lives():
    batch = envs.make_batch("wagon_dice", 40_000, seed=0)
    view = batch.observe()[0][::7, 30:]
    kept = view.copy()
    for _ in range(4):
        batch.step(batch.observe()[1].argmax(axis=1))
    assert np.array_equal(view, kept) and not np.array_equal(batch.observe()[0][::7, 30:], kept)
    assert np.array_equal(copy.deepcopy(batch).observe()[0], batch.observe()[0])
