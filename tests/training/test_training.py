"""Self-play and its run folder."""

import json
import shutil

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from support import DATA, LOPSIDED_CHOO, LOPSIDED_DICE, TINY, legal, random_steps, started

from railgym import agents, arena
from railgym.train import main, train


def test_a_short_run_beats_random_from_both_seats(trained):
    result = arena.evaluate("choo_choo", [trained, "random"], games=1000, seed=123).agents[0]
    assert min(seat["low"] for seat in result.seats) > 0.8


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
    assert train(game, steps=600, out=tmp_path, settings=TINY | {"evaluations": 1}, **options)["steps"] == 768
    agent, env = agents.load(tmp_path), started(game, **options)
    assert all(agent.choose(env) in legal(env) for _ in random_steps(env, 0, 200))


def test_the_network_treats_colours_alike(tmp_path):
    train("wagon_dice", steps=600, out=tmp_path, settings=TINY | {"evaluations": 0})
    agent = agents.load(tmp_path)

    def outputs(dice, trains):
        position = {"player": 0, "turn": 2, "rolls": 1, "dice": dice, "trains": trains}
        env = started("wagon_dice", position=position)
        return agent.outputs(env.observe("player_0")["observation"][None])[0]

    red, purple = outputs([0, 0, 2, 3], [[0], [15]]), outputs([2, 4, 4, 3], [[24], [15]])
    assert np.allclose(red[[0b0011, 0b1100, 16 + 1]], purple[[0b0110, 0b1001, 16 + 25]], atol=1e-6)
    assert red[0b0011] != red[0b1100]


@pytest.mark.parametrize(("algorithm", "coefficient"), [("ppo", "vf_coef"), ("dqn", "gamma")])
def test_a_run_that_diverges_is_stopped(tmp_path, algorithm, coefficient):
    def spoil(local, _):
        setattr(local["self"], coefficient, float("nan"))
        return True

    with pytest.raises(ValueError, match="diverged.*lower learning_rate"):
        train(task="wishes-2p", algorithm=algorithm, steps=1, out=tmp_path, settings={"num_envs": 8}, callback=spoil)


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
        ("wagon_dice --seed 1 --seeds 2", "not allowed with"),
        ("--task dice-2p --tasks all", "not allowed with"),
        ("wagon_dice --algorithm ppo --algorithms dqn", "not allowed with"),
        ("wagon_dice --opponents nobody", "unknown agent"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message, tmp_path, capsys):
    assert main([*arguments.split(), "--out", tmp_path / "run"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "run").exists()


def test_a_run_too_large_for_the_machine_is_refused(tmp_path, monkeypatch):
    settings = {"num_envs": 100_000, "layers": [2048, 2048], "batch_size": 400_000}
    monkeypatch.setattr("railgym.utils.memory.memory_limit", lambda: 8 << 30)
    with pytest.raises(ValueError, match=r"need about \d\d\.\d GB"):
        train("wagon_dice", steps=1, out=tmp_path / "run", settings=settings)
    assert not (tmp_path / "run").exists()


def test_a_run_that_never_began_leaves_no_claim(tmp_path):
    with pytest.raises(ValueError, match="nothing to learn"):
        train(
            "choo_choo", steps=9, out=tmp_path / "a", settings=TINY, components=[{"passengers": 1, "tickets": [0]}] * 4
        )
    assert not (tmp_path / "a").exists()
    (tmp_path / "killed").mkdir()
    shutil.copy(DATA / "run-v1" / "settings.json", tmp_path / "killed")
    assert train("wagon_dice", steps=1, out=tmp_path / "killed", settings=TINY | {"evaluations": 0})["finished"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Entropy = 0.5\nepochs = 2\n[PPO]\nEPOCHS = 3\n[dqn]\nretries = 1", None),
        ("entropi = 0.5\n[ppo]\nepochs = 3", "did you mean 'entropy'"),
        ("epochs = 2\nEpochs = 3", "given twice"),
        ("seed = 2\n[ppo]\nepochs = 3", "unknown setting 'seed'"),
        ("[dqn]\nretries = 1", "no settings for ppo"),
        ("ppo = 3", "must be a table"),
    ],
)
def test_no_line_of_a_settings_file_is_ignored(tmp_path, capsys, text, message):
    (tmp_path / "mine.toml").write_text(text)
    quick = ["--task", "wishes-2p", "--steps", "1", "--set", "evaluations=0", "--set", "num_envs=8"]
    code = main([*quick, "--settings", tmp_path / "mine.toml", "--out", tmp_path / "a"])
    if message:
        assert code == 2 and message in capsys.readouterr().err
    else:
        assert main([*quick, "--settings", tmp_path / "a" / "settings.json", "--out", tmp_path / "b"]) == 0
        settings = json.loads((tmp_path / "b" / "settings.json").read_text())["settings"]
        assert (settings["entropy"], settings["epochs"]) == (0.5, 3)


def test_start_from_takes_keywords_that_leave_the_network_alone(tmp_path):
    asked = {"start_from": "pretrained", "policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.25}}}
    train(task="wishes-2p", steps=1, out=tmp_path, settings={"num_envs": 8, "evaluations": 0}, **asked)
    assert MaskablePPO.load(tmp_path / "model.zip").policy.optimizer.param_groups[0]["weight_decay"] == 0.25


def test_later_files_and_flags_override_earlier_ones(tmp_path):
    (tmp_path / "a.toml").write_text("entropy = 0.5")
    (tmp_path / "b.toml").write_text("evaluations = 0")
    files = ["--settings", tmp_path / "a.toml", "--settings", tmp_path / "b.toml"]
    flags = ["--task", "wishes-2p", "--steps", "1", "--set", "num_envs=8", "--set", "epochs=2", "--set", "epochs=3"]
    assert main([*flags, *files, "--out", tmp_path / "run"]) == 0
    settings = json.loads((tmp_path / "run" / "settings.json").read_text())["settings"]
    assert (settings["entropy"], settings["evaluations"], settings["epochs"]) == (0.5, 0, 3)


def test_keep_last_keeps_the_last_checkpoint_though_it_scored_worse(tmp_path):
    scores = iter([0.9, 0.1])
    settings = TINY | {"keep_last": True}
    progress = train(task="wishes-2p", steps=1024, out=tmp_path, settings=settings, evaluator=lambda _: next(scores))
    assert progress["best"] == progress["curve"][-1] and progress["best"]["score"] == 0.1


def test_on_a_task_the_curve_has_the_score_against_the_reference(trained):
    curve = json.loads((trained / "progress.json").read_text())["curve"]
    assert all(0 < point["pretrained_v1"] < point["greedy"] for point in curve)
