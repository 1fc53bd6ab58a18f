"""One game between people and agents, with its hints, apart from how it is shown."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from railgym.agents.advice import Advice
from railgym.agents.source import choose_rules, parse_agent, split_name
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.entrant import Entrant, RunningAgent, keep_apart
from railgym.arena.execution.match import start_agent
from railgym.arena.replay.record import SHOWN_MOVES, Replay, grade_move, worst_first
from railgym.envs.core.game import NONE, Array, Game, game_class
from railgym.envs.rendering.canvas import ACCENT, INK, WHITE, Canvas
from railgym.ui import cli
from railgym.utils import check_seed, derive_seed, number_repeats

SETTLE = 0.6  # seconds without input after an agent's turn, since a late try to hurry it would play a move
HINTS = "with their chances to win, by {.source}"


class Quit(Exception):
    """The person has closed the window, or asked to quit."""


def name_moves(game: Game, state: Array, actions: Iterable[int]) -> dict[str, int]:
    """The actions by name. Dice that show the same face give the same move, which is listed once."""
    moves: dict[str, int] = {}
    for action in actions:
        moves.setdefault(game.describe_action(state[0], action), action)
    return moves


def rank_moves(game: Game, state: Array, hints: Advice) -> dict[str, int]:
    """The actions by their chance and their name, the best first."""
    moves = name_moves(game, state, hints.chances)
    return {f"{hints.chances[action]:.1%} {name}": action for name, action in moves.items()}


def describe_step(replay: Replay, index: int, with_hints: bool) -> list[str]:
    """For stepping through a replay: a line on the turn and its next move, and then any hints."""
    game, state, turns = replay.game, replay.states[index], replay.turns
    line = f"Turn {turns[index]} of {turns[-1]}."
    if index < len(replay.actions) and (action := replay.actions[index]) is not None:
        line += f" Next: {game.describe_action(state[0], action)}."
    if not (with_hints and game.has_choice(state)):
        return [line]
    hints = replay.advice(index)
    return [f"{line} The moves, {HINTS.format(hints)}:", *rank_moves(game, state, hints)]


class GameSession:
    def __init__(
        self, game: Game, names: Sequence[str], seats: Sequence[RunningAgent | None], seed: int, hints: bool
    ) -> None:
        """A seat of None is a person's."""
        self.game, self.names, self.seats = game, names, seats
        keep_apart(seats, seed)
        self.replay = Replay(game, names, seed)
        self.with_hints = self._saw_hints = hints

    @property
    def state(self) -> Array:
        return self.replay.states[-1]

    @property
    def awaits_person(self) -> bool:
        return not self.replay.is_over and self.seats[self.state["player"][0]] is None

    def legal(self) -> list[int]:
        return [] if self.replay.is_over else self.game.legal_actions(self.state)

    def describe(self, action: int) -> str:
        return self.game.describe_action(self.state[0], action)

    def moves(self) -> dict[str, int]:
        return name_moves(self.game, self.state, self.legal())

    def hints(self) -> Advice | None:
        self._saw_hints |= self.with_hints
        return self.replay.advice(-1) if self.with_hints and self.game.has_choice(self.state) else None

    def draw_hints(self, canvas: Canvas) -> None:
        """Put each move's chance on the place where it is clicked."""
        if hints := self.hints():
            for action, (left, top, width, _) in canvas.actions.items():
                canvas.box((left + width - 52, top - 15, 58, 20), INK if hints.loss(action) else ACCENT, WHITE, 10, 1)
                canvas.text(f"{hints.chances[action]:.1%}", (left + width - 23, top - 5), 14, WHITE, "center")

    def peoples_steps(self) -> list[int]:
        return [step for step, state in enumerate(self.replay.states[:-1]) if self.seats[state["player"][0]] is None]

    def undo(self) -> None:
        """Take back the last move of a person, if there is one, and the agents' moves since."""
        if steps := self.peoples_steps():
            self.replay.rewind(steps[-1])
            for seat in filter(None, self.seats):
                seat.game_number += 1  # what it remembers has not happened

    def let_agent_move(self) -> str:
        """Play the move of the agent whose turn it is, and return a line that describes it."""
        mover = self.state["player"][0]
        seat = self.seats[mover]
        assert seat is not None
        action = int(seat.decide(self.replay.batch.decisions(np.array([0])))[0])
        if action == NONE or (action not in self.legal() and self.game.options["on_illegal"] != "random"):
            cause = seat.fault or self.game.explain_illegal(self.state, action)
            self.replay.play(None)
            return f"{self.names[mover]} forfeits: {cause}"
        message = f"{self.names[mover]}: {self.describe(action) if action in self.legal() else 'a random move'}"
        self.replay.play(action)
        return message

    def worst_moves(self) -> list[str]:
        """The worst of all the people's moves, if any hints were asked for."""
        if not (self._saw_hints and self.peoples_steps()):
            return []
        worst = worst_first(grade_move(self.replay, step) for step in self.peoples_steps())[:SHOWN_MOVES]
        lines = [f"{move.describe(self.names)} Better: {move.better}." for move in worst]
        heading = "Worst moves, by the chance to win that they cost:" if lines else "Worst moves: none that mattered."
        return [heading, *lines]


HUMAN = "human"


def start_session(
    game_name: str, wanted: Sequence[Any], seed: int | None, hints: bool, trust_zip: bool, options: dict[str, Any]
) -> GameSession:
    """Each of `wanted` is "human", an agent or its name; NAME= may go in front. The last fills any empty seats."""
    kind, seed = game_class(game_name), check_seed(seed)
    players: list[Entrant | str] = []  # a person is only a name
    for given in wanted:
        name, who = split_name(given)
        players += [str(name or HUMAN)] if who == HUMAN else enter([parse_agent(given, trust_zip)])
    entrants = [player for player in players if isinstance(player, Entrant)]
    if len(players) == 1:
        raise ValueError("name at least two players, such as: human pretrained")
    seats_named = {"num_players": len(players)} if len(players) > 2 else {}
    game = choose_rules(kind, entrants, seats_named | options)
    if len(players) > game.num_players:
        raise ValueError(f"{len(players)} players are named, but num_players (--num-players) is {game.num_players}")
    players += players[-1:] * (game.num_players - len(players))
    names = number_repeats([player if isinstance(player, str) else player.name for player in players])
    seats = []
    for number, player in enumerate(players):
        if isinstance(player, Entrant) and player.defect:
            raise ValueError(f"{player.name} cannot play: {player.defect}")
        if isinstance(player, Entrant) and (remark := player.check_rules(game)):
            cli.say(f"{names[number]} {remark}.")
        seat = None if isinstance(player, str) else start_agent(player, game, derive_seed(seed, number) % 2**32, None)
        if seat and seat.fault:
            raise ValueError(seat.fault)
        seats.append(seat)
    return GameSession(game, names, seats, seed, hints)
