"""Steps a second under masked random play, with an observation and a mask built at every step."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pettingzoo
import pyspiel
from measuring import GAMES, REPEATS, cores, in_turns, ratio, run_python, show, spread

from railgym import arena, envs

SECONDS = 0.4
PGX_PYTHON = Path(__file__).parent.parent / ".venv-pgx" / "bin" / "python"


def aec_rate(env: Any) -> float:
    steps, began = 0, time.perf_counter()
    while time.perf_counter() - began < SECONDS:
        env.reset()
        for agent in env.agent_iter():
            observation, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else env.action_space(agent).sample(observation["action_mask"]))
            steps += 1
    return steps / (time.perf_counter() - began)


def pig_rate() -> float:
    """A step is a player's action with the die roll that follows it, as in our games."""
    game, uniform = pyspiel.load_game("pig"), random.Random(0).random
    steps, began = 0, time.perf_counter()
    while time.perf_counter() - began < SECONDS:
        state = game.new_initial_state()
        while not state.is_terminal():
            if state.is_chance_node():
                state.apply_action(int(uniform() * 6))
                continue
            state.observation_tensor()
            state.legal_actions_mask()
            legal = state.legal_actions()
            state.apply_action(legal[int(uniform() * len(legal))])
            steps += 1
    return steps / (time.perf_counter() - began)


class Replay:
    """Times `observe` and `step` over actions that were drawn beforehand, so that choosing them costs nothing."""

    def __init__(self, game: str, size: int, steps: int) -> None:
        self.game, self.size, self.actions = game, size, []
        batch, generator = envs.make_batch(game, size, seed=0, **GAMES[game]), np.random.default_rng(0)
        for _ in range(steps):
            masks = batch.observe()[1]
            self.actions.append((generator.random(masks.shape, np.float32) + 2 * masks).argmax(axis=1))
            batch.step(self.actions[-1])

    def rate(self, threads: int = 1, reuse: bool = False) -> float:
        batch = envs.make_batch(self.game, self.size, seed=0, threads=threads, **GAMES[self.game])
        out = batch.observe() if reuse else None
        batch.observe(out=out)  # the first touch of the memory is not timed
        began = time.perf_counter()
        for actions in self.actions:
            batch.observe(out=out)
            batch.step(actions)
        spent = time.perf_counter() - began
        self.reached = batch.state()
        return self.size * len(self.actions) / spent

    def limit(self) -> float:
        """The rate if a step did nothing but fill fresh output arrays."""
        batch = envs.make_batch(self.game, self.size, **GAMES[self.game])
        outputs = [*batch.observe(), *batch.step(np.zeros(self.size, int), active=np.zeros(self.size, bool))]
        began = time.perf_counter()
        for _ in self.actions:
            for array in outputs:
                np.empty_like(array).fill(0)
        return self.size * len(self.actions) / (time.perf_counter() - began)


def arena_rate() -> float:
    began = time.perf_counter()
    steps = arena.evaluate("wagon_dice", ["greedy", "greedy"], games=10_000)["steps"]
    return steps / (time.perf_counter() - began)


def one_game() -> None:
    made = {"connect_four_v3": pettingzoo.make("aec", "classic/connect_four-v3")}
    made |= {game: envs.make(game, **options) for game, options in GAMES.items()}
    rates = in_turns({name: partial(aec_rate, env) for name, env in made.items()})
    rows = [(name, spread(rates[name]), ratio(rates[name], rates["connect_four_v3"])) for name in rates]
    show("One game, in the AEC loop", ["Environment", "Steps a second", "× `connect_four_v3`"], rows)


def batches() -> None:
    replays = {game: Replay(game, 4096, 500) for game in GAMES}
    trials = {"OpenSpiel pig": pig_rate, "greedy against greedy, Wagon Dice": arena_rate}
    trials |= {game: replay.rate for game, replay in replays.items()}
    rates = in_turns(trials | {f"{game}, only writing its outputs": replay.limit for game, replay in replays.items()})
    if PGX_PYTHON.exists():
        found = json.loads(run_python(Path(__file__).with_name("pgx_peer.py"), 4096, REPEATS, python=PGX_PYTHON))
        rates |= {f"Pgx {name}": values for name, values in found.items()}
    else:
        print("Pgx is left out: `make bench` installs it.")
    rows = [(name, spread(values), ratio(values, rates["OpenSpiel pig"])) for name, values in rates.items()]
    show("Batches of 4,096, and the arena", ["What", "Steps a second", "× `pig`"], rows)


def side_by_side(replay: Replay) -> float:
    """Two independent batches on a thread each: the most that this machine's two cores can give."""
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(replay.rate, [1, 1]))


def threads() -> None:
    rows = []
    for game in GAMES:
        replay = Replay(game, 100_000, 60)
        trials = {
            "one": partial(replay.rate, 1),
            "apart": partial(side_by_side, replay),
            "two": partial(replay.rate, 2),
        }
        rates = in_turns(trials, repeats=9)
        on_two = replay.reached
        replay.rate(1)
        assert np.array_equal(on_two, replay.reached), "the games differ on two threads"
        rows.append((game, spread(rates["two"]), *(ratio(rates[name], rates["one"]) for name in ("two", "apart"))))
    show("100,000 games on two threads", ["Game", "Steps a second", "× one thread", "Two separate batches"], rows)


def main() -> None:
    with cores(1):
        one_game()
        batches()
    threads()
