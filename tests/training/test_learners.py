"""Users' own learners get all that PPO gets."""

import json
import signal
import time

import numpy as np
import pytest
from support import DATA, ROOT, logged, started

from railgym import agents, arena, envs
from railgym.train import main, train

A2C = f"{ROOT / 'examples' / 'a2c.py'}:A2C"
QUICK = {"evaluations": 4, "eval_games": 4}

# Its agent goes to the platform whose number is the count of its updates, so a move shows which state was stored.
COUNTER = """
import numpy as np
from railgym import agents

class Counter:
    defaults = {"stride": 10}
    def __init__(self, *, game, options, seed, settings, device):
        self.updates, self.stride = 0, settings["stride"]
    def update(self, fraction_done):
        self.updates += 1
        return {"steps": self.stride, "simulator_calls": 3 * self.stride, "fraction": fraction_done}
    def agent(self):
        wish = 4 + self.updates % 4
        return agents.from_policy(lambda observations, masks: (2 * masks + (np.arange(11) == wish)).argmax(axis=1))
    def state_dict(self):
        return {"updates": self.updates}
    def load_state_dict(self, state):
        self.updates = state["updates"]
"""


def counter_class():
    names = {"__name__": "a_notebook"}
    exec(COUNTER, names)
    return names["Counter"]


Counter = counter_class()


def platform(agent):
    return agent.choose(started("choo_choo", mode="wishes")) - 4


@pytest.mark.parametrize("given_as", ["class", "file"])
def test_the_best_agent_is_rebuilt_from_its_class_and_checkpoint(tmp_path, given_as):
    (tmp_path / "mine.py").write_text(COUNTER)
    algorithm = Counter if given_as == "class" else f"{tmp_path / 'mine.py'}:Counter"
    run, scores = tmp_path / "run", iter([0.1, 0.9, 0.5, 0.2])
    progress = train(task="wishes-2p", algorithm=algorithm, steps=40, out=run, evaluator=lambda _: next(scores))
    assert (progress["best"]["steps"], progress["simulator_calls"]) == (20, 120)
    assert logged(run)["train/fraction"] == [0, 0.25, 0.5, 0.75]
    (tmp_path / "mine.py").unlink()
    assert platform(agents.load(run, trust_zip=True)) == 2
    assert arena.evaluate("choo_choo", [run, "random"], 4, trust_zip=True)["options"]["mode"] == "wishes"
    with pytest.raises(ValueError, match="--trust-zip"):
        agents.load(run)


def test_the_stored_sample_learner_is_rebuilt():
    assert platform(agents.load(DATA / "learner-v1", trust_zip=True)) == 3


@pytest.mark.filterwarnings("ignore:this run's agent")
def test_resuming_restores_the_state_and_the_pool_on_a_new_seed(tmp_path):
    seeds, met = [], []

    class Stopping(Counter):
        def __init__(self, *, seed, **arguments):
            super().__init__(seed=seed, **arguments)
            seeds.append(seed)

        def set_opponents(self, opponents):
            batch = envs.make_batch("choo_choo", 2, mode="wishes")
            met.append([int(opponent.choose(batch)[0]) - 4 for opponent in opponents])

        def update(self, fraction_done):
            if self.updates == 1:
                signal.raise_signal(signal.SIGINT)
            return super().update(fraction_done)

    class Last:
        def choose(self, env):
            return env.legal_actions()[-1]

    settings = QUICK | {"pool_size": 2, "evaluations": 10}  # so that each of the four updates is scored
    asked = {"task": "wishes-2p", "steps": 40, "out": tmp_path, "resume": True, "settings": settings}
    with pytest.raises(KeyboardInterrupt):
        train(algorithm=Stopping, opponents=Last(), seed=7, **asked)
    for arguments, message in [
        ({}, "pass its algorithm 'Stopping' again"),
        ({"algorithm": Stopping}, "<Last>"),
        ({"algorithm": "ppo"}, "algorithm was 'Stopping'"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(**arguments, **asked)
    assert train(algorithm=Stopping, opponents=[Last()], **asked)["finished"]
    assert met == [[3], [3, 1], [3, 1], [3, 1, 2], [3, 2, 3], [3, 3, 0]] and seeds[0] == 7 != seeds[1]


@pytest.mark.filterwarnings("ignore:this run's agent")
@pytest.mark.parametrize(
    ("methods", "arguments", "message"),
    [
        ({}, {"callback": []}, "cannot use callback"),
        ({}, {"policy": "MlpPolicy"}, "cannot use policy"),
        ({}, {"start_from": "pretrained"}, "cannot use start_from"),
        ({}, {"opponents": "greedy"}, "no set_opponents"),
        ({}, {"settings": {"strid": 1}}, "did you mean 'stride'"),
        ({}, {"settings": {"stride": object()}}, "plain value"),
        ({}, {"device": "gpu"}, "gpu is not available"),
        ({}, {"device": "cuda:99"}, "not available"),
        ({"agent": None}, {}, "no method agent"),
        ({}, {"settings": {"stride": 0, "evaluations": 0}, "steps": 1}, "never end"),
        ({"update": lambda self, fraction_done: {}}, {}, "steps in the result of update"),
        ({"agent": lambda self: 5}, {}, r"Mine.agent\(\)"),
        ({"state_dict": lambda self: {"a": np.zeros(2)}}, {}, "only tensors and plain values"),
    ],
)
def test_what_a_learner_cannot_use_is_refused(tmp_path, methods, arguments, message):
    asked = {"steps": 40, "settings": QUICK} | arguments
    with pytest.raises(ValueError, match=message):
        train(task="wishes-2p", algorithm=type("Mine", (Counter,), methods), out=tmp_path, **asked)


@pytest.mark.slow
def test_a_sweep_on_workers_and_its_benchmark(tmp_path):
    (tmp_path / "mine.py").write_text(COUNTER)
    (tmp_path / "mine.toml").write_text("[Counter]\nstride = 20")
    flags = ["--algorithm", f"{tmp_path / 'mine.py'}:Counter", "--settings", tmp_path / "mine.toml", "--steps", "30"]
    flags += ["--task", "wishes-2p", "--seeds", "1", "2", "--set", "eval_games=4", "--out", tmp_path / "runs"]
    assert main([*flags, "--workers", "2"]) == 0 and main([*flags, "--resume"]) == 0
    assert json.loads((tmp_path / "runs" / "wishes-2p" / "seed-2" / "progress.json").read_text())["steps"] == 40
    (line,) = arena.benchmark(tmp_path / "runs", 4, opponents=["random"], trust_zip=True)["lines"]
    assert line["task"] == "wishes-2p" and len(line["runs"]) == 2


def test_a_grid_gives_each_algorithm_its_folder_its_settings_and_its_lines(tmp_path):
    (tmp_path / "mine.py").write_text(COUNTER)
    (tmp_path / "grid.toml").write_text("eval_games = 4\n[Counter]\nstride = 20\n[dqn]\nnum_envs = 8")
    flags = ["--algorithms", "dqn", f"{tmp_path / 'mine.py'}:Counter", "--settings", tmp_path / "grid.toml"]
    flags += ["--task", "wishes-2p", "--seed", "2", "--steps", "30", "--out", tmp_path / "runs"]
    assert main(flags) == 0 and main([*flags, "--resume"]) == 0
    for name, setting, value in (("dqn", "num_envs", 8), ("Counter", "stride", 20)):
        stored = json.loads((tmp_path / "runs" / name / "wishes-2p" / "seed-2" / "settings.json").read_text())
        assert (stored["algorithm"], stored["settings"][setting], stored["settings"]["eval_games"]) == (name, value, 4)
    lines = arena.benchmark(tmp_path / "runs", 4, opponents=["random"], trust_zip=True)["lines"]
    assert sorted(line["group"] for line in lines) == ["Counter", "dqn"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["ppo", "dqn", "--start-from", "pretrained"], "dqn cannot use start_from"),
        (["ppo", "value", "--set", "epochs=1"], "epochs"),
        (["a.py:Counter", "b.py:Counter"], "would share a folder"),
    ],
)
def test_a_grid_that_cannot_be_finished_is_not_begun(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text(COUNTER)
    assert main(["--task", "wishes-2p", "--steps", "30", "--out", "runs", "--algorithms", *flags]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("players", "least"), [pytest.param(2, 0.8, marks=pytest.mark.slow), (3, 0.55)])
def test_the_a2c_example_learns(tmp_path, players, least):
    rules = ["choo_choo", "--mode", "wishes", "--num-players", players]
    assert main([*rules, "--algorithm", A2C, "--steps", "150000", "--set", "evaluations=0", "--out", tmp_path]) == 0
    assert arena.evaluate("choo_choo", [tmp_path, "random"], 900).agents[0].low > least


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"stride": 1}, [20, 31, 48, 74, 114, 176, 272, 420, 648, 1000]),
        ({"stride": 1, "evaluations": 2}, [648, 1000]),
        ({"stride": 40}, [40, 80, 120, 160, 200, 240, 280, 440, 680, 1000]),  # long updates cost no evaluation
    ],
)
def test_evaluations_are_spaced_by_a_constant_factor(tmp_path, settings, steps):
    asked = {"task": "wishes-2p", "algorithm": Counter, "steps": 1000, "settings": settings}
    progress = train(out=tmp_path, evaluator=lambda agent: 0, **asked)
    assert [point["steps"] for point in progress["curve"]] == steps


def test_scoring_is_no_part_of_a_runs_seconds(tmp_path, monkeypatch):
    def an_hour_long(agent):
        hours.append(1)
        return 0

    hours, monotonic = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 3600 * len(hours))
    progress = train(task="wishes-2p", algorithm=Counter, steps=40, out=tmp_path, evaluator=an_hour_long)
    assert len(hours) == 4 and progress["seconds"] < 3600
