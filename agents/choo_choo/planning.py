"""Choo Choo for the planner, and for a best response.

Every tile is delivered in the end, so the scores are *projected*: each tile that is left adds its mean over the
drivers. What is then open about a tile is its *swing*: how much a seat gains on the others by being its driver.

An action leads to one or more *branches*: a roll of the die, or a face-down tile. In each branch the mover picks the
best of its afterstates, which differ by the station.
"""

import math
from typing import Any

import numpy as np

from railgym.agents.base import empty_values, one_hot, softmax
from railgym.agents.choo_choo.encoder import num_gap_features, write_gaps_of_states
from railgym.agents.choo_choo.search import flips_to_a_tile
from railgym.agents.choo_choo.solver import boarding_odds
from railgym.agents.planning import planner
from railgym.agents.planning.planner import Evaluate, Expansion, Revealed, first_indices
from railgym.agents.responses.odds import LONG_ENOUGH
from railgym.agents.responses.solver import Edges, StepModel, merge_edges
from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.choo_choo.rules import FIRST_DELIVERY, HOLES, NUM_ACTIONS, PLATFORMS, STATIONS
from railgym.envs.core import bits
from railgym.envs.core.game import LIVE, NONE, Array, Record, margin_reward, record, seat_after
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule
from railgym.envs.core.positions import check_positions, find_outcomes

_SWING_LEVELS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5)

# A tile's features: each seat's swing, each seat's ticket, and the levels that the mover's swing exceeds.
_TICKETS = STATIONS
_LEVELS = 2 * STATIONS
_TILE = _LEVELS + len(_SWING_LEVELS)
# Its row in the table goes on with each seat's mean points from it, and the most.
_MEANS, _MOST, _ROW = _TILE, _TILE + STATIONS, _TILE + 2 * STATIONS

_HEIGHTS = 6
_PLATFORM = _TILE + _HEIGHTS + 2

# Where each group of features starts.
_STACKS = planner.num_standing_features(STATIONS)
_UNSEEN = _STACKS + PLATFORMS * _PLATFORM  # the mean unseen tile, and then their sum
_LAST_DRIVER = _UNSEEN + 2 * _TILE
_TILES_LEFT = _LAST_DRIVER + STATIONS
_FEW_TILES = 6
_FLIPS_LEFT = _TILES_LEFT + _FEW_TILES  # before the die takes over
_MOST_FLIPS = 8
_REST = _FLIPS_LEFT + _MOST_FLIPS + 1
NUM_FEATURES = _REST + 4


def tile_table(game: ChooChoo) -> Array:
    """For each mover and tile, its features and then its points. Seats count from the mover."""
    players = game.num_players
    table = np.zeros((players, len(game.tiles), _ROW), np.float32)
    for mover, number in np.ndindex(players, len(game.tiles)):
        tile, row = game.tiles[number], table[mover, number]
        tickets = np.isin(game.stations_from(mover), tile["tickets"])
        points = np.zeros((players, players))  # by driver and seat
        for driver in range(players):
            if tickets[driver]:
                points[driver, driver] = tile["passengers"]
            elif not tickets[players:].any():
                points[driver] = tile["passengers"] * tickets[:players] / tickets.sum()
        margins = margin_reward(players, points, points.sum(axis=1, keepdims=True))
        swings = margins.diagonal() - margins.mean(axis=0)
        row[:players] = swings / 2
        row[_TICKETS : _TICKETS + players] = tickets[:players] * tile["passengers"] / 4
        row[_LEVELS:_TILE] = swings[0] > np.array(_SWING_LEVELS)
        row[_MEANS : _MEANS + players] = points.mean(axis=0)
        row[_MOST : _MOST + players] = tickets[:players] * tile["passengers"]
    return table


@inlined_rule
def _place(params: Record, state: Record, priority: Array, platform: int) -> int:
    """In Switch Wishes the best platform comes first. Otherwise: the open one, its neighbour, the one that flipping
    switch 0 opens, and the last."""
    if params.mode == rules.WISHES:
        place = 0
        for other in range(PLATFORMS):
            place += priority[other] >= priority[platform] if other < platform else priority[other] > priority[platform]
        return place
    near, far = rules.open_platform(state.switches), rules.open_platform(state.switches ^ 1)
    return platform ^ near if platform >> 1 == near >> 1 else 2 + (platform ^ far)


@inlined_rule
def _write_stacks(params: Record, state: Record, tiles: Array, priority: Array, out: Array) -> int:
    """A hidden tile is shown as the mean unseen one. Returns the number of tiles in all stacks."""
    for platform in range(PLATFORMS):
        top, height = state.tops[platform], state.heights[platform]
        swing = out[_UNSEEN] if top == NONE else tiles[top, 0]
        priority[platform] = 100 * swing + height / 64 if height else -1.0
    left = 0
    for platform in range(PLATFORMS):
        top, height = state.tops[platform], state.heights[platform]
        if height:
            left, at = left + height, _STACKS + _place(params, state, priority, platform) * _PLATFORM
            for feature in range(_TILE):
                out[at + feature] = out[_UNSEEN + feature] if top == NONE else tiles[top, feature]
            for level in range(min(height, _HEIGHTS)):
                out[at + _TILE + level] = 1
            out[at + _TILE + _HEIGHTS], out[at + _TILE + _HEIGHTS + 1] = height % 2, top == NONE
    return left


@kernel
def _encode(params_array: Array, table: Array, states: Array, scratch: Array, features: Array, priors: Array) -> None:
    params, total, scores, priority = params_array[0], scratch[0], scratch[1], scratch[2]
    players = params.num_players
    for row in range(len(states)):
        state, out = states[row], features[row]
        tiles, unseen = table[state.player], state.unseen
        total[:] = 0
        while unseen:
            tile = bits.lowest(unseen)
            unseen &= unseen - 1
            for feature in range(_ROW):
                total[feature] += tiles[tile, feature]
        for feature in range(_TILE):
            out[_UNSEEN + feature] = total[feature] / np.float32(max(bits.count(state.unseen), 1))
            out[_UNSEEN + _TILE + feature] = total[feature] / np.float32(8)
        for platform in range(PLATFORMS):
            if state.tops[platform] != NONE:
                for feature in range(_ROW):
                    total[feature] += tiles[state.tops[platform], feature]
        left = _write_stacks(params, state, tiles, priority, out)
        out[_LAST_DRIVER + left % players] = 1
        if 0 < left <= _FEW_TILES:
            out[_TILES_LEFT + left - 1] = 1
        if params.mode == rules.SWITCHER:
            flips = max(params.idle_limit - state.idle, 0) if params.idle_limit else _MOST_FLIPS
            if flips > _MOST_FLIPS:  # keep who makes the last flip
                flips = _MOST_FLIPS - (_MOST_FLIPS - flips) % players
            out[_FLIPS_LEFT + flips] = 1
        spread = 0.5 * math.sqrt(2 * total[0] + 1)
        out[_REST], out[_REST + 1], out[_REST + 2] = left / params.num_tiles, 1 / spread, params.face_down
        out[_REST + 3] = params.mode == rules.DIE
        for steps in range(players):
            scores[steps] = state.scores[seat_after(params, state.player, steps)] + total[_MEANS + steps]
        planner.write_standings(players, scores, 0.5, spread, out)
        planner.write_priors(params, state, scores, total[_MOST:], spread, priors[row])


# After this many empty trips in a row the planner heads for the nearest tile, whatever that costs. So it never stalls.
PATIENCE = 16

# A planner that samples has these tastes, in units of its temperature: for a point of margin, and against each flip
# that an empty trip leaves to the nearest tile. They grow as the mover's result gets certain, so that it finishes the
# game as `greedy` would.
_TASTES, _TASTES_WHEN_DECIDED = np.array([0.2, 0.3]), np.array([2.0, 5.0])

_LAST_TILES = 4  # a planner that samples plans these to the end, since single points there defeat a network
_BLOCK = 256  # positions that are planned at a time, which bounds the memory
_LINK = record(action=np.int64, branch=np.int64, probability=np.float64)


class ChooChooTurns:
    """With two players a tie decides nothing, so it samples only with more. It then sees the gaps in scores too."""

    def __init__(self, game: ChooChoo, temperature: float, tastes: float, trained_for: ChooChoo) -> None:
        self.game, self.tastes, self._trained_for = game, tastes, trained_for
        self.temperature = temperature if trained_for.num_players > 2 else 0.0
        self.num_features = NUM_FEATURES + (num_gap_features(trained_for.num_players) if self.temperature else 0)
        self.depth = 0 if game.options["face_down"] else 1
        self._table = tile_table(game)
        # Tiles of one kind are the same to the players. In this order, evenly spaced samples are of all sorts.
        rows = np.column_stack([self._table[:, :, 0].sum(axis=0), *self._table])
        self._kinds = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        self._order = np.argsort(self._kinds, kind="stable")

    def encode(self, afterstates: Array) -> tuple[Array, Array]:
        features = np.zeros((len(afterstates), self.num_features), np.float32)
        priors = np.empty((len(afterstates), STATIONS), np.float32)
        _encode(self.game.params, self._table, afterstates, np.empty((3, _ROW), np.float32), features, priors)
        if self.temperature:
            scratch = np.empty((2, STATIONS), np.int64)
            write_gaps_of_states(self._trained_for.params, afterstates, scratch, features, NUM_FEATURES)
        return features, priors

    def is_planned_to_the_end(self, afterstates: Array) -> Array:
        """Only in Switch Wishes does every turn take a tile."""
        is_bounded = self.temperature > 0 and self.game.options["mode"] == "wishes" and self.depth > 0
        return is_bounded & (self.game.tiles_left(afterstates) <= _LAST_TILES)

    def reveal(self, afterstates: Array, samples: int, offsets: Array) -> Revealed:
        room = len(afterstates) * min(samples, len(self.game.tiles))
        found = np.empty(room, afterstates.dtype), np.empty(room, np.int64), np.empty(room)
        count = _reveal(self.game.params, afterstates, self._sampler(), samples, offsets, found)
        return Revealed(*(array[:count] for array in found))

    def expand(self, states: Array, samples: int, offsets: Array) -> Expansion:
        draws = min(samples, len(self.game.tiles)) if self.game.options["face_down"] else 1
        room = len(states) * PLATFORMS * draws * (STATIONS - 1)
        found = np.empty(room, states.dtype), np.empty(room, np.int64), np.empty(room, _LINK)
        count = _expand(self.game.params, states, self._sampler(), samples, offsets, np.empty(2, states.dtype), found)
        return Expansion(states, *(array[:count] for array in found))

    def back_up(self, expansion: Expansion, values: Array) -> tuple[Array, Array]:
        q_values, weights = self._weigh(expansion, values)
        return q_values, np.add.reduceat(weights[:, None] * values, first_indices(expansion.rows))

    def plain_values(self, expansion: Expansion, values: Array) -> Array:
        q_values, weights = self._choose_stations(expansion, values)
        q_values[np.isfinite(q_values)] = 0
        np.add.at(q_values, (expansion.rows, expansion.links["action"]), weights * _movers_values(expansion, values))
        return q_values

    def play(self, expansion: Expansion, values: Array, noise: Array) -> Array:
        weights = self._weigh(expansion, values)[1]
        # Each row's weights add up to 1, so row r's afterstates cover the stretch from r to r + 1.
        draws = np.arange(len(noise)) + ((noise >> np.uint64(44)) + 0.5) / 2**20
        return np.searchsorted(weights.cumsum(), draws)

    def luck_model(self, evaluate: Evaluate, num_games: int) -> "ChooChooLuck":
        return ChooChooLuck(self, evaluate)

    def _weigh(self, expansion: Expansion, values: Array) -> tuple[Array, Array]:
        """Each action's value, and the probability that the planner's play reaches each afterstate."""
        q_values, weights = self._choose_stations(expansion, values)
        odds = softmax(q_values, self.temperature) if self.temperature else one_hot(self.game, q_values.argmax(axis=1))
        return q_values, weights * odds[expansion.rows, expansion.links["action"]]

    def _choose_stations(self, expansion: Expansion, values: Array) -> tuple[Array, Array]:
        """Each action's value, and the probability of each afterstate once its action is chosen."""
        tastes, players = np.full((len(expansion.states), 2), planner.POINT_BONUS), self.game.num_players
        if self.temperature:
            best = np.maximum.reduceat(_movers_values(expansion, values), first_indices(expansion.rows))
            share = (best * (players - 1) + 1) / players
            tastes = self.tastes * self.temperature * (_TASTES + _TASTES_WHEN_DECIDED * (1 - 2 * share[:, None]) ** 8)
        q_values, weights = empty_values(self.game, expansion.states), np.zeros(len(values))
        _choose_stations(self.game.params, expansion, values, self.temperature, tastes, (q_values, weights))
        return q_values, weights

    def _sampler(self) -> tuple[Array, ...]:
        return self._order, self._kinds, np.empty((2, bits.MAX_TILES), np.int64), np.empty(bits.MAX_TILES)


class ChooChooLuck:
    """Lists every roll and every tile that could have shown, and values the position after each."""

    def __init__(self, model: ChooChooTurns, evaluate: Evaluate) -> None:
        self.game, self._model, self._evaluate = model.game, model, evaluate

    def q_values(self, rows: Array, states: Array) -> Array:
        return np.concatenate([self._q_values(block) for block in _blocks(states)])

    def luck(self, rows: Array, before: Array, actions: Array, after: Array) -> Array:
        outcomes = find_outcomes(self.game, before, actions, actions != NONE)
        luck, by_chance = np.zeros((len(rows), self.game.num_players)), outcomes.probabilities < 1 - 1e-9
        if by_chance.any():
            games, firsts = np.unique(outcomes.rows[by_chance], return_index=True)
            values = self._seat_values(check_positions(self.game, outcomes.positions[by_chance]))
            expected = np.add.reduceat(outcomes.probabilities[by_chance, None] * values, firsts)
            luck[games] = self._seat_values(after.take(games)) - expected
        return luck

    def _expand(self, states: Array) -> tuple[Expansion, Array]:
        expansion = self._model.expand(states, bits.MAX_TILES, np.full(len(states), 0.5))
        return expansion, self._evaluate(expansion.afterstates)

    def _q_values(self, states: Array) -> Array:
        expansion, values = self._expand(states)
        _, _, rows, links = expansion
        firsts = np.unique(links["branch"])
        best = np.maximum.reduceat(_movers_values(expansion, values), firsts)
        where, q_values = (rows[firsts], links["action"][firsts]), empty_values(self.game, states)
        q_values[where] = 0
        np.add.at(q_values, where, links["probability"][firsts] * best)
        return q_values

    def _seat_values(self, states: Array) -> Array:
        values, is_live = np.empty((len(states), self.game.num_players)), states["status"] == LIVE
        values[~is_live] = self.game.win_rewards(states[~is_live])
        # Face down, nothing shows between two turns, so the start of a turn is an afterstate and needs no plan.
        is_afterstate = is_live & (states["carrying"] == NONE) & self.game.options["face_down"]
        values[is_afterstate] = self._evaluate(states[is_afterstate])
        for block in _blocks(np.flatnonzero(is_live & ~is_afterstate)):
            values[block] = self._model.back_up(*self._expand(states.take(block)))[1]
        return values


def _movers_values(expansion: Expansion, values: Array) -> Array:
    return values[np.arange(len(values)), expansion.states["player"][expansion.rows]]


def _blocks(items: Array) -> list[Array]:
    return [items[start : start + _BLOCK] for start in range(0, len(items), _BLOCK)]


@rule
def _sample_tiles(unseen: int, sampler: tuple[Array, ...], samples: int, offset: float) -> int:
    """Fill the sampler with chance outcomes and their probabilities, one for each kind. Returns how many."""
    order, kinds, tiles, probabilities = sampler
    listed, outcomes, size = tiles[0], tiles[1], 0
    for tile in order:
        if bits.has(unseen, tile):
            listed[size] = tile
            size += 1
    samples, count, kind = min(samples, size), 0, -1
    for sample in range(samples):
        tile = listed[(int(offset * size * samples) + sample * size) // samples % size]
        if kinds[tile] != kind:
            outcomes[count], probabilities[count], kind = bits.count(unseen & ((1 << tile) - 1)), 0.0, kinds[tile]
            count += 1
        probabilities[count - 1] += 1 / samples
    return count


@kernel
def _reveal(params_array: Array, afterstates: Array, sampler: Any, samples: int, offsets: Array, found: Any) -> int:
    states, rows, probabilities = found
    count = 0
    for row in range(len(afterstates)):
        after, hidden = afterstates[row], NONE
        for platform in range(PLATFORMS):
            if after.heights[platform] and after.tops[platform] == NONE and not params_array[0].face_down:
                hidden = platform
        for sample in range(1 if hidden == NONE else _sample_tiles(after.unseen, sampler, samples, offsets[row])):
            states[count], rows[count], probabilities[count] = after, row, 1.0
            if hidden != NONE:
                states[count].tops[hidden] = rules.reveal(states[count], sampler[2][1, sample])
                probabilities[count] = sampler[3][sample]
            count += 1
    return count


@rule
def _add(params: Record, state: Record, found: Any, count: int, row: int, action: int, probability: float) -> int:
    """Add a branch: one afterstate, or one for each station that is worth a thought. Returns the new count."""
    afterstates, rows, links = found
    branch, deliveries = count, 1 << FIRST_DELIVERY
    if state.carrying != NONE:
        deliveries = rules.legal_actions(params, state)[0]
        rivals = deliveries & ((1 << FIRST_DELIVERY + params.num_players - 1) - 1)
        unowned = deliveries & ~rivals
        if unowned:  # these are all alike, and with two players they are always best
            deliveries = 1 << bits.lowest(unowned) | (0 if params.num_players == 2 else rivals)
    while deliveries:
        afterstates[count], rows[count] = state, row
        links[count].action, links[count].branch, links[count].probability = action, branch, probability
        if state.carrying != NONE:
            rules.apply_action(params, afterstates[count], bits.lowest(deliveries))
        deliveries &= deliveries - 1
        count += 1
    return count


@kernel
def _expand(
    params_array: Array, states: Array, sampler: Any, samples: int, offsets: Array, scratch: Array, found: Any
) -> int:
    params, count, moved, drawn = params_array[0], int64(0), scratch[0], scratch[1]
    for row in range(len(states)):
        state, kinds = states[row], 0
        if params.face_down and state.carrying == NONE:
            kinds = _sample_tiles(state.unseen, sampler, samples, offsets[row])
        legal = rules.legal_actions(params, state)[0]
        for action in range(NUM_ACTIONS):
            if not bits.has(legal, action):
                continue
            rolls = HOLES if action == rules.ROLL else 1
            for roll in range(rolls):
                scratch[0] = state
                rules.apply_action(params, moved, action)
                if moved.pending == rules.ROLLING:
                    rules.apply_chance(params, moved, roll)
                if moved.pending == rules.BOARDING and params.face_down:
                    for sample in range(kinds):
                        scratch[1] = moved
                        rules.apply_chance(params, drawn, sampler[2][1, sample])
                        count = _add(params, drawn, found, count, row, action, sampler[3][sample] / rolls)
                    continue
                if moved.pending == rules.BOARDING:
                    rules.depart(params, moved)  # the stack's next tile stays hidden
                count = _add(params, moved, found, count, row, action, 1 / rolls)
    return count


@rule
def _bonus(params: Record, state: Record, after: Record, tastes: Array) -> float:
    """A slight taste for points, and for trips that get nearer to a tile."""
    if after.idle > state.idle:
        empty = 0
        for platform in range(PLATFORMS):
            if after.heights[platform] == 0:
                empty |= 1 << platform
        cost = 4.0 if state.idle >= PATIENCE and not rules.die_decides(params, state.idle) else tastes[1]
        return -cost * flips_to_a_tile(empty, after.switches)
    movers_gain = after.scores[state.player] - state.scores[state.player]
    return tastes[0] * margin_reward(params.num_players, movers_gain, sum(after.scores) - sum(state.scores))


@kernel
def _choose_stations(
    params_array: Array, expansion: Expansion, values: Array, temperature: float, tastes: Array, out: Any
) -> None:
    """Share each branch's probability among its afterstates as the mover would, and add its value to its action's."""
    states, afterstates, rows, links = expansion
    q_values, weights = out
    best = 0
    for index in range(len(afterstates)):
        row, link = rows[index], links[index]
        # Until its branch is complete, an afterstate's weight holds its value.
        bonus = _bonus(params_array[0], states[row], afterstates[index], tastes[row])
        weights[index] = values[index, states[row].player] + bonus
        if index == link.branch or weights[index] > weights[best]:
            best = index
        if index + 1 == len(afterstates) or links[index + 1].branch != link.branch:
            top, total, value = weights[best], 0.0, 0.0
            for other in range(link.branch, index + 1):
                weight = math.exp((weights[other] - top) / temperature) if temperature else 1.0 * (other == best)
                total, value, weights[other] = total + weight, value + weight * weights[other], weight
            for other in range(link.branch, index + 1):
                weights[other] *= link.probability / total
            if q_values[row, link.action] == -np.inf:
                q_values[row, link.action] = 0
            q_values[row, link.action] += link.probability * (value / total)


class ChooChooSteps(StepModel):
    def __init__(self, game: ChooChoo) -> None:
        super().__init__(game)
        mode, limit = game.options["mode"], game.options["idle_limit"]
        self.has_cycles = mode != "wishes"
        self.surely_ends = mode != "switcher" or limit is not None
        # The count of empty trips has no end, but past this number it changes neither the rules nor our agents' play.
        self._most_idle = (limit or PATIENCE) if mode == "switcher" else 0

    def tidy(self, states: Array) -> Array:
        super().tidy(states)
        for field in ("rolled", "visited", "delivered", "delivered_to"):
            states[field] = NONE
        states["idle"] = np.minimum(states["idle"], self._most_idle)
        return states["idle"].astype(np.int64)

    def every_edge(self, states: Array) -> Edges:
        """A roll leads past all the empty trips that follow it, so that the graph has no cycle."""
        if self.game.options["max_turns"] < LONG_ENOUGH or not self.has_cycles:
            return super().every_edge(states)
        players, masks = self.game.num_players, self.game.observe(states)[1]
        rolling = np.flatnonzero(masks[:, rules.ROLL])
        filled = (states["heights"][rolling] > 0) @ (1 << np.arange(PLATFORMS))
        odds = boarding_odds(players)[filled, states["switches"][rolling]]
        rows, trips, switches = np.nonzero(odds > 1e-12)
        last = states.take(rolling[rows])  # the trip on which a tile boards, as a flip of the first switch
        last["player"], last["switches"] = (last["player"] + trips - 1) % players, switches ^ 1
        rolls = self.follow(last, rolling[rows], np.full(len(rows), rules.FIRST_FLIP), odds[rows, trips, switches])
        rolls.actions[:] = rules.ROLL
        masks[rolling] = False
        rows, actions = np.nonzero(masks)
        return merge_edges(rolls, self.follow(states.take(rows), rows, actions))
