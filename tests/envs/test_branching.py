"""Taking positions out of a batch, putting them back, and listing outcomes."""

import pickle
import tomllib

import numpy as np
import pytest
from support import ROOT

from railgym import envs

RULES = [
    ("choo_choo", {"mode": "die", "num_players": 3, "reward": "margin"}),
    ("choo_choo", {"mode": "switcher", "face_down": True, "components": "mini"}),
    ("choo_choo", {"mode": "wishes", "max_turns": 5}),
    ("wagon_dice", {"components": "mini", "end_when_decided": True}),
    ("wagon_dice", {"letters": "next", "num_players": 3, "reward": "points"}),
]


def legal_at_random(batch, generator):
    masks = batch.observe()[1]
    return (generator.random(masks.shape) + masks).argmax(axis=1)


def played(game="wagon_dice", size=6, steps=9, **options):
    batch, generator = envs.make_batch(game, size, seed=0, **options), np.random.default_rng(0)
    for _ in range(steps):
        batch.step(legal_at_random(batch, generator))
    return batch


def as_dicts(positions, game="wagon_dice", **options):
    batch = envs.make_batch(game, len(positions), **options)
    batch.set_positions(positions)
    return [batch.position(row) for row in range(len(positions))]


def check_outcomes(game, options, steps=40):
    """Compare with the single environment's odds, and with what a step then does."""
    batch, env = envs.make_batch(game, 3, seed=1, autoreset=False, **options), envs.make(game, **options)
    generator = np.random.default_rng(0)
    for _ in range(steps):
        actions, live = legal_at_random(batch, generator), np.flatnonzero(batch.observe()[1].any(axis=1))
        before, found = [batch.position(row) for row in range(3)], batch.outcomes(actions)
        assert np.array_equal(np.unique(found.rows), live)
        if len(live) == 0:
            break
        reached = as_dicts(found.positions, game, **options)
        stepped = batch.step(actions)
        for row in live:
            env.reset(options={"position": before[row]})
            odds, positions = zip(*env.outcomes(actions[row]))
            own = np.flatnonzero(found.rows == row)
            assert [reached[index] for index in own] == list(positions)
            assert found.probabilities[own] == pytest.approx(odds)
            happened = own[positions.index(batch.position(row))]
            for listed, real in zip((found.rewards, found.terminated, found.truncated), stepped):
                assert np.array_equal(listed[happened], real[row])


@pytest.mark.parametrize(("game", "options"), RULES)
def test_outcomes_agree_with_one_game_and_with_steps(game, options):
    check_outcomes(game, options)


def test_outcomes_of_many_games_and_their_limit():
    batch = envs.make_batch("wagon_dice", 8000, seed=0)
    rolls, active = np.zeros(8000, int), np.arange(8000) % 80 == 1
    found = batch.outcomes(rolls, active)
    assert np.array_equal(found.rows, np.flatnonzero(active).repeat(56 * 5 + 1))  # sorted throws, and one Stop
    assert np.bincount(found.rows, found.probabilities, 8000)[active] == pytest.approx(1)
    with pytest.raises(ValueError, match="2,000,000 outcomes"):
        batch.outcomes(rolls)
    with pytest.raises(ValueError, match=r"game 0: action 1 .* is illegal"):
        batch.outcomes(rolls + 1)
    with pytest.raises(ValueError, match="shape"):
        batch.outcomes(rolls[:3])


def test_a_position_gets_fresh_dice_and_a_seed_repeats_them():
    def rolls(seed):
        batch = envs.make_batch("wagon_dice", 50, seed=seed)
        start, seen = batch.get_positions([0] * 50), []
        for _ in range(3):
            batch.set_positions(start)
            batch.step(np.zeros(50, int))
            seen.append(batch.state())
        return np.array(seen)

    first = rolls(0)
    assert np.array_equal(first, rolls(0)) and not np.array_equal(first, rolls(1))
    assert len(np.unique(first, axis=0)) == 3 and len(np.unique(first[0], axis=0)) > 20


def test_other_games_keep_their_dice():
    batch, twin = played(), played()
    batch.set_positions([twin.position(0), twin.get_positions(1)], rows=[5, 4])
    assert [batch.position(5), batch.position(4)] == [twin.position(0), twin.position(1)]
    for _ in range(20):
        for games in (batch, twin):
            actions = games.observe()[1].argmax(axis=1)
            games.step(actions)
        batch.outcomes(batch.observe()[1].argmax(axis=1))
    assert np.array_equal(batch.state()[:4], twin.state()[:4])


def test_positions_are_picked_joined_replaced_and_pickled():
    batch = played()
    positions, dicts = batch.get_positions(), [batch.position(row) for row in range(6)]
    batch.reset()
    for index in (2, -1, slice(None, None, -2), [4, 4, 0], np.arange(6) > 3, np.array([1], np.uint8)):
        assert as_dicts(positions[index]) == [dicts[row] for row in np.atleast_1d(np.arange(6)[index])]
    store = envs.Positions.concatenate([positions, positions[:2]])
    store[[0, 7]] = positions[4:]
    assert as_dicts(pickle.loads(pickle.dumps(store))) == [dicts[row] for row in (4, 1, 2, 3, 4, 5, 0, 5)]
    assert as_dicts(positions) == dicts and len(positions[[]]) == 0
    with pytest.raises(IndexError):
        positions[[6]]
    with pytest.raises(ValueError, match="one dimension"):
        positions[np.zeros((2, 2), int)]
    with pytest.raises(ValueError, match="6 positions were given for 2 places"):
        store[:2] = positions
    with pytest.raises(ValueError, match="other rules"):
        store[:6] = played(num_players=3).get_positions()
    with pytest.raises(ValueError, match="other rules"):
        envs.Positions.concatenate([positions, played("choo_choo").get_positions()])


def test_refused_positions_change_no_game():
    batch, source = played(), played(steps=20)
    good = source.get_positions()
    for positions, rows, message in [
        (played(letters="next").get_positions(), None, "other rules.*letters=next"),
        (good[:5], None, "5 positions were given for 6 rows"),
        (good[:2], [0, 6], "rows"),
        (good[:2], [0, -1], "rows"),
        (good[:2], [0.0, 1.0], "rows"),
        (good[:2], [[0, 1]], "rows"),
        (good[:2], [True, True], "rows"),
        (good[:2], [3, 3], "game 3 more than once"),
        (source.state(), None, "must be Positions or a list"),
        ([source.position(0), source.position(1) | {"rolls": 9}], [0, 1], r"positions\[1\].*rolls"),
    ]:
        with pytest.raises(ValueError, match=message):
            batch.set_positions(positions, rows)
    twin = played()
    for games in (batch, twin):
        games.step(games.observe()[1].argmax(axis=1))
    assert np.array_equal(batch.state(), twin.state())


@pytest.mark.parametrize("autoreset", [False, True])
def test_an_ended_position_pays_nothing_more(autoreset):
    ended = played("choo_choo", steps=60, autoreset=False, mode="wishes")
    batch = envs.make_batch("choo_choo", 6, seed=0, autoreset=autoreset, mode="wishes")
    batch.set_positions(ended.get_positions())
    assert len(batch.outcomes(np.full(6, -1))) == 0
    rewards, terminated, _ = batch.step(np.zeros(6, int))
    assert terminated.all() and not rewards.any()
    assert np.array_equal(batch.final_scores(), ended.scores())
    assert batch.observe()[1].any() == autoreset


@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
def test_every_view_has_a_copy_of_the_tiles(game):
    written = tomllib.loads((ROOT / "examples" / "tiles" / f"{game}.toml").read_text())["tiles"]
    views = [make(game) for make in (envs.make, envs.make_parallel, envs.make_single)]
    for view in [*views, envs.make_batch(game, 2), envs.make_vec(game, 2)]:
        assert [set(tile) for tile in view.tiles] == [set(tile) for tile in written]
        view.tiles[0].clear()
        assert view.tiles[0]
        assert np.array_equal(
            envs.make_batch(game, 1, seed=0, components=view.tiles).state(), played(game, 1, 0).state()
        )
    assert envs.make_vec(game, 2).get_attr("tiles") == [views[0].tiles] * 2
