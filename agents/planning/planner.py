"""A value network with look-ahead. It plans each turn against the network's values, with the exact odds.

An *afterstate* is the state just after a turn, before chance reveals anything more. A value network values
afterstates. A game's `TurnModel` lists those that a turn can lead to, and works out the best play from their values.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from railgym.agents.base import ValueAgent, game_agents
from railgym.agents.networks import Layers, check_game_and_tiles, check_layers, forward, layers_as_bytes
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import LIVE, Array, Decisions, Game, Record, seat_after, win_reward
from railgym.envs.core.jit import kernel, rule
from railgym.utils import check_float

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
        """Each action's value, without the tastes that tell near ties apart. Only a model that samples needs it."""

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
    out[:] = CANNOT_WIN
    for steps in range(params.num_players):
        if state.scores[seat_after(params, state.player, steps)] + reach[steps] >= leading:
            out[steps] = min(max((scores[steps] - mean) / spread, -20.0), 20.0) if state.points_left else 0.0


AFTERSTATE_ENCODERS = "afterstate-v0", "afterstate-v1"  # in a manifest. A planner that samples has the second
ALL = 64  # as a number of samples: every outcome
_LOOK_AHEAD_SAMPLES = 8
_BLOCK = 512  # afterstates; the activations of this many stay in the processor's cache


def make_turn_model(game: Game, temperature: float, tastes: float, trained_for: Game) -> TurnModel:
    """`tastes` weighs a sampling mover's tastes. `trained_for` are the rules that the value network has learned."""
    return game_agents(game).turn_model(game, temperature, check_float("tastes", tastes, 0, 1), trained_for)


@kernel
def _write_values(priors: Array, outputs: Array, movers: Array, is_finished: Array, values: Array) -> None:
    """A softmax gives the shares of the win. The logits start with the mover, and `values` is by seat."""
    players = values.shape[1]
    for row in range(len(values)):
        top, total = -np.inf, 0.0
        for steps in range(players):
            logit = priors[row, steps] if is_finished[row] else priors[row, steps] + outputs[row, steps]
            values[row, (movers[row] + steps) % players] = logit
            top = logit if logit > top else top
        for seat in range(players):
            values[row, seat] = math.exp(values[row, seat] - top)
            total += values[row, seat]
        for seat in range(players):
            values[row, seat] = win_reward(players, values[row, seat], total)


def network_values(model: TurnModel, layers: Layers, afterstates: Array) -> Array:
    """Each seat's expected "win" reward. The network corrects the logits of a rough prior, seat by seat."""
    values = np.empty((len(afterstates), model.game.num_players))
    for start in range(0, len(afterstates), _BLOCK):
        block = afterstates[start : start + _BLOCK]
        features, priors = model.encode(block)
        outputs, movers = forward(layers, "ReLU", features), block["player"].astype(np.int64)
        _write_values(priors, outputs, movers, block["points_left"] == 0, values[start : start + _BLOCK])
    return values


def look_ahead(model: TurnModel, layers: Layers, states: Array, depth: int) -> tuple[Expansion, Array]:
    """The afterstates of this turn, and their values from planning `depth` more turns, or to the end of the game."""
    expansion = model.expand(states, ALL, np.full(len(states), 0.5))
    afterstates = expansion.afterstates
    is_deeper = (afterstates["points_left"] > 0) & (depth > 0 or model.is_planned_to_the_end(afterstates))
    if not is_deeper.any():
        return expansion, network_values(model, layers, afterstates)
    values = np.empty((len(afterstates), model.game.num_players))
    has_ended = afterstates["points_left"] == 0
    values[has_ended] = model.game.win_rewards(afterstates.take(np.flatnonzero(has_ended)))
    leaves = np.flatnonzero(~is_deeper & ~has_ended)
    values[leaves] = network_values(model, layers, afterstates.take(leaves))
    samples, going_on = ALL if model.game.num_players == 2 else _LOOK_AHEAD_SAMPLES, np.flatnonzero(is_deeper)
    revealed = model.reveal(afterstates.take(going_on), samples, np.full(len(going_on), 0.5))
    following = model.back_up(*look_ahead(model, layers, revealed.states, depth - 1))[1]
    values[going_on] = expected_values(revealed, following)
    return expansion, values


def expected_values(revealed: Revealed, values: Array) -> Array:
    """The afterstates' values, from those of the states that they become."""
    return np.add.reduceat(revealed.probabilities[:, None] * values, first_indices(revealed.rows))


class PlanningAgent(ValueAgent):
    """A value network with look-ahead: `planner`, or the subfolder `planner` of a `value` run.

    It plans its turn with the exact odds, plans the next player's turn too, and then asks the network. With letters or
    face-down tiles it asks the network at once, because a turn has many more endings there.

    It plans as if there were no `max_turns`, and its values depend on nothing but the position. Where the result is
    certain it takes points, and after 16 empty trips in a row it heads for the nearest tile.
    """

    slow = True

    @abstractmethod
    def plan(self, decisions: Decisions) -> tuple[Array, Array]:
        """Each action's value, and each seat's."""

    def q_values(self, decisions: Decisions) -> Array:
        """The plan's slight preferences could take a value past what a game can pay."""
        values = self.plan(decisions)[0]
        return np.where(np.isfinite(values), values.clip(-1 / (decisions.game.num_players - 1), 1), values)

    def preferences(self, decisions: Decisions) -> Array:
        return self.plan(decisions)[0]

    def seat_values(self, env: Any) -> Array:
        """Each seat's expected "win" reward, if all play as the planner does.

        Args:
            env: An environment, which gets an array of the shape (players,), or a batch, which gets
                (games, players). In a batch, a game that has ended has its result.
        """
        game = self.rules_in(env)
        values = self.answer_in(env, lambda decisions: self.plan(decisions)[1], np.zeros(game.num_players))
        if isinstance(env, Batch):
            ended = env.states["status"] != LIVE
            values[ended] = game.win_rewards(env.states[ended])
        return values


class Planner(PlanningAgent):
    """The attributes that it shares with `Network` let it be stored in the same way."""

    name, activation = "planner", "ReLU"

    def __init__(self, game: Game, critic: Layers, temperature: float, tastes: float) -> None:
        super().__init__(0)
        self.game = self.trained_for = game
        self.critic, self.actor = critic, Layers()
        self.record: dict[str, Any] = {}
        self._model = make_turn_model(game, temperature, tastes, game)
        self.temperature, self.tastes = self._model.temperature, tastes
        self.encoder_name = AFTERSTATE_ENCODERS[self.temperature > 0]
        check_layers("critic", critic, self._model.num_features, game.max_players)

    def check_rules(self, game: Game) -> None:
        self.model_for(game)

    def remark(self, game: Game) -> str | None:
        return None if game.play_options == self.game.play_options else f"was trained for {self.game}"

    def plan(self, decisions: Decisions) -> tuple[Array, Array]:
        model = self.model_for(decisions.game)
        parts = [model.back_up(*part) for part in self._look_ahead(model, decisions.states)]
        q_values, seat_values = map(np.concatenate, zip(*parts))
        return q_values, seat_values

    def q_values(self, decisions: Decisions) -> Array:
        if not self.temperature:
            return super().q_values(decisions)
        model = self.model_for(decisions.game)
        return np.concatenate([model.plain_values(*part) for part in self._look_ahead(model, decisions.states)])

    def _look_ahead(self, model: TurnModel, states: Array) -> Iterator[tuple[Expansion, Array]]:
        size = 64  # positions at a time, which bounds the memory
        for start in range(0, len(states), size):
            yield look_ahead(model, self.critic, states[start : start + size], model.depth)

    def weights(self) -> bytes:
        return layers_as_bytes(self.critic)

    def model_for(self, game: Game) -> TurnModel:
        model = self._model
        if model.game is not game and (model.game.name, model.game.options) != (game.name, game.options):
            check_game_and_tiles(self.name, self.game, game)
            model = make_turn_model(game, self.temperature, self.tastes, self.game)
            if model.num_features != self._model.num_features:
                raise ValueError(f"{self.name} was trained for {self.game}, and cannot read the positions of {game}")
            self._model = model
        return model
