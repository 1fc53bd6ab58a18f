"""A run is what was asked for, or the user is told."""

import functools
import json
import shutil

import pytest
import torch
from sb3_contrib import MaskablePPO
from support import TINY

from railgym import agents, envs
from railgym.train import main, train

WISHES_3P = ["choo_choo", "--mode", "wishes", "--num-players", "3", "--steps", "300"]
WISHES_3P += [f"--set={name}={value}" for name, value in (TINY | {"evaluations": 0, "eval_games": 2000}).items()]


def task_of(run):
    return json.loads((run / "settings.json").read_text())["task"]


def test_the_rules_of_a_task_get_that_task_and_an_older_sweep_keeps_its_own(tmp_path):
    sweep = [*WISHES_3P, "--seeds", "1", "--out", tmp_path]
    assert main(sweep) == 0 and task_of(tmp_path / "wishes-3p" / "seed-1") == "wishes-3p"
    older = shutil.move(tmp_path / "wishes-3p", tmp_path / "wishes-2p") / "seed-1"
    (older / "settings.json").write_text((older / "settings.json").read_text().replace("wishes-3p", "wishes-2p"))
    assert main([*sweep, "--resume"]) == 0 and main(["--out", older, "--resume"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["wishes-2p"] and task_of(older) == "wishes-2p"


def test_the_length_of_a_run_changes_no_setting(capsys):
    for task in ("dice-2p", "wishes-2p"):
        shown = set()
        for minutes in ("1", "600"):
            assert main(["--task", task, "--minutes", minutes, "--help-settings"]) == 0
            shown.add(capsys.readouterr().out)
        assert len(shown) == 1


def test_a_seed_that_joins_a_sweep_gets_the_settings_of_the_others(tmp_path):
    assert main([*WISHES_3P, "--set", "entropy=0.77", "--seeds", "1", "--out", tmp_path]) == 0
    assert main([*WISHES_3P, "--seeds", "1", "2", "--resume", "--out", tmp_path]) == 0
    first, second = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/*/settings.json")))
    assert first | {"seed": 2} == second
    assert main([*WISHES_3P, "--set", "entropy=0.1", "--seeds", "1", "--resume", "--out", tmp_path]) == 2


def test_no_sweep_starts_inside_a_run(tmp_path, capsys):
    assert main([*WISHES_3P, "--out", tmp_path]) == 0
    before = sorted(tmp_path.rglob("*"))
    assert main([*WISHES_3P, "--out", tmp_path, "--resume", "--workers", "2"]) == 0
    assert main([*WISHES_3P, "--out", tmp_path, "--seeds", "1"]) == 2
    assert sorted(tmp_path.rglob("*")) == before


def test_one_run_lands_in_its_folder_whatever_the_workers(tmp_path):
    flags = [*WISHES_3P, "--workers", "2", "--resume", "--out"]
    assert main([*flags, tmp_path / "new"]) == 0 and task_of(tmp_path / "new") == "wishes-3p"
    shutil.move(tmp_path / "new", tmp_path / "sweep" / "wishes-3p" / "seed-0")
    assert (
        main([*flags, tmp_path / "sweep", "--seeds", "0"]) == 0 and not (tmp_path / "sweep" / "settings.json").exists()
    )


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="this setting came with torch 2.9")
@pytest.mark.parametrize("backend", [torch.backends.cuda.matmul, torch.backends])
def test_torchs_precision_is_left_to_the_user(tmp_path, request, backend):
    request.addfinalizer(functools.partial(setattr, backend, "fp32_precision", backend.fp32_precision))
    backend.fp32_precision = "tf32"
    assert train(task="wishes-2p", steps=1, out=tmp_path, settings=TINY | {"evaluations": 0})["finished"]
    assert backend.fp32_precision == "tf32"


@pytest.mark.parametrize("argument", ["opponents", "start_from"])
@pytest.mark.parametrize("kind", ["model", "zip", "run", "factory"])
def test_any_agent_brings_its_rules(tmp_path, argument, kind):
    model = MaskablePPO("MlpPolicy", envs.make_vec("choo_choo", 2, mode="switcher", num_players=3))
    model.save(tmp_path / "a.zip")
    agents.save(agents.from_sb3(model), tmp_path / "a")
    (tmp_path / "a.py").write_text(
        f"from railgym import agents\nmake = lambda seed: agents.load({str(tmp_path / 'a')!r})"
    )
    agent = {"model": model, "zip": tmp_path / "a.zip", "run": tmp_path / "a", "factory": f"{tmp_path / 'a.py'}:make"}
    asked = {argument: agent[kind], "steps": 1, "settings": {"num_envs": 8, "evaluations": 0}, "out": tmp_path / "out"}
    if kind == "zip":
        with pytest.raises(ValueError, match="--trust-zip"):
            train("choo_choo", **asked)
    train("choo_choo", trust_zip=kind == "zip", reward="margin", **asked)
    options = json.loads((tmp_path / "out" / "settings.json").read_text())["options"]
    assert (options["mode"], options["num_players"]) == ("switcher", 3)


def test_agents_of_different_rules_need_an_option(tmp_path, capsys):
    for mode in ("wishes", "switcher"):
        MaskablePPO("MlpPolicy", envs.make_vec("choo_choo", 2, mode=mode)).save(tmp_path / mode)
    flags = ["choo_choo", "--start-from", tmp_path / "wishes.zip", "--opponents", tmp_path / "switcher.zip"]
    flags += ["--trust-zip", "--steps", "1", "--set", "num_envs=8", "--set", "eval_games=4", "--out", tmp_path / "out"]
    assert main(flags) == 2 and "--mode" in capsys.readouterr().err
    assert main([*flags, "--mode", "wishes"]) == 0


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"policy": "MlpPolicy", "settings": {"layers": [9]}}, "the setting layers"),
        ({"algorithm": "dqn", "policy_kwargs": {"net_arch": [7]}, "settings": {"layers": [9]}}, "the setting layers"),
        ({"start_from": "pretrained", "settings": {"symmetry": False}}, "the setting symmetry"),
        ({"start_from": "pretrained", "policy": "MlpPolicy"}, "leave out policy"),
        ({"start_from": "pretrained", "policy_kwargs": {"net_arch": [3]}}, "leave out policy_kwargs"),
        ({"policy_kwargs": {"network_class": torch.nn.Identity, "net_arch": [3]}}, "leave out net_arch"),
        ({"evaluator": lambda agent: 0.0, "settings": {"evaluations": 0}}, "evaluations"),
    ],
)
def test_what_cannot_be_heeded_is_refused(tmp_path, asked, message):
    with pytest.raises(ValueError, match=message):
        train(task="wishes-2p", steps=1, out=tmp_path / "out", **asked)
    assert not (tmp_path / "out").exists()


def test_the_best_checkpoint_is_chosen_against_the_runs_opponents(tmp_path):
    first_move = agents.from_policy(lambda observations, masks: masks.argmax(axis=1))
    settings = TINY | {"evaluations": 3, "eval_games": 100}
    progress = train(task="wishes-2p", steps=800, out=tmp_path, settings=settings, opponents=[first_move])
    assert all(point["score"] == point["opponents"] > point["greedy"] for point in progress["curve"])
    assert progress["best"]["score"] == max(point["opponents"] for point in progress["curve"])
