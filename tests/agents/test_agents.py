"""The baselines, and loading agents by name."""

import functools
import json
import shutil

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, LOPSIDED_DICE, advance, choo_at, legal, python, rule_sets, seeds, started

from railgym import agents, arena, envs


def turn_values(game, position, **options):
    """Each action's expected change in the mover's margin (points, in Wagon Dice) this turn, from `outcomes`."""
    env, mover = envs.make(game, **options), position["player"]

    def standing(scores):
        return scores[mover] - (game == "choo_choo") * (sum(scores) - scores[mover]) / (len(scores) - 1)

    @functools.cache
    def values(key):
        env.reset(options={"position": json.loads(key)})
        futures = {action: env.outcomes(action) for action in legal(env)}
        return {action: sum(p * worth(json.dumps(after)) for p, after in future) for action, future in futures.items()}

    @functools.cache
    def worth(key):
        if json.loads(key)["player"] == mover:
            return max(values(key).values())
        env.reset(options={"position": json.loads(key)})
        return standing(env.scores()) - start

    env.reset(options={"position": position})
    start = standing(env.scores())
    return values(json.dumps(position))


@hypothesis.settings(max_examples=16)
@given(rule_sets.filter(lambda rule_set: "components" not in rule_set[1]), seeds, st.integers(0, 20))
def test_greedy_values_are_exact(rule_set, seed, steps):
    game, options = rule_set
    env = started(game, seed, **options)
    advance(env, seed, steps)
    while env.position().get("rolls", 2) < 2:
        env.step(0)
    expected, greedy = turn_values(game, env.position(), **options), agents.load("greedy", seed=seed)
    assert greedy.action_values(env) == pytest.approx(expected, abs=1e-6)
    assert expected[greedy.choose(env)] == pytest.approx(max(expected.values()))


@pytest.mark.slow
def test_greedy_looks_over_two_rolls_with_lopsided_tiles():
    options = {"components": LOPSIDED_DICE, "letters": "next", "letter_bonus": 3}
    position = {"player": 0, "turn": 2, "rolls": 1, "dice": [0, 1, 5, 3], "trains": [[1], [4]]}
    env = started("wagon_dice", position=position, **options)
    assert agents.load("greedy").action_values(env) == pytest.approx(turn_values("wagon_dice", position, **options))


@pytest.mark.parametrize(
    ("dice", "trains", "roll", "take", "chosen"),
    [
        ([5, 5, 5, 3], [[15, 21, 23, 22], [5, 3, 9, 27, 4]], 7, 26, 7),  # the roll may win a 4, or nothing
        ([0, 4, 5, 4], [[], [29]], 14, 43, 43),  # the roll can change nothing
    ],
)
def test_between_equal_points_greedy_rolls_only_for_a_longer_tile(dice, trains, roll, take, chosen):
    position = {"player": 0, "turn": 10, "rolls": 2, "dice": dice, "trains": trains}
    values, env = turn_values("wagon_dice", position), started("wagon_dice", position=position)
    assert values[roll] == pytest.approx(values[take], abs=1e-12)
    assert {agents.load("greedy", seed=seed).choose(env) for seed in range(10)} == {chosen}


def test_greedy_gives_passengers_where_they_hurt_least():
    position = choo_at(heights=[4, 6, 6, 6], carrying=19, stations=[[], [5], [], []])
    for players, choices in ((2, {9, 10}), (3, {10}), (4, {9, 10})):
        env = started("choo_choo", position=position, num_players=players)
        assert {agents.load("greedy", seed=seed).choose(env) for seed in range(30)} == choices


def test_greedy_games_take_the_known_number_of_turns():
    assert arena.evaluate("wagon_dice", ["greedy", "greedy"], games=1000)["mean_turns"] == pytest.approx(41, abs=1)


def test_random_is_uniform_and_seeded():
    env = started("choo_choo", mode="wishes")
    first, second = agents.load("random", seed=0), agents.load("random", seed=0)
    choices = [first.choose(env) for _ in range(800)]
    assert choices == [second.choose(env) for _ in range(800)] and type(choices[0]) is int
    assert np.bincount(choices)[4:] == pytest.approx([200] * 4, abs=45)


def test_a_policy_gets_batches():
    sizes = []

    def first_legal(observations, masks):
        sizes.append(len(observations))
        return masks.argmax(axis=1)

    assert agents.from_policy(first_legal).choose(started("choo_choo", mode="wishes")) == 4
    arena.evaluate("choo_choo", [agents.from_policy(first_legal), "random"], games=400, mode="wishes")
    assert max(sizes) > 5
    with pytest.raises(ValueError, match="shape"):
        agents.from_policy(lambda observations, masks: observations).choose(started("choo_choo"))


def test_factories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "class Bot:\n def __init__(self, seed): self.seed = seed\n def choose(self, env): ..."
    )
    assert agents.load("mine.py:Bot", seed=3).seed == agents.load("mine:Bot", seed=3).seed == 3
    for name, message in [
        ("mine.py:bot", "no function"),
        ("absent:Bot", "No module"),
        ("gredy", "did you mean 'greedy'"),
    ]:
        with pytest.raises(ValueError, match=message):
            agents.load(name)


@pytest.mark.parametrize("helper", ["helper.py", "helper/__init__.py", "helper/part.py"])
def test_scripts_get_their_own_neighbours_of_the_same_name(tmp_path, helper):
    name = helper.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    script = f"""
import {name} as first
class Bot:
    def __init__(self, seed):
        import {name} as again
        self.owners = [first.OWNER, again.OWNER]
    def choose(self, env): ..."""
    for owner in "ab":
        (tmp_path / owner / helper).parent.mkdir(parents=True)
        (tmp_path / owner / helper).write_text(f"OWNER = {owner!r}")
        (tmp_path / owner / "agent.py").write_text(script)
    loaded = [agents.load(f"{tmp_path / owner / 'agent.py'}:Bot").owners for owner in "aba"]
    assert loaded == [["a", "a"], ["b", "b"], ["a", "a"]]


def test_a_stored_agent_plays_without_torch_or_pickle(trained):
    code = f"""
import pickle, sys
from railgym import agents, envs
env = envs.make("choo_choo", mode="wishes"); env.reset(seed=0); env.last()
real, pickle.load, pickle.loads = (pickle.load, pickle.loads), None, None
agent = agents.load({str(trained)!r})
pickle.load, pickle.loads = real  # Numba's own cache needs them
print(agent.choose(env), "torch" in sys.modules)"""
    assert python("-c", code).stdout.split() == [
        str(agents.load(trained).choose(started("choo_choo", mode="wishes"))),
        "False",
    ]


def test_an_agent_for_other_rules_is_refused(trained):
    agent = agents.load(trained)
    with pytest.raises(ValueError, match="trained for choo_choo"):
        agent.choose(started("wagon_dice"))
    with pytest.raises(ValueError, match="other tiles"):
        envs.make_single("choo_choo", opponents=agent, components="mini")
    assert agent.choose(started("choo_choo", mode="switcher", num_players=4)) in (1, 2, 3)


@pytest.mark.parametrize(("pattern", "message"), [("*.f32", "cut off"), ("manifest.json", "not valid JSON")])
def test_a_cut_off_agent_is_refused(trained, tmp_path, pattern, message):
    path = next(shutil.copytree(trained, tmp_path / "run").glob(pattern))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match=message):
        agents.load(tmp_path / "run")


@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
def test_stored_samples_make_the_recorded_choices(game):
    agent = agents.load(DATA / f"agent-v1-{game}")
    recorded = json.loads((DATA / f"agent-v1-{game}" / "choices.json").read_text())
    env = started(game, **recorded["options"])
    for action in recorded["actions"]:
        assert agent.choose(env) == action
        env.step(action)
