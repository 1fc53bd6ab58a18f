"""The agent that looks ahead on the compiled rules, in every game and rule set."""

import math

import numpy as np

from railgym.agents.base import ValueAgent, are_best, game_agents, share_evenly
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.jit import inlined_rule
from railgym.envs.core.state import share, win_reward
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
        return game_agents(decisions.game).search(decisions, self.nodes)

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
