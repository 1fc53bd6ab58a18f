"""Every lesson runs in its quick setting and shows what it claims to, and so do its solutions."""

import json
import re
import runpy
from types import SimpleNamespace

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
SOLUTIONS = ROOT / "examples" / "solutions"
COMPETITION = ROOT / "examples" / "competition"


@pytest.fixture
def solve(monkeypatch, tmp_path):
    """Runs a lesson and then its solutions, which assert their own self-checks. Returns the names of both."""
    monkeypatch.setenv("RAILGYM_QUICK", "1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SOLUTIONS)
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run(number):
        shown = []
        monkeypatch.setattr(plt, "show", lambda: (shown.append(plt.gca().has_data()), plt.close()))
        solution = SimpleNamespace(**runpy.run_path(str(SOLUTIONS / f"solution_{number}.py")))
        assert shown and all(shown)
        return solution.lesson, solution

    return run


@pytest.mark.filterwarnings("ignore:.*is illegal")
def test_a_simple_agent_beats_random(solve):
    lesson, solution = solve(1)
    assert abs(lesson.rewards["random"]) < 0.35 < 0.6 < lesson.rewards["Collector"]
    assert not solution.check("1.2", lesson.Collector())


def test_q_learning_converges_to_value_iteration(solve):
    lesson, solution = solve(2)
    first, *_, last = lesson.curve.values()
    assert first < lesson.best_value - 0.3 and last == pytest.approx(lesson.best_value, abs=0.02)
    assert lesson.best_value == pytest.approx(agents.load("greedy").action_values(started("wagon_dice"))[0])
    assert solution.constant < last and solution.double < lesson.best_value < solution.single


def test_ppo_learns_and_its_result_is_printed_and_saved(solve, tmp_path, capsys):
    lesson, solution = solve(3)
    scores = lesson.scores
    assert scores["random"][-1] > max(0.8, scores["random"][0] + 0.15) and scores["greedy"][-1] > scores["greedy"][0]
    assert f"{lesson.results.agents[0].score:.3f}" in capsys.readouterr().out
    assert solution.check("3.4", "pretrained") and not solution.check("3.4", "greedy")
    assert agents.load("runs/lesson-3") and (tmp_path / "runs" / "lesson-3" / "curve.png").exists()


def test_only_the_right_credit_learns_well(solve, capsys):
    lesson, solution = solve(4)
    final = {name: list(curve.values())[-1] for name, curve in lesson.curves.items()}
    assert final["right_seat"] > max(0.75, final["one_stream"] + 0.05, final["flipping_signs"] + 0.05)
    assert f"scores {final['right_seat']:.3f}" in capsys.readouterr().out and agents.load("runs/lesson-4/right_seat")
    assert not solution.check("4.2", lesson.flipping_signs)


def test_seats_matter_and_regret_is_sharper(solve):
    lesson, _ = solve(5)
    own = lesson.mirror.agents[0]
    assert own.score == 0.5 and own.seats[0]["low"] > 0.55
    counted, by_regret = lesson.counted[-1], lesson.by_regret[-1]
    assert by_regret["high"] < 0.5 and by_regret["high"] - by_regret["low"] < (counted["high"] - counted["low"]) / 3


def test_deeper_search_has_less_regret_and_the_standard_tiles_work(solve):
    lesson, solution = solve(6)
    shallow, deep = lesson.regrets
    assert deep < shallow / 2 and lesson.standard.agents[0].score > 0.7 and lesson.standard["forfeits"] == 0
    assert solution.counts["Sampling", 2] < solution.counts["Counting", 2] / 20
    assert not solution.check("6.1", lesson.Expectimax(5, lesson.STANDARD))


def test_values_improve_on_greedy(solve):
    lesson, solution = solve(7)
    assert solution.blind < lesson.scores["value iteration"] < lesson.scores["planner"]
    assert solution.errors["expected_td"] < solution.errors["td_zero"]


def test_a_habit_can_be_exploited_only_with_three_players(solve):
    lesson, solution = solve(8)
    two, three = lesson.gains.values()
    assert max(two["Equilibrium"], two["Habit"], three["Equilibrium"]) < 1e-9 and three["Habit"] > 0.02
    assert lesson.responder.low < 1 / 3 + lesson.exploitability("greedy", lesson.THREE) < lesson.responder.high
    game = lesson.games[3]
    for policy in (game.equilibrium(), lesson.habit(game.action_values(game.equilibrium()))):
        assert not solution.check("8.2", game.agent(policy, seed=0))
    assert solution.scores[2].low > 1 / 2 and solution.scores[3].high < 1 / 3


@pytest.mark.filterwarnings("ignore:.*is illegal")
@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        *(("1.1", 0), ("1.2", "no agent"), ("1.3", 50), ("2.1", [5]), ("3.4", "absent")),
        *(("4.1", 0.1), ("5.1", (10, 10)), ("5.1", 3), ("5.3", 0.5), ("7.1", 0.9), ("8.1", 1 / 3)),
    ],
)
def test_a_wrong_answer_gets_a_hint(exercise, answer, capsys):
    check = runpy.run_path(str(ROOT / "examples" / "self_check.py"))["check"]
    assert not check(exercise, answer) and f"Exercise {exercise}: not yet." in capsys.readouterr().out


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_opens_as_a_notebook_and_each_exercise_has_a_time_and_a_solution(path):
    cells = jupytext.read(path).cells
    assert cells[0].cell_type == cells[-1].cell_type == "markdown" and cells[-2].source.endswith("plt.show()")
    exercises = re.findall(r"^(\d)\. (\(\d+ minutes\))?", cells[-1].source, re.MULTILINE)
    assert len(exercises) >= 3 and all(minutes for _, minutes in exercises)
    solution = (SOLUTIONS / f"solution_{path.stem[0]}.py").read_text(encoding="utf-8")
    assert re.findall(r"## Exercise (\d)", solution) == [number for number, _ in exercises]
    offered, used = (re.findall(r'check\("(.+?)"', text) for text in (cells[-1].source, solution))
    assert offered == used


def test_the_dice_turn_is_like_frozen_lake():
    env = gymnasium.make("railgym/DiceTurn-v0").unwrapped
    check_env(env)
    assert list(env.P) == list(range(env.observation_space.n)) and len(env.state_names) == len(env.P) < 100
    assert all(sum(p for p, *_ in env.P[state][action]) == pytest.approx(1) for state in env.P for action in range(16))


def test_the_competitions_check_as_a_command(tmp_path):
    (tmp_path / "bad.py").write_text((COMPETITION / "agent.py").read_text().replace("return max(", "return 99 + max("))
    broken = python(COMPETITION / "check.py", tmp_path / "bad.py")
    assert broken.returncode == 1 and "NOT READY" in broken.stdout and "A likely fix" in broken.stdout


@pytest.mark.parametrize(("students", "games"), [(12, 96), pytest.param(80, 8000, marks=pytest.mark.slow)])
def test_a_whole_class(tmp_path, students, games):
    template = (COMPETITION / "agent.py").read_text()
    (tmp_path / "class").mkdir()
    for number in range(students):  # each is careless a little more often than the one before
        careless = f"return actions[0] if self.random.random() < {number / (students - 1)} else max("
        (tmp_path / "class" / f"entry {number:02}.py").write_text(
            template.replace("return max(", careless if number != 10 else "return !")
        )
    flags = f"--mode switcher --total-games {games} --move-seconds 5 --workers {1 + (games > 160)}".split()
    flags += ["--html", tmp_path / "out.html"] if games > 160 else []
    assert main(["choo_choo", tmp_path / "class", *flags, "--json", tmp_path / "out.json"]) == 0
    found = json.loads((tmp_path / "out.json").read_text())["agents"]
    assert [agent["name"] for agent in found if agent["forfeits"]] == ["entry 10"]
    assert len({agent["games"] for agent in found}) == 1
    ratings, quarter = [agent["rating"]["mean"] for agent in found], students // 4
    assert sum(ratings[:quarter]) > sum(ratings[-quarter:])


@pytest.mark.slow
def test_the_demo_ends_with_the_distance_from_perfect(tmp_path):
    train(task="dice-2p", algorithm="value", steps=300_000, out=tmp_path, settings={"evaluations": 0})
    last = python(ROOT / "examples" / "how_far_from_perfect.py", tmp_path, 200).stdout.splitlines()[-1]
    assert last.startswith(" the planner scores 0.49") and last.endswith("from perfect.")
