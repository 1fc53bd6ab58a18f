"""Every lesson runs in its quick setting and shows what it claims to."""

import json
import runpy

import gymnasium
import jupytext
import matplotlib.pyplot as plt
import pytest
from gymnasium.utils.env_checker import check_env
from support import ROOT, python, started

from railgym import agents
from railgym.evaluate import main
from railgym.train import train

LESSONS = sorted((ROOT / "examples").glob("[0-9]*.py"))
COMPETITION = ROOT / "examples" / "competition"


@pytest.fixture
def lesson(monkeypatch):
    def run(number):
        monkeypatch.setenv("RAILGYM_QUICK", "1")
        shown = []
        monkeypatch.setattr(plt, "show", lambda: (shown.append(plt.gca().has_data()), plt.close()))
        names = runpy.run_path(str(LESSONS[number - 1]))
        assert shown and all(shown)
        return names

    return run


def test_a_simple_agent_beats_random(lesson):
    rewards = lesson(1)["rewards"]
    assert abs(rewards["random"]) < 0.35 < 0.6 < rewards["Collector"]


def test_q_learning_converges_to_value_iteration(lesson):
    names = lesson(2)
    first, *_, last = names["curve"].values()
    assert first < names["best_value"] - 0.3 and last == pytest.approx(names["best_value"], abs=0.02)
    assert names["best_value"] == pytest.approx(agents.load("greedy").action_values(started("wagon_dice"))[0])


def test_ppo_learns(lesson):
    scores = lesson(3)["scores"]
    assert scores["random"][-1] > max(0.8, scores["random"][0] + 0.15) and scores["greedy"][-1] > scores["greedy"][0]


def test_only_the_right_credit_learns_well(lesson):
    final = {name: list(curve.values())[-1] for name, curve in lesson(4)["curves"].items()}
    assert final["right_seat"] > max(0.75, final["one_stream"] + 0.05, final["flipping_signs"] + 0.05)


def test_seats_matter_and_regret_is_sharper(lesson):
    names = lesson(5)
    own = names["mirror"].agents[0]
    assert own.score == 0.5 and own.seats[0]["low"] > 0.55
    counted, by_regret = names["counted"][-1], names["by_regret"][-1]
    assert by_regret["high"] < 0.5 and by_regret["high"] - by_regret["low"] < (counted["high"] - counted["low"]) / 3


def test_deeper_search_has_less_regret(lesson):
    shallow, deep = lesson(6)["regrets"]
    assert deep < shallow / 2


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_opens_as_a_notebook(path):
    cells = jupytext.read(path).cells
    assert cells[0].cell_type == cells[-1].cell_type == "markdown" and "## Exercises" in cells[-1].source
    assert cells[-2].source.endswith("plt.show()")


def test_the_dice_turn_is_like_frozen_lake():
    env = gymnasium.make("railgym/DiceTurn-v0").unwrapped
    check_env(env)
    assert list(env.P) == list(range(env.observation_space.n)) and len(env.state_names) == len(env.P) < 100
    assert all(sum(p for p, *_ in env.P[state][action]) == pytest.approx(1) for state in env.P for action in range(16))


def test_the_self_check(tmp_path):
    ready = python(COMPETITION / "check.py", COMPETITION / "agent.py")
    assert ready.returncode == 0 and "READY to hand in" in ready.stdout and "Against greedy" in ready.stdout
    (tmp_path / "bad.py").write_text((COMPETITION / "agent.py").read_text().replace("return max(", "return 9 + max("))
    broken = python(COMPETITION / "check.py", tmp_path / "bad.py")
    assert broken.returncode == 1 and "NOT READY" in broken.stdout


@pytest.mark.parametrize("games", [400, pytest.param(8000, marks=pytest.mark.slow)])
def test_a_class_of_eighty(tmp_path, games):
    template = (COMPETITION / "agent.py").read_text()
    (tmp_path / "class").mkdir()
    for number in range(80):  # each is careless a little more often than the one before
        careless = f"return actions[0] if self.random.random() < {number / 79} else max("
        (tmp_path / "class" / f"entry {number:02}.py").write_text(
            template.replace("return max(", careless if number != 40 else "return !")
        )
    flags = f"--mode switcher --total-games {games} --move-seconds 5 --workers {1 + (games > 400)}".split()
    assert (
        main(
            ["choo_choo", tmp_path / "class", *flags, "--json", tmp_path / "out.json", "--html", tmp_path / "out.html"]
        )
        == 0
    )
    found = json.loads((tmp_path / "out.json").read_text())["agents"]
    assert [agent["name"] for agent in found if agent["forfeits"]] == ["entry 40"] and len(
        {a["games"] for a in found}
    ) == 1
    assert sum(agent["rating"]["mean"] for agent in found[:20]) > sum(agent["rating"]["mean"] for agent in found[60:])


@pytest.mark.slow
def test_the_demo_ends_with_the_distance_from_perfect(tmp_path):
    train(task="dice-2p", algorithm="value", steps=300_000, out=tmp_path, settings={"evaluations": 0})
    last = python(ROOT / "examples" / "how_far_from_perfect.py", tmp_path, 200).stdout.splitlines()[-1]
    assert last.startswith(" the planner scores 0.49") and last.endswith("from perfect.")
