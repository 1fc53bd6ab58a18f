"""A value network with look-ahead. It plans each turn against the network's values, with the exact odds."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from railgym.agents.base import ValueAgent
from railgym.agents.games import game_agents
from railgym.agents.networks.mlp import Layers, check_layers, forward, layers_as_bytes
from railgym.agents.networks.trained import check_game_and_tiles
from railgym.agents.planning.turns import Expansion, Revealed, TurnModel, first_indices
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.jit import kernel
from railgym.envs.core.rewards import win_reward
from railgym.envs.core.state import LIVE
from railgym.utils.arrays import Array

AFTERSTATE_ENCODERS = "afterstate-v0", "afterstate-v1"  # in a manifest. A planner that samples has the second
ALL = 64  # as a number of samples: every outcome
_LOOK_AHEAD_SAMPLES = 8
_BLOCK = 512  # afterstates; the activations of this many stay in the processor's cache


def make_turn_model(game: Game, temperature: float = 0.0, trained_for: Game | None = None) -> TurnModel:
    """`trained_for` are the rules that the value network has learned, if they are not those of `game`."""
    kind = game_agents(game).turn_model
    if kind is None:
        raise ValueError(f"{game.name} has no turn model, so it cannot be planned")
    return kind(game, temperature, trained_for or game)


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
    firsts = first_indices(revealed.rows)
    return np.add.reduceat(revealed.probabilities[:, None] * values, firsts)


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

    activation = "ReLU"

    def __init__(
        self,
        game: Game,
        critic: Layers,
        record: dict[str, Any] | None = None,
        name: str = "planner",
        temperature: float = 0.0,
    ) -> None:
        super().__init__(0)
        self.game = self.trained_for = game
        self.critic, self.record, self.name = critic, record or {}, name
        self.actor: Layers = []
        self._model = make_turn_model(game, temperature)
        self.temperature = self._model.temperature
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
        return (
            look_ahead(model, self.critic, states[at : at + size], model.depth) for at in range(0, len(states), size)
        )

    def weights(self) -> bytes:
        return layers_as_bytes(self.critic)

    def model_for(self, game: Game) -> TurnModel:
        model = self._model
        if model.game is not game and (model.game.name, model.game.options) != (game.name, game.options):
            check_game_and_tiles(self.name, self.game, game)
            model = make_turn_model(game, self.temperature, self.game)
            if model.num_features != self._model.num_features:
                raise ValueError(f"{self.name} was trained for {self.game}, and cannot read the positions of {game}")
            self._model = model
        return model
