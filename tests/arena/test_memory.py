"""A `choose(env)` agent sees one game at a time, wherever it plays."""

import random
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

from railgym import agents, arena, envs
from railgym.agents.base import Greedy
from railgym.training import SelfPlayEnv
from railgym.ui.session import start_session

SMALL = {"mode": "wishes", "components": "mini"}
TILES = [{"passengers": n, "tickets": t} for n, t in ((1, [0, 1]), (2, [1, 2]), (2, [0, 2]), (3, [0, 1, 2]))]
TINY = {"mode": "wishes", "components": TILES}
SCRIPT = '''
class Plain:
    def choose(self, env):
        return env.legal_actions()[-1]


class Strict(Plain):
    """It raises unless it is shown one seat of one game, in order and from the start."""

    games = 0

    def __init__(self, seed=None):
        self.seed = seed

    def restart(self):
        self.games, self.seat, self.turn = self.games + 1, None, -1

    def choose(self, env):
        position = env.position()
        assert self.seat in (None, position["player"])
        assert position["turn"] in (self.turn, self.turn + env.num_agents if self.turn >= 0 else position["player"])
        self.seat, self.turn = position["player"], position["turn"]
        return super().choose(env)
'''
NAMES = {"__name__": "pasted"}
exec(SCRIPT, NAMES)
Plain, Strict = NAMES["Plain"], NAMES["Strict"]


class Locked(Strict):
    def __init__(self):
        self.lock = threading.Lock()


class StrictGreedy(Greedy):
    restart = Strict.restart
    games = 0

    def choose(self, env):
        assert self.turn <= env.position()["turn"]
        self.turn = env.position()["turn"]
        return super().choose(env)


def script(folder, more=""):
    path = folder / "mine.py"
    path.write_text(SCRIPT + more)
    return path


def scores(entrants, **options):
    results = arena.evaluate("choo_choo", entrants, games=12, seed=1, mode="wishes", **options)
    return [(agent["score"], agent["forfeits"]) for agent in results["agents"]]


def run(vec, steps=40):
    vec.seed(0)
    vec.reset()
    for _ in range(steps):
        vec.step(np.array(vec.env_method("action_masks")).argmax(axis=1))


@pytest.mark.parametrize("options", [{}, {"num_players": 3}, {"num_players": 3, "move_seconds": 20}, {"workers": 2}])
def test_an_entrant_with_memory_scores_as_the_same_play_in_batches(tmp_path, options):
    batched = agents.from_policy(lambda _, masks: masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1))
    expected = scores(["greedy", batched], num_players=options.get("num_players", 2))
    assert scores(["greedy", Strict()], **options) == expected
    assert scores(["greedy", f"{script(tmp_path)}:Strict"], **options) == expected


def test_the_users_object_plays_and_is_copied_only_for_a_second_seat():
    for agent in (Strict(), Locked(), StrictGreedy()):
        assert scores([agent, "greedy"])[0][1] == 0 and agent.games == 12
    agent = Strict()
    assert scores([agent, agent]) == [(0.5, 0), (0.5, 0)] and agent.games == 12
    with pytest.raises(ValueError, match=r"Locked needs a copy .*file\.py:factory"):
        scores(["greedy", Locked()], num_players=3)


def test_a_factory_is_called_for_each_seat_and_not_for_each_game(tmp_path):
    path = script(
        tmp_path, "def make(seed):\n with open(__file__ + '.log', 'a') as log: print(seed, file=log)\n return Strict()"
    )
    scores(["greedy", f"{path}:make"], num_players=3)
    assert len([seed for seed in Path(f"{path}.log").read_text().split() if seed != "0"]) == 2
    Path(f"{path}.log").unlink()
    run(envs.make_vec("choo_choo", 3, opponents=f"{path}:make", seed=1, **SMALL))
    seeds = Path(f"{path}.log").read_text().split()
    assert len(seeds) == len(set(seeds)) == 4  # one more tells the rules


@pytest.mark.parametrize(("line", "seconds"), [("1 / 0", None), ("import time; time.sleep(99)", 0.2)])
def test_a_fault_in_restart_is_a_forfeit(tmp_path, line, seconds):
    path = script(tmp_path, f"class Broken(Strict):\n def restart(self): {line}")
    assert scores([f"{path}:Broken", "greedy"], move_seconds=seconds)[0] == (0, 12)


def test_a_student_sees_one_game_at_a_time(tmp_path):
    (tmp_path / "ann.py").write_text(SCRIPT + "make_agent = Strict")
    results = arena.mark("choo_choo", tmp_path, games=6, num_players=3, mode="wishes")
    assert results["students"][0]["forfeits"] == 0


def test_an_opponent_has_a_copy_for_each_game_and_seat():
    agent = Strict()
    run(envs.make_vec("choo_choo", 4, opponents=agent, num_players=3, seed=0, mode="wishes"))
    run(DummyVecEnv([lambda: envs.make_single("choo_choo", opponents=agent, **SMALL)] * 3))
    env = envs.make_single("choo_choo", opponents=agent, seat=1, **SMALL)
    for _ in range(2):
        env.reset(seed=0)
        env.step(env.action_masks().argmax())
    assert agent.games == 0


def test_an_opponent_that_cannot_be_copied_plays_one_game_at_a_time():
    agent = Locked()
    run(envs.make_vec("choo_choo", 1, opponents=agent, seed=0, **SMALL))
    assert agent.games > 1
    with pytest.raises(ValueError, match="cannot be copied"):
        run(envs.make_vec("choo_choo", 2, opponents=agent, seed=0, **SMALL))
    with pytest.raises(ValueError, match="cannot be copied"):
        run(DummyVecEnv([lambda: envs.make_single("choo_choo", opponents=agent, mode="wishes")] * 2))


def test_copies_draw_lots_of_their_own():
    drawn = []

    class Drawing:
        def __init__(self):
            self.random, self.inner = random.Random(0), agents.load("random", seed=0)

        def choose(self, env):
            drawn.append((self.random.random(), tuple(self.inner.choose(env) for _ in range(30))))
            return env.legal_actions()[0]

    envs.make_vec("choo_choo", 4, opponents=Drawing(), seat=1, seed=0, mode="wishes").reset()
    assert [len(set(lots)) for lots in zip(*drawn[:4])] == [4, 4]


def test_branches_do_not_disturb_the_opponents_of_self_play():
    class Ordered(Plain):
        def restart(self):
            self.seen = []

        def choose(self, env):
            assert env.position() not in self.seen and all(old["turn"] <= env.position()["turn"] for old in self.seen)
            self.seen.append(env.position())
            return super().choose(env)

    env = SelfPlayEnv("choo_choo", 3, opponents=[Ordered()], seed=0, **SMALL)
    for _ in range(20):
        branch = env.branch(2)
        for games in (branch, branch, env):
            games.step(games.observe()[1].argmax(axis=1))
    assert env.steps == 60


def test_play_restarts_its_agents_and_keeps_their_seats_apart():
    agent = Strict()
    session = start_session("choo_choo", [agent, agent], 0, False, False, SMALL)
    while not session.replay.is_over:
        assert "forfeits" not in session.let_agent_move()
    assert agent.games == 1


def test_exploitability_is_right_or_refused_for_an_agent_with_memory():
    class Seated(Plain):
        """Its memory changes nothing, as long as `restart` clears it."""

        def restart(self):
            self.seat = None

        def choose(self, env):
            self.seat = self.seat or env.agent_selection
            return super().choose(env) if self.seat == env.agent_selection else env.legal_actions()[0]

    class Planning:
        """It plays its last action only in a turn that it has seen open."""

        opened = None

        def choose(self, env):
            turn, self.opened = self.opened, env.position()["turn"]
            return env.legal_actions()[-1 if turn == self.opened else 0]

    figures = [arena.exploitability("choo_choo", agent, **TINY)["exploitability"] for agent in (Plain(), Seated())]
    assert figures[0] == figures[1]
    with pytest.raises(ValueError, match="what it remembers"):
        arena.exploitability("choo_choo", Planning(), **TINY)


def test_opponents_bring_their_rules_and_an_sb3_model_is_one():
    model = MaskablePPO("MlpPolicy", envs.make_vec("choo_choo", 1, mode="wishes"), seed=0)
    vec = envs.make_vec("choo_choo", 2, opponents=model)
    single = gymnasium.make("railgym/ChooChoo-v0", opponents=agents.from_sb3(model)).unwrapped
    assert vec.game.options["mode"] == single.game.options["mode"] == "wishes"
    assert SelfPlayEnv("choo_choo", 2, opponents=[model]).options["mode"] == "wishes"
    other = envs.make_vec("choo_choo", 2, opponents=model, mode="switcher")
    other.env_method("set_opponents", model)
    run(other, 3)
    assert other.game.options["mode"] == "switcher"


def test_an_entrant_that_is_entered_twice_has_two_agents_in_its_process(tmp_path):
    assert scores([f"{script(tmp_path)}:Strict"] * 2, move_seconds=20) == [(0.5, 0), (0.5, 0)]
