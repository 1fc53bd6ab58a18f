"""Credit, opponents, the pool, the best checkpoint, and users' own policies."""

import json

import numpy as np
import pytest
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from support import TINY

from railgym import agents, arena, envs
from railgym.train import train
from railgym.training import compute_gae
from railgym.training.gae import by_seat

# Three players. Seat 0 moves twice, the second time handing 2 points to seat 2. Seat 1 then wins 3 and ends the game.
MOVERS = np.array([[0], [0], [1]])
REWARDS = np.array([[[0.0, 0, 0]], [[0, 0, 2]], [[0, 3, 0]]])
VALUES = np.array([[[1.0, 1, 1]], [[0.5, 2, 1]], [[0.25, 1, 0]], [[9, 9, 9]]])  # the last is the next game's
ENDED = np.array([[False], [False], [True]])


def test_credit_with_full_returns():
    advantages, targets = compute_gae(REWARDS, VALUES, MOVERS, ENDED, gae_lambda=1)
    assert advantages[:, 0].tolist() == [0 - 1, 0 - 0.5, 3 - 1]
    assert targets[:, 0].tolist() == [[0, 3, 2], [0, 3, 2], [3, 0, 0]]  # each row starts with the mover


def test_credit_with_one_step_returns():
    advantages, targets = compute_gae(REWARDS, VALUES, MOVERS, ENDED, gae_lambda=0)
    assert advantages[:, 0].tolist() == [0.5 - 1, 0.25 - 0.5, 3 - 1]
    assert targets[:, 0].tolist() == [[0.5, 2, 1], [0.25, 1, 2], [3, 0, 0]]
    assert by_seat(targets, MOVERS)[2, 0].tolist() == [0, 3, 0]


def test_credit_averages_other_dice_in():
    retried = np.ones((3, 1, 1, 3))
    assert compute_gae(REWARDS, VALUES, MOVERS, ENDED, 0, retried)[0][:, 0].tolist() == [0.75 - 1, 0.625 - 0.5, 2 - 1]


def test_three_players_learn_in_every_seat(tmp_path):
    train("choo_choo", mode="wishes", num_players=3, steps=100_000, out=tmp_path, settings={"evaluations": 0})
    assert min(seat["low"] for seat in arena.evaluate("choo_choo", [tmp_path, "random"], 600).agents[0].seats) > 0.65


def test_the_suite():
    found = {(task.game, *task.options.values()) for task in agents.tasks().values()}
    dice = {("wagon_dice", 2), ("wagon_dice", 4), ("wagon_dice", 2, "next"), ("wagon_dice", 6, "ascending")}
    choo = {("choo_choo", *rules) for rules in [(4, "die"), (2, "wishes"), (2, "switcher"), (4, "switcher", True)]}
    choo |= {("choo_choo", *rules) for rules in [(3, "wishes"), (4, "wishes"), (3, "switcher")]}
    assert found == dice | choo


@pytest.mark.parametrize(
    ("asked", "task"),
    [
        ({"task": "switcher-2p", "num_players": 3}, "switcher-2p"),
        ({"game": "wagon_dice", "num_players": 3}, "dice-4p"),
        ({"game": "choo_choo", "mode": "wishes", "num_players": 3}, "wishes-3p"),
    ],
)
def test_tasks_are_open_to_overrides_and_lend_their_settings(tmp_path, asked, task):
    train(steps=1, out=tmp_path, settings=TINY | {"evaluations": 0}, **asked)
    stored = json.loads((tmp_path / "settings.json").read_text())
    assert (stored["task"], stored["options"]["num_players"], stored["settings"]["num_envs"]) == (task, 3, 32)
    assert stored["settings"]["entropy"] == agents.tasks()[task].settings["ppo"]["entropy"]


def test_a_named_opponent_is_met_from_every_seat(tmp_path):
    (tmp_path / "spy.py").write_text(
        "import pathlib\nclass Spy:\n def __init__(self, seed): ...\n def choose(self, env):\n"
        "  pathlib.Path(__file__).with_name(env.agent_selection).touch()\n  return env.legal_actions()[0]"
    )
    settings = TINY | {"opponents": [f"{tmp_path}/spy.py:Spy"], "evaluations": 0, "retries": 1}
    train("choo_choo", mode="wishes", num_players=3, steps=500, out=tmp_path / "run", settings=settings)
    assert len(list(tmp_path.glob("player_*"))) == 3


def test_the_pool_is_frozen_and_a_worse_checkpoint_never_replaces_the_best(tmp_path):
    scores, scored = iter([0.1, 0.9, 0.5, 0.2]), []

    def evaluator(agent):
        scored.append(agent)
        return next(scores)

    settings = TINY | {"evaluations": 4, "pool_size": 3, "pool_share": 1}
    progress = train(task="wishes-2p", steps=2048, out=tmp_path, settings=settings, evaluator=evaluator)
    assert progress["best"]["steps"] == 1024 and [point["score"] for point in progress["curve"]] == [0.1, 0.9, 0.5, 0.2]
    assert np.array_equal(agents.load(tmp_path).actor[0][0], scored[1].actor[0][0])
    assert np.array_equal(agents.load(tmp_path / "model.zip", trust_zip=True).actor[0][0], scored[1].actor[0][0])
    pool = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["pool"]
    for weights, agent in zip(pool, scored[1:], strict=True):
        assert np.array_equal(weights["mlp_extractor.policy_net.0.weight"], agent.actor[0][0])


def test_long_solved_runs_can_be_judged_by_regret(tmp_path):
    point = train("wagon_dice", components="mini", steps=300, out=tmp_path, settings=TINY | {"by_regret": True})["best"]
    assert point["score"] == pytest.approx(0.5 - point["regret"] / 2) and "greedy_seat_1" in point


def test_a_users_own_policy_and_callbacks(tmp_path):
    class OwnPolicy(MaskableActorCriticPolicy):
        pass

    class Stopper(BaseCallback):
        def _on_step(self):
            return self.num_timesteps < 600

    distance = arena.RegretCallback(every=400, games=10)
    asked = {"components": "mini", "steps": 10**6, "callback": [Stopper(), distance]}
    asked["settings"] = {name: value for name, value in TINY.items() if name != "layers"}
    progress = train("choo_choo", mode="wishes", out=tmp_path / "own", policy=OwnPolicy, **asked)
    assert progress["steps"] == 608 and len(distance.history) == 2
    train(
        "choo_choo", mode="wishes", out=tmp_path / "mlp", policy="MlpPolicy", policy_kwargs={"net_arch": [7]}, **asked
    )
    env = envs.make("choo_choo", mode="wishes", components="mini")
    env.reset()
    for agent in (agents.load(tmp_path / "mlp"), agents.load(tmp_path / "own" / "model.zip", trust_zip=True)):
        assert agent.choose(env) in env.legal_actions()


class StepsPerGame(BaseCallback):
    """The learner's decisions for each game that ended, after the first `skip` steps."""

    def __init__(self, skip):
        super().__init__()
        self.skip, self.steps, self.games = skip, 0, 0

    def _on_step(self):
        if self.num_timesteps > self.skip:
            self.steps += len(self.locals["dones"])
            self.games += self.locals["dones"].sum()
        return True


def test_the_pool_takes_a_seat(tmp_path):
    """Against a past self the learner has one of the two seats, so it makes half of a game's decisions."""
    found = []
    for share in (0, 1):
        counter = StepsPerGame(skip=1500)
        settings = TINY | {"evaluations": 4, "pool_size": 2, "pool_share": share}
        rules = {"mode": "wishes", "components": "mini"}
        train("choo_choo", steps=3500, out=tmp_path / str(share), settings=settings, callback=counter, **rules)
        found.append(counter.steps / counter.games)
    assert found[1] == pytest.approx(found[0] / 2, rel=0.15)


def test_each_retry_is_played_and_learned_from(tmp_path):
    """Every retry of a move is answered by the opponent, so three retries ask it about four times as often."""
    (tmp_path / "spy.py").write_text(
        "class Spy:\n def __init__(self, seed): ...\n def choose(self, env):\n"
        "  with open(__file__ + '.log', 'a') as log: log.write('.')\n  return env.legal_actions()[0]"
    )
    asked, weights = [], []
    for retries in (0, 3):
        settings = TINY | {"opponents": [f"{tmp_path}/spy.py:Spy"], "evaluations": 0, "retries": retries}
        train("choo_choo", mode="wishes", steps=256, out=tmp_path / str(retries), settings=settings)
        asked.append((tmp_path / "spy.py.log").stat().st_size)
        (tmp_path / "spy.py.log").unlink()
        weights.append(json.loads((tmp_path / str(retries) / "manifest.json").read_text())["sha256"])
    assert asked[1] == pytest.approx(4 * asked[0], rel=0.15) and weights[0] != weights[1]


def test_credit_is_discounted_for_each_step():
    _, targets = compute_gae(REWARDS, VALUES, MOVERS, ENDED, gae_lambda=1, gamma=0.5)
    assert targets[:, 0].tolist() == [[0, 0.75, 1], [0, 1.5, 2], [3, 0, 0]]


def test_values_without_the_last_step_are_refused():
    with pytest.raises(ValueError, match=r"values must have the shape \(4, 1, 3\)"):
        compute_gae(REWARDS, VALUES[:-1], MOVERS, ENDED, gae_lambda=1)


def test_opponent_share_is_the_part_of_the_games_with_an_opponent(tmp_path):
    """Alone, the learner makes all the decisions of a game. Against an opponent it makes half of them."""
    found = []
    for share in (0, 0.5, 1):
        counter = StepsPerGame(skip=0)
        settings = TINY | {"evaluations": 0, "opponents": ["random"], "opponent_share": share}
        rules = {"mode": "wishes", "components": "mini"}
        train("choo_choo", steps=3000, out=tmp_path / str(share), settings=settings, callback=counter, **rules)
        found.append(counter.steps / counter.games)
    assert found[1:] == pytest.approx([0.75 * found[0], 0.5 * found[0]], rel=0.1)
