"""The learner `klent`, and what the learners gained in order to be hard to exploit."""

import json
import signal

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from support import DATA, LARGEST_DICE

from railgym import agents, arena, envs
from railgym.train import train

SMALL = {"num_envs": 32, "layers": [16], "batch_size": 64, "evaluations": 0}
# The first seat can never win, and must give the last two points to one of the other two, who are level.
KINGMAKER = {"mode": "wishes", "num_players": 3, "components": [{"passengers": 2, "tickets": [1, 2]}] * 4}


@pytest.mark.parametrize(
    ("game", "options", "settings"),
    [
        ("choo_choo", {"num_players": 4, "mode": "switcher", "max_turns": 5}, {"retries": 2}),
        ("choo_choo", {"mode": "wishes"}, {"symmetry": False, "opponents": ["greedy"]}),
        ("wagon_dice", {"num_players": 6, "components": LARGEST_DICE}, {"muon": 0.0, "temperature": 1.0}),
    ],
)
def test_any_rules_leave_an_sb3_model_with_the_agents_odds(tmp_path, game, options, settings):
    train(game, algorithm="klent", steps=1000, out=tmp_path, settings=SMALL | settings, **options)
    batch, policy = envs.make_batch(game, 8, seed=0, **options), MaskablePPO.load(tmp_path / "model.zip").policy
    batch.step(agents.load("greedy", seed=0).choose(batch))
    observations, masks, _ = batch.observe()
    odds = policy.get_distribution(policy.obs_to_tensor(observations)[0], masks).distribution.probs.detach().numpy()
    assert agents.load(tmp_path).choice_probabilities(batch) == pytest.approx(odds, abs=1e-5) and odds.min() < 1


def test_it_learns_repeats_by_seed_and_resumes(tmp_path):
    def interrupt_once(agent):
        if not (tmp_path / "c" / "checkpoints").exists():
            signal.raise_signal(signal.SIGINT)
        return 0

    settings = {"num_envs": 64, "layers": [32], "batch_size": 128, "evaluations": 2, "keep_last": True}
    asked = {"task": "wishes-2p", "algorithm": "klent", "steps": 20_000, "settings": settings}
    for name in "ab":
        train(out=tmp_path / name, evaluator=lambda agent: 0, **asked)
    assert len({json.loads((tmp_path / name / "manifest.json").read_text())["sha256"] for name in "ab"}) == 1
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "c", evaluator=interrupt_once, **asked)
    assert train(out=tmp_path / "c", resume=True, evaluator=lambda agent: 0)["starts"] == 2
    assert arena.evaluate("choo_choo", [tmp_path / "c", "random"], 400).agents[0].low > 0.8


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("klent", SMALL),
        ("value", {"num_envs": 32, "layers": [16], "policy_layers": [16], "evaluations": 0}),
        ("dqn", SMALL | {"temperature": 0.05, "muon": 5.0, "encoder": "symmetric-v1"}),
        (
            "ppo",
            SMALL | {"temperature": 1.0, "entropy": 1.0, "final_entropy": 1.0, "muon": 5.0, "encoder": "symmetric-v1"},
        ),
    ],
)
def test_a_seat_that_cannot_win_shares_its_tie_evenly(tmp_path, algorithm, settings):
    train("choo_choo", algorithm=algorithm, steps=10_000, out=tmp_path, settings=settings, **KINGMAKER)
    batch = envs.make_batch("choo_choo", 1, seed=0, **KINGMAKER)
    batch.step(np.array([4]))
    for agent in (agents.load(tmp_path), agents.load(tmp_path / "model.zip", trust_zip=True)):
        assert agent.choice_probabilities(batch)[0, 8:10] == pytest.approx([0.5, 0.5], abs=0.3)


@pytest.mark.slow
def test_value_is_harder_to_exploit_when_it_samples(tmp_path):
    figures = []
    for temperature in (0.0, 0.03):
        out, settings = tmp_path / str(temperature), {"temperature": temperature, "evaluations": 0}
        train(task="wishes-small-3p", algorithm="value", out=out, settings=settings)
        figures.append(arena.exploitability("choo_choo", out)["exploitability"]["high"])
    assert figures[1] < 0.03 < figures[0]


def test_a_run_from_before_these_settings_resumes_without_them(tmp_path):
    stored = json.loads((DATA / "value-run-v1" / "settings.json").read_text())
    (tmp_path / "settings.json").write_text(json.dumps(stored | {"steps": 512, "minutes": None}))
    train(out=tmp_path, resume=True, settings={"evaluations": 0})
    settings = json.loads((tmp_path / "settings.json").read_text())["settings"]
    assert "muon" not in stored["settings"] and [settings[name] for name in ("muon", "temperature", "reuse")] == [
        0,
        0,
        1,
    ]
