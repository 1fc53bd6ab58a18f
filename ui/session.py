"""One game between people and agents, with its hints, apart from how it is shown."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from railgym.agents.advice import Advice, advise
from railgym.agents.source import choose_rules, parse_agent, split_name
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.local_agent import RunningAgent, keep_apart
from railgym.arena.execution.match import start_agent
from railgym.arena.replay.record import Replay
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed, derive_seed
from railgym.envs.core.state import NONE, win_share
from railgym.envs.registry import game_class
from railgym.envs.rendering.canvas import ACCENT, INK, WHITE, Canvas
from railgym.ui import cli
from railgym.utils.arrays import Array
from railgym.utils.text import number_repeats


class Hints:
    """Two players see a move's expected "win" reward. With more, a loss is not -1, so they see its chance to win."""

    def __init__(self, game: Game, state: Array) -> None:
        self._game, self._state = game, state
        self.advice: Advice = advise(game, state)

    def heading(self) -> str:
        scale = "from -1 (lost) to +1 (won)" if self._game.num_players == 2 else "as chances to win"
        return f"valued by {self.advice.source} {scale}"

    def figure(self, action: int) -> str:
        value, players = self.advice.values[action], self._game.num_players
        return f"{value:+.3f}" if players == 2 else f"{win_share(value, players):.1%}"

    def loss(self, action: int) -> float:
        return max(self.advice.values.values()) - self.advice.values[action]

    def describe_loss(self, action: int) -> str:
        loss, players = self.loss(action), self._game.num_players
        amount = f"{loss:.3f}" if players == 2 else f"{loss * (players - 1) / players:.1%} of the win"
        played, best = (self._game.describe_action(self._state[0], a) for a in (action, self.advice.best_action()))
        return f"'{played}' gave away {amount}; {self.advice.source} prefers '{best}'."

    def best_first(self) -> dict[str, int]:
        """The actions by their figure and their name. Those with the same effect are listed once."""
        ranked = sorted(self.advice.values, key=self.loss)
        names = {self._game.describe_action(self._state[0], action): action for action in ranked}
        return {f"{self.figure(action)} {name}": action for name, action in names.items()}

    def label_actions(self, canvas: Canvas) -> None:
        """Put each action's figure on the place where it is clicked."""
        for action, (left, top, width, _) in canvas.actions.items():
            canvas.box((left + width - 52, top - 15, 58, 20), INK if self.loss(action) else ACCENT, WHITE, 10, 1)
            canvas.text(self.figure(action), (left + width - 23, top - 5), 14, WHITE, "center")


def hints_for(game: Game, state: Array) -> Hints | None:
    return Hints(game, state) if game.has_choice(state) else None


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


HUMAN = "human"


def start_session(
    game_name: str, wanted: Sequence[Any], seed: int | None, hints: bool, trust_zip: bool, options: dict[str, Any]
) -> GameSession:
    """Each of `wanted` is "human", an agent or its name; NAME= may go in front. The last fills any empty seats."""
    kind, seed = game_class(game_name), check_seed(seed)
    players: list[Entrant | str] = []  # a person is only a name
    for given in wanted or [HUMAN, "search"]:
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
