"""The review of a replay: its moves' grades, where it was lost, and the page that shows them.

A player's *chance* is the share of the win that it can expect. A move lowers the mover's chance by what it loses
against the best move, and the others gain that. Whatever else changes the chances in that step is luck.
"""

import base64
import functools
import gzip
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from railgym.agents.advice import Advice
from railgym.arena.reports.report import fill
from railgym.envs.core.game import turn_number
from railgym.envs.core.state import TRUNCATED
from railgym.envs.rendering.canvas import COLOURS, INK, hex_colour, pack
from railgym.envs.rendering.marks import draw_moves
from railgym.utils.arrays import Array
from railgym.utils.text import listing, number_repeats, short_names

if TYPE_CHECKING:
    from railgym.arena.replay.record import Replay

# The most that a move of each grade loses of the mover's chance. recipes/grades.py measures these limits.
GRADES = {"best": 0.0001, "good": 0.008, "inaccuracy": 0.06, "mistake": 0.15, "blunder": 1.0}
CERTAIN = 0.005  # a game is decided for the mover if every move leaves its chance this near to 0, or to 1


class Move(NamedTuple):
    step: int
    turn: int
    player: int
    played: str
    grade: str  # one of GRADES, or "forced", "decided", "forfeit" or "illegal"
    loss: float = 0.0
    better: str | None = None

    @property
    def cost(self) -> str:
        return f"It cost {self.loss:.1%}." if self.loss >= 0.001 else "It cost under 0.1%."

    def describe(self, names: Sequence[str]) -> str:
        return f"Turn {self.turn}, {names[self.player]}: {self.played}. {self.cost}"


def grade_move(replay: "Replay", step: int) -> Move:
    game, state, action, advice = replay.game, replay.states[step][0], replay.actions[step], replay.advice(step)
    move = functools.partial(Move, step, turn_number(state), int(state["player"]))
    best_chance, better = advice.chances[advice.best], game.describe_action(state, advice.best)
    if action is None:
        return move("forfeits", "forfeit", best_chance, better)
    if action not in advice.chances:
        return move("an illegal action, replaced at random", "illegal")
    played, loss = game.describe_action(state, action), advice.loss(action)
    if len(advice.chances) == 1:
        return move(played, "forced")
    if best_chance < CERTAIN or min(advice.chances.values()) > 1 - CERTAIN:
        return move(played, "decided", loss)
    grade = next(name for name, limit in GRADES.items() if loss <= limit)
    return move(played, grade, loss, None if grade == "best" else better)


def worst_first(moves: Iterable[Move]) -> list[Move]:
    """The moves that are worse than good."""
    return sorted((move for move in moves if move.loss > GRADES["good"]), key=lambda move: -move.loss)


class Review:
    """Each array has a column for each player. `chances` has a row for each position, and the others for each move."""

    def __init__(self, replay: "Replay") -> None:
        game, players = replay.game, replay.game.num_players
        self.moves = [grade_move(replay, step) for step in range(len(replay.actions))]
        advice = [replay.advice(index) for index in range(len(replay.states) - replay.is_over)]
        self.sources = list(dict.fromkeys(hints.source for hints in advice))
        chances = [np.full(players, 1 / players)]
        for state, hints in zip(replay.states, advice):
            chances.append(_chances(hints, int(state["player"][0]), chances[-1]))
        self.chances = np.array(chances[1:] + ([game.shares(replay.states[-1])[0]] if replay.is_over else []))
        self.losses, self.gifts = np.zeros((2, len(self.moves), players))  # the mover's, and the others' gain from it
        for move in self.moves:
            self.losses[move.step, move.player] = move.loss
            self.gifts[move.step] = move.loss * _among_the_others(self.chances[move.step], move.player)
        self.luck = np.diff(self.chances, axis=0) + self.losses - self.gifts


def _chances(advice: Advice, mover: int, earlier: Array) -> Array:
    """Where only the mover's chance is known, the others share the rest as they did before."""
    if advice.seat_chances is not None:
        return advice.seat_chances
    chances = (1 - advice.chances[advice.best]) * _among_the_others(earlier, mover)
    chances[mover] = advice.chances[advice.best]
    return chances


def _among_the_others(chances: Array, mover: int) -> Array:
    """Shares that add up to 1, in proportion to the chances, with none for the mover."""
    weights = chances + 1e-9
    weights[mover] = 0
    return weights / weights.sum()


SHOWN_MOVES = 3


def verdict(replay: "Replay", review: Review, names: Sequence[str]) -> tuple[str, list[Move]]:
    """A headline, and the moves to look at. Of several losers, it tells of the one that came nearest to winning."""
    worst = worst_first(review.moves)
    moments, losers = worst[:SHOWN_MOVES], np.flatnonzero(review.chances[-1] == 0).tolist()
    if not replay.is_over or replay.states[-1]["status"][0] == TRUNCATED:
        return "The game was not played to its end.", moments
    if not losers:
        return "The game ended in a tie.", moments
    won = f"{listing([name for name, share in zip(names, review.chances[-1]) if share], 2)} won."
    loser = max(losers, key=lambda seat: review.chances[:, seat].max())
    slip = next((move for move in worst if move.player == loser), None)
    luck, reason = review.luck[:, loser], "had hardly a chance"
    if slip and slip not in moments:
        moments[-1] = slip
    if luck.min() < -CERTAIN:
        moments.append(review.moves[luck.argmin()]._replace(player=loser, played="bad luck", loss=-luck.min()))
        reason = f"lost mainly by bad luck, the worst in turn {moments[-1].turn}"
    if slip and review.losses[:, loser].sum() >= -luck.sum():
        reason = f"lost by mistakes, the worst in turn {slip.turn}"
    return f"{won} {names[loser]} {reason}.", moments


MAX_STEPS = 2000


def review_page(replay: "Replay") -> str:
    """Without scripts, the page still shows the first position, the graph, the table and the moves."""
    if len(replay.actions) > MAX_STEPS:
        raise ValueError(f"a review has at most {MAX_STEPS:,} steps, but this game has {len(replay.actions):,}")
    review, names = Review(replay), number_repeats(replay.names)
    boards = []
    for move, state, action in zip(review.moves, replay.states, replay.actions):
        advice = replay.advice(move.step)
        better = advice.best if move.better else None
        boards.append(draw_moves(replay.game, state, action, better, advice.chances, names))
    boards.append(draw_moves(replay.game, replay.states[-1], None, None, names=names))
    elements, frames = pack(boards)
    steps = {"elements": elements, "frames": frames, "chances": review.chances.tolist(), "turns": replay.turns}
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return fill(
        "replay/review.html",
        replay=replay,
        review=review,
        verdict=verdict(replay, review, short_names(names, 24)),
        names=short_names(names, 40),
        short_names=short_names(names, 24),
        colours=[hex_colour(colour) for colour in (*COLOURS, INK)],
        grades=GRADES,
        first_board=boards[0].svg(),
        frames=base64.b64encode(gzip.compress(json.dumps(steps).encode(), mtime=0)).decode(),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
