"""Two-player Choo Choo, solved by expectimax with a transposition table.

Small tile sets are solved from the start, and the others in the endgame.

For two players a tile matters only by its *kind*: what it does to player_0's lead if either player drives it. A
node is the unseen kinds, the stacks, the lead and the mover, just after a tile was delivered. It holds player_0's
value for each setting of the switches. Empty trips stay within a node. Mirror images of the track share a node.
"""

import functools
import json
import threading
from typing import NamedTuple

import numpy as np

from railgym.agents.base import NotSolved, empty_values
from railgym.agents.choo_choo.search import effect, flips_to_a_tile
from railgym.agents.planning.cache import Solution, cache_folder, cached
from railgym.envs.adapters.batch import Batch
from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.choo_choo.rules import DIE, HOLES, PLATFORMS, WISHES
from railgym.envs.core import bits
from railgym.envs.core.game import NONE, Array, Game, Record
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule
from railgym.envs.core.rng import random_word
from railgym.utils.progress import progress_bar

SOLVER_VERSION = 1
WHOLE_GAME_TILES = 8  # this many are always solved from the start
MAX_TILES_LEFT = 24
NODES_PER_MOVE = 700_000  # about a second
ENDGAME_NODES = 4_000_000  # for `endgame_values`

_SETTINGS = 1 << HOLES
_KIND_BITS, _STACK_BITS = 6, 11  # a stack is its height above the kind of its top tile; kind 0 is no visible tile
_KIND, _STACK = (1 << _KIND_BITS) - 1, (1 << _STACK_BITS) - 1
_WON, _LOST, _DRAWN = range(3)  # the first entries of every transposition table
_OPEN = np.array([2 * (s & 1) + (s >> (1 + (s & 1)) & 1) for s in range(_SETTINGS)])


def _mirrored(mirror: int, switches: int) -> int:
    """The same route once platforms are swapped: 0 with 1 (bit 1), 2 with 3 (bit 2), then the pairs (bit 0)."""
    s = switches ^ mirror
    return (s & 1) | (s >> 1 & 2) | (s << 1 & 4) if mirror & 1 else s


_MIRRORED = np.array([[_mirrored(mirror, s) for s in range(_SETTINGS)] for mirror in range(_SETTINGS)])


@functools.cache
def boarding_odds(players: int) -> Array:
    """By the set of platforms with tiles and the switches: the odds of the trips modulo `players`, and of the switches,
    when the die next finds a tile."""
    settings = np.arange(_SETTINGS)
    flips = (np.bitwise_count(settings[:, None] ^ settings) == 1) / HOLES
    trip = np.kron(np.roll(np.eye(players), 1, axis=1), flips)
    platforms = np.tile(_OPEN, players)
    odds = np.zeros((1 << PLATFORMS, len(settings), len(trip)))
    for filled in range(1, 1 << PLATFORMS):
        boards = filled >> platforms & 1
        odds[filled] = np.linalg.solve(np.eye(len(trip)) - trip * (1 - boards), trip * boards)[: len(settings)]
    return odds.reshape(1 << PLATFORMS, len(settings), players, len(settings))


def _die_odds() -> Array:
    """For each set of empty platforms: the odds, from each (mover, switches), of where the die next finds a tile."""
    by_rival, by_mover = np.moveaxis(boarding_odds(2)[::-1], 2, 0)  # after an even, and an odd, number of trips
    return np.block([[by_mover, by_rival], [by_rival, by_mover]])


class TranspositionTable(NamedTuple):
    kind_of: Array  # by tile
    tile_effects: Array  # by tile and mover
    effects: Array  # by kind and mover
    kind_bits: Array  # by kind: its bits in a set of unseen tiles, which are filled from the lowest
    die_odds: Array
    slots: Array  # a hash table of entry numbers
    keys: Array  # by entry
    values: Array  # by entry and switches
    used: Array  # the number of entries, and the most allowed
    arrivals: Array  # by level, mover and switches: the value of driving there, if a tile waits
    turn_values: Array  # by level, three buffers, mover and switches: the value as a turn opens


class _Solver:
    def __init__(self, game: ChooChoo, by_swing: bool, budget: int) -> None:
        self.game, self.budget, self.lock = game, budget, threading.Lock()
        effects = tile_effects(game)
        compared = effects - effects[:, 1:] if by_swing else effects
        kinds, kind_of, counts = np.unique(compared, axis=0, return_inverse=True, return_counts=True)
        ends = np.cumsum(counts).tolist()
        kind_bits = [0, *(bits.pack(range(end - count, end)) for end, count in zip(ends, counts.tolist()))]
        self.constants = (kind_of.ravel() + 1, effects, np.vstack([[0, 0], kinds]), np.array(kind_bits), _die_odds())
        self.width = 1 if game.options["mode"] == "wishes" else _SETTINGS
        results = np.repeat([[1.0], [-1.0], [0.0]], self.width, axis=1)  # won, lost and drawn
        self.opening: Solution = {"keys": np.zeros((3, 2), np.int64), "values": results}
        if len(game.tiles) <= WHOLE_GAME_TILES:
            question = [SOLVER_VERSION, game.play_options, game.tiles]
            self.opening = cached("choo_choo", question, self._solve_whole_game)
        self.table = self._new_table(self.budget + NODES_PER_MOVE)

    def _new_table(self, capacity: int) -> TranspositionTable:
        known = len(self.opening["keys"])
        size, levels = known + capacity, MAX_TILES_LEFT + 2
        table = TranspositionTable(
            *self.constants,
            np.zeros(1 << (size + size // 3).bit_length(), np.int32),
            np.zeros((size, 2), np.int64),
            np.zeros((size, self.width)),
            np.array([known, size]),
            np.zeros((levels, 2, _SETTINGS)),
            np.zeros((levels, 3, 2, _SETTINGS)),
        )
        table.keys[:known], table.values[:known] = self.opening["keys"], self.opening["values"]
        _index(table)
        return table

    def _solve_whole_game(self) -> Solution:
        table = self._new_table(8_000_000)
        deals = Batch(self.game, 4096, seed=0).states  # any deal that these miss is a small step from them
        with progress_bar("solving Choo Choo") as show:
            for part, states in enumerate(np.split(deals, 64), 1):
                values, tie_break = empty_values(self.game, states), empty_values(self.game, states)
                _q_values(self.game.params, states, table, table.used[1], values, tie_break)
                show(part / 64)
        return {"keys": table.keys[: table.used[0]], "values": table.values[: table.used[0]]}

    def q_values(self, states: Array) -> tuple[Array, Array]:
        values, ties, done = empty_values(self.game, states), empty_values(self.game, states), 0
        with self.lock:
            while done < len(states):
                if len(self.table.keys) - self.table.used[0] < self.budget:
                    self.table = self._new_table(self.budget + NODES_PER_MOVE)
                rest = slice(done, None)
                solved = _q_values(self.game.params, states[rest], self.table, self.budget, values[rest], ties[rest])
                if solved == 0:
                    left = self.game.tiles_left(states[done])
                    raise NotSolved(self.game, f"with {left} tiles left, this endgame takes more than a second")
                done += solved
        return values, ties


@functools.lru_cache(maxsize=2)
def _solver(options: str, folder: str, by_swing: bool, budget: int) -> _Solver:
    return _Solver(ChooChoo(json.loads(options)), by_swing, budget)


def check_rules(game: Game) -> None:
    if game.options["mode"] == "switcher" and game.options["idle_limit"] is None:
        raise NotSolved(game, "without an idle_limit the result hangs on max_turns")


def check_whole_game(game: Game) -> None:
    check_rules(game)
    if len(game.tiles) > WHOLE_GAME_TILES:
        raise NotSolved(game, f"past {WHOLE_GAME_TILES} tiles (components='mini') only endgames are")


def q_values(game: Game, states: Array, with_tie_break: bool) -> tuple[Array, Array]:
    """Each action's expected "win" reward, and minus the empty trips that it takes to reach a tile."""
    check_rules(game)
    return _solver(json.dumps(game.play_options), str(cache_folder()), False, NODES_PER_MOVE).q_values(states)


def endgame_values(game: Game, states: Array) -> Array:
    """The same values with a longer reach: more nodes, and one kind for all tiles whose two effects differ alike."""
    return _solver(json.dumps(game.play_options), str(cache_folder()), True, ENDGAME_NODES).q_values(states)[0]


def tile_effects(game: Game) -> Array:
    """By tile and driver: the change in player_0's lead."""
    effects = np.zeros((len(game.tiles), 2), np.int64)
    _tile_effects(game.params, effects)
    return effects


@kernel
def _tile_effects(params_array: Array, effects: Array) -> None:
    for tile in range(len(effects)):
        effects[tile, 0], effects[tile, 1] = effect(params_array[0], 0, tile), -effect(params_array[0], 1, tile)


@inlined_rule
def _find_slot(table: TranspositionTable, unseen: int, rest: int) -> int:
    """The slot of this key, or the free one where it belongs."""
    last = len(table.slots) - 1
    slot = int64(random_word(np.uint64(unseen), np.uint64(rest)) >> np.uint64(1)) & last
    while table.slots[slot] and (
        table.keys[table.slots[slot], 0] != unseen or table.keys[table.slots[slot], 1] != rest
    ):
        slot = (slot + 1) & last
    return int(slot)


@kernel
def _index(table: TranspositionTable) -> None:
    for entry in range(_DRAWN + 1, table.used[0]):
        table.slots[_find_slot(table, table.keys[entry, 0], table.keys[entry, 1])] = entry


@inlined_rule
def _stack(stacks: int, platform: int) -> int:
    return stacks >> _STACK_BITS * platform & _STACK


@inlined_rule
def _canonical(stacks: int, any_order: bool) -> tuple[int, int]:
    """The stacks' mirror image that stands for all of them, and which mirror that is."""
    a, b, c, d = _stack(stacks, 0), _stack(stacks, 1), _stack(stacks, 2), _stack(stacks, 3)
    mirror = (a < b) << 1 | (c < d) << 2
    a, b, c, d = max(a, b), min(a, b), max(c, d), min(c, d)
    if any_order:
        a, b, c, d = max(a, c), max(min(a, c), max(b, d)), min(min(a, c), max(b, d)), min(b, d)
    elif (a << _STACK_BITS | b) < (c << _STACK_BITS | d):
        a, b, c, d, mirror = c, d, a, b, mirror | 1
    return a | b << _STACK_BITS | c << 2 * _STACK_BITS | d << 3 * _STACK_BITS, mirror


@inlined_rule
def _empty_platforms(stacks: int) -> int:
    empty = 0
    for platform in range(PLATFORMS):
        empty |= (_stack(stacks, platform) == 0) << platform
    return empty


@inlined_rule
def _trip(arrivals: Array, later: Array, empty: int, mover: int, switches: int) -> float:
    return later[1 - mover, switches] if bits.has(empty, _OPEN[switches]) else arrivals[mover, switches]


@rule
def _settle_empty_trips(params: Record, table: TranspositionTable, level: int, empty: int, idle: int) -> int:
    """Work out the values as a turn opens after `idle` empty trips. Returns the buffer that holds them."""
    arrivals, buffers = table.arrivals[level], table.turn_values[level]
    flips = max(params.idle_limit - idle, 0) if params.mode != DIE else 0
    if empty == 0:
        flips = min(flips, 1)
    if empty or flips == 0:
        for start in range(2 * _SETTINGS):
            value = 0.0
            for end in range(2 * _SETTINGS):
                value += table.die_odds[empty, start, end] * arrivals[end >> HOLES, end % _SETTINGS]
            buffers[0, start >> HOLES, start % _SETTINGS] = value
    done = 0
    while done < flips:
        later, now, repeats = buffers[done % 3], buffers[(done + 1) % 3], done > 0
        for mover in range(2):
            sign = 1 - 2 * mover
            for switches in range(_SETTINGS):
                best = -2.0
                for hole in range(HOLES):
                    value = sign * _trip(arrivals, later, empty, mover, switches ^ (1 << hole))
                    best = value if value > best else best
                now[mover, switches] = sign * best
                repeats &= sign * best == buffers[(done + 2) % 3, mover, switches]
        done += 1
        if repeats:  # from here on, the values alternate
            flips = done + (flips - done) % 2
    return done % 3


@rule
def _expand(
    params: Record, table: TranspositionTable, level: int, unseen: int, stacks: int, low: int, high: int, first: int
) -> bool:
    """Fill this level's arrivals; `low` and `high` bound the final lead. Returns False if the table is full."""
    arrivals, wishes = table.arrivals[level], params.mode == WISHES
    both_move = not wishes and _empty_platforms(stacks) != 0
    for mover in range(2):
        for switches in range(_SETTINGS):
            arrivals[mover, switches] = 0
    for trip in range(2 * PLATFORMS if both_move else PLATFORMS):
        platform, mover = trip % PLATFORMS, first ^ (trip // PLATFORMS)
        height, top = _stack(stacks, platform) >> _KIND_BITS, _stack(stacks, platform) & _KIND
        if height == 0:
            continue
        draws = params.face_down or height > 1  # whether the trip turns up an unseen tile
        first_kind, end_kind = (1, len(table.kind_bits)) if draws else (0, 1)  # kind 0 stands for no tile
        for drawn in range(first_kind, end_kind):
            copies = unseen & table.kind_bits[drawn]
            if draws and copies == 0:
                continue
            odds = bits.count(copies) / bits.count(unseen) if draws else 1.0
            rest_unseen = unseen & ~(1 << bits.lowest(copies) + bits.count(copies) - 1) if draws else unseen
            effects = table.effects[drawn if params.face_down else top]
            new_low = low + effects[mover] - min(effects[0], effects[1])
            new_high = high + effects[mover] - max(effects[0], effects[1])
            stack = (height - 1) << _KIND_BITS | (0 if params.face_down else drawn)
            changed = stacks ^ (_stack(stacks, platform) ^ stack) << _STACK_BITS * platform
            rest, mirror = _canonical(changed, wishes)
            if new_low > 0 or new_high < 0 or new_low == new_high:
                entry = _WON if new_low > 0 else _LOST if new_high < 0 else _DRAWN
            else:
                key = rest | (1 - mover) << PLATFORMS * _STACK_BITS | -new_low << PLATFORMS * _STACK_BITS + 1
                entry = int64(table.slots[_find_slot(table, rest_unseen, key)])
                if entry == 0:
                    if not _expand(params, table, level + 1, rest_unseen, rest, new_low, new_high, 1 - mover):
                        return False
                    entry = _store(params, table, level + 1, rest_unseen, key)
                    if entry == NONE:
                        return False
            for switches in range(_SETTINGS):
                if _OPEN[switches] == platform:
                    column = 0 if wishes else _MIRRORED[mirror, switches]
                    arrivals[mover, switches] += odds * table.values[entry, column]
    return True


@rule
def _opening_values(params: Record, table: TranspositionTable, level: int, stacks: int, mover: int, idle: int) -> int:
    """Work out the values as a turn opens, in any mode, from a level's arrivals. Returns the buffer that holds them."""
    empty = _empty_platforms(stacks)
    if params.mode != WISHES:
        return _settle_empty_trips(params, table, level, empty, idle)
    sign, best, values = 1 - 2 * mover, -2.0, table.turn_values[level, 0]
    for switches in range(_SETTINGS):
        if not bits.has(empty, _OPEN[switches]):
            best = max(best, sign * table.arrivals[level, mover, switches])
    for switches in range(_SETTINGS):
        values[mover, switches] = sign * best
    return 0


@rule
def _store(params: Record, table: TranspositionTable, level: int, unseen: int, key: int) -> int:
    """Store an expanded node in the table. If it has an empty platform, that solves it for the other mover too."""
    if table.used[0] + 2 > table.used[1]:
        return NONE
    mover_bit = 1 << PLATFORMS * _STACK_BITS
    stacks, first, entry = key & (mover_bit - 1), int(key & mover_bit != 0), table.used[0]
    buffer = _opening_values(params, table, level, stacks, first, int64(0))
    values = table.turn_values[level, buffer]
    both_move = params.mode != WISHES and _empty_platforms(stacks) != 0
    for twin in range(2 if both_move else 1):  # twin 1 is the same node with the other mover
        new = table.used[0]
        table.keys[new, 0], table.keys[new, 1] = unseen, key ^ twin * mover_bit
        table.slots[_find_slot(table, unseen, table.keys[new, 1])] = new
        for switches in range(table.values.shape[1]):
            table.values[new, switches] = values[first ^ twin, switches]
        table.used[0] += 1
    return entry


@rule
def _reduce(params: Record, table: TranspositionTable, state: Record) -> tuple[int, int, int, int]:
    """The unseen kinds, the stacks, and the bounds of the final lead without any tile that is aboard."""
    unseen, stacks, waiting = 0, 0, state.unseen
    low = high = state.scores[0] - state.scores[1]
    for platform in range(PLATFORMS):
        top = state.tops[platform]
        stack = state.heights[platform] << _KIND_BITS | (0 if top == NONE else table.kind_of[top])
        stacks |= stack << _STACK_BITS * platform
        waiting |= 0 if top == NONE else 1 << top
    for tile in range(params.num_tiles):
        kind = table.kind_of[tile]
        if bits.has(state.unseen, tile):
            unseen |= 1 << bits.lowest(table.kind_bits[kind] & ~unseen)
        if bits.has(waiting, tile):
            low += min(table.tile_effects[tile, 0], table.tile_effects[tile, 1])
            high += max(table.tile_effects[tile, 0], table.tile_effects[tile, 1])
    return unseen, stacks, low, high


@rule
def _solve_position(params: Record, table: TranspositionTable, state: Record, values: Array, tie_break: Array) -> bool:
    unseen, stacks, low, high = _reduce(params, table, state)
    mover, root, empty = int64(state.player), int64(0), _empty_platforms(stacks)
    sign, legal = 1 - 2 * mover, rules.legal_actions(params, state)[0]
    if state.carrying == NONE and not _expand(params, table, root, unseen, stacks, low, high, mover):
        return False
    later = table.turn_values[root, 0]
    if state.carrying == NONE and params.mode != WISHES:
        buffer = _settle_empty_trips(params, table, root, empty, state.idle + 1)
        later = table.turn_values[root, buffer]
    for action in range(rules.NUM_ACTIONS):
        if not bits.has(legal, action):
            continue
        values[action] = tie_break[action] = 0
        if action >= rules.FIRST_DELIVERY:
            given = sign * params.passengers[state.carrying] if action == rules.FIRST_DELIVERY else 0
            if stacks == 0:
                values[action] = sign * np.sign(low - given)
            elif _expand(params, table, root, unseen, stacks, low - given, high - given, 1 - mover):
                buffer = _opening_values(params, table, root, stacks, 1 - mover, int64(state.idle))
                values[action] = sign * table.turn_values[root, buffer, 1 - mover, state.switches]
            else:
                return False
        elif action >= rules.FIRST_WISH:
            values[action] = sign * table.arrivals[root, mover, rules.switches_towards(0, action - rules.FIRST_WISH)]
        else:
            for hole in range(HOLES):
                if action == rules.ROLL or action == rules.FIRST_FLIP + hole:
                    switches = state.switches ^ (1 << hole)
                    value = sign * _trip(table.arrivals[root], later, empty, mover, switches)
                    values[action] += value / HOLES if action == rules.ROLL else value
                    tie_break[action] = -flips_to_a_tile(empty, switches)
    return True


@kernel
def _q_values(
    params_array: Array, states: Array, table: TranspositionTable, budget: int, values: Array, tie_break: Array
) -> int:
    """Fill in Q-values until `budget` new nodes are used up. Returns how many states are done."""
    table.used[1] = min(table.used[0] + budget, len(table.keys))
    for row in range(len(states)):
        if sum(states[row].heights) > MAX_TILES_LEFT:
            return row
        if not _solve_position(params_array[0], table, states[row], values[row], tie_break[row]):
            return row
    return len(states)
