"""The review of a replay: its moves' grades, where it was lost, and the page that shows them.

A player's *chance* is the share of the win that it can expect. A move lowers the mover's chance by what it loses
against the best move, and the others gain that. Whatever else changes the chances in that step is luck.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from railgym.agents.advice import Advice, advise
from railgym.arena.reports.report import fill
from railgym.envs.core.game import Game
from railgym.envs.core.state import LIVE, TRUNCATED, win_share
from railgym.envs.rendering.canvas import COLOURS, INK, SvgCanvas, hex_colour, pack
from railgym.envs.rendering.renderer import draw
from railgym.utils.arrays import Array
from railgym.utils.text import listing, number_repeats, short_names

if TYPE_CHECKING:
    from railgym.arena.replay.record import Replay

# The most that a move of each grade loses of the mover's chance. recipes/grades.py measures these limits.
GRADES = {"best": 0.0001, "good": 0.008, "inaccuracy": 0.06, "mistake": 0.15, "blunder": 1.0}
FORCED, DECIDED, FORFEIT, RANDOM = "forced", "decided", "forfeit", "illegal"
CERTAIN = 0.005  # a game is decided for the mover if every move leaves its chance this near to 0, or to 1


class Move(NamedTuple):
    player: int
    played: str
    grade: str  # one of GRADES, or FORCED, DECIDED, FORFEIT or RANDOM
    loss: float = 0.0
    better: str | None = None


@dataclass
class Review:
    moves: list[Move]
    chances: Array  # (positions, players)
    losses: Array  # (steps, players): what the mover's move lost
    gains: Array  # (steps, players): what the others gained from that
    sources: list[str]  # the agents that gave the values

    def worst_steps(self) -> list[int]:
        """The steps whose moves are worse than good, the worst first."""
        steps = [step for step, move in enumerate(self.moves) if move.loss > GRADES["good"]]
        return sorted(steps, key=lambda step: -self.moves[step].loss)

    def luck_by_step(self, player: int) -> Array:
        """What each step added to a player's chance, apart from the loss of its move."""
        return np.diff(self.chances[:, player]) + self.losses[:, player] - self.gains[:, player]

    @property
    def own_losses(self) -> Array:
        return self.losses.sum(axis=0)

    @property
    def gifts(self) -> Array:
        return self.gains.sum(axis=0)

    @property
    def luck(self) -> Array:
        return self.chances[-1] - self.chances[0] + self.own_losses - self.gifts


def review_game(replay: "Replay") -> Review:
    game, players = replay.game, replay.game.num_players
    advice = [advise(game, state) for state in replay.states if state["status"][0] == LIVE]
    chances = [np.full(players, 1 / players)]
    for state, hints in zip(replay.states, advice):
        chances.append(_chances(hints, int(state["player"][0]), chances[-1]))
    chances = chances[1:] + ([game.shares(replay.states[-1])[0]] if replay.is_over else [])
    moves = [_grade(game, *step) for step in zip(replay.states, replay.actions, advice)]
    losses, gains = np.zeros((2, len(moves), players))
    for step, (move, before) in enumerate(zip(moves, chances)):
        losses[step, move.player] = move.loss
        gains[step] = move.loss * _among_the_others(before, move.player)
    return Review(moves, np.array(chances), losses, gains, list(dict.fromkeys(hints.source for hints in advice)))


def _chances(advice: Advice, mover: int, earlier: Array) -> Array:
    """Where only the mover's value is known, the others share the rest as they did before."""
    players = len(earlier)
    if advice.seat_values is not None:
        return win_share(advice.seat_values, players)
    chance = win_share(max(advice.values.values()), players)
    chances = (1 - chance) * _among_the_others(earlier, mover)
    chances[mover] = chance
    return chances


def _among_the_others(chances: Array, mover: int) -> Array:
    """Shares that add up to 1, in proportion to the chances, with none for the mover."""
    weights = chances + 1e-9
    weights[mover] = 0
    return weights / weights.sum()


def _grade(game: Game, state: Array, action: int | None, advice: Advice) -> Move:
    player, best = int(state["player"][0]), advice.best_action()
    best_chance = float(win_share(advice.values[best], game.num_players))
    better = game.describe_action(state[0], best)
    if action is None:
        return Move(player, "forfeits", FORFEIT, best_chance, better)
    if action not in advice.values:
        return Move(player, "an illegal action, replaced at random", RANDOM)
    played = game.describe_action(state[0], action)
    if len(advice.values) == 1:
        return Move(player, played, FORCED)
    loss = best_chance - float(win_share(advice.values[action], game.num_players))
    if best_chance < CERTAIN or win_share(min(advice.values.values()), game.num_players) > 1 - CERTAIN:
        return Move(player, played, DECIDED, loss)
    grade = next(name for name, limit in GRADES.items() if loss <= limit)
    return Move(player, played, grade, loss) if grade == "best" else Move(player, played, grade, loss, better)


SHOWN_MOVES = 3


def verdict(replay: "Replay", review: Review, names: Sequence[str]) -> tuple[str, list[tuple[int, str]]]:
    """A headline, and the steps to look at. Of several losers, it tells of the one that came nearest to winning."""
    turns = [int(state["turn"][0]) + 1 for state in replay.states]
    worst = review.worst_steps()

    def mistake(step: int) -> tuple[int, str]:
        move = review.moves[step]
        return step, f"Turn {turns[step]}, {names[move.player]}: {move.played}. It cost {move.loss:.0%}."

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
    unlucky, reason = int(luck.argmin()), "had hardly a chance"
    if slip is not None and slip not in worst[:SHOWN_MOVES]:
        moments[-1] = mistake(slip)
    if luck[unlucky] < -0.005:
        moments.append((unlucky, f"Turn {turns[unlucky]}, {names[loser]}: bad luck. It cost {-luck[unlucky]:.0%}."))
        reason = f"lost mainly by bad luck, the worst in turn {turns[unlucky]}"
    if slip is not None and review.own_losses[loser] >= -luck.sum():
        reason = f"lost by mistakes, the worst in turn {turns[slip]}"
    return f"{won} {names[loser]} {reason}.", moments


MAX_STEPS = 2000


def review_page(replay: "Replay") -> str:
    """Without scripts, the page still shows the first position, the graph, the table and the moves."""
    if len(replay.actions) > MAX_STEPS:
        raise ValueError(f"a review has at most {MAX_STEPS:,} steps, but this game has {len(replay.actions):,}")
    review, names = review_game(replay), number_repeats(replay.names)
    boards = [SvgCanvas() for _ in replay.states]
    for board, state in zip(boards, replay.states):
        draw(board, replay.game, state[0], names, (), 0)
    elements, frames = pack(boards)
    steps = json.dumps({"elements": elements, "frames": frames, "chances": review.chances.round(3).tolist()})
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return fill(
        "replay/review.html",
        replay=replay,
        review=review,
        verdict=verdict(replay, review, short_names(names, 24)),
        names=short_names(names, 40),
        colours=[hex_colour(colour) for colour in (*COLOURS, INK)],
        grades=GRADES,
        first_board=boards[0].svg(),
        frames=base64.b64encode(gzip.compress(steps.encode(), mtime=0)).decode(),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
