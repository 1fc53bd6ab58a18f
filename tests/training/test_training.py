"""Self-play and its run folder."""

import json

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from support import LOPSIDED_CHOO, LOPSIDED_DICE, TINY, legal, random_steps, started

from railgym import agents, arena
from railgym.train import main, train


def test_a_short_run_beats_random_from_both_seats(trained):
    own = arena.evaluate("choo_choo", [trained, "random"], games=1000, seed=123).agents[0]
    assert min(seat["low"] for seat in own.seats) > 0.8


def test_the_run_folder(trained):
    manifest = json.loads((trained / "manifest.json").read_text())
    assert (manifest["game"], manifest["options"]["mode"], manifest["seed"]) == ("choo_choo", "wishes", 0)
    assert manifest["steps"] > 0 and "torch" in manifest["versions"] and list(trained.glob("logs/events.*"))
    model, agent, env = (
        MaskablePPO.load(trained / "model.zip"),
        agents.load(trained),
        started("choo_choo", mode="wishes"),
    )
    for _ in random_steps(env, 0):
        seen = env.observe(env.agent_selection)
        assert model.predict(seen["observation"], action_masks=seen["action_mask"], deterministic=True)[
            0
        ] == agent.choose(env)


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("choo_choo", {"num_players": 4, "face_down": True, "reward": "points"}),
        ("choo_choo", {"mode": "switcher", "components": LOPSIDED_CHOO, "num_players": 3, "max_turns": 5}),
        ("wagon_dice", {"num_players": 6, "letters": "ascending", "end_when_decided": True}),
        ("wagon_dice", {"components": LOPSIDED_DICE, "letters": "next", "reward": "margin"}),
    ],
)
def test_any_rules_can_be_trained(tmp_path, game, options):
    assert train(game, steps=600, out=tmp_path, settings=TINY, **options)["steps"] == 768
    agent, env = agents.load(tmp_path), started(game, **options)
    assert all(agent.choose(env) in legal(env) for _ in random_steps(env, 0, 200))


def test_the_network_treats_colours_alike(tmp_path):
    train("wagon_dice", steps=600, out=tmp_path, settings=TINY)
    agent = agents.load(tmp_path)

    def outputs(dice, trains):
        position = {"player": 0, "turn": 2, "rolls": 1, "dice": dice, "trains": trains}
        env = started("wagon_dice", position=position)
        return agent.outputs(env.observe("player_0")["observation"][None])[0]

    red, purple = outputs([0, 0, 2, 3], [[0], [15]]), outputs([2, 4, 4, 3], [[24], [15]])
    assert np.allclose(red[[0b0011, 0b1100, 16 + 1]], purple[[0b0110, 0b1001, 16 + 25]], atol=1e-6)
    assert red[0b0011] != red[0b1100]


def test_a_game_without_choices_is_refused(tmp_path):
    with pytest.raises(ValueError, match="nothing to learn"):
        train("choo_choo", steps=9, out=tmp_path, settings=TINY, components=[{"passengers": 1, "tickets": [0]}] * 4)


def test_the_command_warns_of_luck_and_never_overwrites(tmp_path, capsys):
    arguments = ["choo_choo", "--steps", "300", "--out", tmp_path, *(f"--set={k}={v}" for k, v in TINY.items())]
    assert main(arguments) == 0 and "nearly pure luck" in capsys.readouterr().out
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert main(arguments) == 2 and "already holds a run" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a game"),
        ("chess", "choo_choo, wagon_dice"),
        ("--task dice", "dice-2p"),
        ("choo_choo --task dice-2p", "is for wagon_dice"),
        ("wagon_dice --minutes 0", "minutes"),
        ("wagon_dice --minutes nan", "minutes"),
        ("wagon_dice --minutes 1 --steps 5", "not both"),
        ("wagon_dice --set entropi=1", "did you mean 'entropy'"),
        ("wagon_dice --set layers=wide", "layers"),
        ("wagon_dice --opponents nobody", "unknown agent"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message, tmp_path, capsys):
    assert main([*arguments.split(), "--out", tmp_path / "run"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "run").exists()
