"""Wagon Dice for a best response, a whole turn at a time: a turn ends with an offered tile, or with a miss."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.base import empty_values
from railgym.agents.responses.graph import Graph
from railgym.agents.responses.steps import Compiled, Edges, StepModel, certain_shares
from railgym.agents.wagon_dice import turn
from railgym.envs.core import bits
from railgym.envs.core.jit import int64, kernel, rule
from railgym.envs.core.state import FINISHED, NONE, TRUNCATED
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.game import WagonDice
from railgym.envs.wagon_dice.rules import DICE, FACES, FIRST_TAKE, GIVE_UP, MAX_ROLLS, STOP, STOP_DIE
from railgym.utils.arrays import Array, Record

_THROWN = FACES  # in place of the face of a die that is not kept


def _sorted(dice: Array) -> Array:
    return np.concatenate([np.sort(dice[..., :STOP_DIE]), dice[..., STOP_DIE:]], axis=-1)


def _code(dice: Array) -> Array:
    """A number for each row of dice, which is the same for every order of the three that are alike."""
    return _sorted(dice) @ (FACES + 1) ** np.arange(DICE)


@functools.cache
def _dice_tables() -> tuple[Array, Array, Array]:
    """Each hand that can lie on the table; the dice that each action keeps of it; and the odds of a throw from those.

    The odds have a row for each set of kept dice, and a column for each hand. What a row lacks is the chance of Stop.
    """
    throws = np.array(list(itertools.product(range(FACES), repeat=DICE)))
    hands = np.unique(_sorted(throws[throws[:, STOP_DIE] != STOP]), axis=0)
    hands = hands[np.argsort(_code(hands))]
    keeps = (np.arange(GIVE_UP)[:, None] >> np.arange(DICE)) & 1
    after_keeping = _sorted(np.where(keeps, hands[:, None], _THROWN))
    kept_sets, kept = np.unique(after_keeping.reshape(-1, DICE), axis=0, return_inverse=True)
    odds = np.zeros((len(kept_sets), len(hands)))
    for row, dice in enumerate(kept_sets):
        landed = np.where(dice == _THROWN, throws, dice)
        columns = np.searchsorted(_code(hands), _code(landed[landed[:, STOP_DIE] != STOP]))
        odds[row] = np.bincount(columns, minlength=len(hands)) / len(throws)
    return hands, kept.reshape(len(hands), GIVE_UP), odds


@rule
def _best_turn(params: Record, graph: Graph, start: int, stop: int, values: Array, scratch: Any) -> tuple[float, int]:
    """The first edge is the miss, and the others are tiles."""
    workspace, payoffs = scratch
    turn.clear(payoffs)
    for edge in range(start + 1, stop):
        tile = graph.actions[edge] - FIRST_TAKE
        colour, length = params.colour[tile], params.length[tile]
        payoffs[colour, length] = max(payoffs[colour, length], values[graph.children[edge]])
    return turn.solve(workspace, payoffs, values[graph.children[start]], int64(MAX_ROLLS)), int64(NONE)


class WholeTurns(StepModel):
    compiled = Compiled(_best_turn)
    chunk = 64
    positions_a_node = 250  # roughly the work of asking the agent about the dice of one turn
    seats_share_a_graph = True  # any agent may end a turn with nearly any tile
    surely_ends = True  # a tile that the third roll can take must be taken

    def __init__(self, game: WagonDice) -> None:
        super().__init__(game)
        self.scratch = turn.new_workspace(), turn.new_payoffs()

    def expand(self, states: Array, ask: Callable[[Array], Array], is_responder: Array) -> Edges:
        offered = (states["offered"][:, None] >> np.arange(len(self.game.tiles))) & 1
        rows, endings = np.nonzero(np.column_stack([np.ones(len(states)), offered]))
        actions, after = GIVE_UP + endings, states.take(rows)
        _end_turns(self.game.params, after, actions)
        after["status"][after["turn"] >= self.game.options["max_turns"]] = TRUNCATED
        is_over = after["points_left"] == 0
        if self.game.options["end_when_decided"]:
            is_over |= certain_shares(self.game, after).max(axis=1) == 1
        after["status"][is_over] = FINISHED
        return Edges(rows, actions, np.ones(len(rows)), self._odds_of_endings(states, ask)[rows, endings], after)

    def _odds_of_endings(self, states: Array, ask: Callable[[Array], Array]) -> Array:
        """For each state, how likely the agent is to end this turn with a miss, and with each tile."""
        hands, kept, throw_odds = _dice_tables()
        endings = np.zeros((len(states), 1 + len(self.game.tiles)))
        reached = np.zeros((len(states), len(hands)))  # how likely each hand is after this roll
        for rolls in range(1, MAX_ROLLS + 1):
            if rolls == 1:
                reached[states["rolls"] == 0] = throw_odds[kept[0, rules.ROLL_ALL]]
            now = np.flatnonzero(states["rolls"] == rolls)
            reached[now, np.searchsorted(_code(hands), _code(states["dice"][now]))] = 1
            rows, columns = np.nonzero(reached)
            shown = states.take(rows)
            shown["rolls"], shown["dice"] = rolls, hands[columns]
            _read_dice(self.game.params, shown)
            live = np.flatnonzero((shown["takeable"] != 0) | (rolls < MAX_ROLLS))
            if len(live):
                asked, actions = np.nonzero(odds := ask(shown.take(live)))
                rows, columns = rows[live[asked]], columns[live[asked]]
                weights, goes_on = reached[rows, columns] * odds[asked, actions], actions < GIVE_UP
                np.add.at(endings, (rows[~goes_on], actions[~goes_on] - GIVE_UP), weights[~goes_on])
                held = np.zeros((len(states), len(throw_odds)))
                np.add.at(held, (rows[goes_on], kept[columns[goes_on], actions[goes_on]]), weights[goes_on])
                reached = held @ throw_odds
        endings[:, 0] = 1 - endings[:, 1:].sum(axis=1)
        return endings

    def q_values(self, states: Array, edges: Edges, values: Array) -> Array:
        endings = np.zeros((len(states), 1 + bits.MAX_TILES))
        endings[edges.rows, edges.actions - GIVE_UP] = values
        q_values = empty_values(self.game, states)
        _write_q_values(self.game.params, states, endings, self.scratch, q_values)
        return q_values


@kernel
def _end_turns(params_array: Array, states: Array, actions: Array) -> None:
    for row in range(len(states)):
        rules.apply_action(params_array[0], states[row], actions[row])
        rules.clear_drawing(params_array[0], states[row])


@kernel
def _read_dice(params_array: Array, states: Array) -> None:
    for row in range(len(states)):
        rules.read_dice(params_array[0], states[row])


@kernel
def _write_q_values(params_array: Array, states: Array, endings: Array, scratch: Any, q_values: Array) -> None:
    workspace, payoffs = scratch
    for row in range(len(states)):
        tiles, miss = endings[row, 1:], endings[row, 0]
        turn.write_q_values(params_array[0], states[row], workspace, payoffs, tiles, miss, q_values[row])
