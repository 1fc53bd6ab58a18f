"""Reading a plain stack of torch layers into arrays. Each function raises a ValueError that says why it cannot."""

from typing import Any

import numpy as np

from railgym.agents.networks.mlp import ACTIVATIONS, Layers


def flatten_stack(module: Any) -> list[Any]:
    """The layers that a module applies in turn, without those that do nothing in play."""
    from torch import nn

    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise ValueError(f"its {type(module).__name__} has a hook or a replaced forward method")
    kind = type(module)
    if kind.forward is nn.Sequential.forward and kind.__call__ is nn.Sequential.__call__:
        return [layer for part in module for layer in flatten_stack(part)]
    return [] if kind in (nn.Flatten, nn.Identity, nn.Dropout) else [module]


def linear_layers(stack: list[Any]) -> Layers:
    """The weights of a stack that has a linear layer at each end, and at every second place."""
    from torch import nn

    others = [type(layer).__name__ for layer in stack[::2] if type(layer) is not nn.Linear]
    if others:
        raise ValueError(f"its network is not a plain stack of linear layers: it has a {others[0]}")
    if len(stack) % 2 == 0 or any(type(layer) is nn.Linear for layer in stack[1::2]):
        raise ValueError("its network is not a plain stack of linear layers with one activation between each two")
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
