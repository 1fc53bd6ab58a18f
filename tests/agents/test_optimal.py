"""The exact solvers, against brute force and against play."""

import os
import subprocess
import sys

import pytest
from brute_force import choo_values, dice_value
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    LOPSIDED_CHOO,
    LOPSIDED_DICE,
    advance,
    choo_endgame,
    dice_at,
    legal,
    python,
    random_steps,
    seeds,
    started,
)

from railgym import agents, arena, envs

WON = [[0, *range(5, 10), 16, 17, 18, 20, 21, 22, 23], [1], [2, 10, 11, 14, 15, 19], [3, 12, 13]]
OPTIMAL = agents.load("optimal", seed=0)


def test_the_value_of_mini_wagon_dice():
    assert OPTIMAL.action_values(started("wagon_dice", components="mini"))[0] == pytest.approx(0.233587, abs=1e-6)


@pytest.mark.slow
def test_mini_wagon_dice_against_brute_force():
    pool = ((2, 3),) * 5
    value = OPTIMAL.action_values(started("wagon_dice", components="mini"))[0]
    assert value == pytest.approx(dice_value(pool, 0), abs=1e-8)
    assert dice_value(pool, -1) == pytest.approx(-0.001924, abs=1e-6)  # a start from one wagon behind


@pytest.mark.parametrize("seed", range(3))
def test_lopsided_wagon_dice_against_brute_force(seed):
    env, checked = started("wagon_dice", seed, components=LOPSIDED_DICE), 0
    for _ in random_steps(env, seed):
        position, scores = env.position(), env.scores()
        left = [tile for n, tile in enumerate(LOPSIDED_DICE) if not any(n in train for train in position["trains"])]
        if position["rolls"] == 0 and len(left) <= 6:
            pool = tuple(tuple(sorted(t["length"] for t in left if t["colour"] == colour)) for colour in range(5))
            lead = scores[position["player"]] - scores[1 - position["player"]]
            assert OPTIMAL.action_values(env)[0] == pytest.approx(dice_value(pool, lead), abs=1e-7)
            checked += 1
    assert checked > 0


@settings(max_examples=12)
@given(seeds, st.integers(1, 25))
def test_each_dice_action_is_worth_the_mean_of_its_outcomes(seed, steps):
    env, probe = started("wagon_dice", seed, components="mini"), envs.make("wagon_dice", components="mini")
    advance(env, seed, steps)

    def worth(after):
        probe.reset(options={"position": after})
        return max(OPTIMAL.action_values(probe).values()) * (1 if after["player"] == env.position()["player"] else -1)

    if sum(map(len, env.position()["trains"])) < 9:
        expected = {action: sum(p * worth(after) for p, after in env.outcomes(action)) for action in legal(env)}
        assert OPTIMAL.action_values(env) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("most_tiles", [3, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("face_down", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "die", "components": "mini"},
        {"mode": "wishes", "components": "mini"},
        {"mode": "switcher", "components": "mini"},
        pytest.param({"mode": "switcher", "components": LOPSIDED_CHOO, "idle_limit": 3}, marks=pytest.mark.slow),
        pytest.param({"mode": "switcher", "idle_limit": 25}, marks=pytest.mark.slow),
        {"mode": "wishes"},
    ],
    ids=str,
)
def test_choo_choo_against_brute_force(options, face_down, most_tiles):
    rules = {name: value for name, value in options.items() if name != "components"} | {"face_down": face_down}
    values = set()
    for seed in range(12):
        env = started("choo_choo", seed, face_down=face_down, **options)
        limit = most_tiles if seed == 0 else 3
        tiles = [(tile["passengers"], tile["tickets"]) for tile in env.game.tiles]
        for step, _ in enumerate(random_steps(env, seed)):
            position = env.position()
            if sum(position["heights"]) <= limit and (step % 4 == 0 or position["carrying"] is not None):
                expected = choo_values(tiles, position, **rules)
                assert OPTIMAL.action_values(env) == pytest.approx(expected, abs=1e-9)
                values |= set(expected.values())
    assert len(values) > 2  # not only decided games


@pytest.mark.parametrize(
    ("game", "options"),
    [("wagon_dice", {}), *(("choo_choo", {"mode": mode}) for mode in ("die", "wishes", "switcher"))],
)
def test_play_through_the_environment_gives_the_solved_value(game, options):
    results = arena.evaluate(game, ["optimal", "optimal"], 20_000, regret=True, components="mini", **options)
    env = started(game, components="mini", **options)
    values = []
    for _ in range(3000):
        env.reset()
        values.append(max(OPTIMAL.action_values(env).values()))
    assert 2 * results.agents[0].seats[0]["score"] - 1 == pytest.approx(sum(values) / 3000, abs=0.04)
    assert results.agents[0].regret["mean"] == 0


def test_perfect_players_do_not_dawdle():
    decided = dice_at([0, 0, 1, 2], trains=[[3, 5, 7, 9, 2, 4], []])
    env = started("wagon_dice", position=decided, components="mini")
    assert min(OPTIMAL.action_values(env).values()) == pytest.approx(1, abs=1e-12)
    assert env.action_names[OPTIMAL.choose(env)] != "roll all"
    turns = [arena.evaluate("wagon_dice", [a, a], 2000, components="mini")["mean_turns"] for a in ("optimal", "greedy")]
    assert turns[0] < 1.1 * turns[1]
    env = started("choo_choo", position=choo_endgame([[], [4], [], []], stations=WON), mode="switcher")
    assert OPTIMAL.action_values(env) == pytest.approx({1: 1, 2: 1, 3: 1}, abs=1e-12)
    assert {OPTIMAL.choose(env) for _ in range(20)} == {2}


@pytest.mark.parametrize(
    ("game", "options", "reason"),
    [
        ("wagon_dice", {"num_players": 3}, "two-player"),
        ("wagon_dice", {"letters": "next"}, "letters off"),
        ("wagon_dice", {"reward": "points"}, "'win' reward"),
        ("wagon_dice", {"components": [{"colour": n % 5, "length": 2 + n % 3} for n in range(64)]}, "pools"),
        ("choo_choo", {"mode": "wishes", "face_down": True}, "endgame"),
        ("choo_choo", {"mode": "switcher", "components": "mini", "idle_limit": None}, "idle_limit"),
    ],
)
def test_what_is_not_solved_says_so(game, options, reason):
    with pytest.raises(ValueError, match=f"{reason}.*'search'"):
        OPTIMAL.action_values(started(game, **options))
    with pytest.raises(ValueError, match=f"{reason}.*'search'"):
        arena.evaluate(game, ["greedy", "random"], regret=True, **options)


SOLVE = """
from railgym import agents, envs
env = envs.make("wagon_dice", components="mini"); env.reset()
print(round(agents.load("optimal").action_values(env)[0], 6))
"""


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: b"",
        lambda data: data[:-8] + bytes(8),
        lambda data: data.replace(b"<f", b">f"),
    ],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("RAILGYM_CACHE", str(tmp_path))
    env = started("wagon_dice", components="mini")
    values = OPTIMAL.action_values(env)
    path = max(tmp_path.glob("*/*.npy"), key=os.path.getsize)
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert OPTIMAL.action_values(env) == values and path.read_bytes() == whole


def test_of_many_processes_one_solves(tmp_path):
    counting = f"""
import time
from railgym.agents.wagon_dice import solver
solve = solver._solve
solver._solve = lambda *arguments: (print("solving"), time.sleep(2), solve(*arguments))[-1]
{SOLVE}"""
    variables = os.environ | {"RAILGYM_CACHE": str(tmp_path)}
    running = [
        subprocess.Popen([sys.executable, "-c", counting], stdout=subprocess.PIPE, text=True, env=variables)
        for _ in range(3)
    ]
    assert sorted(" ".join(process.communicate()[0] for process in running).split()) == ["0.233587"] * 3 + ["solving"]


def test_an_unusable_cache_folder_only_warns(tmp_path):
    (tmp_path / "file").touch()
    ran = python("-c", SOLVE, env=os.environ | {"RAILGYM_CACHE": str(tmp_path / "file" / "cache")})
    assert ran.stdout.strip() == "0.233587" and "RAILGYM_CACHE" in ran.stderr


@pytest.mark.slow
def test_standard_wagon_dice():
    assert OPTIMAL.action_values(started("wagon_dice"))[0] == pytest.approx(0.134393, abs=1e-6)
    greedy = arena.evaluate("wagon_dice", ["greedy", "optimal"], 40_000, regret=True).agents[0]
    assert greedy.regret["score"]["mean"] == pytest.approx(0.490, abs=0.001) and greedy.low < 0.490 < greedy.high
    assert greedy.high - greedy.low < 0.02
