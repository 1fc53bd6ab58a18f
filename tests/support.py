"""Rule sets, positions and small helpers that the tests share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from railgym import envs

ROOT = Path(__file__).parent.parent
DATA = Path(__file__).parent / "data"
TINY = {"num_envs": 32, "n_steps": 8, "batch_size": 128, "layers": [16], "evaluations": 2, "eval_games": 12}
TINY["by_regret"] = False  # so that no test waits for a solve

LOPSIDED_DICE = [
    {"colour": colour, "length": length, "letter": letter}
    for colour, length, letter in zip([0, 0, 0, 0, 1, 3, 3, 0], [2, 3, 2, 4, 3, 2, 2, 3], "ZABCAYBD")
]
LOPSIDED_CHOO = [
    {"passengers": passengers, "tickets": tickets}
    for passengers, tickets in zip(
        [9, 1, 1, 5, 2, 2, 7, 3], [[1], [0, 2], [0, 2], [1, 2, 3], [3], [1, 3], [0, 1], [2, 3]]
    )
]
LARGEST_DICE = [{"colour": n % 5, "length": 2 + n % 7 // 5, "letter": chr(65 + n % 26)} for n in range(64)]
LARGEST_CHOO = [{"passengers": 1 + n % 9, "tickets": sorted({n % 4, n // 4 % 4, n // 16})} for n in range(64)]

RULE_SETS = [
    *(
        ("choo_choo", {"mode": mode, "face_down": face_down, "num_players": players})
        for mode in ("die", "wishes", "switcher")
        for face_down in (False, True)
        for players in (2, 3, 4)
    ),
    *(
        ("wagon_dice", {"letters": letters, "num_players": players})
        for letters in ("off", "next", "ascending")
        for players in range(2, 7)
    ),
    ("choo_choo", {"mode": "switcher", "components": "mini", "idle_limit": 2}),
    ("choo_choo", {"mode": "wishes", "components": LOPSIDED_CHOO, "num_players": 3}),
    ("choo_choo", {"mode": "switcher", "components": LARGEST_CHOO, "idle_limit": None}),
    ("wagon_dice", {"components": "mini"}),
    ("wagon_dice", {"components": LOPSIDED_DICE, "letters": "ascending", "letter_bonus": 100, "num_players": 3}),
    ("wagon_dice", {"components": LARGEST_DICE}),
]
rule_sets = st.sampled_from(RULE_SETS)
seeds = st.integers(0, 2**32)


def label(rule_set):
    game, options = rule_set
    return "-".join(
        [game, *(f"{len(value)}tiles" if isinstance(value, list) else str(value) for value in options.values())]
    )


def least_score(task, shortfall):
    """What a strong agent's interval must clear against `greedy`: the fair share, or less where skill adds little."""
    is_close = task.name in ("dice-2p", "dice-4p", "dice-ascending-6p", "die-4p", "switcher-down-4p")
    return 1 / task.options["num_players"] - (shortfall if is_close else 0)


def started(game, seed=0, position=None, **options):
    env = envs.make(game, **options)
    env.reset(seed=seed, options=None if position is None else {"position": position})
    return env


def legal(env):
    return np.flatnonzero(env.observe(env.agent_selection)["action_mask"]).tolist()


def random_steps(env, seed, limit=10**9):
    """Play at random, yielding each action just before it is played. Takes are favoured, to keep games short."""
    generator = np.random.default_rng(seed)
    for _ in range(limit):
        actions = legal(env)
        if not actions:
            return
        action = actions[-1] if actions[-1] >= 16 and generator.random() < 0.7 else int(generator.choice(actions))
        yield action
        env.step(action)


def advance(env, seed, limit=10**9):
    return list(random_steps(env, seed, limit))


def random_actions(masks, generator):
    return (generator.random(masks.shape) + masks).argmax(axis=1)


def dice_at(dice=(), rolls=None, trains=((), ()), player=0, turn=0):
    rolls = int(bool(dice)) if rolls is None else rolls
    return {"player": player, "turn": turn, "rolls": rolls, "dice": list(dice), "trains": [list(t) for t in trains]}


def dice_endgame(left, dice=(), rolls=None, players=2, player=0):
    """Standard tiles, all but `left` dealt out in turn."""
    gone = [tile for tile in range(30) if tile not in left]
    return dice_at(dice, rolls, [gone[seat::players] for seat in range(players)], player, turn=40)


def choo_at(**changes):
    opening = {"player": 0, "turn": 0, "idle": 0, "holes": [0, 1, 2], "switches": [0, 0, 0], "heights": [6] * 4}
    return opening | {"tops": [0, 1, 15, 23], "carrying": None, "stations": [[], [], [], []]} | changes


TICKETS = [[0], [1], [2], [3], *([a, b] for a in range(4) for b in range(a + 1, 4) for _ in "12")]
TICKETS += [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3], *[[0, 1, 2, 3]] * 4]
PASSENGERS = [2] * 4 + [1, 3] * 6 + [2] * 4 + [1, 2, 3, 4]


def choo_endgame(stacks, **changes):
    """Standard tiles, face up. `stacks` lists each platform's tiles, top first; the rest are delivered."""
    left = [tile for stack in stacks for tile in stack]
    stations = [[], [], [], []]
    for tile in range(24):
        if tile not in left:
            stations[TICKETS[tile][tile % len(TICKETS[tile])]].append(tile)
    tops = [stack[0] if stack else None for stack in stacks]
    return choo_at(heights=list(map(len, stacks)), tops=tops, stations=stations, turn=30) | changes


def python(*arguments, **details):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **details)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def logged(run):
    """A run's TensorBoard figures by tag."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run / "logs")).Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
