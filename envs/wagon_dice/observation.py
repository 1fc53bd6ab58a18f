"""What a Wagon Dice player sees."""

import numpy as np

from railgym.envs.core import bits
from railgym.envs.core.jit import inlined_rule
from railgym.envs.core.layout import Field
from railgym.envs.core.state import MAX_PLAYERS, NONE, observe_scores, seat_after
from railgym.envs.wagon_dice.rules import COLOURS, DICE, FACES, MAX_ROLLS, OFF, colour_values, value_of
from railgym.utils.arrays import Array, Record


def fields(num_tiles: int, num_letters: int) -> list[Field]:
    return [
        Field("pool", num_tiles, "1 for each tile in the pool"),
        Field("dice", DICE * FACES, "one-hot face of each die; zeros before the first roll"),
        Field("values", COLOURS, f"each colour's value ÷ {DICE}"),
        Field("rolls", MAX_ROLLS + 1, "one-hot: rolls made this turn, 0 to 3"),
        Field("last_letters", MAX_PLAYERS * num_letters, "with letters on, one-hot last letter of each seat"),
        Field("letters", 2, 'one-hot: `"next"`, `"ascending"`; zeros with letters off'),
    ]


@inlined_rule
def observe(params: Record, state: Record, seat: int, out: Array) -> None:
    """Write the observation of `seat` into an array of zeros."""
    at, pool = params.at, state.pool
    start = at.pool
    for tile in range(params.num_tiles):
        out[start + tile] = bits.has(pool, tile)
    out[at.rolls + state.rolls] = 1
    if state.rolls:
        values = colour_values(state.dice[0], state.dice[1], state.dice[2], state.dice[3])
        for die in range(DICE):
            out[at.dice + die * FACES + state.dice[die]] = 1
        for colour in range(COLOURS):
            out[at.values + colour] = np.float32(value_of(values, colour)) * np.float32(1 / DICE)
    if params.letters != OFF:
        out[at.letters + params.letters - 1] = 1
        for steps in range(params.num_players):
            tile = state.last_tile[seat_after(params, seat, steps)]
            if tile != NONE:
                out[at.last_letters + steps * params.num_letters + params.letter_rank[tile]] = 1
    observe_scores(params, state, seat, out)
