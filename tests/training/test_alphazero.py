"""The AlphaZero example is a learner like any other."""

import runpy

import pytest
import torch
from support import ROOT

from railgym import agents, arena
from railgym.train import train

EXAMPLE = ROOT / "examples" / "alphazero.py"
ALGORITHM = f"{EXAMPLE}:AlphaZero"
SMALL = {"games": 16, "moves": 8, "simulations": 4, "width": 16}


def learner(seed=0):
    kind = runpy.run_path(EXAMPLE)["AlphaZero"]
    options = {"mode": "wishes", "num_players": 3}
    return kind(game="choo_choo", options=options, seed=seed, settings=kind.defaults | SMALL, device="cpu")


def same_weights(first, second):
    weights = (each.state_dict()["network"].values() for each in (first, second))
    return all(torch.equal(a, b) for a, b in zip(*weights))


@pytest.mark.parametrize(("game", "players"), [("choo_choo", 2), ("wagon_dice", 3), ("choo_choo", 4)])
def test_a_run_plays_without_pickle(game, players, tmp_path):
    out, settings = tmp_path / "run", SMALL | {"evaluations": 1, "eval_games": 12}
    progress = train(game, algorithm=ALGORITHM, steps=256, seed=0, settings=settings, out=out, num_players=players)
    assert progress["steps"] == 256
    results = arena.evaluate(game, [agents.load(out), "random"], games=12, num_players=players, on_illegal="raise")
    assert results["steps"] > 0


@pytest.mark.parametrize(
    ("task", "steps", "opponent", "floor"),
    [
        ("wishes-2p", 20_000, "random", 0.8),
        pytest.param("wishes-3p", 80_000, "greedy", 1 / 3, marks=pytest.mark.slow),
        pytest.param("wishes-2p", 80_000, "greedy", 0.55, marks=pytest.mark.slow),
        pytest.param("wishes-4p", 80_000, "greedy", 0.25, marks=pytest.mark.slow),
    ],
)
def test_a_short_run_learns(tmp_path, task, steps, opponent, floor):
    train(task=task, algorithm=ALGORITHM, steps=steps, seed=0, out=tmp_path / "run", settings={"evaluations": 0})
    results = arena.evaluate("choo_choo", [tmp_path / "run", opponent], games=2000)
    assert results.agents[0].low > floor


def test_a_seed_repeats_and_a_checkpoint_restores():
    first, second, other = learner(), learner(), learner(seed=1)
    report = first.update(0)
    assert second.update(0) == report and same_weights(first, second)
    assert first.games.steps == 16 * 8 and first.games.simulator_calls >= 5 * first.games.steps
    assert not same_weights(first, other)
    other.load_state_dict(first.state_dict())
    assert same_weights(first, other)


def test_the_search_never_values_a_game_that_has_ended():
    kind, options = runpy.run_path(EXAMPLE)["AlphaZero"], {"mode": "wishes", "components": "small"}
    settings = kind.defaults | SMALL | {"simulations": 16}
    searcher = kind(game="choo_choo", options=options, seed=0, settings=settings, device="cpu")
    forward, legal_counts = searcher.forward, []

    def counting(features, masks, movers):
        legal_counts.extend(masks.sum(1))
        return forward(features, masks, movers)

    searcher.forward = counting
    searcher.self_play()
    assert min(legal_counts) > 0
