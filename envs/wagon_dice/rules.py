"""The rules of Wagon Dice, and what a player sees. docs/wagon_dice.md says the same in words."""

import numpy as np

from railgym.envs.core import bits
from railgym.envs.core import game as common
from railgym.envs.core.bits import MAX_TILES
from railgym.envs.core.game import MAX_PLAYERS, NONE, Array, Field, Record, record, seat_after
from railgym.envs.core.jit import inlined_rule, rule

COLOUR_NAMES = ("red", "blue", "green", "yellow", "purple")
COLOURS = 5
FACES = 6
JOKER = STOP = 5  # the sixth face: a joker on dice 0 to 2, Stop on the last die
DICE = 4
STOP_DIE = 3
MAX_ROLLS = 3

# Actions. Below GIVE_UP, bit `i` of the action keeps die `i`.
ROLL_ALL = 0
GIVE_UP = 15
FIRST_TAKE = 16
EVERY_ROLL = (1 << GIVE_UP) - 1

OFF, NEXT, ASCENDING = range(3)  # params.letters
NOTHING, ROLLED, STOPPED, MISSED, GAVE_UP, TOOK = range(6)  # state.event

PARAMS = record(
    **common.PARAMS_FIELDS,
    num_tiles=np.int32,
    letters=np.int32,
    letter_bonus=np.int32,  # 0 with letters off
    at=common.offsets_dtype(["pool", "dice", "values", "rolls", "last_letters", "letters"]),
    num_letters=np.int32,
    colour=(np.int8, MAX_TILES),
    length=(np.int8, MAX_TILES),
    letter=(np.int8, MAX_TILES),  # its place in the alphabet
    letter_rank=(np.int8, MAX_TILES),  # its place among the letters that this tile set uses
    alike=(np.int64, MAX_TILES),  # the tiles that wait their turn with this one: none with letters on
    exactly=(np.int64, (COLOURS, DICE + 1)),  # the tiles of a colour and length
    shorter=(np.int64, (COLOURS, DICE + 1)),  # the tiles of a colour below a length
)

STATE = record(
    pool=np.int64,
    offered=np.int64,  # the pool without the tiles that wait behind a lower-numbered twin
    takeable=np.int64,
    **common.STATE_FIELDS,
    rolls=np.int8,
    rolling=np.int8,  # the dice that are in the air, as bits
    kept=np.int8,  # the dice that the last roll left alone, as bits
    event=np.int8,
    dice=(np.int8, DICE),  # these stay on the table after a turn, for drawing
    last_tile=(np.int8, MAX_PLAYERS),
    num_won=np.int8,
    won=(np.int8, MAX_TILES),  # the tiles that have left the pool, in order
    owner=(np.int8, MAX_TILES),
)


@inlined_rule
def colour_values(first: int, second: int, third: int, last: int) -> int:
    """The value of every colour on these dice, to be read with `value_of`."""
    # Each face is counted in four bits of its own. The product adds the jokers to all five colours at once.
    shown = (1 << 4 * first) + (1 << 4 * second) + (1 << 4 * third) + (1 << 4 * last)
    return shown + (shown >> 4 * JOKER) * 0x11111


@inlined_rule
def value_of(values: int, colour: int) -> int:
    return (values >> 4 * colour) & 15


@inlined_rule
def takeable_tiles(params: Record, offered: int, colour: int, value: int) -> int:
    """The tiles of exactly that length or, if there are none, all shorter ones."""
    exact = offered & params.exactly[colour, value]
    # The mask is all ones if no tile is exact, and 0 otherwise. A branch on random dice would often be mispredicted.
    return exact | (offered & params.shorter[colour, value] & -(exact == 0))


@inlined_rule
def read_dice(params: Record, state: Record) -> None:
    values = colour_values(state.dice[0], state.dice[1], state.dice[2], state.dice[STOP_DIE])
    takeable = 0
    for colour in range(COLOURS):
        takeable |= takeable_tiles(params, state.offered, colour, value_of(values, colour))
    state.takeable = takeable


@inlined_rule
def joins(params: Record, before: int, tile: int) -> bool:
    """Whether `tile` earns the letter bonus behind the tile `before`."""
    if params.letters == OFF or before == NONE:
        return False
    step = params.letter[tile] - params.letter[before]
    return step == 1 if params.letters == NEXT else step > 0


@inlined_rule
def tile_points(params: Record, state: Record, player: int, tile: int) -> int:
    bonus = params.letter_bonus if joins(params, state.last_tile[player], tile) else 0
    return params.length[tile] + bonus


@inlined_rule
def couple(params: Record, state: Record, player: int, tile: int) -> None:
    """Move a tile from the pool to the end of a player's train."""
    common.award(state, player, tile_points(params, state, player, tile))
    state.points_left -= params.length[tile] + params.letter_bonus
    state.pool &= ~(1 << tile)
    twins = state.pool & params.alike[tile]
    state.offered = (state.offered & state.pool) | (twins & -twins)  # the lowest twin that is left is offered next
    state.last_tile[player] = tile
    state.owner[tile] = player
    state.won[state.num_won] = tile
    state.num_won += 1


@inlined_rule
def finish_turn(params: Record, state: Record, event: int) -> None:
    state.event = event
    state.rolls = 0
    state.takeable = 0
    common.end_turn(params, state)


@inlined_rule
def legal_actions(params: Record, state: Record) -> tuple[int, int]:
    """The legal actions as two sets: those below 64, and the rest less 64."""
    if state.rolls == 0:
        return 1 << ROLL_ALL, 0
    actions = state.takeable << FIRST_TAKE
    if state.rolls < MAX_ROLLS:
        # Giving up is legal only with nothing to take. The shift avoids a branch that is hard to predict.
        actions |= EVERY_ROLL | (state.takeable == 0) << GIVE_UP
    return actions, (state.takeable >> (64 - FIRST_TAKE)) & 0xFFFF


@inlined_rule
def apply_action(params: Record, state: Record, action: int) -> None:
    if action < GIVE_UP:
        state.rolling = GIVE_UP ^ action  # GIVE_UP has a bit for every die, so these are the dice not kept
    elif action == GIVE_UP:
        finish_turn(params, state, GAVE_UP)
    else:
        couple(params, state, state.player, action - FIRST_TAKE)
        finish_turn(params, state, TOOK)


_POWERS = tuple(FACES**dice for dice in range(DICE + 1))
_ROLL_OUTCOMES = np.array([_POWERS[rolling.bit_count()] for rolling in range(1 << DICE)])
_THROWS = np.array([[k // power % FACES for power in _POWERS[:DICE]] for k in range(FACES**DICE)], np.int8)


@inlined_rule
def num_chance_outcomes(params: Record, state: Record) -> int:
    """The number of equally likely outcomes that chance now picks from; 0 when a player is to move."""
    return _ROLL_OUTCOMES[state.rolling] if state.rolling else 0


@inlined_rule
def landed(state: Record, outcome: int, die: int) -> int:
    """Twice the face that a die shows after this throw, plus 1 if it was kept."""
    thrown = _THROWS[outcome, bits.count(state.rolling & ((1 << die) - 1))]
    in_air = bits.has(state.rolling, die)
    # This picks the thrown face or the old one without a branch, which would often be mispredicted.
    return 2 * (in_air * thrown + (1 - in_air) * state.dice[die]) + 1 - in_air


@inlined_rule
def apply_chance(params: Record, state: Record, outcome: int) -> None:
    """Land the dice that are in the air, and sort the three that are alike."""
    a, b, c = landed(state, outcome, 0), landed(state, outcome, 1), landed(state, outcome, 2)
    last = landed(state, outcome, STOP_DIE)
    low, high = min(a, b, c), max(a, b, c)
    middle = a + b + c - low - high
    state.dice[0], state.dice[1], state.dice[2] = low >> 1, middle >> 1, high >> 1
    state.dice[STOP_DIE] = last >> 1
    state.kept = (low & 1) | (middle & 1) << 1 | (high & 1) << 2 | (last & 1) << STOP_DIE
    state.rolling = 0
    state.rolls += 1
    state.event = ROLLED
    if state.dice[STOP_DIE] == STOP:
        finish_turn(params, state, STOPPED)
    else:
        read_dice(params, state)
        if state.rolls == MAX_ROLLS and state.takeable == 0:
            finish_turn(params, state, MISSED)


@rule
def restore(params: Record, state: Record) -> None:
    """Work out the rest of a state from its dice and from `won` and `owner`."""
    num_won, state.num_won = state.num_won, 0
    for index in range(num_won):
        couple(params, state, state.owner[state.won[index]], state.won[index])
    if state.rolls:
        read_dice(params, state)


@inlined_rule
def clear_drawing(params: Record, state: Record) -> None:
    state.kept = 0
    state.event = NOTHING
    if state.rolls == 0:
        for die in range(DICE):
            state.dice[die] = 0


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
    common.observe_scores(params, state, seat, out)


def trains(state: Record, num_players: int) -> list[list[int]]:
    owner = state["owner"].tolist()
    won = state["won"][: state["num_won"]].tolist()
    return [[tile for tile in won if owner[tile] == player] for player in range(num_players)]
