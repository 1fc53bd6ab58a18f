"""What a tree search needs: positions branched, outcomes listed and positions labelled, each in a second."""

import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyspiel
from measuring import GAMES, cores, in_turns, ratio, show, spread

from railgym import agents, envs

SIZE = 4096
SECONDS = 0.4
LOOPED = 128  # the positions of a batch that the single-game loop labels
LABELLERS = (
    ("greedy", "action_values"),
    ("optimal", "action_values"),
    ("pretrained-v0", "choose"),
    ("pretrained-v0", "action_values"),
)
LABELLED: dict[str, dict[str, Any]] = {"choo_choo": {"mode": "wishes", "components": "mini"}, "wagon_dice": {}}


def rate(work: Callable[[], int]) -> float:
    """Items a second, where `work` returns how many it has done."""
    done, began = 0, time.perf_counter()
    while time.perf_counter() - began < SECONDS:
        done += work()
    return done / (time.perf_counter() - began)


def measure(works: dict[str, Callable[[], int]]) -> dict[str, list[float]]:
    return in_turns({name: partial(rate, work) for name, work in works.items()})


class Midgame:
    """A batch after some random play, with a legal action for each of its games."""

    def __init__(self, game: str, options: dict[str, Any], steps: int = 40) -> None:
        self.new_batch = partial(envs.make_batch, game, SIZE, seed=0, **options)
        self.batch, self.generator = self.new_batch(), np.random.default_rng(0)
        self.history = []
        for _ in range(steps):
            self.history.append(self.draw_actions())
            self.batch.step(self.history[-1])
        self.actions, self.positions = self.draw_actions(), self.batch.get_positions()
        self.plain, self.scratch = self.new_batch(), self.new_batch()
        self.chosen = self.generator.integers(SIZE, size=SIZE)
        self.envs = [envs.make(game, **options) for _ in range(LOOPED)]
        for row, env in enumerate(self.envs):
            env.reset(seed=row, options={"position": self.batch.position(row)})

    def draw_actions(self) -> Any:
        masks = self.batch.observe()[1]
        return (self.generator.random(masks.shape) + masks).argmax(axis=1)

    def step(self) -> int:
        self.plain.reset(seed=0)  # once in all the steps of the history
        for actions in self.history:
            self.plain.step(actions)
            self.plain.observe()
        return SIZE * len(self.history)

    def branch(self) -> int:
        self.scratch.set_positions(self.positions[self.chosen])
        self.scratch.step(self.actions[self.chosen])
        self.scratch.observe()
        return SIZE

    def outcomes(self) -> int:
        return len(self.batch.outcomes(self.actions))

    def outcomes_in_loop(self) -> int:
        return sum(len(env.outcomes(action)) for env, action in zip(self.envs, self.actions))

    def label(self, method: Callable[[Any], Any]) -> int:
        method(self.batch)
        return SIZE

    def label_in_loop(self, method: Callable[[Any], Any]) -> int:
        for env in self.envs:
            method(env)
        return LOOPED


def clone_pig(state: Any, uniform: Callable[[], float], observe: bool) -> int:
    """A branch is a clone, a roll and the die that follows it, as in our games."""
    for _ in range(1000):
        child = state.clone()
        child.apply_action(0)
        child.apply_action(int(uniform() * 6))
        if observe:
            child.observation_tensor()
            child.legal_actions_mask()
    return 1000


def branching() -> None:
    pig = partial(clone_pig, pyspiel.load_game("pig").new_initial_state(), random.Random(0).random)
    rates = measure({"`clone`, `apply_action`": partial(pig, False), "the same, and observe": partial(pig, True)})
    show(
        "Branching OpenSpiel's `pig` from Python",
        ["What", "Branches a second"],
        [(k, spread(v)) for k, v in rates.items()],
    )
    branches, outcomes = [], []
    for game, options in GAMES.items():
        games = Midgame(game, options)
        works = {"step": games.step, "branch": games.branch, "batch": games.outcomes, "loop": games.outcomes_in_loop}
        rates = measure(works | {"pig": partial(pig, True)})
        cost, gain = ratio(rates["step"], rates["branch"]), ratio(rates["branch"], rates["pig"])
        branches.append((game, spread(rates["branch"]), cost, gain))
        outcomes.append((game, spread(rates["batch"]), spread(rates["loop"]), ratio(rates["batch"], rates["loop"])))
    header = ["Game", "Branches a second", "Cost ÷ a plain step and observe", "× `pig` with observing"]
    show("Picking 4,096 positions, setting them, stepping and observing", header, branches)
    show("Outcomes a second", ["Game", "Batch", "Single-game loop", "× the loop"], outcomes)


def labelling() -> None:
    rows = []
    for game in GAMES:
        for name, method_name in LABELLERS:
            options = LABELLED[game] if name == "optimal" else GAMES[game]
            games, method = Midgame(game, options), getattr(agents.load(name, seed=0), method_name)
            rates = measure({"batch": partial(games.label, method), "loop": partial(games.label_in_loop, method)})
            rules = ", ".join([game, *options.values()])
            figures = spread(rates["batch"]), spread(rates["loop"]), ratio(rates["batch"], rates["loop"])
            rows.append((rules, f"`{name}`, `{method_name}`", *figures))
    show("Positions labelled a second", ["Rules", "Agent", "Batch", "Single-game loop", "× the loop"], rows)


def main() -> None:
    with cores(1):
        branching()
        labelling()
