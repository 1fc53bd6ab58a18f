"""Plays any game: checks actions, samples chance, ends games and pays rewards.

This module is a template (see `jit.specialise`), which is compiled once for each game's `Rules`. The kernels trust
their arguments' shapes, which the adapters check. Python cannot pass a single record cheaply, so a kernel takes the
game's `params` inside `params_array`, an array of one element.
"""

from typing import Any

import numpy as np

from railgym.envs.core import bits
from railgym.envs.core import game as common
from railgym.envs.core.game import FINISHED, FORFEITED, LIVE, NONE, TRUNCATED, Array, Record
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.envs.core.rng import agent_noise, find_or_add, random_int, random_word, start_game, start_turn, to_range

rules: Any = globals().get("rules")

REFUSED = -1  # what `step_one` returns for an illegal action under on_illegal="raise"


@inlined_rule
def is_legal(params: Record, state: Record, action: int) -> int:
    low, high = rules.legal_actions(params, state)
    return bits.has(low, action) if action < 64 else bits.has(high, action - 64)


@inlined_rule
def count_legal(params: Record, state: Record) -> int:
    low, high = rules.legal_actions(params, state)
    return bits.count(low) + bits.count(high)


@inlined_rule
def nth_legal(params: Record, state: Record, index: int) -> int:
    low, high = rules.legal_actions(params, state)
    below = bits.count(low)
    return bits.nth(low, index) if index < below else 64 + bits.nth(high, index - below)


@inlined_rule
def write_mask(params: Record, state: Record, seat: int, mask: Array) -> None:
    for action in range(len(mask)):
        mask[action] = 0
    if state.status == LIVE and seat == state.player:
        low, high = rules.legal_actions(params, state)
        while low:
            mask[bits.lowest(low)] = 1
            low &= low - 1
        while high:
            mask[64 + bits.lowest(high)] = 1
            high &= high - 1


@inlined_rule
def write_observation(params: Record, state: Record, seat: int, out: Array) -> None:
    for index in range(len(out)):
        out[index] = 0
    rules.observe(params, state, seat, out)


@inlined_rule
def update_status(params: Record, state: Record) -> None:
    """Between turns: see whether the game has ended."""
    if state.points_left == 0:
        state.status = FINISHED
    elif state.turn >= params.max_turns:
        state.status = TRUNCATED
    if params.end_when_decided:
        for seat in range(params.num_players):
            if common.lead(params, state, seat) > state.points_left:
                state.status = FINISHED


@inlined_rule
def sample_chance(params: Record, state: Record, rng: Record) -> None:
    """Apply random chance outcomes until a player is to move."""
    while True:
        outcomes = rules.num_chance_outcomes(params, state)
        if outcomes == 0:
            return
        rules.apply_chance(params, state, random_int(rng, outcomes))


@rule
def reset_game(params: Record, state: Record, rng: Record) -> None:
    """Set up the next game of this stream on a copy of the initial state."""
    start_game(rng)
    sample_chance(params, state, rng)
    start_turn(rng, 0)


@inlined_rule
def step(params: Record, state: Record, rng: Record, action: int) -> None:
    """One step of a live game. Under on_illegal="raise" the action must be legal."""
    state.gain = 0
    rng.counter += np.uint64(1)  # so that every decision has noise of its own
    if not is_legal(params, state, action):
        if params.on_illegal == common.FORFEIT:
            state.status = FORFEITED
            return
        action = nth_legal(params, state, random_int(rng, count_legal(params, state)))
    turn = state.turn
    rules.apply_action(params, state, action)
    sample_chance(params, state, rng)
    if state.turn != turn:
        start_turn(rng, state.turn)
        update_status(params, state)


@inlined_rule
def add_rewards(params: Record, state: Record, rewards: Array) -> bool:
    """Add the rewards of the step that led to `state`; tell whether there were any."""
    players = params.num_players
    if state.status == FORFEITED:
        rewards[state.player] -= 1 if params.reward == common.WIN else params.total_points
    elif params.reward == common.WIN and state.status == FINISHED:
        for seat in range(players):
            rewards[seat] += common.win_reward(players, common.share(params, state, seat), 1)
    elif params.reward == common.POINTS and state.gain:
        rewards[state.gainer] += state.gain
    elif params.reward == common.MARGIN and state.gain:
        for seat in range(players):
            rewards[seat] += common.margin_reward(players, state.gain if seat == state.gainer else 0, state.gain)
    else:
        return False
    return True


@kernel
def reset_games(params_array: Array, initial_state: Array, states: Array, rngs: Array, rows: Array) -> None:
    for row in rows:
        states[row] = initial_state[0]
        reset_game(params_array[0], states[row], rngs[row])


@kernel
def complete_state(params_array: Array, states: Array) -> None:
    """Complete a state that was filled in from a position."""
    rules.restore(params_array[0], states[0])
    update_status(params_array[0], states[0])


@kernel
def apply(params_array: Array, states: Array, action: int, outcome: int) -> int:
    """Apply a legal action or, if it is NONE, a chance outcome; return the number of outcomes that follow."""
    params, state = params_array[0], states[0]
    if action != NONE:
        state.gain = 0
        rules.apply_action(params, state, action)
    elif outcome != NONE:
        rules.apply_chance(params, state, outcome)
    outcomes = rules.num_chance_outcomes(params, state)
    if outcomes == 0:
        update_status(params, state)
    return outcomes


@kernel
def step_one(params_array: Array, states: Array, rngs: Array, action: int, rewards: Array) -> tuple[int, int, bool]:
    """Returns the status (or REFUSED), the player to move, and whether `rewards` were paid."""
    params, state = params_array[0], states[0]
    if params.on_illegal == common.RAISE and not is_legal(params, state, action):
        return REFUSED, state.player, False
    step(params, state, rngs[0], action)
    for seat in range(len(rewards)):
        rewards[seat] = 0
    return state.status, state.player, add_rewards(params, state, rewards)


@kernel
def observe_one(params_array: Array, states: Array, seat: int, out: Array, mask: Array) -> None:
    write_observation(params_array[0], states[0], seat, out)
    write_mask(params_array[0], states[0], seat, mask)


@kernel
def observe_games(
    params_array: Array, states: Array, seats: Array, out: Array, masks: Array, players: Array, start: int, stop: int
) -> None:
    """Observe game `row` from `seats[row]`, or from the mover's seat where that is NONE."""
    params = params_array[0]
    for row in range(start, stop):
        state = states[row]
        seat = state.player if seats[row] == NONE else seats[row]
        write_observation(params, state, seat, out[row])
        write_mask(params, state, seat, masks[row])
        players[row] = state.player


@kernel
def find_invalid_action(
    params_array: Array, states: Array, actions: Array, active: Array, size: int, strict: bool
) -> int:
    """The first game whose action is outside the space or, if `strict`, illegal; else NONE."""
    outside = 0
    for row in range(len(actions)):
        outside |= actions[row] | (size - 1 - actions[row])  # negative if any action is outside
    if outside >= 0 and not strict:
        return NONE
    for row in range(len(states)):
        if active[row] and states[row].status == LIVE:
            inside = 0 <= actions[row] < size
            if not inside or (strict and not is_legal(params_array[0], states[row], actions[row])):
                return row
    return NONE


@kernel
def step_games(
    params_array: Array,
    initial_state: Array,
    states: Array,
    finals: Array,
    rngs: Array,
    actions: Array,
    active: Array,
    autoreset: bool,
    rewards: Array,
    terminated: Array,
    truncated: Array,
    start: int,
    stop: int,
) -> int:
    """Step the active live games. Returns one game that was forfeited, or NONE."""
    params = params_array[0]
    forfeited = NONE
    for row in range(start, stop):
        state = states[row]
        for seat in range(rewards.shape[1]):
            rewards[row, seat] = 0
        stepped = active[row] and state.status == LIVE
        if stepped:
            step(params, state, rngs[row], actions[row])
            add_rewards(params, state, rewards[row])
        terminated[row] = state.status == FINISHED or state.status == FORFEITED
        truncated[row] = state.status == TRUNCATED
        if active[row] and state.status != LIVE:
            if stepped:
                finals[row] = state
                if state.status == FORFEITED:
                    forfeited = row
            if autoreset:
                states[row] = initial_state[0]
                reset_game(params, state, rngs[row])
    return forfeited


@kernel
def set_games(given: Array, rows: Array, states: Array, finals: Array, rngs: Array) -> None:
    """Put a given state into each of `rows`, as the next game of that row's stream."""
    for index in range(len(rows)):
        row, state = rows[index], given[index]
        states[row] = state
        if state.status != LIVE:
            finals[row] = state
        start_game(rngs[row])
        start_turn(rngs[row], state.turn)


@kernel
def expand_games(
    params_array: Array,
    states: Array,
    actions: Array,
    active: Array,
    start: int,
    stack: Array,
    events: Array,
    reached: Array,
    words: Array,
    table: Array,
    outcomes: Array,
) -> tuple[int, int]:
    """Write the distinct states that the active live games' actions lead to, from game `start` on, while they fit.

    The search is depth first: `stack` holds the state before each chance event, and `events` how far its outcomes
    have been tried. `words` is `reached` seen as numbers. Returns the first game that is not done, and the number of
    entries written to `reached` and `outcomes`.
    """
    params, count = params_array[0], 0
    for row in range(start, len(states)):
        if not active[row] or states[row].status != LIVE:
            continue
        first, depth, probability = count, -1, 1.0
        reached[count] = states[row]
        reached[count].gain = 0
        rules.apply_action(params, reached[count], actions[row])
        while True:
            state = reached[count]
            following = rules.num_chance_outcomes(params, state)
            if following:
                depth += 1
                if depth == len(stack):
                    return row, first
                stack[depth] = state
                events[depth].outcomes, events[depth].tried = following, 0
                events[depth].probability = probability / following
            else:
                if state.turn != states[row].turn:
                    update_status(params, state)
                rules.clear_drawing(params, state)
                index = find_or_add(words, table, first, count)
                if index == count:
                    outcomes[index].row, outcomes[index].probability = row, 0.0
                    count += 1
                    if count == len(reached):
                        return row, first
                outcomes[index].probability += probability
            while depth >= 0 and events[depth].tried == events[depth].outcomes:
                depth -= 1
            if depth < 0:
                break
            reached[count] = stack[depth]
            rules.apply_chance(params, reached[count], events[depth].tried)
            events[depth].tried += 1
            probability = events[depth].probability
    return len(states), count


@kernel
def write_rewards(params_array: Array, states: Array, rewards: Array) -> None:
    """Write the rewards of the step that led to each state into an array of zeros."""
    for row in range(len(states)):
        add_rewards(params_array[0], states[row], rewards[row])


@kernel
def play_forced(params_array: Array, states: Array, rngs: Array, rows: Array) -> None:
    """Play on in these games for as long as there is only one legal action."""
    params = params_array[0]
    for row in rows:
        state = states[row]
        while state.status == LIVE and count_legal(params, state) == 1:
            step(params, state, rngs[row], nth_legal(params, state, 0))


@kernel
def mark_legal(params_array: Array, states: Array, actions: Array, size: int, legal: Array) -> None:
    for row in range(len(states)):
        legal[row] = 0 <= actions[row] < size and is_legal(params_array[0], states[row], actions[row])


@kernel
def pick_legal(params_array: Array, states: Array, words: Array, actions: Array, choices: Array) -> None:
    """For each live game, the number of legal actions and one of them, chosen by a random word."""
    for row in range(len(states)):
        choices[row] = count_legal(params_array[0], states[row]) if states[row].status == LIVE else 0
        index = to_range(words[row], choices[row])
        actions[row] = nth_legal(params_array[0], states[row], index) if choices[row] else 0


@kernel
def write_noise(rngs: Array, rows: Array, salt: np.uint64, out: Array) -> None:
    for index in range(len(rows)):
        out[index] = random_word(agent_noise(rngs[rows[index]]), salt)


@kernel
def write_shares(params_array: Array, states: Array, out: Array) -> None:
    """Each seat's part of the win in ended games."""
    params = params_array[0]
    for row in range(len(states)):
        for seat in range(params.num_players):
            if states[row].status == TRUNCATED:
                out[row, seat] = 1 / params.num_players
            elif states[row].status == FORFEITED:
                out[row, seat] = 0 if seat == states[row].player else 1 / (params.num_players - 1)
            else:
                out[row, seat] = common.share(params, states[row], seat)
