"""What the built-in agents know about Choo Choo."""

from railgym.agents.choo_choo import greedy, masks, search, wishes
from railgym.agents.choo_choo.encoder import ChooChooEncoder
from railgym.agents.choo_choo.gaps import EncoderWithGaps
from railgym.agents.choo_choo.planning import ChooChooTurns
from railgym.agents.choo_choo.responses import ChooChooSteps
from railgym.agents.games import GAME_AGENTS, GameAgents
from railgym.envs.choo_choo.game import ChooChoo

GAME_AGENTS[ChooChoo] = GameAgents(
    greedy=greedy.q_values,
    search=search.q_values,
    encoder=ChooChooEncoder,
    second_encoder=EncoderWithGaps,
    solver=wishes,
    turn_model=ChooChooTurns,
    read_masks=masks.masks_from_observations,
    costly_table=wishes,
    response_model=ChooChooSteps,
)
