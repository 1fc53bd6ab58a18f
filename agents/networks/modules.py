"""A user's own torch module as an agent, and a plain stack of layers as arrays. Torch is imported only when needed."""

from typing import Any

import numpy as np

from railgym.agents.base import check_temperature
from railgym.agents.networks.mlp import ACTIVATIONS, Layers, Network, encoder_for
from railgym.agents.networks.torch_agent import TorchModuleAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.envs.adapters.batch import Batch
from railgym.envs.registry import load_game
from railgym.utils.validation import brief


def from_torch(
    module: Any, game: str, *, encoded: bool | str = False, temperature: float = 0.0, **options: Any
) -> TrainedAgent:
    """An agent that plays the legal action with the highest output of a module, as it is now, in eval mode.

    `agents.save` can store it if the module is a plain stack of linear layers with one kind of activation.

    Such a stack has ReLU, Tanh, LeakyReLU, ELU or SiLU. It may hold nested `Sequential`s, `Flatten`, `Identity` and
    `Dropout`, and is played with NumPy in float32. Any other module plays through torch. A wrong shape is refused at
    once.

    Args:
        module: A `torch.nn.Module` from observations of the shape (n, size) to numbers of the shape (n, actions),
            on any device and in any dtype. Later training does not change the agent.
        game: The game that the module plays.
        encoded: As it was for the `SelfPlayEnv` that the module learned on.
        temperature: Above 0, the agent samples from the softmax of the outputs divided by this. 1 suits a policy.
        **options: The rule options that it was trained for.
    """
    import torch

    if not isinstance(module, torch.nn.Module):
        raise ValueError(f"from_torch needs a torch.nn.Module, not {brief(module)}")
    encoder = encoder_for(encoded)
    agent = TorchModuleAgent(module, load_game(game, **options), encoder, why_not_storable="")
    agent.temperature = check_temperature(temperature)
    _check_shapes(agent)
    try:
        stack = _flatten_stack(agent.module)
        layers = linear_layers(stack)
        network = Network(agent.trained_for, encoder, shared_activation(stack[1::2]), layers, name=agent.name)
    except ValueError as error:
        agent.why_not_storable = str(error)
        return agent
    network.temperature = agent.temperature
    return network


def _check_shapes(agent: TorchModuleAgent) -> None:
    game = agent.trained_for
    observations = game.observe(Batch(game, 3, seed=0).states)[0]
    try:
        outputs = agent.outputs(observations)
    except Exception as error:
        inputs, actions = agent.encoder.num_features, agent.encoder.num_outputs
        wanted = f"observations of the shape (n, {inputs}) to a tensor of the shape (n, {actions})"
        raise ValueError(f"for {game}, the module must map {wanted}, or `encoded` is wrong: {error}") from error
    if np.isnan(outputs).any():
        raise ValueError("the module's output holds a NaN at the start of a game")


def _flatten_stack(module: Any) -> list[Any]:
    """The layers that a module applies in turn, without those that do nothing in play."""
    from torch import nn

    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise ValueError(f"its {type(module).__name__} has a hook or a replaced forward method")
    kind = type(module)
    if kind.forward is nn.Sequential.forward and kind.__call__ is nn.Sequential.__call__:
        return [layer for part in module for layer in _flatten_stack(part)]
    return [] if kind in (nn.Flatten, nn.Identity, nn.Dropout) else [module]


def linear_layers(stack: list[Any]) -> Layers:
    """The weights of a stack that has a linear layer at each end, and at every second place."""
    from torch import nn

    if [type(layer) is nn.Linear for layer in stack] != [True, False] * (len(stack) // 2) + [True]:
        names = ", ".join(type(layer).__name__ for layer in stack)
        raise ValueError(f"its network is not a plain stack of linear layers and activations in turn: it has {names}")
    return [(_array(layer.weight), _bias(layer)) for layer in stack[::2]]


def shared_activation(modules: list[Any]) -> str:
    """The name of the activation that all these modules are."""
    kinds = {_activation_name(module) for module in modules} or {"Tanh"}
    if len(kinds) > 1 or min(kinds) not in ACTIVATIONS:
        raise ValueError(f"its activation is {', '.join(sorted(kinds))}, not one of {', '.join(ACTIVATIONS)}")
    return min(kinds)


def _activation_name(module: Any) -> str:
    from torch import nn

    name = type(module).__name__
    if type(module) is not getattr(nn, name, None):
        return f"{type(module).__module__}.{name}"
    has_usual_slope = getattr(module, "negative_slope", 0.01) == 0.01 and getattr(module, "alpha", 1) == 1
    return name if has_usual_slope else repr(module)


def _bias(layer: Any) -> Any:
    return np.zeros(layer.out_features, np.float32) if layer.bias is None else _array(layer.bias)


def _array(tensor: Any) -> Any:
    return tensor.detach().cpu().float().numpy().copy()
