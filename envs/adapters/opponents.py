"""How the agents that sit in a batch of games are asked and stepped, in the views, self-play and the arena."""

import contextlib
import copy
import random
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import LIVE, Array, Decisions, Game
from railgym.envs.core.jit import Function
from railgym.utils import brief, check_action, derive_seed


class BatchPlayer(Protocol):
    """An agent that decides many games at once, as railgym's own do."""

    def decide(self, decisions: Decisions) -> Array:
        """One action for each position."""


class RandomPlayer:
    def decide(self, decisions: Decisions) -> Array:
        return decisions.game.pick_legal(decisions.states, decisions.noise)[0]


class ChooseAdapter:
    """Shows `choose(env)` agents one game at a time, on a scratch environment with the real position but other dice.

    Each seat that it fills in a game has a player of its own. If `players` are too few, `another` makes one by a seed.
    """

    def __init__(self, players: list[Any], scratch: RailEnv, another: Callable[[int], Any] | None = None) -> None:
        self.players, self.scratch, self._another = players, scratch, another
        self.game_number: int | None = None
        self._seats: list[int] = []  # of this game, in the order of `players`

    def show(self, state: Array, word: int, game_number: int | None) -> Any:
        """Set up the scratch environment, and return the player to move. With None, the position is a new game."""
        if game_number is None or game_number != self.game_number:
            self.game_number, self._seats = game_number, []
        seat = int(state["player"][0])
        if seat not in self._seats:
            if self._another and len(self._seats) == len(self.players):
                self.players.append(self._another(derive_seed("player", word) % 2**32))
            if callable(restart := getattr(self.players[len(self._seats)], "restart", None)):
                restart()
            self._seats.append(seat)
        self.scratch.set_scratch_state(state, derive_seed("scratch", word))
        return self.players[self._seats.index(seat)]

    def decide(self, decisions: Decisions, game_number: int | None = None) -> Array:
        actions = np.empty(len(decisions.states), np.int64)
        for row, word in enumerate(decisions.noise.tolist()):
            player = self.show(decisions.states[row : row + 1], word, game_number)
            actions[row] = check_action(player.choose(self.scratch), decisions.game.num_actions)
        return actions


class CannotCopy(ValueError):
    """One object would have to play several games or seats at once."""


def copy_player(player: Any, seed: int) -> Any:
    """A deep copy. The random generators in it follow `seed`, so that copies do not all draw the same lots."""
    parts: dict[int, Any] = {}
    try:
        twin = copy.deepcopy(player, parts)
    except Exception as error:
        raise CannotCopy(
            f"{type(player).__name__} needs a copy for each game or seat that it plays at the same time, but cannot be "
            f"copied ({error}); name a function that makes it, as file.py:factory, or give it a __deepcopy__ method"
        ) from error
    seeds = random.Random(seed)
    for part in parts.values():
        if isinstance(part, random.Random):
            part.seed(seeds.getrandbits(64))
        elif isinstance(part, np.random.RandomState):
            part.seed(seeds.getrandbits(32))
        elif isinstance(part, np.random.Generator):
            part.bit_generator.state = type(part.bit_generator)(seeds.getrandbits(64)).state
    return twin


def another_player(player: Any, factory: Callable[[int], Any] | None, seed: int) -> Any:
    """One more like `player`: from its factory if that makes a new one, and else a copy."""
    made = factory(seed) if factory else player
    return copy_player(player, seed) if made is player else made


def calls_decide(choose: Function) -> Function:
    """Marks a `choose` that only calls `decide`, so that whole batches may skip it. An override loses the mark."""
    vars(choose)["calls_decide"] = True
    return choose


def as_batch_player(player: Any, game: Game) -> BatchPlayer:
    """Any agent, checked against the rules and ready to decide in batches."""
    if isinstance(player, type) or not callable(getattr(player, "choose", None)):
        raise ValueError(f"an agent is an object with a choose(env) method, not {brief(player)}")
    if getattr(player.choose, "calls_decide", False):
        player.check_rules(game)
        return player
    return ChooseAdapter([player], RailEnv(game, render_mode="ansi"))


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
            with contextlib.suppress(CannotCopy):
                self._agent, self._unseated = copy_player(agent, 0), []  # as it is now, whatever it plays later

    def _another(self, seed: int) -> Any:
        return self._unseated.pop() if self._unseated else another_player(self._agent, self._factory, seed)

    def decide_in(self, batch: Batch, rows: Array) -> Array:
        decisions, actions = batch.decisions(rows), np.zeros(len(rows), np.int64)
        for index, (row, number) in enumerate(zip(rows.tolist(), batch.game_numbers(rows))):
            if (batch, row) not in self._slots:
                self._slots[batch, row] = ChooseAdapter([], self._scratch, self._another)
            slot = self._slots[batch, row]
            had_it_last = self._last_asked_by.get(id(self._agent), id(slot)) == id(slot)
            if slot.game_number == number and slot.players[0] is self._agent and not had_it_last:
                slot.players[0] = copy_player(self._agent, row)  # another environment has it too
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
    if isinstance(agent, Copies) or as_batch_player(agent, game) is agent:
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
