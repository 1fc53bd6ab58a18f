"""A run is what was asked for, or the user is told."""

import json
import shutil

import pytest
from support import TINY

from railgym import agents
from railgym.train import main, train

WISHES_3P = ["choo_choo", "--mode", "wishes", "--num-players", "3", "--steps", "300"]
WISHES_3P += [f"--set={name}={value}" for name, value in (TINY | {"evaluations": 0, "eval_games": 2000}).items()]


def task_of(run):
    return json.loads((run / "settings.json").read_text())["task"]


@pytest.mark.parametrize(
    ("given", "unused"),
    [
        ({"pool_size": 3, "evaluations": 0}, "pool_size"),
        ({"pool_size": 3, "evaluations": 1}, "pool_size"),
        ({"pool_size": 3, "opponents": ["random"]}, "pool_size"),
        ({"pool_share": 0.5}, "pool_share"),
        ({"opponent_share": 0.5}, "opponent_share"),
        ({"by_regret": True}, "by_regret"),
        ({"by_pretrained": True}, "by_pretrained"),
    ],
)
def test_a_setting_without_effect_gets_a_warning(tmp_path, given, unused):
    with pytest.warns(UserWarning, match=f"{unused} has no effect"):
        train("choo_choo", num_players=3, steps=1, out=tmp_path, settings=TINY | given)


def test_the_rules_of_a_task_get_that_task_and_an_older_sweep_keeps_its_own(tmp_path):
    sweep = [*WISHES_3P, "--seeds", "1", "--out", tmp_path]
    assert main(sweep) == 0 and task_of(tmp_path / "wishes-3p" / "seed-1") == "wishes-3p"
    older = shutil.move(tmp_path / "wishes-3p", tmp_path / "wishes-2p") / "seed-1"
    (older / "settings.json").write_text((older / "settings.json").read_text().replace("wishes-3p", "wishes-2p"))
    assert main([*sweep, "--resume"]) == 0 and main(["--out", older, "--resume"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["wishes-2p"] and task_of(older) == "wishes-2p"


def test_no_sweep_starts_inside_a_run(tmp_path, capsys):
    assert main([*WISHES_3P, "--out", tmp_path]) == 0
    before = sorted(tmp_path.rglob("*"))
    assert main([*WISHES_3P, "--out", tmp_path, "--resume", "--workers", "2"]) == 0
    assert main([*WISHES_3P, "--out", tmp_path, "--seeds", "1"]) == 2
    assert sorted(tmp_path.rglob("*")) == before and "--workers has no effect" in capsys.readouterr().err


def test_the_best_checkpoint_is_chosen_against_the_runs_opponents(tmp_path):
    first_move = agents.from_policy(lambda observations, masks: masks.argmax(axis=1))
    settings = TINY | {"evaluations": 3, "eval_games": 100}
    progress = train(task="wishes-2p", steps=800, out=tmp_path, settings=settings, opponents=[first_move])
    assert all(point["score"] == point["opponents"] > point["greedy"] for point in progress["curve"])
    assert progress["best"]["score"] == max(point["opponents"] for point in progress["curve"])
