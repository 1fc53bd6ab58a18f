"""What the environments ask of an agent, and how they ask it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from railgym.envs.adapters.aec import RailEnv
from railgym.envs.core.game import Game
from railgym.envs.core.jit import Function
from railgym.envs.core.rng import derive_seed
from railgym.utils.arrays import Array
from railgym.utils.validation import brief, check_action


class Player(Protocol):
    """All that a user's own agent needs."""

    def choose(self, env: Any) -> int:
        """An action for the player to move in a PettingZoo environment."""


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
    """Asks a `Player` on a scratch environment, which has the real position but other dice."""

    def __init__(self, player: Player, game: Game) -> None:
        self.player = player
        self._scratch = RailEnv(game, render_mode="ansi")

    def decide(self, decisions: Decisions) -> Array:
        actions = np.empty(len(decisions.states), np.int64)
        for row, word in enumerate(decisions.noise.tolist()):
            self._scratch.set_scratch_state(decisions.states[row : row + 1], derive_seed("scratch", word))
            actions[row] = check_action(self.player.choose(self._scratch), decisions.game.num_actions)
        return actions


def calls_decide(choose: Function) -> Function:
    """Marks a `choose` that only calls `decide`, so that whole batches may skip it. An override loses the mark."""
    vars(choose)["calls_decide"] = True
    return choose


def as_batch_player(player: Any, game: Game) -> BatchPlayer:
    """Any agent, checked against the rules and ready to decide in batches."""
    if isinstance(player, type) or not callable(getattr(player, "choose", None)):
        hint = f"; use agents.load({player!r})" if isinstance(player, str) else ""
        raise ValueError(f"an agent is an object with a choose(env) method, not {brief(player)}{hint}")
    if getattr(player.choose, "calls_decide", False):
        player.check_rules(game)
        return player
    return ChooseAdapter(player, game)
