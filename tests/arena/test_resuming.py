"""Resuming keeps the games of agents that cannot have changed, and plays all others again."""

from pathlib import Path

import pytest
from support import DATA

from railgym import agents, arena
from railgym.agents.networks import ACTIVATIONS
from railgym.arena.execution.tally import Journal
from railgym.evaluate import main

RULES = {"mode": "wishes", "components": "small"}
FLAGS = ["--mode", "wishes", "--components", "small", "--games", "48", "--journal", "journal"]
SCRIPT = """
from pathlib import Path

class Agent:
    def __init__(self):
        self.place = int(Path({path!r}).read_text())

    def choose(self, env):
        return env.legal_actions()[self.place]

def make_agent(seed):
    return Agent()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("weights").write_text("0")
    Path("reads_weights.py").write_text(SCRIPT.format(path=str(tmp_path / "weights")))


def stop_at_the_end(play):
    """Ctrl-C comes when all the games have been played."""

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("railgym.arena.results.results_of", interrupt)
        with pytest.raises(KeyboardInterrupt):
            play()
            raise KeyboardInterrupt  # the command has caught it


class Fixed:
    def __init__(self):
        self.place = int(Path("weights").read_text())

    def choose(self, env):
        return env.legal_actions()[self.place]


def policy():
    place = int(Path("weights").read_text())
    return agents.from_policy(lambda _, masks: [row.nonzero()[0][place] for row in masks])


def patched_greedy():
    agent = agents.load("greedy")
    agent.choose = Fixed().choose
    return agent


@pytest.mark.parametrize(
    "make",
    [lambda: "reads_weights.py:make_agent", lambda: "reads_weights:make_agent", Fixed, policy, patched_greedy],
    ids=["script", "module", "object", "policy", "patched"],
)
def test_a_changed_agent_gets_the_fresh_result(make):
    def play(**settings):
        return arena.evaluate("choo_choo", [make(), "greedy"], 48, **settings, **RULES)

    before = play()
    stop_at_the_end(lambda: play(journal="journal"))
    Path("weights").write_text("-1")
    assert play(journal="journal") == play() != before


def test_a_changed_agent_gets_the_fresh_benchmark():
    def play(**settings):
        return arena.benchmark(Fixed(), 24, tasks=["wishes-2p"], opponents=["random"], **settings)["lines"]

    before = play()
    stop_at_the_end(lambda: play(journal="journal"))
    Path("weights").write_text("-1")
    assert play(journal="journal") == play() != before


def test_marks_against_a_changed_agent_are_fresh():
    Path("class").mkdir()
    Path("class/ada.py").write_text("from railgym import agents\ndef make_agent(seed): return agents.load('greedy', 0)")

    def score(**settings):
        marks = arena.mark("choo_choo", "class", against="reads_weights.py:make_agent", games=48, **settings, **RULES)
        return marks["students"][0]["score"]

    before = score(journal="journal")
    Path("weights").write_text("-1")
    assert score(journal="journal") == score() != before


def test_a_stored_network_resumes_unless_it_has_changed(monkeypatch):
    network, written = agents.load(DATA / "agent-v1-choo_choo"), []

    def play():
        return arena.evaluate("choo_choo", [network, "greedy"], 48, journal="journal")

    whole = play()
    stop_at_the_end(play)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "write", lambda *arguments, **settings: written.append(1))
        activation, network.activation = network.activation, min(set(ACTIVATIONS) - {network.activation})
        play()
        network.activation = activation
        assert written == [1] and play() == whole and written == [1]


def test_a_class_resumes_unless_a_file_has_changed(monkeypatch):
    Path("class/ada").mkdir(parents=True)
    Path("class/ada/agent.py").write_text(SCRIPT.replace("Path({path!r})", "Path(__file__).with_name('weights')"))
    Path("class/ada/weights").write_text("0")

    def play(**settings):
        return arena.evaluate("choo_choo", ["class", "greedy"], 48, **settings, **RULES).agents[0].points

    before = play()
    stop_at_the_end(lambda: play(journal="journal"))
    Path("class/ada/weights").write_text("-1")
    assert play(journal="journal") == play() != before
    Path("class/ada/weights").write_text("0")
    monkeypatch.setattr("railgym.arena.tournament.tournament.play_chunk", None)
    assert play(journal="journal") == before


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_report_that_cannot_be_written_loses_no_games(flags, monkeypatch, capsys):
    def fail(results, path):
        raise OSError("the disk is full")

    command, written = ["choo_choo", "random", "greedy", *FLAGS, "--json", "out.json"], []
    with monkeypatch.context() as patch:
        patch.setattr(arena.Results, "save_json", fail)
        assert main([*command, "--csv", "out.csv"]) == 2
    printed = capsys.readouterr()
    assert "greedy" in printed.out and "greedy" in Path("out.csv").read_text() and "--resume" in printed.err
    monkeypatch.setattr(Journal, "write", lambda *arguments, **settings: written.append(1))
    assert main([*command, *flags]) == 0 and arena.load_results("out.json")["games"] == 48
    assert bool(written) != bool(flags) and not list(Path("journal").iterdir())
