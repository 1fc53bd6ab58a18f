"""The 95% intervals cover the truth about 95% of the time."""

import math

import numpy as np
import pytest

from railgym import agents, arena


class Coverage:
    def __init__(self):
        self.hits = {}

    def add(self, name, figure, truth):
        self.hits.setdefault(name, []).append(figure["low"] <= truth <= figure["high"])

    def rates(self):
        return {name: np.mean(hits) for name, hits in self.hits.items()}


def intervals(agent):
    own = {"score": agent | {"mean": agent["score"]}, "seat": agent["seats"][0] | {"mean": agent["seats"][0]["score"]}}
    return (
        own | {name: agent[name] for name in ("win_rate", "points", "rating")} | {"ahead": agent["versus"][0]["ahead"]}
    )


@pytest.mark.parametrize(
    ("names", "options", "size"),
    [
        (["greedy", "random"], {"mode": "wishes", "components": "mini"}, {"games": 200}),
        # Shared dice cancel most of the luck.
        pytest.param(["greedy", "random"], {"mode": "die"}, {"games": 200}, marks=pytest.mark.slow),
        pytest.param(
            ["greedy", "random", "random", "greedy"],
            {"mode": "wishes", "face_down": True, "num_players": 3},
            {"games": 90},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            ["greedy", *["random"] * 11],
            {"mode": "switcher", "num_players": 4},
            {"total_games": 600},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_tournament_intervals(names, options, size):
    large = {"games": 60_000} if len(names) < 5 else {"games": 400}
    truth = intervals(arena.evaluate("choo_choo", names, seed=10**6, **large, **options)["agents"][0])
    coverage = Coverage()
    for seed in range(200):
        results = arena.evaluate("choo_choo", names, seed=seed, **size, **options)
        for name, figure in intervals(results["agents"][0]).items():
            coverage.add(name, figure, truth[name]["mean"])
    rates = coverage.rates()
    assert min(rates.values()) > 0.905 and max(rates["score"], rates["rating"], rates["points"]) < 0.995, rates


@pytest.mark.parametrize("runs", [3, 5, 12])
def test_intervals_across_seeds(runs):
    generator, coverage = np.random.default_rng(0), Coverage()
    for _ in range(300):
        for name, figure in arena.across_seeds(generator.normal(0.6, 0.05, runs)).items():
            coverage.add(name, figure, 0.6)
    assert all(0.915 < rate < 0.99 for rate in coverage.rates().values()), coverage.rates()


def test_the_interquartile_mean_ignores_outliers():
    found = arena.across_seeds([0.0, 0.5, 0.7, 100.0])
    assert (found["iqm"]["mean"], found["mean"]["mean"]) == pytest.approx((0.6, 25.3))
    assert arena.across_seeds([0.4])["mean"] == {"mean": 0.4, "low": None, "high": None}


@pytest.mark.parametrize("players", [2, 4])
def test_ratings_reproduce_a_single_tables_odds(players):
    first, second = arena.evaluate("choo_choo", ["greedy", "random"], 20_000, mode="wishes", num_players=players).agents
    assert first.rating["mean"] - second.rating["mean"] == pytest.approx(
        400 * math.log10(first.score / second.score), abs=1
    )


@pytest.mark.parametrize("games", [20, 2000])
def test_ratings_stay_finite_and_apart_when_someone_never_loses(games):
    cheat = agents.from_policy(lambda observations, masks: masks.argmin(axis=1))
    winner, loser = arena.evaluate("choo_choo", ["random", cheat], games).agents
    assert winner.score == 1 and loser.rating["high"] < winner.rating["low"] < winner.rating["high"] < 2000


def test_equal_agents_cannot_be_told_apart():
    results = arena.evaluate("choo_choo", ["a=greedy", "b=greedy", "random"], 400, mode="wishes")
    assert [agent.not_told_apart_from for agent in results.agents] == [[1], [0], []]
    assert "cannot tell a and b apart" in str(results)


@pytest.mark.parametrize(("entrants", "players"), [(80, 2), (7, 3), (10, 4), (40, 6)])
def test_sampled_tables_seat_everyone_equally(entrants, players):
    results = arena.evaluate("wagon_dice", ["greedy"] * entrants, total_games=130, num_players=players, max_turns=2)
    assert results["sampled"] and 130 <= results["games"] < 130 + entrants * players
    assert len({seat["games"] for agent in results.agents for seat in agent.seats}) == 1


def test_too_many_tables_are_refused():
    with pytest.raises(ValueError, match="--total-games"):
        arena.evaluate("wagon_dice", ["random"] * 80, num_players=6)


def test_between_equal_agents_a_win_is_called_sure_at_most_one_time_in_twenty():
    """Their own games mirror each other, so they differ only by their luck against the third."""
    entrants, rules = ["greedy", "greedy", "random"], {"mode": "wishes", "components": "mini"}
    reports = [str(arena.evaluate("choo_choo", entrants, 100, seed=seed, **rules)) for seed in range(150)]
    assert sum("that is sure" in report for report in reports) <= 12
