"""What the built-in agents know about Wagon Dice."""

from railgym.agents.base import GAME_AGENTS, GameAgents
from railgym.agents.wagon_dice import search, solver
from railgym.agents.wagon_dice.encoder import WagonDiceEncoder, masks_from_observations
from railgym.agents.wagon_dice.planning import DiceTurns, WholeTurns
from railgym.envs.wagon_dice.game import WagonDice

GAME_AGENTS[WagonDice] = GameAgents(
    greedy=search.greedy_values,
    search=search.search_values,
    encoder=WagonDiceEncoder,
    solver=solver,
    turn_model=DiceTurns,
    read_masks=masks_from_observations,
    response_model=WholeTurns,
)
