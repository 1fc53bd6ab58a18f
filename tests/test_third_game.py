"""One file gives Pig every view, the arena and training."""

import os

import numpy as np
import pig  # noqa: F401 - importing it registers the game
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test
from support import ROOT, python, random_actions, started

from railgym import agents, arena, envs, evaluate, play
from railgym.train import train


def pig_at(turn_total, scores):
    return {"player": 0, "turn": 6, "turn_total": turn_total, "scores": scores}


def test_the_rules():
    env = started("pig", position=pig_at(7, [40, 12]), render_mode="ansi")
    reached = [(after["turn_total"], after["scores"][0], odds) for odds, after in env.outcomes(0)]
    assert reached == [(0, 40, 1 / 6), (9, 40, 1 / 6), (0, 50, pytest.approx(4 / 6))]
    env.step(1)
    assert env.render() == "Pig, turn 8: player_1 to move\nturn_total: 0\nscores: [47, 12]"


@pytest.mark.filterwarnings("ignore")
def test_every_view():
    api_test(envs.make("pig", num_players=3), num_cycles=300)
    parallel_api_test(envs.make_parallel("pig"), num_cycles=300)
    check_env(envs.make_single("pig"))
    batch, generator = envs.make_batch("pig", 50, seed=0, goal=10), np.random.default_rng(0)
    for _ in range(200):
        batch.step(random_actions(batch.observe()[1], generator))
    assert (batch.final_scores().max(axis=1) == 10).all()


def test_a_game_that_ends_before_the_learner_moves_starts_again():
    vec = envs.make_vec("pig", 200, seed=0, seat=1, goal=10)
    vec.reset()
    for _ in range(20):
        assert vec.action_masks().any(axis=1).all()
        vec.step(np.zeros(200, int))


def test_its_greedy_beats_random_in_the_arena():
    greedy = agents.load("greedy")
    assert [greedy.choose(started("pig", position=pig_at(total, [0, 0]))) for total in (19, 20)] == [
        0,
        1,
    ]
    assert arena.evaluate("pig", ["greedy", "random"], games=200, goal=30).agents[0].low > 0.5


@pytest.mark.parametrize("name", ["optimal", "pretrained"])
def test_agents_that_cannot_play_it_say_so(name):
    with pytest.raises(ValueError, match="'search'"):
        arena.evaluate("pig", [name, "random"])


def test_training_on_default_settings_and_the_commands(tmp_path, capsys):
    train("pig", steps=150_000, out=tmp_path)
    assert arena.evaluate("pig", [tmp_path, "random"], 1000).agents[0].low > 0.6
    assert evaluate.main(["pig", tmp_path, "random", "--goal", "20", "--games", "10"]) == 0
    assert play.main(["pig", tmp_path, "random", "--terminal"]) == 0 and " wins" in capsys.readouterr().out


@pytest.mark.slow  # tests/envs/test_jit.py checks the same for the games inside
def test_an_edit_to_a_game_outside_the_package_takes_effect(tmp_path):
    """The second edit is to a constant in a file that holds no rule."""
    code = "import pig; from railgym import envs; e = envs.make('pig'); e.reset(); print(len(e.outcomes(0)))"
    source = (ROOT / "tests" / "pig.py").read_text().replace("FACES = 6", "from die import FACES")
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def outcomes(rules, faces):
        (tmp_path / "pig.py").write_text(rules)
        (tmp_path / "die.py").write_text(f"FACES = {faces}")
        ran = python("-c", code, cwd=tmp_path, env=variables)
        return int(ran.stdout), "compiling" in ran.stderr

    assert outcomes(source, 6) == (6, True) and outcomes(source, 6) == (6, False)
    assert outcomes(source.replace("return FACES if", "return FACES + 2 if"), 6) == (8, True)
    assert outcomes(source, 4) == (4, True)
