"""Where a game was lost, in a few sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from railgym.arena.replay.analysis import Played, Review
from railgym.envs.core.state import TRUNCATED
from railgym.utils.text import listing

SHOWN_MOVES = 3


class Moment(NamedTuple):
    step: int
    text: str


def verdict(replay: Played, review: Review, names: Sequence[str]) -> tuple[str, list[Moment]]:
    """A headline, and the moments to look at. Of several losers, it tells of the one that came nearest to winning."""
    turns = [int(state["turn"][0]) + 1 for state in replay.states]
    worst = review.worst_steps()

    def mistake(step: int) -> Moment:
        move = review.moves[step]
        return Moment(step, f"Turn {turns[step]}, {names[move.player]}: {move.played}. It cost {move.loss:.0%}.")

    moments = [mistake(step) for step in worst[:SHOWN_MOVES]]
    losers = np.flatnonzero(review.chances[-1] == 0).tolist()
    if not replay.is_over or replay.states[-1]["status"][0] == TRUNCATED:
        return "The game was not played to its end.", moments
    if not losers:
        return "The game ended in a tie.", moments
    won = f"{listing([name for name, share in zip(names, review.chances[-1]) if share], 2)} won."
    loser = max(losers, key=lambda seat: review.chances[:, seat].max())
    slip = next((step for step in worst if review.moves[step].player == loser), None)
    luck = review.luck_by_step(loser)
    unlucky = int(luck.argmin())
    if slip is not None and slip not in worst[:SHOWN_MOVES]:
        moments[-1] = mistake(slip)
    if luck[unlucky] < -0.005:
        moments.append(
            Moment(unlucky, f"Turn {turns[unlucky]}, {names[loser]}: bad luck. It cost {-luck[unlucky]:.0%}.")
        )
    if slip is not None and review.own_losses[loser] >= -luck.sum():
        return f"{won} {names[loser]} lost by mistakes, the worst in turn {turns[slip]}.", moments
    if luck[unlucky] < -0.005:
        return f"{won} {names[loser]} lost mainly by bad luck, the worst in turn {turns[unlucky]}.", moments
    return f"{won} {names[loser]} had hardly a chance.", moments
