"""Grades the moves of a replay, and splits its result into skill and luck.

A player's *chance* is the share of the win that it can expect. A move lowers the mover's chance by what it loses
against the best move, and the others gain that. Whatever else changes the chances in that step is luck.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from railgym.agents.advice import Advice, advise
from railgym.envs.core.game import Game
from railgym.envs.core.rewards import win_share
from railgym.envs.core.state import LIVE
from railgym.utils.arrays import Array

# The most that a move of each grade loses of the mover's chance. recipes/grades.py measures these limits.
GRADES = {"best": 0.0001, "good": 0.008, "inaccuracy": 0.06, "mistake": 0.15, "blunder": 1.0}
FORCED, DECIDED, FORFEIT, RANDOM = "forced", "decided", "forfeit", "illegal"
CERTAIN = 0.005  # a game is decided for the mover if every move leaves its chance this near to 0, or to 1


class Played(Protocol):
    """What a review needs of a `Replay`."""

    game: Game
    names: list[str]
    states: list[Array]
    actions: list[int | None]

    @property
    def is_over(self) -> bool: ...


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


def review_game(replay: Played) -> Review:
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
