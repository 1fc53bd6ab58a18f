"""What the environments ask of an agent, and how they ask it."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from railgym.envs.adapters.aec import RailEnv
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.utils.arrays import Array
from railgym.utils.validation import brief, check_action


@runtime_checkable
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


@runtime_checkable
class BatchPlayer(Protocol):
    """An agent that decides many games at once, as railgym's own do."""

    def check_rules(self, game: Game) -> None:
        """Raise a ValueError that says why, if the agent cannot play this rule set."""

    def decide(self, decisions: Decisions) -> Array:
        """One action for each position."""


class RandomPlayer:
    def check_rules(self, game: Game) -> None:
        pass

    def decide(self, decisions: Decisions) -> Array:
        return decisions.game.pick_legal(decisions.states, decisions.noise)[0]


class ChooseAdapter:
    """Asks a `Player` on a scratch environment, which has the real position but other dice."""

    def __init__(self, player: Player, game: Game) -> None:
        self.player = player
        self._scratch = RailEnv(game, render_mode="ansi")

    def check_rules(self, game: Game) -> None:
        pass

    def decide(self, decisions: Decisions) -> Array:
        actions = np.empty(len(decisions.states), np.int64)
        for row, word in enumerate(decisions.noise.tolist()):
            self._scratch.set_scratch_state(decisions.states[row : row + 1], derive_seed("scratch", word))
            actions[row] = check_action(self.player.choose(self._scratch), decisions.game.num_actions)
        return actions


def ask_opponent(opponent: BatchPlayer, decisions: Decisions) -> Array:
    """A learner gains nothing from an opponent's forfeit, so an illegal action is an error here."""
    game, actions = decisions.game, opponent.decide(decisions)
    legal = game.are_legal(decisions.states, actions)
    if not legal.all():
        bad = int(legal.argmin())
        action = check_action(actions[bad], game.num_actions)
        if game.options["on_illegal"] != "random":
            raise ValueError(f"an opponent's {game.explain_illegal(decisions.states[bad : bad + 1], action)}")
    return actions


def as_batch_player(player: object, game: Game) -> BatchPlayer:
    """Any agent, checked against the rules and ready to decide in batches."""
    if isinstance(player, type) or not isinstance(player, Player | RandomPlayer):
        hint = f"; use agents.load({player!r})" if isinstance(player, str) else ""
        raise ValueError(f"an agent is an object with a choose(env) method, not {brief(player)}{hint}")
    if isinstance(player, BatchPlayer) and not _overrides_choose(type(player)):
        player.check_rules(game)
        return player
    assert isinstance(player, Player)
    return ChooseAdapter(player, game)


def _overrides_choose(kind: type) -> bool:
    """Whether `choose` may differ from `decide`: in a user's subclass, or a wrapper that forwards attributes."""
    owner = next((base for base in kind.__mro__ if "choose" in vars(base)), None)
    return owner is not None and not owner.__module__.startswith("railgym.")
