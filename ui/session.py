"""One game between people and agents, apart from how it is shown."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from railgym.agents.base import NotSolved
from railgym.agents.planning.optimal import Optimal, awaits_costly_solve
from railgym.agents.planning.search import Search
from railgym.agents.pretrained.planner import find_planner
from railgym.arena.entrants import RunningAgent
from railgym.arena.replay import Replay
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
from railgym.envs.core.tiles import TileGame
from railgym.utils.arrays import Array

ENDGAME_TILES = 10  # with more left, an exact hint is not worth the wait unless the whole game is solved
NOTICEABLE = 0.005
SHOWN_MISTAKES = 3
_ONLY_GAME = np.zeros(1, np.int64)


class Hints(NamedTuple):
    source: str
    values: dict[int, float]  # the expected "win" reward of each legal action


class GameSession:
    def __init__(
        self, game: Game, names: Sequence[str], seats: Sequence[RunningAgent | None], seed: int, hints: bool
    ) -> None:
        """A seat of None is a person's."""
        self.game, self.names, self.seats = game, names, seats
        self.replay = Replay(game, names, seed)
        self._with_hints = hints
        self._hints: dict[int, Hints] = {}  # by step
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

    def hints(self) -> Hints | None:
        if not self._with_hints or not self.awaits_person or len(self.legal()) < 2:
            return None
        step = len(self.replay.actions)
        if step not in self._hints:
            source, values = self._action_values()
            self._hints[step] = Hints(source, {action: float(values[action]) for action in self.legal()})
        return self._hints[step]

    def _action_values(self) -> tuple[str, Array]:
        decisions = self.replay.batch.decisions(_ONLY_GAME)
        with contextlib.suppress(NotSolved):
            if self._is_worth_solving():
                return "optimal", Optimal().q_values(decisions)[0]
        if planner := find_planner(self.game):
            return "planner", planner.q_values(decisions)[0]
        return "search", Search().q_values(decisions)[0].clip(-1, 1)

    def _is_worth_solving(self) -> bool:
        """Whether an exact hint comes without a long wait. It may also raise NotSolved."""
        if isinstance(self.game, TileGame) and self.game.tiles_left(self.state[0]) <= ENDGAME_TILES:
            return True
        Optimal().check_rules(self.game)
        return not awaits_costly_solve(self.game)

    def play(self, action: int) -> None:
        """Play a person's legal action."""
        if hints := self.hints():
            best = max(hints.values, key=hints.values.__getitem__)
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

    def review(self) -> list[str]:
        """With hints, the people's worst moves."""
        if not self._with_hints or not self._mistakes:
            return []
        worst = [
            message for loss, message in sorted(self._mistakes, reverse=True)[:SHOWN_MISTAKES] if loss >= NOTICEABLE
        ]
        return ["Worst moves:", *worst] if worst else ["Worst moves: none that mattered."]
