"""What the built-in agents know about each game. A game's folder enters it in `GAME_AGENTS`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


class Solver(Protocol):
    def check_rules(self, game: Game) -> None:
        """Raise NotSolved if no position of these rules can be solved."""

    def check_whole_game(self, game: Game) -> None:
        """Raise NotSolved unless every position can be."""

    def q_values(self, game: Game, states: Array, with_tie_break: bool) -> tuple[Array, Array]:
        """Each action's exact value, and a second value that is higher where the game ends sooner."""


class CostlyTable(Protocol):
    def is_costly(self, game: Game) -> bool:
        """Whether the solver needs this table for the two-player game with these rules."""

    def is_cached(self, game: Game) -> bool:
        """Whether the cache has it whole."""


class GameAgents(NamedTuple):
    """Without its own, a game gets random play-outs for `greedy` and `search`, and its plain observation."""

    greedy: Callable[[Game, Array], Array] | None = None
    search: Callable[[Decisions, int], Array] | None = None
    encoder: Callable[[Any], Any] | None = None  # makes an `Encoder`
    solver: Solver | None = None
    turn_model: Callable[[Any, float, Any], Any] | None = None  # see `make_turn_model`
    read_masks: Callable[[Game, Array], Array] | None = None  # from observations
    costly_table: CostlyTable | None = None
    response_model: Callable[[Any], Any] | None = None  # makes a `StepModel`
    second_encoder: Callable[[Any], Any] | None = None  # for "symmetric-v1", if that differs


GAME_AGENTS: dict[type[Game], GameAgents] = {}


def game_agents(game: Game) -> GameAgents:
    return GAME_AGENTS.get(type(game), GameAgents())
