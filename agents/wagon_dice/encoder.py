"""What a network sees of a Wagon Dice observation: the same position with its colours in a canonical order.

Colours that still have tiles come first, by their number of dice.
Each colour has a row of *slots*, one for each tile it can have, by length.
The network answers in those terms, and `order` maps each public action to the network's output.
"""

from typing import Any

import numpy as np

from railgym.agents.networks import num_score_features, write_score_features
from railgym.envs.core.game import LIVE, MAX_PLAYERS, NONE, Array, Game, Record
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.game import SHORTEST, WagonDice
from railgym.envs.wagon_dice.rules import COLOURS, DICE, FACES, FIRST_TAKE, JOKER, OFF, STOP_DIE


def masks_from_observations(game: Game, observations: Array) -> Array:
    """The movers' action masks. The engine works them out from the parts of a position that they depend on."""
    seen = {name: observations[:, where] for name, where in game.layout.slices.items()}
    states = game.initial_state.repeat(len(observations))
    is_left = seen["pool"] > 0
    states["won"][:, : len(game.tiles)] = is_left.argsort(axis=1, kind="stable")  # the tiles that are gone come first
    states["num_won"], states["owner"] = (~is_left).sum(axis=1), 0
    states["dice"] = seen["dice"].reshape(-1, rules.DICE, rules.FACES).argmax(axis=2)
    states["rolls"] = seen["rolls"].argmax(axis=1)
    for state in states.reshape(-1, 1):
        game.engine.complete_state(game.params, state)
    states["status"] = LIVE  # with all those tiles in one train, the game may have seemed decided
    return game.observe(states)[1]


_SCORES = num_score_features(MAX_PLAYERS)
# Where each group of the turn's features starts: the jokers, the rolls made, the number of tiles of each length,
# the number of tiles left (one-hot, from 1 to 5), and whether that is odd. `_TURN` is the size of them all.
_JOKERS, _ROLLS, _BY_LENGTH, _FEW_LEFT, _ODD_LEFT, _TURN = 0, 3, 6, 9, 14, 15
# The same for a colour: whether the last die shows it, how many dice do, the length that each value from 2 up
# would take, and the length that these dice take.
_ON_LAST_DIE, _NUM_DICE, _WOULD_TAKE, _TAKES, _COLOUR = 0, 1, 5, 8, 9
_LETTER = 3  # for each slot: a bonus now, bonuses to follow, a bonus for the next player
_LETTERS = 26


class WagonDiceEncoder:
    def __init__(self, game: WagonDice) -> None:
        self.params = game.params
        # The tiles' numbers, by length and colour.
        kinds: list[list[list[int]]] = [[[] for _ in range(COLOURS)] for _ in range(SHORTEST, DICE + 1)]
        for number, tile in enumerate(game.tiles):
            kinds[tile["length"] - SHORTEST][tile["colour"]].append(number)
        widths = [max(map(len, kind)) for kind in kinds]
        padded = [[tiles + [NONE] * (width - len(tiles)) for tiles in kind] for kind, width in zip(kinds, widths)]
        self.slots = np.array([[tile for kind in padded for tile in kind[c]] for c in range(COLOURS)], np.int64)
        self.lengths = np.repeat(np.arange(SHORTEST, DICE + 1), widths)
        self.num_actions = game.num_actions
        per_slot = 1 + _LETTER if game.with_letters else 1
        self.num_features = _SCORES + _TURN + COLOURS * (_COLOUR + sum(widths) * per_slot)
        self.num_outputs = FIRST_TAKE + self.slots.size

    def encode(self, observations: Array) -> tuple[Array, Array]:
        features = np.zeros((len(observations), self.num_features), np.float32)
        order = np.empty((len(observations), self.num_actions), np.int64)
        scratch = (self.slots.copy(), np.zeros(self.slots.shape), np.zeros((3, FACES)), np.zeros((3, _LETTERS)))
        _encode(self.params, (self.slots, self.lengths), observations, scratch, features, order)
        return features, order


@rule
def _read_letters(params: Record, observation: Array, letters: Array) -> None:
    """For each letter: whether it follows the observer's last, the part of the pool that follows it, and
    whether it follows the next player's last."""
    at = params.at
    own = following = NONE
    tiles_left = 1e-9
    letters[:] = 0
    for tile in range(params.num_tiles):
        if observation[at.last_letters + params.letter_rank[tile]]:
            own = tile
        if observation[at.last_letters + params.num_letters + params.letter_rank[tile]]:
            following = tile
        tiles_left += observation[at.pool + tile]
    done = 0
    for tile in range(params.num_tiles):
        letter = params.letter[tile]
        if not done >> letter & 1:
            done |= 1 << letter
            letters[0, letter] = rules.joins(params, own, tile)
            letters[2, letter] = rules.joins(params, following, tile)
            for later in range(params.num_tiles):
                letters[1, letter] += observation[at.pool + later] * rules.joins(params, tile, later) / tiles_left


@inlined_rule
def _sort_slots(
    params: Record, tiles: Array, lengths: Array, observation: Array, letters: Array, placed: Array, keys: Array
) -> float:
    """Put the best tile of each length first. Returns a number that orders colours by their tiles."""
    for slot in range(len(tiles)):
        tile, key = tiles[slot], 0.0
        if tile != NONE and observation[params.at.pool + tile]:
            key = 1.0
            if params.letters != OFF:
                key += 0.1 * letters[0, params.letter[tile]] + 0.01 * letters[1, params.letter[tile]]
        place = slot
        while place > 0 and lengths[place - 1] == lengths[slot] and keys[place - 1] < key:
            placed[place], keys[place] = placed[place - 1], keys[place - 1]
            place -= 1
        placed[place], keys[place] = tile, key
    code = 0.0
    for slot in range(len(tiles) - 1, -1, -1):
        code = code + keys[slot] * 0.5 ** (len(tiles) - slot)
    return code


@inlined_rule
def _order_keeps(params: Record, observation: Array, rank: Array, order: Array) -> None:
    """The three alike dice are put in the order of their colours, jokers first."""
    first = second = third = 0.0
    for face in range(FACES):
        first += observation[params.at.dice + face] * rank[face]
        second += observation[params.at.dice + FACES + face] * rank[face]
        third += observation[params.at.dice + 2 * FACES + face] * rank[face]
    first_place = int(second < first) + int(third < first)
    second_place = int(first <= second) + int(third < second)
    third_place = int(first <= third) + int(second <= third)
    for kept in range(FIRST_TAKE):
        alike = (kept & 1) << first_place | (kept >> 1 & 1) << second_place | (kept >> 2 & 1) << third_place
        order[kept] = alike | kept & (1 << STOP_DIE)


@kernel
def _encode(params_array: Array, layout: Any, observations: Array, scratch: Any, features: Array, order: Array) -> None:
    slots, lengths = layout
    params, width = params_array[0], slots.shape[1]
    at = params.at
    placed, keys, by_face, letters = scratch
    counts, priority, rank = by_face[0], by_face[1], by_face[2]
    stride = _COLOUR + width * (1 if params.letters == OFF else 1 + _LETTER)
    for row in range(len(observations)):
        observation, out = observations[row], features[row]
        write_score_features(params, observation, MAX_PLAYERS, out)
        if params.letters != OFF:
            _read_letters(params, observation, letters)
        for face in range(FACES):
            counts[face] = 0
            for die in range(DICE):
                counts[face] += observation[at.dice + die * FACES + face]
        for colour in range(COLOURS):
            on_last = observation[at.dice + STOP_DIE * FACES + colour]
            tiles = _sort_slots(params, slots[colour], lengths, observation, letters, placed[colour], keys[colour])
            # Each term only breaks the ties of the terms before it.
            priority[colour] = (32 if tiles > 0 else 0) + 4 * counts[colour] + 2 * on_last + tiles - 1e-12 * colour
        rank[JOKER] = -1
        for colour in range(COLOURS):
            rank[colour] = 0
            for other in range(COLOURS):
                rank[colour] += priority[other] > priority[colour]
        _order_keeps(params, observation, rank, order[row])

        turn, tiles_left = out[_SCORES:], 0
        for step in range(3):
            turn[_JOKERS + step] = counts[JOKER] > step
            turn[_ROLLS + step] = observation[at.rolls + 1 + step]
        for colour in range(COLOURS):
            block = out[_SCORES + _TURN + int(rank[colour]) * stride :]
            block[_ON_LAST_DIE] = observation[at.dice + STOP_DIE * FACES + colour]
            for slot in range(width):
                tile = placed[colour, slot]
                if tile != NONE:
                    order[row, FIRST_TAKE + tile] = FIRST_TAKE + int(rank[colour]) * width + slot
                if keys[colour, slot] > 0:
                    tiles_left += 1
                    turn[_BY_LENGTH + lengths[slot] - SHORTEST] += 0.125
                    block[_COLOUR + slot] = 1
                    for value in range(lengths[slot], DICE + 1):
                        block[_WOULD_TAKE + value - SHORTEST] = lengths[slot] / DICE
                    if params.letters != OFF:
                        for feature in range(_LETTER):
                            block[_COLOUR + width * (1 + feature) + slot] = letters[feature, params.letter[tile]]
            for step in range(DICE):
                block[_NUM_DICE + step] = counts[colour] > step
            value = min(int(counts[colour] + counts[JOKER]), DICE)
            block[_TAKES] = block[_WOULD_TAKE + value - SHORTEST] if value >= SHORTEST else 0
        if 0 < tiles_left <= 5:
            turn[_FEW_LEFT + tiles_left - 1] = 1
        turn[_ODD_LEFT] = tiles_left % 2
