"""A user's own torch module as an agent. Torch is imported only when one is handled."""

from typing import Any

import numpy as np

from railgym.agents.networks.mlp import PLAIN, Network
from railgym.agents.networks.stacks import flatten_stack, linear_layers, shared_activation
from railgym.agents.networks.torch_agent import TorchModuleAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.envs.adapters.batch import Batch
from railgym.envs.registry import load_game
from railgym.utils.validation import brief

_TRIAL_GAMES = 3


def from_torch(module: Any, game: str, **options: Any) -> TrainedAgent:
    """An agent that plays the legal action with the highest output of a module, as it is now, in eval mode.

    `agents.save` can store it if the module is a plain stack of linear layers with one kind of activation.

    Args:
        module: A `torch.nn.Module` from observations of the shape (n, size) to numbers of the shape (n, actions),
            on any device and in any dtype. Later training does not change the agent.
        game: The game that the module plays.
        **options: The rule options that it was trained for.
    """
    import torch

    if not isinstance(module, torch.nn.Module):
        raise ValueError(f"from_torch needs a torch.nn.Module, not {brief(module)}")
    agent = TorchModuleAgent(module, load_game(game, **options), why_not_storable="")
    _check_shapes(agent)
    try:
        stack = flatten_stack(agent.module)
        layers = linear_layers(stack)
        return Network(agent.trained_for, PLAIN, shared_activation(stack[1::2]), layers, name=agent.name)
    except ValueError as error:
        agent.why_not_storable = str(error)
        return agent


def _check_shapes(agent: TorchModuleAgent) -> None:
    game = agent.trained_for
    observations = game.observe(Batch(game, _TRIAL_GAMES, seed=0).states)[0]
    try:
        outputs = agent.outputs(observations)
    except Exception as error:
        wanted = f"observations of the shape (n, {game.layout.size}) to a tensor of the shape (n, {game.num_actions})"
        raise ValueError(f"for {game}, the module must map {wanted}: {error}") from error
    if np.isnan(outputs).any():
        raise ValueError("the module's output holds a NaN at the start of a game")
