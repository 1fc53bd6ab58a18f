"""Steps the agents that sit in a batch of games. The single-agent views, self-play and the arena all use this."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import BatchPlayer, as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.core.state import LIVE
from railgym.utils.arrays import Array
from railgym.utils.validation import check_action

LEARNER = -1  # in a seating: the caller plays this seat


def as_opponent(agent: Any, game: Game) -> BatchPlayer:
    """Warns if it was trained for other rules."""
    player, trained_for = as_batch_player(agent, game), getattr(agent, "trained_for", None)
    if isinstance(trained_for, Game) and trained_for.play_options != game.play_options:
        warnings.warn(f"the opponent {agent.name} was trained for {trained_for}, but plays {game}", stacklevel=1)
    return player


def play_agents(
    batch: Batch,
    rows: Array,
    seating: Array,
    ask: Callable[[int, Array], Array],
    forced: Literal["nobody", "learner", "everyone"],
) -> Array:
    """Step the games in `rows` until each has ended or waits for the learner. Returns the rewards by game and seat.

    Args:
        batch: Games that do not restart by themselves.
        rows: The games to step.
        seating: For each game and seat, an agent's number or LEARNER.
        ask: Gives the actions of the agent with this number in these rows.
        forced: Whose steps are played without asking when only one action is legal. With "everyone", the rewards of
            those steps are left out.
    """
    status, player = batch.states["status"], batch.states["player"]
    actions = np.zeros(batch.num_games, np.int64)
    rewards = np.zeros((batch.num_games, batch.num_players))
    while True:
        if forced == "everyone":
            batch.play_forced(rows)
        movers = seating[rows, player[rows]]
        moving = asked = (movers != LEARNER) & (status[rows] == LIVE)
        if forced == "learner":
            actions[rows], choices = batch.game.pick_legal(batch.states.take(rows))
            moving = asked | (choices == 1)
        if not moving.any():
            return rewards
        for agent in np.flatnonzero(np.bincount(movers[asked])).tolist():
            own = rows[asked & (movers == agent)]
            actions[own] = ask(agent, own)
        rows = rows[moving]
        active = np.zeros(batch.num_games, np.bool_)
        active[rows] = True
        rewards += batch.step(actions, active)[0]


def ask_opponent(batch: Batch, opponents: Sequence[BatchPlayer], number: int, rows: Array) -> Array:
    """A learner gains nothing from an opponent's forfeit, so an illegal action is an error here."""
    game, decisions = batch.game, batch.decisions(rows)
    actions = opponents[number].decide(decisions)
    legal = game.are_legal(decisions.states, actions)
    if not legal.all():
        bad = int(legal.argmin())
        action = check_action(actions[bad], game.num_actions)
        if game.options["on_illegal"] != "random":
            raise ValueError(f"an opponent's {game.explain_illegal(decisions.states[bad : bad + 1], action)}")
    return actions
