"""One game between people and agents, apart from how it is shown."""

from collections.abc import Sequence

import numpy as np

from railgym.agents.advice import Advice, advise
from railgym.arena.execution.local_agent import RunningAgent
from railgym.arena.replay.record import Replay
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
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
        self.replay = Replay(game, names, seed)
        self.with_hints = hints
        self._hints: dict[int, Advice] = {}  # by step
        self._mistakes: list[tuple[float, str]] = []

    @property
    def state(self) -> Array:
        return self.replay.states[-1]

    @property
    def awaits_person(self) -> bool:
        return not self.replay.is_over and self.seats[self.state["player"][0]] is None

    def legal(self) -> list[int]:
        return self.game.legal_actions(self.state)

    def describe(self, action: int) -> str:
        return self.game.describe_action(self.state[0], action)

    def hints(self) -> Advice | None:
        if not self.with_hints or not self.awaits_person or not self.game.has_choice(self.state):
            return None
        step = len(self.replay.actions)
        if step not in self._hints:
            self._hints[step] = advise(self.game, self.state)
        return self._hints[step]

    def play(self, action: int) -> None:
        """Play a person's legal action."""
        if hints := self.hints():
            best = hints.best_action()
            loss, state = hints.values[best] - hints.values[action], self.state[0]
            message = f"Turn {state['turn'] + 1}, {self.names[state['player']]}: '{self.describe(action)}'"
            message += f" gave away {loss:.3f}; {hints.source} prefers '{self.describe(best)}'."
            self._mistakes.append((loss, message))
        self.replay.play(action)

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
        """With hints, the people's worst moves."""
        if not self._mistakes:
            return []
        worst = [
            message for loss, message in sorted(self._mistakes, reverse=True)[:SHOWN_MISTAKES] if loss >= NOTICEABLE
        ]
        return ["Worst moves:", *worst] if worst else ["Worst moves: none that mattered."]
