"""Steps the agents that sit in a batch of games. The single-agent views, self-play and the arena all use this."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from railgym.envs.adapters import players
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import BatchPlayer, ChooseAdapter
from railgym.envs.core.game import Game
from railgym.envs.core.state import LIVE
from railgym.utils.arrays import Array
from railgym.utils.validation import check_action

LEARNER = -1  # in a seating: the caller plays this seat


class Copies:
    """A `choose(env)` agent in games that run side by side. Each slot and seat gets a copy, or an agent of `factory`.

    An object that cannot be copied plays itself, for as long as one game and one seat need it.
    """

    _last_asked_by: ClassVar[dict[int, int]] = {}  # the ids of such an object, and of the slot that had it last

    def __init__(self, agent: Any, game: Game, factory: Callable[[int], Any] | None) -> None:
        self._agent, self._factory, self._scratch = agent, factory, RailEnv(game, render_mode="ansi")
        self._slots: dict[tuple[Batch, int], ChooseAdapter] = {}
        self._unseated = [agent]
        if factory is None:
            with contextlib.suppress(players.CannotCopy):
                self._agent, self._unseated = players.copy_player(agent, 0), []  # as it is now, whatever it plays later

    def _another(self, seed: int) -> Any:
        return self._unseated.pop() if self._unseated else players.another_player(self._agent, self._factory, seed)

    def decide_in(self, batch: Batch, rows: Array) -> Array:
        decisions, actions = batch.decisions(rows), np.zeros(len(rows), np.int64)
        for index, (row, number) in enumerate(zip(rows.tolist(), batch.game_numbers(rows))):
            if (batch, row) not in self._slots:
                self._slots[batch, row] = ChooseAdapter([], self._scratch, self._another)
            slot = self._slots[batch, row]
            had_it_last = self._last_asked_by.get(id(self._agent), id(slot)) == id(slot)
            if slot.game_number == number and slot.players[0] is self._agent and not had_it_last:
                slot.players[0] = players.copy_player(self._agent, row)  # another environment has it too
            actions[index] = slot.decide(decisions.subset([index]), number)[0]
            if slot.players[0] is self._agent:
                self._last_asked_by[id(self._agent)] = id(slot)
        return actions

    def choose(self, env: Any) -> Any:
        """As railgym's own agents do, it takes one environment or a whole batch."""
        if not isinstance(env, Batch):
            return self._agent.choose(env)
        actions, live = np.zeros(env.num_games, np.int64), np.flatnonzero(env.states["status"] == LIVE)
        actions[live] = self.decide_in(env, live)
        return actions


Opponent = BatchPlayer | Copies


def as_opponent(agent: Any, game: Game, factory: Callable[[int], Any] | None = None) -> Opponent:
    """Any agent, checked against the rules and ready for many games at once. `factory` is what made it."""
    if isinstance(agent, Copies) or players.as_batch_player(agent, game) is agent:
        return agent
    return Copies(agent, game, factory)


Forced = Literal["nobody", "learner", "everyone"]


def play_agents(batch: Batch, rows: Array, seating: Array, ask: Callable[[int, Array], Array], forced: Forced) -> Array:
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
            to_move = rows[asked & (movers == agent)]
            actions[to_move] = ask(agent, to_move)
        rows = rows[moving]
        active = np.zeros(batch.num_games, np.bool_)
        active[rows] = True
        rewards += batch.step(actions, active)[0]


def ask_opponent(batch: Batch, opponents: Sequence[Opponent], number: int, rows: Array) -> Array:
    """A learner gains nothing from an opponent's forfeit, so an illegal action is an error here."""
    game, decisions = batch.game, batch.decisions(rows)
    opponent = opponents[number]
    actions = opponent.decide_in(batch, rows) if isinstance(opponent, Copies) else opponent.decide(decisions)
    legal = game.are_legal(decisions.states, actions)
    if not legal.all():
        bad = int(legal.argmin())
        action = check_action(actions[bad], game.num_actions)
        if game.options["on_illegal"] != "random":
            raise ValueError(f"an opponent's {game.explain_illegal(decisions.states[bad : bad + 1], action)}")
    return actions
