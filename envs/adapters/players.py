"""What the environments ask of an agent, and how they ask it."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from railgym.envs.adapters.aec import RailEnv
from railgym.envs.core.game import Game
from railgym.envs.core.jit import Function
from railgym.envs.core.rng import derive_seed
from railgym.utils.arrays import Array
from railgym.utils.validation import brief, check_action


@dataclass(frozen=True)
class Decisions:
    """Live positions that await an action. They are copies, and say nothing of the dice to come."""

    game: Game
    states: Array
    noise: Array  # one random 64-bit word each, for breaking ties

    def subset(self, rows: Any) -> "Decisions":
        return Decisions(self.game, self.states.take(rows), self.noise[rows])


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
