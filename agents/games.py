"""What the built-in agents know about each game. A game that is not listed here gets the generic defaults."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from railgym.agents.choo_choo import greedy as choo_choo_greedy
from railgym.agents.choo_choo import masks as choo_choo_masks
from railgym.agents.choo_choo import search as choo_choo_search
from railgym.agents.choo_choo import wishes
from railgym.agents.choo_choo.encoder import ChooChooEncoder
from railgym.agents.choo_choo.planning import ChooChooTurns
from railgym.agents.networks.encoders import Encoder, PlainEncoder
from railgym.agents.planning import rollouts
from railgym.agents.planning.turns import TurnModel
from railgym.agents.wagon_dice import greedy as wagon_dice_greedy
from railgym.agents.wagon_dice import masks as wagon_dice_masks
from railgym.agents.wagon_dice import search as wagon_dice_search
from railgym.agents.wagon_dice import solver as wagon_dice_solver
from railgym.agents.wagon_dice.encoder import WagonDiceEncoder
from railgym.agents.wagon_dice.planning import DiceTurns
from railgym.envs.adapters.players import Decisions
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.core.game import Game
from railgym.envs.wagon_dice.game import WagonDice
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
    greedy: Callable[[Game, Array], Array] = rollouts.turn_values
    search: Callable[[Decisions, int], Array] = rollouts.game_values
    encoder: Callable[[Any], Encoder] = PlainEncoder
    solver: Solver | None = None
    turn_model: Callable[[Any], TurnModel] | None = None
    read_masks: Callable[[Game, Array], Array] | None = None  # from observations
    costly_table: CostlyTable | None = None


GAME_AGENTS: dict[type[Game], GameAgents] = {
    ChooChoo: GameAgents(
        choo_choo_greedy.q_values,
        choo_choo_search.q_values,
        ChooChooEncoder,
        wishes,
        ChooChooTurns,
        choo_choo_masks.masks_from_observations,
        costly_table=wishes,
    ),
    WagonDice: GameAgents(
        wagon_dice_greedy.q_values,
        wagon_dice_search.q_values,
        WagonDiceEncoder,
        wagon_dice_solver,
        DiceTurns,
        wagon_dice_masks.masks_from_observations,
    ),
}


def game_agents(game: Game) -> GameAgents:
    return GAME_AGENTS.get(type(game), GameAgents())
