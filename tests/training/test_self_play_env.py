"""The public games of self-play: their choices, rewards, encoding, branches and counts."""

import ast
import importlib
import re

import numpy as np
import pytest
import torch
from support import ROOT, random_actions
from torch import nn

from railgym import agents, arena, envs
from railgym.train import train
from railgym.training import AfterstateEnv, SelfPlayEnv

RULES = [
    ("wagon_dice", {"components": "mini", "num_players": 3}),
    ("choo_choo", {"mode": "switcher", "components": "mini"}),
    ("choo_choo", {"mode": "die", "num_players": 4, "face_down": True}),
]


def play(games, steps, seed=0):
    generator = np.random.default_rng(seed)
    for _ in range(steps):
        seen = games.observe()
        yield seen, games.step(random_actions(seen[1], generator))


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize(("game", "options"), RULES)
def test_every_step_is_a_real_choice_and_the_winner_is_paid(game, options, encoded):
    games, ended = SelfPlayEnv(game, 16, seed=0, encoded=encoded, **options), 0
    for (features, masks, _), (rewards, terminated, _) in play(games, 150):
        assert features.shape == (16, games.num_features) and masks.shape == (16, games.num_actions)
        assert masks.sum(axis=1).min() > 1 and not rewards[~terminated].any()
        scores = games.scores(final=True)[terminated]
        winners = scores == scores.max(axis=1, keepdims=True)
        shares = (rewards[terminated] * (games.num_players - 1) + 1) / games.num_players
        assert shares == pytest.approx(winners / winners.sum(axis=1, keepdims=True), abs=1e-6)
        ended += terminated.sum()
    assert ended > 5 and games.steps == games.simulator_calls == 16 * 150


def test_the_reward_is_that_of_the_rules_unless_it_is_given():
    rules = {"mode": "wishes", "components": "mini", "seed": 0}
    by_rules = SelfPlayEnv("choo_choo", 8, reward="points", **rules)
    given = SelfPlayEnv("choo_choo", 8, rewards={"points": 2}, **rules)
    once, twice = (sum(rewards for _, (rewards, _, _) in play(games, 3)) for games in (by_rules, given))
    assert once.tolist() == by_rules.scores().tolist() == (twice / 2).tolist() and once.any()


@pytest.mark.parametrize("is_plain_stack", [True, False])
@pytest.mark.parametrize(("game", "options"), RULES)
def test_an_encoded_module_plays_as_it_did_in_training(game, options, is_plain_stack, tmp_path):
    encoded, plain = (SelfPlayEnv(game, 32, seed=1, encoded=own, **options) for own in (True, False))
    torch.manual_seed(0)
    middle = nn.ReLU() if is_plain_stack else nn.GELU()
    module = nn.Sequential(nn.Linear(encoded.num_features, 16), middle, nn.Linear(16, encoded.num_actions))
    agent = agents.from_torch(module, game, encoded=True, **options)
    if is_plain_stack:
        agents.save(agent, tmp_path)
        agent = agents.load(tmp_path)
    for _ in range(12):
        features, masks, _ = encoded.observe()
        encoded.step(np.where(masks, module(torch.tensor(features)).detach().numpy(), -np.inf).argmax(axis=1))
        plain.step(agent.choose(plain.batch))
        assert np.array_equal(encoded.batch.state(), plain.batch.state())


def test_a_branch_has_other_dice_and_makes_only_simulator_calls():
    games, twin = (SelfPlayEnv("wagon_dice", 8, seed=0, components="mini") for _ in range(2))
    branch, actions = games.branch(3), games.observe()[1].argmax(axis=1)
    assert np.array_equal(branch.observe()[0], np.tile(games.observe()[0], (3, 1)))
    branch.step(np.tile(actions, 3), active=np.arange(24) < 16)
    after = branch.observe()[0].reshape(3, 8, -1)
    assert not np.array_equal(after[0], after[1]) and np.array_equal(after[2], games.observe()[0])
    assert (games.steps, games.simulator_calls) == (0, 16)
    ended = sum(terminated.astype(int) for _, (_, terminated, _) in play(branch, 400))
    assert ended.tolist() == [1] * 24 and games.steps == 0
    assert np.array_equal(games.step(actions)[0], twin.step(actions)[0])
    assert np.array_equal(games.observe()[0], twin.observe()[0])


def test_an_opponents_moves_are_no_steps():
    alone, against = (SelfPlayEnv("choo_choo", 64, seed=0, opponents=own, mode="wishes") for own in ([], ["greedy"]))
    games = [sum(terminated.sum() for _, (_, terminated, _) in play(own, 200)) for own in (alone, against)]
    assert alone.steps == against.steps and games[1] == pytest.approx(2 * games[0], rel=0.15)


@pytest.mark.parametrize("encoded", [False, True])
def test_bad_input_is_refused_and_changes_nothing(encoded):
    games = SelfPlayEnv("wagon_dice", 4, seed=0, encoded=encoded)
    features, masks, _ = games.observe()
    for actions in (masks.argmin(axis=1), np.zeros(3, int), np.zeros(4), np.full(4, 999)):
        with pytest.raises(ValueError, match=r"action"):
            games.step(actions)
    assert games.steps == 0 and np.array_equal(games.observe()[0], features)
    with pytest.raises(ValueError, match="wins"):
        SelfPlayEnv("wagon_dice", 4, rewards={"wins": 1})


def test_afterstates_are_planned_and_counted():
    games = AfterstateEnv("choo_choo", 4, seed=0, mode="wishes")
    layers = [(np.zeros((games.num_outputs, games.num_features), np.float32), np.zeros(games.num_outputs, np.float32))]
    assert games.step(layers).sum(axis=1) == pytest.approx(1) and games.simulator_calls > 4
    assert arena.evaluate("choo_choo", [games.planner(layers), "random"], 60, mode="wishes").agents[0].low > 0.7
    with pytest.raises(ValueError, match="the batch plays"):
        games.action_values(layers, envs.make_batch("choo_choo", 2, mode="die"))


class Claimer:
    """It claims one step an update, and makes ten in each of its own games, if it has any."""

    def __init__(self, *, game, options, seed, settings, device):
        self.games = SelfPlayEnv(game, 10, seed=seed, **options) if settings["plays"] else None

    def update(self, fraction_done):
        if self.games:
            actions = self.games.observe()[1].argmax(axis=1)
            self.games.branch().step(actions)
            self.games.step(actions)
        return {"steps": 1}

    def agent(self):
        return agents.from_torch(nn.Linear(126, 46), "wagon_dice", num_players=4)

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def test_steps_are_counted_and_not_claimed(tmp_path):
    asked = {"task": "dice-4p", "algorithm": Claimer, "steps": 25}
    counted = train(out=tmp_path / "a", settings={"plays": True, "evaluations": 1, "eval_games": 2}, **asked)
    claimed = train(out=tmp_path / "b", settings={"plays": False, "evaluations": 1, "eval_games": 2}, **asked)
    assert (counted["steps"], counted["simulator_calls"], counted["counts_itself"]) == (30, 60, False)
    assert (claimed["steps"], claimed["counts_itself"]) == (25, True)
    report = str(arena.benchmark(tmp_path, 2, opponents=["random"]))
    assert report.count("0.0*") == 1 and "Steps were counted differently" in report


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "value"])
def test_our_learners_are_counted_too(algorithm, tmp_path):
    settings = {"evaluations": 0, "num_envs": 32}
    progress = train(task="wishes-2p", algorithm=algorithm, steps=1024, out=tmp_path, settings=settings)
    assert progress["steps"] == 1024 <= progress["simulator_calls"] and not progress["counts_itself"]


LEARNERS = [*sorted((ROOT / "training" / "algorithms").glob("[a-z]*.py")), ROOT / "examples/a2c.py"]


@pytest.mark.parametrize("path", [*LEARNERS, ROOT / "examples/alphazero.py"], ids=lambda path: path.name)
def test_a_learner_uses_only_public_names(path):
    """A learner may be split over several files, each of which is checked here."""
    api, nodes = (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), list(ast.walk(ast.parse(path.read_bytes())))
    assert not [ast.unparse(node) for node in nodes if isinstance(node, ast.Import) and "railgym" in ast.unparse(node)]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("railgym")]
    for module, name in [(node.module, alias.name) for node in imports for alias in node.names]:
        if module == "railgym":
            assert name in ("agents", "arena", "envs", "training")
        elif not module.startswith("railgym.training.algorithms."):
            assert re.search(rf"(?m)^\| `{module}` \|.*`{name}`", api) and hasattr(
                importlib.import_module(module), name
            )
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    defined |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    assert imports and not {node.attr for node in attributes if node.attr.startswith("_")} - defined - {
        "__init__",
        "__post_init__",
    }
