"""Action values from random play-outs: the `greedy` and the `search` of a game that has none of its own."""

import numpy as np

from railgym.agents.base import empty_values
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.rewards import margin_reward
from railgym.utils.arrays import Array

TURN_SAMPLES = 32
STEPS_A_GAME = 100  # a rough figure, which turns a budget of nodes into a number of play-outs
MAX_SAMPLES = 5000


def turn_values(game: Game, states: Array) -> Array:
    """The mover's mean margin once this turn is over."""
    values = empty_values(game, states)
    for start in range(0, len(states), 200):  # a batch has a limited size
        part = slice(start, start + 200)
        values[part] = _play_out(game, states[part], TURN_SAMPLES, seed=0, whole_game=False)
    return values


def game_values(decisions: Decisions, nodes: int) -> Array:
    """The mover's mean "win" reward. This is flat Monte Carlo search."""
    game, states = decisions.game, decisions.states
    samples = min(nodes // (STEPS_A_GAME * game.num_actions) + 1, MAX_SAMPLES)
    seeds = decisions.noise.tolist()
    return np.concatenate([_play_out(game, states[[row]], samples, seed, True) for row, seed in enumerate(seeds)])


def _play_out(game: Game, states: Array, samples: int, seed: int, whole_game: bool) -> Array:
    """Every legal action is tried on the same `samples` sets of dice, so that luck cancels between them."""
    rows, first_actions = np.nonzero(game.observe(states)[1])
    starts, actions = states[rows].repeat(samples), first_actions.repeat(samples)
    batch, everyone = Batch(game, len(starts), autoreset=False), np.arange(len(starts))
    batch.reseed_slots(seed, everyone % samples)
    batch.states[:] = starts
    active = np.ones(len(starts), np.bool_)
    while active.any():
        batch.step(actions, active)
        actions, choices = game.pick_legal(batch.states, batch.noise(everyone))
        active = (choices > 0) & (whole_game | (batch.states["turn"] == starts["turn"]))
    margins = margin_reward(game.num_players, batch.scores(), batch.scores().sum(axis=1, keepdims=True))
    rewards = game.win_rewards(batch.states) if whole_game else margins
    values = empty_values(game, states)
    values[rows, first_actions] = rewards[everyone, starts["player"]].reshape(-1, samples).mean(axis=1)
    return values
