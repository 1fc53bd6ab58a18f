"""What the built-in agents know about Choo Choo."""

from railgym.agents.base import GAME_AGENTS, GameAgents
from railgym.agents.choo_choo import search, wishes
from railgym.agents.choo_choo.encoder import ChooChooEncoder, EncoderWithGaps, masks_from_observations
from railgym.agents.choo_choo.planning import ChooChooSteps, ChooChooTurns
from railgym.envs.choo_choo.game import ChooChoo

GAME_AGENTS[ChooChoo] = GameAgents(
    greedy=search.greedy_values,
    search=search.search_values,
    encoder=ChooChooEncoder,
    second_encoder=EncoderWithGaps,
    solver=wishes,
    turn_model=ChooChooTurns,
    read_masks=masks_from_observations,
    costly_table=wishes,
    response_model=ChooChooSteps,
)
