"""Wagon Dice for the planner, and for a best response. Both work a whole turn at a time.

The network sees how many colours have each kind of pile, so it treats the colours alike.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.base import empty_values, one_hot
from railgym.agents.planning import planner
from railgym.agents.planning.planner import Evaluate, Expansion, Revealed
from railgym.agents.responses.graph import Graph
from railgym.agents.responses.solver import Compiled, Edges, StepModel, certain_shares, merge_edges
from railgym.agents.wagon_dice import turn
from railgym.envs.core import bits
from railgym.envs.core.game import FINISHED, MAX_PLAYERS, NONE, TRUNCATED, Array, Record, seat_after
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule
from railgym.envs.core.rng import random_word, to_range
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.game import WagonDice
from railgym.envs.wagon_dice.rules import COLOURS, DICE, FACES, FIRST_TAKE, GIVE_UP, MAX_ROLLS, OFF, STOP, STOP_DIE

_MISS = 0  # a turn's *endings* are a miss and then each tile. A row of links has the afterstate of each
_EPSILON = 1e-7
# Luck is valued one turn deeper with at most this many tiles left, and then one more. There the network errs most, and
# a turn has few endings.
_ENDGAMES = (6, 3)

# Where each group of features starts. A pile's kind is its number of 2s (up to 3), of 3s (up to 2) and of 4s (up to 1).
_PILES = planner.num_standing_features(MAX_PLAYERS)
_LENGTHS = _PILES + 4 * 3 * 2
_TILES_LEFT = _LENGTHS + 3
_FEW_TILES = 10
_POOL = _TILES_LEFT + _FEW_TILES
_LETTERS = _POOL + 4
_PER_TRAIN = 6


class DiceTurns:
    """It never samples. The dice make ties rare, and its taste for points breaks them in a way that it foresees."""

    temperature = 0.0

    def __init__(self, game: WagonDice, temperature: float, tastes: float, trained_for: WagonDice) -> None:
        self.game, self.depth = game, 0 if game.with_letters else 1
        self.num_features = _LETTERS + (1 + _PER_TRAIN * MAX_PLAYERS if game.with_letters else 0)
        self._followers = np.zeros(bits.MAX_TILES, np.int64)
        turn.write_followers(game.params, self._followers)

    def encode(self, afterstates: Array) -> tuple[Array, Array]:
        features = np.zeros((len(afterstates), self.num_features), np.float32)
        priors = np.empty((len(afterstates), MAX_PLAYERS), np.float32)
        _encode(self.game.params, self._followers, afterstates, np.empty((3, MAX_PLAYERS)), features, priors)
        return features, priors

    def is_planned_to_the_end(self, afterstates: Array) -> Array:
        return np.zeros(len(afterstates), bool)

    def reveal(self, afterstates: Array, samples: int, offsets: Array) -> Revealed:
        """Nothing is hidden. The first roll belongs to the turn."""
        return Revealed(afterstates, np.arange(len(afterstates)), np.ones(len(afterstates)))

    def expand(self, states: Array, samples: int, offsets: Array) -> Expansion:
        room = len(states) * (len(self.game.tiles) + 1)
        afterstates, rows = np.empty(room, states.dtype), np.empty(room, np.int64)
        links = np.zeros((len(states), 1 + len(self.game.tiles)), np.int64)
        count = _expand(self.game.params, states, afterstates, rows, links)
        return Expansion(states, afterstates[:count], rows[:count], links)

    def back_up(self, expansion: Expansion, values: Array) -> tuple[Array, Array]:
        states = expansion.states
        q_values, seat_values = empty_values(self.game, states), np.empty((len(states), self.game.num_players))
        _back_up(self.game.params, states, expansion.links, values, _new_scratch(self.game), q_values, seat_values)
        return q_values, seat_values

    def play(self, expansion: Expansion, values: Array, noise: Array) -> Array:
        states, reached = expansion.states.copy(), np.empty(len(noise), np.int64)
        _play(self.game.params, states, expansion.links, values, _new_scratch(self.game), noise, reached)
        return reached

    def luck_model(self, evaluate: Evaluate, num_games: int) -> "DiceLuck":
        return DiceLuck(self, evaluate, num_games)


class DiceLuck:
    """All rolls of a turn are valued against the same afterstates, so they are valued once a turn."""

    def __init__(self, model: DiceTurns, evaluate: Evaluate, num_games: int) -> None:
        self.game, self._model, self._evaluate = model.game, model, evaluate
        self._turns = np.full(num_games, NONE)  # the turn that each game's endings belong to
        self._endings = np.zeros((num_games, 1 + len(self.game.tiles), self.game.num_players))

    def q_values(self, rows: Array, states: Array) -> Array:
        self._value_endings(rows, states)
        return _action_values(self.game, states, self._endings[rows, :, states["player"]])

    def luck(self, rows: Array, before: Array, actions: Array, after: Array) -> Array:
        """The other seats' luck is found by a nudge, as in `_back_up`. The luck of all seats adds up to zero."""
        self._value_endings(rows, before)
        players, rolled = self.game.num_players, np.flatnonzero((actions != NONE) & (actions < GIVE_UP))
        rolls = self.game, before.take(rolled), actions[rolled], after.take(rolled)
        seats = (before["player"][rolled] + np.arange(players)[:, None]) % players  # by steps from the mover
        endings, luck = self._endings[rows[rolled], :, seats], np.zeros((len(rows), players))
        luck[rolled, seats[0]] = movers_luck = _roll_luck(*rolls, endings[0])
        luck[rolled, seats[-1]] = -movers_luck
        for steps in range(1, players - 1):
            nudged = _roll_luck(*rolls, endings[0] + _EPSILON * endings[steps])
            luck[rolled, seats[steps]] = (nudged - movers_luck) / _EPSILON
            luck[rolled, seats[-1]] -= luck[rolled, seats[steps]]
        return luck

    def _value_endings(self, rows: Array, states: Array) -> None:
        new = np.flatnonzero(self._turns[rows] != states["turn"])
        if len(new):
            expansion = self._model.expand(states.take(new), 1, np.zeros(len(new)))
            self._endings[rows[new]] = self._values(expansion.afterstates, _ENDGAMES)[expansion.links]
            self._turns[rows[new]] = states["turn"][new]

    def _values(self, afterstates: Array, endgames: tuple[int, ...]) -> Array:
        values = self._evaluate(afterstates)
        if endgames:
            left = np.bitwise_count(afterstates["pool"])
            late = np.flatnonzero((left > 0) & (left <= endgames[0]))
            if len(late):
                expansion = self._model.expand(afterstates.take(late), 1, np.zeros(len(late)))
                values[late] = self._model.back_up(expansion, self._values(expansion.afterstates, endgames[1:]))[1]
        return values


def _action_values(game: WagonDice, states: Array, endings: Array) -> Array:
    """With no taste for quick play. So a roll's value is exactly the mean of what it can lead to."""
    q_values = empty_values(game, states)
    _write_action_values(game.params, states, np.ascontiguousarray(endings), turn.new_workspace(), q_values)
    return q_values


def _roll_luck(game: WagonDice, before: Array, actions: Array, after: Array, endings: Array) -> Array:
    """A roll can end a turn only with a miss."""
    expected = _action_values(game, before, endings)[np.arange(len(actions)), actions]
    reached = _action_values(game, after, endings).max(axis=1)
    return np.where(after["turn"] == before["turn"], reached, endings[:, _MISS]) - expected


def _new_scratch(game: WagonDice) -> tuple[Any, ...]:
    return turn.new_workspace(), np.zeros(bits.MAX_TILES), np.zeros(game.num_actions)


@inlined_rule
def _count(params: Record, tiles: int, colour: int, length: int) -> int:
    return bits.count(tiles & params.exactly[colour, length])


@rule
def _write_letters(params: Record, followers: Array, state: Record, scores: Array, out: Array) -> None:
    """For each train: which tiles would earn its bonus, and how many would follow those. Adds the likely bonus."""
    left, tiles = max(bits.count(state.pool), 1), state.pool
    while tiles:
        out[0] += bits.count(state.pool & followers[bits.lowest(tiles)]) / left**2
        tiles &= tiles - 1
    for steps in range(params.num_players):
        last, train = state.last_tile[seat_after(params, state.player, steps)], out[1 + _PER_TRAIN * steps :]
        joining = 0 if last == NONE else state.pool & followers[last]
        fraction = bits.count(joining) / left
        train[0], train[1] = fraction, last == NONE
        scores[steps] += params.letter_bonus * fraction * (2 - fraction) * min(left / params.num_players, 1.0)
        for colour in range(COLOURS):
            for length in range(2, 5):
                train[length] += min(_count(params, joining, colour, length), 1) / 3
        tiles = joining
        while tiles:
            train[5] += bits.count(state.pool & followers[bits.lowest(tiles)]) / left / bits.count(joining)
            tiles &= tiles - 1


@kernel
def _encode(
    params_array: Array, followers: Array, states: Array, scratch: Array, features: Array, priors: Array
) -> None:
    params, scores, reach = params_array[0], scratch[0], scratch[1]
    for row in range(len(states)):
        state, out = states[row], features[row]
        for colour in range(COLOURS):
            twos, threes = _count(params, state.pool, colour, 2), _count(params, state.pool, colour, 3)
            fours = _count(params, state.pool, colour, 4)
            out[_PILES + min(twos, 3) * 6 + min(threes, 2) * 2 + min(fours, 1)] += 0.5
            out[_LENGTHS] += twos / 8
            out[_LENGTHS + 1] += threes / 6
            out[_LENGTHS + 2] += fours / 3
        left = bits.count(state.pool)
        if 0 < left <= _FEW_TILES:
            out[_TILES_LEFT + left - 1] = 1
        wagons = state.points_left - params.letter_bonus * left
        spread = 0.6 * math.sqrt(wagons + 1 + params.letter_bonus**2 * left)
        out[_POOL], out[_POOL + 1] = state.points_left / params.total_points, 2 / spread
        out[_POOL + 2], out[_POOL + 3] = left % 2, wagons % 2
        for steps in range(params.num_players):
            scores[steps], reach[steps] = state.scores[seat_after(params, state.player, steps)], state.points_left
        planner.write_standings(params.num_players, scores, 1.0, spread, out)
        if params.letters != OFF:
            _write_letters(params, followers, state, scores, out[_LETTERS:])
        planner.write_priors(params, state, scores, reach, spread, priors[row])


@rule
def _twin_colour(params: Record, state: Record, colour: int) -> int:
    """The first colour with the same pile. With letters, no two are the same."""
    for other in range(colour if params.letters == OFF else 0):
        is_same = True
        for length in range(2, 5):
            is_same &= _count(params, state.pool, other, length) == _count(params, state.pool, colour, length)
        if is_same:
            return other
    return colour


@kernel
def _expand(params_array: Array, states: Array, afterstates: Array, rows: Array, links: Array) -> int:
    """Tiles of colours with the same pile share one afterstate. Returns the number of afterstates."""
    params, count = params_array[0], 0
    for row in range(len(states)):
        state = states[row]
        afterstates[count], rows[count], links[row, _MISS] = state, row, count
        rules.apply_action(params, afterstates[count], int64(GIVE_UP))
        count += 1
        for colour in range(COLOURS):
            twin = _twin_colour(params, state, colour)
            for length in range(2, 5):
                tiles = state.offered & params.exactly[colour, length]
                while tiles:
                    tile = bits.lowest(tiles)
                    tiles &= tiles - 1
                    if twin != colour:
                        links[row, 1 + tile] = links[row, 1 + bits.lowest(state.offered & params.exactly[twin, length])]
                        continue
                    afterstates[count], rows[count], links[row, 1 + tile] = state, row, count
                    rules.apply_action(params, afterstates[count], FIRST_TAKE + tile)
                    count += 1
    return count


@rule
def _solve(
    params: Record, state: Record, links: Array, values: Array, scratch: Any, seat: int, nudge: float, out: Array
) -> float:
    """Write the mover's action values, with `nudge` times the value for `seat` added. Returns the best."""
    workspace, tiles, _ = scratch
    mover, offered = state.player, state.offered
    while offered:
        tile = bits.lowest(offered)
        offered &= offered - 1
        tiles[tile] = values[links[1 + tile], mover] + nudge * values[links[1 + tile], seat]
        tiles[tile] += planner.POINT_BONUS * rules.tile_points(params, state, mover, tile)
    miss = values[links[_MISS], mover] + nudge * values[links[_MISS], seat]
    for action in range(len(out)):
        out[action] = -np.inf
    turn.write_q_values(params, state, workspace, tiles, miss, out)
    turn.prefer_stopping(out)
    best = -np.inf
    for value in out:
        best = value if value > best else best
    return best


@kernel
def _back_up(
    params_array: Array, states: Array, links: Array, values: Array, scratch: Any, q_values: Array, seat_values: Array
) -> None:
    """A turn's value is linear in its payoffs while the play stays the same. So a tiny nudge of the payoffs towards
    another seat's values shows what the mover's best play brings to that seat."""
    params = params_array[0]
    for row in range(len(states)):
        mover = states[row].player
        last = seat_after(params, mover, params.num_players - 1)
        best = _solve(params, states[row], links[row], values, scratch, int64(0), 0.0, q_values[row])
        seat_values[row, last] = 0
        for steps in range(params.num_players - 1):
            seat = int64(seat_after(params, mover, steps))
            nudged = _solve(params, states[row], links[row], values, scratch, seat, _EPSILON, scratch[2])
            seat_values[row, seat] = (nudged - best) / _EPSILON
            seat_values[row, last] -= seat_values[row, seat]  # the rewards add up to zero


@kernel
def _play(
    params_array: Array, states: Array, links: Array, values: Array, scratch: Any, noise: Array, reached: Array
) -> None:
    params, q_values = params_array[0], scratch[2]
    for row in range(len(states)):
        state = states[row]
        turn_number, action = state.turn, int64(0)
        while state.turn == turn_number:
            if state.rolls:
                best = _solve(params, state, links[row], values, scratch, int64(0), 0.0, q_values)
                action = int64(0)
                while q_values[action] < best:
                    action += 1
            rules.apply_action(params, state, action)
            outcomes = rules.num_chance_outcomes(params, state)
            if outcomes:
                rules.apply_chance(params, state, to_range(random_word(noise[row], np.uint64(state.rolls)), outcomes))
        reached[row] = links[row, max(action - GIVE_UP, _MISS)]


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
    payoffs[:] = turn.ABSENT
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

    def tidy(self, states: Array) -> Array:
        return super().tidy(states) + states["rolling"]

    def every_edge(self, states: Array) -> Edges:
        """A throw leads first to a node with the dice in the air, which is shared by all that keep the same dice."""
        masks, in_air = self.game.observe(states)[1], states["rolling"] != 0
        masks[in_air] = one_hot(self.game, GIVE_UP ^ states["rolling"][in_air])
        throws = masks[:, :GIVE_UP] & ~in_air[:, None]
        rows, actions = np.nonzero(throws)
        thrown = states.take(rows)
        dice = _sorted(np.where(actions[:, None] >> np.arange(DICE) & 1, thrown["dice"], _THROWN))
        thrown["dice"], thrown["rolling"] = dice % _THROWN, (dice == _THROWN) @ (1 << np.arange(DICE))
        masks[:, :GIVE_UP] ^= throws
        others, their_actions = np.nonzero(masks)
        landed = self.follow(states.take(others), others, their_actions)
        return merge_edges(Edges(rows, actions, np.ones(len(rows)), np.zeros(0), thrown), landed)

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
        return _action_values(self.game, states, endings)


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
def _write_action_values(params_array: Array, states: Array, endings: Array, workspace: Any, out: Array) -> None:
    for row in range(len(states)):
        turn.write_q_values(params_array[0], states[row], workspace, endings[row, 1:], endings[row, _MISS], out[row])
