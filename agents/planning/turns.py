"""What the planner needs to know about a game: the ways in which a turn can end.

An *afterstate* is the state just after a turn, before chance reveals anything more. A value network values
afterstates. A game's `TurnModel` lists those that a turn can lead to, and works out the best play from their values.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from railgym.envs.core.jit import rule
from railgym.envs.core.state import seat_after
from railgym.utils.arrays import Array, Record

POINT_BONUS = 1e-4  # for a point won now. Where the result is certain, it makes the planner play on briskly.
CANNOT_WIN = -1e4  # the prior of a seat that is empty, or too far behind
_LEADS = 12  # the mover's lead is shown one-hot, up to this many steps each way
_PER_SEAT = 4

Evaluate = Callable[[Array], Array]  # from afterstates to each seat's value


class Expansion(NamedTuple):
    """The afterstates that the turns in `states` can lead to."""

    states: Array
    afterstates: Array
    rows: Array  # for each afterstate, its row in `states`; they come in that order
    links: Array  # how each is reached, in the model's own terms


class Revealed(NamedTuple):
    """The states that chance makes of some afterstates. The first of each afterstate's is a fair sample."""

    states: Array
    rows: Array  # for each state, its afterstate; they come in that order
    probabilities: Array


class LuckModel(Protocol):
    """Values the steps of a batch of games. `rows` are the games' numbers, under which it may remember its work."""

    def q_values(self, rows: Array, states: Array) -> Array:
        """The mover's value of each action in live games. `luck` must have been told of the steps that led there."""

    def luck(self, rows: Array, before: Array, actions: Array, after: Array) -> Array:
        """By seat, the value of what followed each action, less its exact mean over all that could have followed.

        The unit is the "win" reward. An action may be NONE, for one that is not known; that step gets no luck.
        """


class TurnModel(Protocol):
    """Where chance has more than `samples` outcomes, that many are taken at even spaces, from a start in `offsets`."""

    game: Any
    num_features: int
    temperature: float  # above 0, every mover samples from the softmax of its action values divided by this
    depth: int  # how many turns the planner can look past the present one, within a millisecond

    def encode(self, afterstates: Array) -> tuple[Array, Array]:
        """A network's inputs, and a rough logit of each seat's chance to win. Seats count from the next mover."""

    def is_planned_to_the_end(self, afterstates: Array) -> Array:
        """Where the rest of the game is so short that the planner needs no network."""

    def reveal(self, afterstates: Array, samples: int, offsets: Array) -> Revealed: ...

    def expand(self, states: Array, samples: int, offsets: Array) -> Expansion: ...

    def back_up(self, expansion: Expansion, values: Array) -> tuple[Array, Array]:
        """From the afterstates' values by seat: each action's value, and each seat's value under its play."""

    def plain_values(self, expansion: Expansion, values: Array) -> Array:
        """Each action's value, without the tastes by which a model that samples tells near ties apart."""

    def play(self, expansion: Expansion, values: Array, noise: Array) -> Array:
        """Play each turn as `back_up` expects, on random dice. Returns the index of the afterstate that it reaches."""

    def luck_model(self, evaluate: Evaluate, num_games: int) -> LuckModel:
        """Measures luck by planning against `evaluate`, with no taste for quick play."""


def first_indices(rows: Array) -> Array:
    """Where each of 0, 1, 2 and so on first stands in a sorted array that has them all."""
    return rows.searchsorted(np.arange(rows[-1] + 1))


def num_standing_features(seats: int) -> int:
    return 2 * _LEADS + 1 + _PER_SEAT * seats


@rule
def write_standings(players: int, scores: Array, step: float, spread: float, out: Array) -> None:
    """Features of `scores`, which start with the mover's. `spread` is the size of the luck that is still to come."""
    for seat in range(players):
        best_rival = -np.inf
        for rival in range(players):
            if rival != seat and scores[rival] > best_rival:
                best_rival = scores[rival]
        lead, at = scores[seat] - best_rival, 2 * _LEADS + 1 + _PER_SEAT * seat
        out[at] = 1
        out[at + 1] = min(max(lead / spread, -4.0), 4.0) / 2
        out[at + 2] = min(max(lead / 4, -1.0), 1.0)
        out[at + 3] = min(max(lead, -1.0), 1.0)
        if seat == 0:
            out[int(min(max(lead / step, -_LEADS), _LEADS) + _LEADS + 0.5)] = 1


@rule
def write_priors(params: Record, state: Record, scores: Array, reach: Array, spread: float, out: Array) -> None:
    """`reach` is the most that each seat can still score. In a finished game, exactly the winners are left."""
    leading, mean = 0, 0.0
    for steps in range(params.num_players):
        leading = max(leading, state.scores[steps])
        mean += scores[steps] / params.num_players
    for steps in range(len(out)):
        out[steps] = CANNOT_WIN
    for steps in range(params.num_players):
        if state.scores[seat_after(params, state.player, steps)] + reach[steps] >= leading:
            out[steps] = min(max((scores[steps] - mean) / spread, -20.0), 20.0) if state.points_left else 0.0
