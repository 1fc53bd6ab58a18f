"""The score with the luck subtracted, and estimated regret."""

import csv
import json

import numpy as np
import pytest

from railgym import agents, arena, envs
from railgym.agents.base import solver
from railgym.agents.pretrained import find_planner
from railgym.arena.execution import tally as luck
from railgym.envs.core.positions import check_positions, find_outcomes
from railgym.evaluate import main

WISHES = {"mode": "wishes"}
RULE_SETS = [
    ("wagon_dice", {}),
    ("wagon_dice", {"num_players": 4, "end_when_decided": True}),
    ("wagon_dice", {"num_players": 3, "letters": "next", "max_turns": 6}),
    ("choo_choo", {"mode": "wishes", "end_when_decided": True}),
    ("choo_choo", {"mode": "die", "num_players": 4, "max_turns": 6}),
    ("choo_choo", {"mode": "switcher", "num_players": 3, "face_down": True}),
]


def width(figures):
    return figures["high"] - figures["low"]


def nonsense(model, layers, afterstates):
    """Values that jump about with the scores, and do not even add up to zero."""
    return np.sin(7.0 * model.game.scores(afterstates) + afterstates["points_left"][:, None]) / 4


def clumsy():
    """Plays its last legal action, but in some positions an illegal one."""

    def policy(observations, masks):
        slips = (observations.sum(axis=1) * 1000).astype(int) % 11 == 0
        return np.where(slips, masks.argmin(axis=1), masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1))

    return agents.from_policy(policy)


@pytest.mark.parametrize("values", [luck.network_values, nonsense])
@pytest.mark.parametrize(("name", "options"), RULE_SETS)
def test_the_luck_of_all_that_can_follow_a_move_averages_to_zero(name, options, values, monkeypatch):
    monkeypatch.setattr(luck, "network_values", values)
    batch, random, largest = envs.make_batch(name, 2, seed=0, **options), agents.load("random", seed=0), 0.0
    game = batch.game
    for step in range(150):
        actions = random.choose(batch)
        if step % 7 == 0:
            found = find_outcomes(game, batch.states, actions, np.ones(2, bool))
            model = luck.planned_luck(find_planner(game), game, len(found))
            before, after = batch.states.take(found.rows), check_positions(game, found.positions)
            terms = model.luck(np.arange(len(found)), before, actions[found.rows], after)
            for row in range(2):
                assert np.abs(found.probabilities[found.rows == row] @ terms[found.rows == row]).max() < 1e-6
            largest = max(largest, np.abs(terms).max())
        batch.step(actions)
    assert largest > 0.005


@pytest.mark.parametrize(
    ("game", "options", "entrant", "values"),
    [
        ("wagon_dice", {"max_turns": 8}, "random", nonsense),
        ("wagon_dice", {"num_players": 3}, clumsy(), nonsense),
        ("wagon_dice", {"max_turns": 8, "on_illegal": "random"}, clumsy(), nonsense),
        ("wagon_dice", {}, clumsy(), luck.network_values),
        ("choo_choo", {"mode": "switcher", "max_turns": 4}, "random", nonsense),
        ("choo_choo", {"mode": "wishes", "max_turns": 4, "on_illegal": "random"}, clumsy(), nonsense),
        ("choo_choo", {"mode": "wishes", "face_down": True}, clumsy(), nonsense),
    ],
)
def test_the_adjustment_has_no_bias(game, options, entrant, values, monkeypatch):
    monkeypatch.setattr(luck, "network_values", values)
    tested = arena.evaluate(game, [entrant, "greedy"], 400, luck=True, **options).agents[0]
    truth = arena.evaluate(game, [entrant, "greedy"], 3000, seed=1, **options).agents[0]
    assert tested.luck_adjusted["score"] != tested.score
    assert tested.luck_adjusted["low"] < truth.high and truth.low < tested.luck_adjusted["high"]
    assert width(tested.luck_adjusted) < 0.12


@pytest.mark.parametrize(("game", "options"), [("wagon_dice", {}), ("choo_choo", {"mode": "switcher"})])
def test_exact_values_leave_only_the_regret(game, options):
    results = arena.evaluate(game, ["random", "greedy"], 200, regret=True, luck=True, components="mini", **options)
    tested, rival = results.agents
    assert tested.luck_adjusted["score"] == pytest.approx(0.5 + (rival.regret["mean"] - tested.regret["mean"]) / 2)
    assert "estimated_regret" not in results["agents"][0]
    alone = arena.evaluate(game, ["random", "greedy"], 200, regret=True, components="mini", **options)
    assert alone.agents[0].regret == tested.regret


@pytest.mark.parametrize("options", [{"max_turns": 5}, {"end_when_decided": True}, {"on_illegal": "random"}])
def test_exact_values_have_no_bias_in_games_that_end_early_or_go_astray(options):
    entrants, options = [clumsy(), "greedy"], options | {"components": "mini"}
    tested = arena.evaluate("wagon_dice", entrants, 700, regret=True, luck=True, **options).agents[0]
    truth = arena.evaluate("wagon_dice", entrants, 3000, seed=1, **options).agents[0]
    assert tested.luck_adjusted["low"] < truth.high and truth.low < tested.luck_adjusted["high"]
    assert width(tested.luck_adjusted) < 0.12


def test_the_intervals_cover_the_true_score():
    truth = arena.evaluate("choo_choo", ["random", "greedy"], 200_000, seed=999, components="mini", **WISHES).agents[0]
    covered, settings = 0, {"regret": True, "luck": True, "components": "mini", **WISHES}
    for seed in range(100):
        found = arena.evaluate("choo_choo", ["random", "greedy"], 100, seed=seed, **settings).agents[0].luck_adjusted
        covered += found["low"] <= truth.score <= found["high"]
    assert 89 <= covered <= 99


def test_it_needs_far_fewer_games_and_changes_none():
    plain = arena.evaluate("wagon_dice", ["pretrained", "greedy"], 400).to_dict()
    adjusted = arena.evaluate("wagon_dice", ["pretrained", "greedy"], 400, luck=True).to_dict()
    assert width(plain["agents"][0]) ** 2 > 10 * width(adjusted["agents"][0]["luck_adjusted"]) ** 2
    assert sum(agent["luck_adjusted"]["score"] for agent in adjusted["agents"]) == pytest.approx(1)
    for agent in adjusted["agents"]:
        del agent["luck_adjusted"], agent["estimated_regret"]
    assert adjusted | {"notes": []} == plain | {"notes": []}


@pytest.mark.parametrize(("game", "options"), [("wagon_dice", {"num_players": 3}), ("choo_choo", WISHES)])
def test_estimated_regret_ranks_the_agents(game, options):
    results = arena.evaluate(game, ["random", "greedy", "pretrained"], 30, luck=True, **options)
    random, greedy, pretrained = (agent.estimated_regret for agent in results.agents)
    assert random["mean"] > max(greedy["mean"], pretrained["mean"]) and pretrained["mean"] < 0.1
    assert sum(random["by_kind"].values()) == pytest.approx(random["mean"])
    losses = [move["loss"] for move in random["worst_moves"]]
    assert len(losses) == 5 and losses == sorted(losses, reverse=True) and losses[0] <= 2


def test_a_forfeit_gives_away_the_seats_whole_share():
    cheat = agents.from_policy(lambda observations, masks: masks.argmin(axis=1))
    tested = arena.evaluate("wagon_dice", [cheat, "greedy"], 200, luck=True, num_players=4).agents[0]
    assert (
        tested.estimated_regret["by_kind"]["forfeit"]
        == tested.estimated_regret["mean"]
        == pytest.approx(1 / 3, abs=0.03)
    )


class Interrupted:
    """Plays its last legal action, until it has made `limit` moves."""

    def __init__(self, limit=None):
        self.limit, self.moves = limit, 0

    def choose(self, env):
        self.moves += 1
        if self.moves == self.limit:
            raise KeyboardInterrupt
        return env.legal_actions()[-1]


def test_resuming_gives_the_same_results(tmp_path, monkeypatch):
    monkeypatch.setattr("railgym.arena.tournament.tournament.identity", lambda entrant: entrant.version)
    whole, resumed, settings = Interrupted(), Interrupted(), {"luck": True, **WISHES}
    expected = arena.evaluate("choo_choo", [whole, "random"], 48, **settings)
    with pytest.raises(KeyboardInterrupt):
        arena.evaluate("choo_choo", [Interrupted(whole.moves * 3 // 4), "random"], 48, journal=tmp_path, **settings)
    arena.evaluate(
        "choo_choo", [Interrupted(), "random"], 48, journal=tmp_path, **WISHES
    )  # has a journal of its tested
    assert arena.evaluate("choo_choo", [resumed, "random"], 48, journal=tmp_path, **settings) == expected
    assert resumed.moves < whole.moves * 0.7


def test_workers_change_no_bit():
    one, two = (
        arena.evaluate("wagon_dice", ["pretrained", "greedy"], 72, luck=True, workers=count) for count in (1, 2)
    )
    assert one == two


def test_every_report_shows_it_and_only_the_display_is_clipped(tmp_path, capsys):
    paths = {kind: tmp_path / f"out.{kind}" for kind in ("json", "csv", "html")}
    flags = [text for kind, path in paths.items() for text in (f"--{kind}", str(path))]
    assert main(["wagon_dice", "random", "greedy", "--games", "20", "--luck", *flags]) == 0
    printed, data = capsys.readouterr().out, json.loads(paths["json"].read_text())
    for text in (printed, paths["html"].read_text()):
        assert all(words in text for words in ("luck-adjusted", "Estimated regret", "estimate, random, as"))
    assert str(arena.load_results(paths["json"])) in printed
    tested, row = data["agents"][0], next(csv.DictReader(paths["csv"].read_text().splitlines()))
    assert float(row["luck_adjusted_low"]) == tested["luck_adjusted"]["low"] < 0 and "0.0000 to" in printed
    assert float(row["estimated_regret"]) == tested["estimated_regret"]["mean"]


def test_other_tiles_are_refused_before_any_game():
    entrant = Interrupted()
    with pytest.raises(ValueError, match="only the standard tiles.*--regret"):
        arena.evaluate("wagon_dice", [entrant, "greedy"], luck=True, components="mini")
    assert entrant.moves == 0


def test_the_benchmark_keeps_its_lines_and_gains_more():
    settings = {"tasks": ["dice-4p"], "opponents": ["greedy"]}
    (line,) = arena.benchmark("pretrained", 40, **settings)["lines"]
    plain, adjusted, estimate = arena.benchmark("pretrained", 40, luck=True, **settings)["lines"]
    assert plain | {"runs": []} == line | {"runs": []}
    assert adjusted["measure"] == "luck-adjusted score against greedy" and adjusted["fair_share"] == 0.25
    assert estimate["measure"] == "estimated regret against greedy" and estimate["fair_share"] is None
    assert adjusted["mean"]["mean"] == plain["runs"][0]["luck_adjusted"]["score"]


def test_the_benchmark_starts_a_costly_solve_only_when_asked(monkeypatch):
    class Solving(Exception):
        pass

    def solve(*arguments):
        raise Solving

    monkeypatch.setattr("railgym.arena.benchmarking.benchmark.is_costly_to_solve", lambda game: True)
    monkeypatch.setattr(solver(agents.tasks()["dice-2p"].rules()), "q_values", solve)
    results = arena.benchmark("greedy", 2, tasks=["dice-2p"], opponents=["random"])
    assert [line["measure"] for line in results["lines"]] == ["score against random"] and "--regret" in str(results)
    for agent, opponent in (("optimal", "random"), ("random", "optimal")):
        with pytest.raises(ValueError, match="--regret"):
            arena.benchmark(agent, 2, tasks=["dice-2p"], opponents=[opponent])
    with pytest.raises(Solving):  # in this process: a worker would not have the patch
        arena.benchmark("greedy", 2, tasks=["dice-2p"], opponents=["random"], regret=True, workers=2)
