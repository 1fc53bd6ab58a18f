"""The `value` learner."""

import json
import signal

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from support import LARGEST_CHOO, LARGEST_DICE, LOPSIDED_CHOO, LOPSIDED_DICE, legal, random_steps, started

from railgym import agents, arena, envs
from railgym.train import train
from railgym.training import AfterstateEnv

SMALL = {"num_envs": 32, "layers": [16], "policy_layers": [16], "policy_updates": 1, "evaluations": 0}


@pytest.mark.parametrize(
    ("steps", "planner_gain", "policy_gain"), [(80_000, 3, 1.5), pytest.param(250_000, 20, 3, marks=pytest.mark.slow)]
)
def test_the_planner_and_the_policy_come_near_perfect_play(tmp_path, steps, planner_gain, policy_gain):
    """A gain is how many times smaller than greedy's the regret must be."""
    settings = {"evaluations": 0, "layers": [64, 64], "policy_layers": [64, 64], "value_updates": 3}
    train(
        "choo_choo", mode="wishes", components="mini", algorithm="value", steps=steps, out=tmp_path, settings=settings
    )
    regrets = [
        arena.evaluate("choo_choo", [agent, "optimal"], 600, regret=True, mode="wishes", components="mini")
        .agents[0]
        .regret["mean"]
        for agent in (tmp_path / "planner", tmp_path, "greedy")
    ]
    assert regrets[0] < regrets[2] / planner_gain and regrets[1] < regrets[2] / policy_gain


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("choo_choo", {"num_players": 4, "face_down": True}),
        ("choo_choo", {"mode": "switcher", "components": LARGEST_CHOO, "idle_limit": None, "face_down": True}),
        ("choo_choo", {"mode": "wishes", "components": LOPSIDED_CHOO, "num_players": 3, "max_turns": 5}),
        ("wagon_dice", {"num_players": 6, "letters": "ascending", "end_when_decided": True}),
        ("wagon_dice", {"components": LOPSIDED_DICE, "letters": "next", "letter_bonus": 100}),
        ("wagon_dice", {"components": LARGEST_DICE, "num_players": 5}),
    ],
)
def test_any_rules_leave_an_sb3_policy_and_a_planner(tmp_path, game, options):
    assert train(game, algorithm="value", steps=1500, out=tmp_path, settings=SMALL, **options)["simulator_calls"] > 0
    policy, planner = agents.load(tmp_path), agents.load(tmp_path / "planner")
    model, env = MaskablePPO.load(tmp_path / "model.zip"), started(game, **options)
    for _ in random_steps(env, 0, 60):
        seen = env.observe(env.agent_selection)
        action = int(model.predict(seen["observation"], action_masks=seen["action_mask"], deterministic=True)[0])
        values = policy.action_values(env)
        assert values[action] == pytest.approx(max(values.values()), abs=1e-5)
        assert planner.choose(env) in legal(env) and np.abs(planner.seat_values(env)).max() <= 1 + 1e-6


def test_it_repeats_by_seed_and_resumes(tmp_path):
    def interrupt_once(agent):
        if not (tmp_path / "c" / "checkpoints").exists():
            signal.raise_signal(signal.SIGINT)
        return 0

    asked = {"task": "dice-4p", "algorithm": "value", "steps": 2000, "settings": SMALL | {"evaluations": 2}}
    for name in "ab":
        train(out=tmp_path / name, evaluator=lambda agent: 0, **asked)
    a, b = (json.loads((tmp_path / name / "planner" / "manifest.json").read_text())["sha256"] for name in "ab")
    assert a == b
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "c", evaluator=interrupt_once, **asked)
    progress = train(out=tmp_path / "c", resume=True, evaluator=lambda agent: 0)
    assert (progress["finished"], progress["starts"], len(progress["curve"])) == (True, 2, 2)
    agents.save(agents.load(tmp_path / "c" / "planner"), tmp_path / "copy")
    assert arena.evaluate("wagon_dice", [tmp_path / "copy", "greedy"], 4)["options"]["num_players"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reward": "points"}, "'win' reward"),
        ({"opponents": "greedy"}, "opponents"),
        ({"policy": "MlpPolicy"}, "policy"),
    ],
)
def test_what_it_cannot_use_is_refused(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        train("wagon_dice", algorithm="value", steps=1, out=tmp_path, settings=SMALL, **arguments)


@pytest.mark.parametrize(("options", "chosen_by"), [({}, "pretrained_v1"), ({"components": "mini"}, "greedy")])
def test_on_a_choo_choo_task_the_best_checkpoint_is_the_best_against_pretrained(tmp_path, options, chosen_by):
    settings = SMALL | {"evaluations": 3, "eval_games": 200}
    progress = train(task="wishes-2p", algorithm="value", steps=4500, out=tmp_path, settings=settings, **options)
    scores = [point[chosen_by] for point in progress["curve"]]
    assert [point["score"] for point in progress["curve"]] == scores and progress["best"]["score"] == max(scores)


def test_it_learns_wagon_dice(tmp_path):
    """The planner plays well even before it learns, so its values are compared with the exact ones."""
    settings = {"evaluations": 0, "num_envs": 64, "layers": [32], "policy_layers": [64], "value_updates": 3}
    batch, errors = envs.make_batch("wagon_dice", 200, seed=0, components="mini"), []
    for _ in range(12):
        batch.step(agents.load("greedy", seed=0).choose(batch))
    exact = agents.load("optimal").action_values(batch).max(axis=1)
    for steps in (1, 40_000):
        out = tmp_path / str(steps)
        train("wagon_dice", components="mini", algorithm="value", steps=steps, out=out, settings=settings)
        errors.append(np.abs(agents.load(out / "planner").action_values(batch).max(axis=1) - exact).mean())
    assert errors[1] < errors[0] / 2
    policy = arena.evaluate("wagon_dice", [out, "optimal"], 400, regret=True).agents[0]
    assert policy.regret["high"] < 0.3  # random play loses about 1


def test_without_tastes_a_mover_values_only_the_win():
    rules = {"mode": "switcher", "num_players": 3, "components": "small"}
    batch, gaps = envs.make_batch("choo_choo", 50, seed=0, **rules), []
    for tastes in (0.0, 1.0):
        games = AfterstateEnv("choo_choo", 1, temperature=0.03, tastes=tastes, **rules)
        # By this network the mover after next always wins, whatever is played now.
        layers = [(np.zeros((games.num_outputs, games.num_features), "f"), np.array([0, 100, 0, 0], "f"))]
        values = games.action_values(layers, batch)
        gaps.append(np.abs(values[np.isfinite(values)] + 0.5).max())
    assert gaps[0] < 1e-6 and gaps[1] > 0.03


def test_a_stored_planner_has_the_tastes_that_it_learned_with(tmp_path):
    rules = {"mode": "switcher", "num_players": 3, "components": "small"}
    batch, gaps = envs.make_batch("choo_choo", 50, seed=0, **rules), []
    for tastes in (0.0, 1.0):
        games = AfterstateEnv("choo_choo", 1, temperature=0.03, tastes=tastes, **rules)
        layers = [(np.zeros((games.num_outputs, games.num_features), "f"), np.array([0, 100, 0, 0], "f"))]
        agents.save(games.planner(layers), tmp_path / str(tastes))
        odds = agents.load(tmp_path / str(tastes)).choice_probabilities(batch)
        gaps.append(np.abs(odds[odds > 0] - 1 / 3).max())  # by this network, all three flips are as good
    assert gaps[0] < 1e-6 and gaps[1] > 0.03


def test_results_tell_apart_planners_that_differ_only_in_their_tastes():
    rules, planners = {"mode": "switcher", "num_players": 3, "components": "small"}, []
    for tastes in (0.0, 1.0):
        games = AfterstateEnv("choo_choo", 1, temperature=0.03, tastes=tastes, **rules)
        planners.append(games.planner([(np.zeros((games.num_outputs, games.num_features), "f"), np.zeros(4, "f"))]))
    first, second = arena.evaluate("choo_choo", planners, 6, seed=0, **rules)["agents"]
    assert first["agent"] != second["agent"]


def test_sharpen_changes_how_the_policy_plays_and_not_what_it_learns(tmp_path):
    batch, odds = envs.make_batch("choo_choo", 20, seed=0, **agents.tasks("ladder-v1")["switcher-small-3p"].options), []
    for sharpen in (1.0, 2.0):
        out, settings = tmp_path / str(sharpen), SMALL | {"sharpen": sharpen, "tastes": 0.0}
        train(task="switcher-small-3p", algorithm="value", steps=2000, seed=0, out=out, settings=settings)
        odds.append(agents.load(out).choice_probabilities(batch))
    assert odds[1] == pytest.approx(odds[0] ** 2 / (odds[0] ** 2).sum(axis=1, keepdims=True), abs=1e-5)
    assert np.abs(odds[1] - odds[0]).max() > 1e-3
