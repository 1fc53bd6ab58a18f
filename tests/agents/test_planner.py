"""The planner: its planning against the rules, and the shipped value networks."""

import json

import numpy as np
import pytest
from support import DATA, RULE_SETS, advance, choo_endgame, label, least_score, legal, python, started

from railgym import agents, arena, envs

PLANNER = agents.load("planner", seed=0)
STANDARD = [rule_set for rule_set in RULE_SETS if "components" not in rule_set[1]]


def play_out(batch, steps=10**9):
    greedy = agents.load("greedy", seed=0)
    for _ in range(steps):
        if batch.step(greedy.choose(batch))[1].all():
            break


@pytest.mark.parametrize("rule_set", STANDARD, ids=label)
def test_its_values_foretell_the_result_under_any_rules(rule_set):
    """Halfway through, they must explain a good part of the result's variance."""
    game, options = rule_set
    batch = envs.make_batch(game, 150, seed=1, autoreset=False, **options)
    play_out(batch, 20 if game == "choo_choo" else 90)
    values, action_values = PLANNER.seat_values(batch), PLANNER.action_values(batch)
    _, masks, movers = batch.observe()
    live = masks.any(axis=1)
    assert np.array_equal(np.isfinite(action_values), masks) and values.sum(axis=1) == pytest.approx(0, abs=1e-6)
    played = (PLANNER.choice_probabilities(batch) * np.where(masks, action_values, 0)).sum(axis=1)
    assert values[live, movers[live]] == pytest.approx(played[live], abs=2e-3)
    play_out(batch)
    results = PLANNER.seat_values(batch)
    assert np.array_equal(results.argmax(axis=1), batch.scores().argmax(axis=1))
    assert ((values - results) ** 2).mean() < 0.9 * (results**2).mean()


@pytest.mark.parametrize("options", [{"num_players": 3}, {"num_players": 4, "letters": "next"}])
def test_within_a_turn_of_wagon_dice_each_seats_value_is_the_mean_over_the_outcomes(options):
    game = "wagon_dice"
    checked, env = 0, started(game, 3, **options)
    while checked < 10 and legal(env):
        action = PLANNER.choose(env)
        outcomes = env.outcomes(action)
        if all(after["turn"] == env.position()["turn"] for _, after in outcomes):
            batch = envs.make_batch(game, len(outcomes), **options)
            batch.set_positions([after for _, after in outcomes])
            mean = np.array([odds for odds, _ in outcomes]) @ PLANNER.seat_values(batch)
            assert PLANNER.seat_values(env) == pytest.approx(mean, abs=1e-4)
            checked += 1
        env.step(action)
    assert checked == 10
    assert checked


@pytest.mark.parametrize("mode", ["wishes", "switcher"])
def test_the_last_two_tiles_are_played_exactly(mode):
    values = set()
    for first, second in [(23, 5), (5, 23), (1, 22), (13, 7), (0, 11), (15, 20)]:
        stacks = [[first], [second], [], []] if mode == "wishes" else [[first], [], [], []]
        for player in range(2):
            env = started("choo_choo", position=choo_endgame(stacks, player=player), mode=mode)
            exact = agents.load("optimal").action_values(env)
            if mode == "wishes":
                assert PLANNER.action_values(env) == pytest.approx(exact, abs=1e-3)
            assert exact[PLANNER.choose(env)] == pytest.approx(max(exact.values()), abs=0.02)
            values |= set(exact.values())
    assert len(values) > 1


@pytest.mark.parametrize("name", agents.tasks())
def test_it_holds_its_own_on_each_task_and_does_not_dawdle(name):
    task = agents.tasks()[name]
    results = arena.evaluate(task.game, ["planner", "greedy"], 240, seed=5, **task.options)
    assert results.agents[0].low > least_score(task, 0.05) and results.agents[0].agent == "planner-v1"
    assert arena.evaluate(task.game, ["planner", "planner"], 24, **task.options)["mean_turns"] < 60


def test_it_never_stalls_even_without_an_idle_limit():
    results = arena.evaluate("choo_choo", ["planner", "planner"], 100, mode="switcher", idle_limit=None, max_turns=400)
    assert results["truncated"] == 0


def test_other_tiles_are_refused():
    with pytest.raises(ValueError, match="standard tiles"):
        PLANNER.choose(started("wagon_dice", components="mini"))


def test_it_plays_without_torch():
    code = "from railgym import arena; arena.evaluate('wagon_dice', ['planner'] * 2, 2)"
    assert python("-c", f"{code}; import sys; print('torch' in sys.modules)").stdout.strip() == "False"


def recorded_values(game, options):
    env = started(game, 2026, **options)
    advance(env, 0, 12)
    while len(legal(env)) == 1:
        env.step(legal(env)[0])
    values = agents.load("planner-v0").action_values(env)
    return [round(values[action], 5) for action in legal(env)]


@pytest.mark.parametrize("rule_set", STANDARD, ids=label)
def test_version_0_has_the_recorded_values(rule_set):
    recorded = json.loads((DATA / "planner-v0.json").read_text())
    assert recorded_values(*rule_set) == pytest.approx(recorded[label(rule_set)], abs=1e-4)


@pytest.mark.slow
def test_it_is_near_perfect_in_wagon_dice():
    assert (
        arena.evaluate("wagon_dice", ["planner", "optimal"], 2000, regret=True).agents[0].regret["score"]["low"] > 0.499
    )
