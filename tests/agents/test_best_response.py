"""The odds of what agents play, and the best response to them."""

import pickle

import numpy as np
import pytest
from support import DATA, advance, choo_endgame, dice_endgame, random_actions, started

from railgym import agents, arena, envs

MINI = {"mode": "wishes", "components": "mini"}
FEW_DICE = [{"colour": 0, "length": 2}, {"colour": 0, "length": 3}, {"colour": 1, "length": 2}]


def midgames(game, count, steps, **options):
    batch, generator = envs.make_batch(game, count, seed=0, autoreset=False, **options), np.random.default_rng(0)
    for _ in range(steps):
        batch.step(random_actions(batch.observe()[1], generator))
    return batch


@pytest.mark.parametrize(
    ("name", "settings", "game", "options"),
    [
        ("random", {}, "wagon_dice", {}),
        ("greedy", {}, "wagon_dice", {}),
        ("greedy", {}, "choo_choo", {"mode": "wishes", "num_players": 3}),
        ("optimal", {}, "choo_choo", MINI),
        ("pretrained", {}, "choo_choo", {"mode": "switcher"}),
        ("planner", {}, "wagon_dice", {"letters": "next"}),
        ("search", {"nodes": 50}, "choo_choo", {"mode": "wishes", "face_down": True}),
        (DATA / "dqn-run-v1", {}, "choo_choo", MINI),
    ],
)
def test_the_odds_are_those_of_what_it_plays(name, settings, game, options):
    agent, batch = agents.load(name, seed=0, **settings), midgames(game, 6, 1, **options)
    odds = agent.choice_probabilities(batch)
    copies = envs.make_batch(game, 6 * 600, seed=0, **options)
    copies.set_positions(batch.get_positions()[np.arange(6).repeat(600)])
    counted = np.eye(batch.num_actions)[agent.choose(copies)].reshape(6, 600, -1).mean(axis=1)
    assert counted == pytest.approx(odds, abs=0.12) and odds.sum(axis=1) == pytest.approx(1)
    assert name == "search" or not counted[odds == 0].any()
    assert agent.choice_probabilities(started(game, position=batch.position(0), **options)) == pytest.approx(odds[0])


def test_ties_are_shared_and_an_ended_game_has_zeros():
    batch = midgames("choo_choo", 50, 0, **MINI)
    assert {0.0, 0.5, 1.0} <= set(agents.load("greedy").choice_probabilities(batch).ravel())
    assert not agents.load("greedy").choice_probabilities(midgames("choo_choo", 2, 20, **MINI)).any()


@pytest.mark.parametrize(
    ("game", "options"),
    [("choo_choo", MINI), ("choo_choo", MINI | {"mode": "switcher"}), ("wagon_dice", {"components": FEW_DICE})],
)
def test_against_optimal_it_has_the_values_of_optimal(game, options):
    batch = midgames(game, 30, 5, **options)
    values = agents.best_response("optimal").action_values(batch)
    assert values == pytest.approx(agents.load("optimal").action_values(batch), abs=1e-6)


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("choo_choo", {"mode": "wishes", "components": "small", "num_players": 3}),
        pytest.param(
            "choo_choo",
            {"mode": "switcher", "components": "small", "face_down": True, "idle_limit": 2},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "wagon_dice",
            {"components": [*FEW_DICE[::2], {"colour": 2, "length": 4}], "num_players": 3},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_it_scores_its_stated_value(game, options):
    stated = arena.exploitability(game, "greedy", **options)["ceiling"]
    own = arena.evaluate(game, [agents.best_response("greedy", seed=0), "greedy"], 12_000, **options).agents[0]
    assert own.score == pytest.approx(stated, abs=0.012) and own.low > 1 / options.get("num_players", 2)


def test_without_an_idle_limit_it_wins_a_won_game_and_stalls_a_lost_one():
    """The rival always flips switch 0. The last tile, on platform 1, is worth 4 to whoever takes it."""
    rival = agents.from_policy(lambda observations, masks: masks.argmax(axis=1))
    options, responder = {"mode": "switcher", "idle_limit": None}, agents.best_response(rival, seed=0)
    outcomes = set()
    for stacks in ([[], [23], [], []], [[], [1], [], []], [[], [15], [], []]):
        for player in (0, 1):
            position = choo_endgame(stacks, player=player)
            env = started("choo_choo", position=position, max_turns=5000, **options)
            stated = max(responder.action_values(env).values())
            for _ in range(60):
                if not env.terminations["player_0"]:
                    env.step((responder if env.position()["player"] == player else rival).choose(env))
            lead = env.scores()[player] - env.scores()[1 - player]
            assert stated == pytest.approx(np.sign(lead) if env.terminations["player_0"] else 0)
            outcomes.add((round(stated), env.terminations["player_0"]))
    assert {(1, True), (0, False)} <= outcomes


def test_it_plays_an_endgame_of_the_standard_tiles_for_six_players():
    env = started("wagon_dice", position=dice_endgame([0, 9], [0, 0, 1, 1], players=6), num_players=6)
    responder = agents.best_response("pretrained", seed=0)
    values = responder.action_values(env)
    assert list(values) == env.legal_actions() and values[responder.choose(env)] == pytest.approx(max(values.values()))
    assert pickle.loads(pickle.dumps(responder)).action_values(env) == pytest.approx(values)


def test_it_keeps_what_it_has_solved():
    asked = []

    def policy(observations, masks):
        asked.append(len(masks))
        return masks.argmax(axis=1)

    env, responder = started("choo_choo", **MINI), agents.best_response(agents.from_policy(policy))
    responder.choose(env)
    assert sum(asked) > 100
    asked.clear()
    responder.choose(env)
    assert sum(asked) == 2  # only about the position itself, twice


def test_a_game_that_is_too_large_is_refused_with_an_endgame_that_fits():
    responder, env = agents.best_response("greedy", max_positions=20_000), started("choo_choo", mode="wishes")
    with pytest.raises(ValueError, match=r"limit of 20,000 positions; an endgame of (\d+) tiles") as refusal:
        responder.choose(env)
    tiles = int(str(refusal.value).split("endgame=")[1].split(")")[0])
    advance(env, 0, 1)
    while sum(env.position()["heights"]) > tiles:
        advance(env, 0, 1)
    assert tiles >= 5 and responder.choose(env) in env.legal_actions()
    with pytest.raises(ValueError, match="would fit"):
        arena.evaluate("choo_choo", [responder, "greedy"], mode="wishes")


@pytest.mark.slow
def test_in_mini_wagon_dice_it_scores_at_least_what_optimal_scores():
    entrants = [agents.best_response("greedy", seed=0), "optimal"]
    responder, optimal = (
        arena.evaluate("wagon_dice", [own, "greedy"], 20_000, components="mini", regret=True, luck=True).agents[0]
        for own in entrants
    )
    ceiling = arena.exploitability("wagon_dice", "greedy", components="mini")["ceiling"]
    assert ceiling > optimal.luck_adjusted["low"] and responder.luck_adjusted["high"] > optimal.luck_adjusted["low"]
    assert responder.luck_adjusted["score"] == pytest.approx(ceiling, abs=0.002)
