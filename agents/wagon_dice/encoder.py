"""What a network sees of a Wagon Dice observation: the same position with its colours in a canonical order.

Colours that still have tiles come first, by their number of dice.
Each colour has a row of *slots*, one for each tile it can have, by length.
The network answers in those terms, and `order` maps each public action to the network's output.
"""

import numpy as np

from railgym.agents.networks.features import num_score_features, write_score_features
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.envs.core.state import MAX_PLAYERS, NONE
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.game import WagonDice
from railgym.envs.wagon_dice.rules import COLOURS, DICE, FACES, FIRST_TAKE, JOKER, OFF, STOP_DIE
from railgym.utils.arrays import Array, Record

_SCORES = num_score_features(MAX_PLAYERS)
_TURN = 15  # jokers, rolls, and the pool as a whole
_COLOUR = 9  # a colour's dice, and what each value of it would take
_LETTER = 3  # for each slot: a bonus now, bonuses to follow, a bonus for the next player
_LETTERS = 26


class WagonDiceEncoder:
    def __init__(self, game: WagonDice) -> None:
        self.params = game.params
        kinds = [
            [
                [n for n, tile in enumerate(game.tiles) if (tile["colour"], tile["length"]) == (c, length)]
                for c in range(COLOURS)
            ]
            for length in range(2, DICE + 1)
        ]
        widths = [max(map(len, kind)) for kind in kinds]
        padded = [[tiles + [NONE] * (width - len(tiles)) for tiles in kind] for kind, width in zip(kinds, widths)]
        self.slots = np.array([[tile for kind in padded for tile in kind[c]] for c in range(COLOURS)], np.int64)
        self.lengths = np.repeat(np.arange(2, DICE + 1), widths)
        self.num_actions = game.num_actions
        per_slot = 1 + _LETTER * game.with_letters
        self.num_features = _SCORES + _TURN + COLOURS * (_COLOUR + sum(widths) * per_slot)
        self.num_outputs = FIRST_TAKE + self.slots.size

    def encode(self, observations: Array) -> tuple[Array, Array]:
        features = np.zeros((len(observations), self.num_features), np.float32)
        order = np.empty((len(observations), self.num_actions), np.int64)
        scratch = (self.slots.copy(), np.zeros(self.slots.shape), np.zeros((3, FACES)), np.zeros((3, _LETTERS)))
        _encode(self.params, self.slots, self.lengths, observations, scratch, features, order)
        return features, order


@rule
def _read_letters(params: Record, observation: Array, letters: Array) -> None:
    """For each letter: whether it follows the observer's last, the part of the pool that follows it, and
    whether it follows the next player's last."""
    at = params.at
    own = following = NONE
    tiles_left = 1e-9
    for letter in range(_LETTERS):
        letters[0, letter] = letters[1, letter] = letters[2, letter] = 0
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


@kernel
def _encode(
    params_array: Array,
    slots: Array,
    lengths: Array,
    observations: Array,
    scratch: tuple[Array, ...],
    features: Array,
    order: Array,
) -> None:
    params, width = params_array[0], slots.shape[1]
    at = params.at
    placed, keys, by_face, letters = scratch
    counts, priority, rank = by_face[0], by_face[1], by_face[2]
    stride = _COLOUR + width * (1 + _LETTER * (params.letters != OFF))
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
            priority[colour] = 32 * (tiles > 0) + 4 * counts[colour] + 2 * on_last + tiles - 1e-12 * colour
        rank[JOKER] = -1
        for colour in range(COLOURS):
            rank[colour] = 0
            for other in range(COLOURS):
                rank[colour] += priority[other] > priority[colour]
        _order_keeps(params, observation, rank, order[row])

        turn, tiles_left = out[_SCORES:], 0
        for step in range(3):
            turn[step] = counts[JOKER] > step
            turn[3 + step] = observation[at.rolls + 1 + step]
        for colour in range(COLOURS):
            block = out[_SCORES + _TURN + int(rank[colour]) * stride :]
            block[0] = observation[at.dice + STOP_DIE * FACES + colour]
            for slot in range(width):
                tile = placed[colour, slot]
                if tile != NONE:
                    order[row, FIRST_TAKE + tile] = FIRST_TAKE + int(rank[colour]) * width + slot
                if keys[colour, slot] > 0:
                    tiles_left += 1
                    turn[4 + lengths[slot]] += 0.125
                    block[_COLOUR + slot] = 1
                    for value in range(lengths[slot], DICE + 1):
                        block[3 + value] = lengths[slot] / DICE
                    if params.letters != OFF:
                        for feature in range(_LETTER):
                            block[_COLOUR + width * (1 + feature) + slot] = letters[feature, params.letter[tile]]
            for value in range(1, DICE + 1):
                block[value] = counts[colour] >= value
            value = min(int(counts[colour] + counts[JOKER]), DICE)
            block[8] = block[3 + value] if value >= 2 else 0
        if 0 < tiles_left <= 5:
            turn[8 + tiles_left] = 1
        turn[14] = tiles_left & 1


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


ENCODER = WagonDiceEncoder
