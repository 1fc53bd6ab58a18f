"""What the built-in agents know about Wagon Dice."""

from railgym.agents.games import GAME_AGENTS, GameAgents
from railgym.agents.wagon_dice import greedy, masks, search, solver
from railgym.agents.wagon_dice.encoder import WagonDiceEncoder
from railgym.agents.wagon_dice.planning import DiceTurns
from railgym.agents.wagon_dice.responses import WholeTurns
from railgym.envs.wagon_dice.game import WagonDice

GAME_AGENTS[WagonDice] = GameAgents(
    greedy=greedy.q_values,
    search=search.q_values,
    encoder=WagonDiceEncoder,
    solver=solver,
    turn_model=DiceTurns,
    read_masks=masks.masks_from_observations,
    response_model=WholeTurns,
)
