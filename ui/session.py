"""One game between people and agents, apart from how it is shown."""

from collections.abc import Sequence

import numpy as np

from railgym.arena.execution.local_agent import RunningAgent, keep_apart
from railgym.arena.replay.record import Replay
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
from railgym.ui.hints import Hints, hints_for
from railgym.utils.arrays import Array

NOTICEABLE = 0.005
SHOWN_MISTAKES = 3
_ONLY_GAME = np.zeros(1, np.int64)


class GameSession:
    def __init__(
        self, game: Game, names: Sequence[str], seats: Sequence[RunningAgent | None], seed: int, hints: bool
    ) -> None:
        """A seat of None is a person's."""
        self.game, self.names, self.seats = game, names, seats
        keep_apart(seats, seed)
        self.replay = Replay(game, names, seed)
        self.with_hints = hints
        self._hints: dict[bytes, Hints | None] = {}  # by state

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
        """The legal actions by name. Dice that show the same face give the same move, which is listed once."""
        moves: dict[str, int] = {}
        for action in self.legal():
            moves.setdefault(self.describe(action), action)
        return moves

    def hints(self) -> Hints | None:
        return self._hints_at(self.state) if self.with_hints and self.awaits_person else None

    def _hints_at(self, state: Array) -> Hints | None:
        if state.tobytes() not in self._hints:
            self._hints[state.tobytes()] = hints_for(self.game, state)
        return self._hints[state.tobytes()]

    def _peoples_steps(self) -> list[int]:
        return [step for step, state in enumerate(self.replay.states[:-1]) if self.seats[state["player"][0]] is None]

    @property
    def can_undo(self) -> bool:
        return bool(self._peoples_steps())

    def undo(self) -> None:
        """Take back the last move of a person, if there is one, and the agents' moves since."""
        if steps := self._peoples_steps():
            self.replay.rewind(steps[-1])
            for seat in filter(None, self.seats):
                seat.game_number += 1  # what it remembers has not happened

    def let_agent_move(self) -> str:
        """Play the move of the agent whose turn it is, and return a line that describes it."""
        mover = self.state["player"][0]
        seat = self.seats[mover]
        assert seat is not None
        action = int(seat.decide(self.replay.batch.decisions(_ONLY_GAME))[0])
        if action == NONE or (action not in self.legal() and self.game.options["on_illegal"] != "random"):
            cause = seat.fault or self.game.explain_illegal(self.state, action)
            self.replay.play(None)
            return f"{self.names[mover]} forfeits: {cause}"
        message = f"{self.names[mover]}: {self.describe(action) if action in self.legal() else 'a random move'}"
        self.replay.play(action)
        return message

    def worst_moves(self) -> list[str]:
        """The worst of all the people's moves, if any hints were asked for."""
        mistakes = []
        for step in self._peoples_steps() if self.with_hints or self._hints else []:
            state, action = self.replay.states[step], self.replay.actions[step]
            if action is not None and (hints := self._hints_at(state)):
                who = f"Turn {state['turn'][0] + 1}, {self.names[state['player'][0]]}"
                mistakes.append((hints.loss(action), f"{who}: {hints.describe_loss(action)}"))
        if not mistakes:
            return []
        worst = [message for loss, message in sorted(mistakes, reverse=True)[:SHOWN_MISTAKES] if loss >= NOTICEABLE]
        return ["Worst moves:", *worst] if worst else ["Worst moves: none that mattered."]
