"""The search agent."""

import pytest
from support import RULE_SETS, advance, dice_at, label, legal, started

from railgym import agents, arena


@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_it_plays_any_rules_repeatably_and_blind_to_the_dice(rule_set):
    game, options = rule_set
    env = started(game, 3, **options)
    for seed in range(8):
        advance(env, seed, 3)
        if legal(env):
            twin = started(game, 99, env.position(), **options)
            values = [agents.load("search", seed=1, nodes=3000).action_values(each) for each in (env, twin)]
            assert values[0] == values[1] and list(values[0]) == legal(env)
            assert all(abs(value) < 1.1 for value in values[0].values())


def test_it_finds_the_exact_values_of_a_short_endgame():
    env = started("wagon_dice", position=dice_at([0, 0, 5, 1], trains=[[4, 5, 6], [7, 8, 9]]), components="mini")
    assert agents.load("search").action_values(env) == pytest.approx(
        agents.load("optimal").action_values(env), abs=2e-3
    )


@pytest.mark.parametrize(
    ("game", "options", "games"),
    [
        ("choo_choo", {"mode": "wishes"}, 300),
        ("choo_choo", {"mode": "switcher"}, 200),
        ("choo_choo", {"mode": "switcher", "num_players": 3}, 300),
        ("wagon_dice", {"letters": "ascending", "letter_bonus": 5}, 300),
    ],
)
def test_even_a_small_budget_beats_greedy(game, options, games):
    own = arena.evaluate(game, [agents.load("search", nodes=2000), "greedy"], games, **options).agents[0]
    assert own.low > 1 / options.get("num_players", 2)


def test_bad_budgets():
    for settings in ({"nodes": 0}, {"nodes": 10**12}, {"depth": 3}):
        with pytest.raises(ValueError, match="nodes"):
            agents.load("search", **settings)
