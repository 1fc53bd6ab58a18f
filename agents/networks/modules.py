"""A user's own torch module as an agent. Torch is imported only when one is handled."""

from typing import Any

import numpy as np

from railgym.agents.networks.mlp import PLAIN, SYMMETRIC, Network
from railgym.agents.networks.stacks import flatten_stack, linear_layers, shared_activation
from railgym.agents.networks.torch_agent import TorchModuleAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.envs.adapters.batch import Batch
from railgym.envs.registry import load_game
from railgym.utils.validation import brief, check_bool

_TRIAL_GAMES = 3


def from_torch(module: Any, game: str, *, encoded: bool = False, **options: Any) -> TrainedAgent:
    """An agent that plays the legal action with the highest output of a module, as it is now, in eval mode.

    `agents.save` can store it if the module is a plain stack of linear layers with one kind of activation.

    Args:
        module: A `torch.nn.Module` from observations of the shape (n, size) to numbers of the shape (n, actions),
            on any device and in any dtype. Later training does not change the agent.
        game: The game that the module plays.
        encoded: The module learned on the features and actions of `SelfPlayEnv(encoded=True)`.
        **options: The rule options that it was trained for.
    """
    import torch

    if not isinstance(module, torch.nn.Module):
        raise ValueError(f"from_torch needs a torch.nn.Module, not {brief(module)}")
    encoder = SYMMETRIC if check_bool("encoded", encoded) else PLAIN
    agent = TorchModuleAgent(module, load_game(game, **options), encoder, why_not_storable="")
    _check_shapes(agent)
    try:
        stack = flatten_stack(agent.module)
        layers = linear_layers(stack)
        return Network(agent.trained_for, encoder, shared_activation(stack[1::2]), layers, name=agent.name)
    except ValueError as error:
        agent.why_not_storable = str(error)
        return agent


def _check_shapes(agent: TorchModuleAgent) -> None:
    game = agent.trained_for
    observations = game.observe(Batch(game, _TRIAL_GAMES, seed=0).states)[0]
    try:
        outputs = agent.outputs(observations)
    except Exception as error:
        inputs, actions = agent.encoder.num_features, agent.encoder.num_outputs
        wanted = f"observations of the shape (n, {inputs}) to a tensor of the shape (n, {actions})"
        hint = "" if agent.encoder_name == SYMMETRIC else "; for the encoder's features, pass encoded=True"
        raise ValueError(f"for {game}, the module must map {wanted}: {error}{hint}") from error
    if np.isnan(outputs).any():
        raise ValueError("the module's output holds a NaN at the start of a game")
