"""Checks your answers to the lessons' exercises: `from self_check import check`, then `check("1.1", your_answer)`.

Each check works the answer out from the game, so reading this file gives away some of the solutions.
"""

from types import SimpleNamespace

import numpy as np

from railgym import agents, arena, envs

WISHES = {"mode": "wishes"}
TILES = [(1, [0, 2]), (2, [0, 1]), (2, [0, 2]), (3, [1, 2])]  # those of lesson 8
FOUR_TILES = WISHES | {"num_players": 3, "components": [{"passengers": own, "tickets": to} for own, to in TILES]}


def check(exercise, answer):
    """Says whether the answer is right, and gives a hint if it is not. Returns True or False."""
    if exercise not in CHECKS:
        raise ValueError(f"exercise {exercise!r} has no self-check; these have one: {', '.join(CHECKS)}")
    is_right, hint = CHECKS[exercise]
    try:
        passed = bool(is_right(answer))
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        passed, hint = False, f"The answer cannot be used ({error}). {hint}"
    print(f"Exercise {exercise}: right." if passed else f"Exercise {exercise}: not yet. {hint}")
    return passed


def reward_for_an_illegal_action(reward):
    batch = envs.make_batch("choo_choo", 1, seed=0, **WISHES)
    return reward == batch.step([0])[0][0, 0]


def spares_its_rival(agent):
    """In 40 games, it never picks a tile that only the rival has a ticket for while it could pick another."""
    env, opener = envs.make("choo_choo", **WISHES), agents.load("random", seed=0)
    feeds_player_1 = [tile["tickets"] == [1] for tile in env.tiles]
    for seed in range(40):
        env.reset(seed=seed)
        while env.legal_actions():
            position = env.position()
            harmless = [
                4 + row for row, top in enumerate(position["tops"]) if top is not None and not feeds_player_1[top]
            ]
            if (
                position["player"] == 0
                and position["carrying"] is None
                and harmless
                and agent.choose(env) not in harmless
            ):
                return False
            env.step(opener.choose(env))
    return True


def points_of_two_collectors(points):
    env = envs.make("choo_choo", **WISHES)
    env.reset(seed=0)
    while actions := env.legal_actions():
        tops = env.observe(env.agent_selection)["observation"][env.observation_slices["tops"]].reshape(4, 5)
        for_me = dict(enumerate(tops[:, 0] * tops[:, 4], start=4))
        env.step(actions[-1] if actions[0] >= 8 else max(actions, key=for_me.get))
    return points == sum(env.scores())


def states_that_risk_stop(states):
    """Where a safe action is just as good, either answer is right."""
    table = envs.make_dice_turn().P
    values = np.zeros(len(table))
    for _ in range(3):
        rows = [row for actions in table.values() for row in actions.values()]
        q = [sum(p * (reward + values[after] * (not done)) for p, after, reward, done in row) for row in rows]
        q = np.reshape(q, (len(table), -1))
        values = q.max(axis=1)
    risky, safe = q[:, :8].max(axis=1), q[:, 8:].max(axis=1)
    must, may = (set(np.flatnonzero(risky > safe + margin)) - {0} for margin in (1e-9, -1e-9))
    return must <= set(states) <= may


def beats_greedy(folder):
    return arena.evaluate("choo_choo", [folder, "greedy"], 2000, **WISHES).agents[0].low > 0.5


def random_games():
    """The movers and whether each step was played, by step and game, and the results by game and seat."""
    batch, agent = envs.make_batch("choo_choo", 256, seed=0, autoreset=False, **WISHES), agents.load("random", seed=0)
    movers, played, results, ended = [], [], np.zeros((256, 2)), np.zeros(256, bool)
    while not ended.all():
        movers.append(batch.observe()[2])
        played.append(~ended)
        rewards, ended, _ = batch.step(agent.choose(batch))
        results += rewards
    return np.array(movers), np.array(played), results


def share_of_wrong_signs(share):
    movers, played, _ = random_games()
    last = played.sum(axis=0) - 1
    assumed = (movers[last, np.arange(256)] + last - np.arange(len(movers))[:, None]) % 2
    return abs(share - (assumed != movers)[played].mean()) < 0.05


def credits_the_right_seat(credit):
    movers, played, results = random_games()
    return np.array_equal(credit(movers, played, results)[played], results[np.arange(256), movers][played])


def games_needed(counts):
    """Within a factor of five, since a small match measures the gap only roughly."""
    own = arena.evaluate("wagon_dice", ["greedy", "optimal"], 10_000, regret=True, components="mini").agents[0]
    by_regret = own.regret["score"]
    half_widths = np.array([own.high - own.low, by_regret["high"] - by_regret["low"]]) / 2
    ratios = np.reshape(counts, 2) / (10_000 * (half_widths / (0.5 - by_regret["mean"])) ** 2)
    return ((ratios > 1 / 5) & (ratios < 5)).all()


def plays_to_win(agent):
    """In these three games, with five tiles left, the move with the best mean lead is not the best for winning."""
    env, optimal = envs.make("choo_choo", **WISHES), agents.load("optimal")
    for seed in (221, 246, 307):
        env.reset(seed=seed)
        greedy = agents.load("greedy-v0", seed=seed)
        while env.position()["turn"] < 19:
            env.step(greedy.choose(env))
        values = optimal.action_values(env)
        if values[agent.choose(env)] < max(values.values()):
            return False
    return True


def ceiling_against_random(score):
    return abs(score - arena.exploitability("choo_choo", "random", **FOUR_TILES)["ceiling"]) < 0.005


def is_an_equilibrium_without_lots(agent):
    """The agent is measured by its `choose` alone, so one that draws lots is refused."""
    results = arena.exploitability("choo_choo", SimpleNamespace(choose=lambda env: agent.choose(env)), **FOUR_TILES)
    return results["exploitability"]["mean"] < 1e-9


CHECKS = {
    "1.1": (reward_for_an_illegal_action, "Read env.rewards just after the step."),
    "1.2": (spares_its_rival, "A tile whose only ticket is the rival's must be the last choice."),
    "1.3": (points_of_two_collectors, "Add up both players' totals. Stations without an owner do not count."),
    "2.1": (states_that_risk_stop, "Give the numbers of the states whose best action is below 8."),
    "3.4": (beats_greedy, "Give the folder of a stored agent whose 95% interval against greedy lies over 0.5."),
    "4.1": (share_of_wrong_signs, "Give a number from 0 to 1. Compare the assumed mover with the true one."),
    "4.2": (credits_the_right_seat, "Walk back from each game's last step that was played."),
    "5.1": (games_needed, "The interval's half-width must shrink to the gap. It falls with the root of the games."),
    "5.3": (lambda share: 0 <= share <= 0.11, "A 95% interval should miss about one time in twenty."),
    "6.1": (plays_to_win, "The game pays for winning, and not for the size of the lead. Search to the end."),
    "7.1": (lambda score: abs(score - 0.5) < 0.08, "With values of 0, only the reward of the next step counts."),
    "8.1": (ceiling_against_random, "Add the exploitability of random to the fair share."),
    "8.2": (is_an_equilibrium_without_lots, "Let the values expect the very action that the agent will play."),
}
