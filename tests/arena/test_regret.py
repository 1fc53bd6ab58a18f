"""Regret, and the score that it implies."""

import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import configure
from support import started

from railgym import agents, arena, envs
from railgym.evaluate import main


@pytest.mark.parametrize("agent", ["greedy", "random"])
@pytest.mark.parametrize(("game", "options"), [("wagon_dice", {}), ("choo_choo", {"mode": "switcher"})])
def test_the_implied_score_agrees_with_counting(game, options, agent):
    tested = arena.evaluate(game, [agent, "optimal"], 10_000, regret=True, components="mini", **options).agents[0]
    implied = tested.regret["score"]
    assert implied["low"] < tested.high and tested.low < implied["high"] and implied["high"] - implied["low"] < 0.03
    assert implied["mean"] == pytest.approx(0.5 - tested.regret["mean"] / 2)
    assert sum(tested.regret["by_kind"].values()) == pytest.approx(tested.regret["mean"])
    first, second, _ = tested.regret["by_kind"].values()
    assert first > 0 and (second > 0) == (game == "wagon_dice" or agent == "random")


def test_a_forfeit_gives_away_the_positions_value_plus_one():
    cheat = agents.from_policy(lambda observations, masks: masks.argmin(axis=1))
    tested = arena.evaluate(
        "choo_choo", [cheat, "optimal"], 4000, regret=True, components="mini", mode="wishes"
    ).agents[0]
    assert tested.score == 0 and tested.regret["by_kind"]["forfeit"] == tested.regret["mean"] == pytest.approx(
        1, abs=0.03
    )


def test_no_score_from_other_opponents_or_truncated_games():
    tested = arena.evaluate("wagon_dice", ["random", "greedy"], 20, regret=True, components="mini").agents[0]
    assert tested.regret["mean"] > 0 and tested.regret["score"] is None
    results = arena.evaluate("wagon_dice", ["random", "optimal"], 20, regret=True, components="mini", max_turns=8)
    assert results.agents[0].regret["score"] is None and "truncated games against optimal void it" in str(results)


def test_the_worst_moves_can_be_looked_up():
    moves = (
        arena.evaluate("wagon_dice", ["greedy", "optimal"], 3000, regret=True, components="mini")
        .agents[0]
        .regret["worst_moves"]
    )
    assert len(moves) == 5 and moves == sorted(moves, key=lambda move: -move["loss"])
    for move in moves:
        values = agents.load("optimal").action_values(
            started("wagon_dice", position=move["position"], components="mini")
        )
        assert (
            values[move["better_action"]]
            == max(values.values())
            == pytest.approx(values[move["action"]] + move["loss"])
        )


def test_the_command_shows_kinds_and_moves(capsys):
    assert main(["wagon_dice", "greedy", "optimal", "--regret", "--components", "mini", "--games", "100"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("keep", "tile", "score against optimal", "Better:", "pool"))


def test_the_callback_logs_any_models_distance(tmp_path):
    vec = envs.make_vec("choo_choo", 64, seed=0, components="mini", mode="wishes", opponents=agents.load("greedy"))
    model, callback = (
        MaskablePPO("MlpPolicy", vec, n_steps=16, batch_size=256, learning_rate=3e-3, seed=0),
        arena.RegretCallback(every=500),
    )
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(12_000, callback=callback)
    assert callback.history[-1]["score_against_optimal"] > callback.history[0]["score_against_optimal"] + 0.05
    assert (
        callback.history[-1]["steps"] == model.num_timesteps
        and "eval/regret" in (tmp_path / "progress.csv").read_text()
    )


@pytest.mark.parametrize(("games", "is_told"), [(100, True), (1000, False)])
def test_the_report_says_when_the_interval_is_too_narrow(games, is_told):
    results = arena.evaluate("choo_choo", ["greedy", "optimal"], games, regret=True, components="mini", mode="wishes")
    assert ("too narrow" in str(results)) == is_told
