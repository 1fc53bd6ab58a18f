"""The agent that looks ahead on the compiled rules, in every game and rule set."""

import math

import numpy as np

from railgym.agents.base import ValueAgent, are_best, empty_values, game_agents, share_evenly
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.jit import inlined_rule
from railgym.envs.core.state import margin_reward, share, win_reward
from railgym.utils.arrays import Array, Record
from railgym.utils.validation import check_int

POINT = 1e-4  # what a point of margin is worth beside the "win" reward


@inlined_rule
def estimate_rewards(params: Record, state: Record, spread: float, out: Array) -> None:
    """Replace each seat's expected final score in `out` by an estimate of its "win" reward.

    The chance of winning is a softmax of the scores, at the temperature `spread`. An ended game gets its result.
    """
    players, top, total, mean = params.num_players, out[0], 0.0, 0.0
    for seat in range(players):
        top = out[seat] if out[seat] > top else top
        mean += state.scores[seat] / players
    for seat in range(players):
        if state.points_left == 0:
            out[seat] = share(params, state, seat)
        else:
            out[seat] = 1.0 if out[seat] == top else math.exp((out[seat] - top) / spread)
        total += out[seat]
    for seat in range(players):
        out[seat] = win_reward(players, out[seat], total) + POINT * (state.scores[seat] - mean)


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


DEFAULT_NODES = 100_000
MAX_NODES = 100_000_000
TRIALS = 256  # searches for an estimate of the odds, where the search samples


class Search(ValueAgent):
    """Looks as far ahead as a budget of `nodes` allows, so its play does not depend on the machine.

    Its values estimate the "win" reward, with a slight taste for margin so that it plays on briskly once the
    result is certain. It is given only the position, and draws what samples it needs from its own noise.
    """

    name = "search-v0"
    slow = True

    def __init__(self, seed: int | None = None, nodes: int = DEFAULT_NODES) -> None:
        super().__init__(seed)
        self.nodes = check_int("nodes", nodes, 1, MAX_NODES)
        if nodes != DEFAULT_NODES:
            self.name = f"{self.name} with {self.nodes:,} nodes"

    def q_values(self, decisions: Decisions) -> Array:
        search = game_agents(decisions.game).search or game_values
        return search(decisions, self.nodes)

    def odds_among(self, decisions: Decisions) -> Array:
        """Where the values depend on the samples, the odds cannot be worked out. They are then counted."""
        words = np.random.default_rng(0).bit_generator.random_raw(TRIALS)

        def search(states: Array, word: int) -> Array:
            return self.q_values(Decisions(decisions.game, states, np.full(len(states), word, np.uint64)))

        first, *others = (search(decisions.states, word) for word in words[:4])
        odds = share_evenly(are_best(first))
        sampled = np.flatnonzero(~np.isclose(first, others, rtol=0, atol=1e-12).all(axis=(0, 2)))
        if len(sampled):
            trials = [share_evenly(are_best(search(decisions.states.take(sampled), word))) for word in words]
            odds[sampled] = np.mean(trials, axis=0)
        return odds
