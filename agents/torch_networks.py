"""A user's torch module or an SB3 policy as an agent. Torch is imported only when one is handled."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents import networks
from railgym.agents.base import check_temperature
from railgym.agents.networks import ACTIVATIONS, Layers, Network, TrainedAgent
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import Game
from railgym.envs.registry import load_game
from railgym.utils.arrays import Array
from railgym.utils.validation import brief


def fits(owner: Any, game: Game) -> bool:
    """Whether the spaces of a policy or an environment have the sizes of the game's."""
    same_shape = getattr(owner.observation_space, "shape", None) == (game.layout.size,)
    return same_shape and getattr(owner.action_space, "n", None) == game.num_actions


def check_fits(whose: str, owner: Any, game: Game) -> None:
    if not fits(owner, game):
        found = f"{owner.observation_space.shape} and {owner.action_space}"
        raise ValueError(f"{whose} spaces, {found}, are not those of {game}; an agent cannot stack frames")


class TorchAgent(TrainedAgent):
    """A network that we cannot copy into arrays, and so play through torch. `module` is the agent's own copy."""

    def __init__(self, module: Any, why_not_storable: str) -> None:
        super().__init__(0)
        self.module, self.why_not_storable = _copy_module(module).eval(), why_not_storable

    def run(self, function: Callable[[Any], Any], observations: Array) -> Array:
        """Call a part of the module, with the observations on its device and in its dtype."""
        import torch

        tensors = itertools.chain(self.module.parameters(), self.module.buffers())
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
        with torch.no_grad():
            result = function(torch.as_tensor(observations, dtype=like.dtype, device=like.device))
        return result.detach().cpu().double().numpy()

    def weights(self) -> bytes:
        """All the numbers that decide its play."""
        import torch

        tensors = [value for value in self.module.state_dict().values() if isinstance(value, torch.Tensor)]
        return b"".join(tensor.cpu().double().numpy().tobytes() for tensor in tensors)


class TorchModuleAgent(TorchAgent):
    """A user's module, from observations to one number an action."""

    name = "torch"
    trained_for: Game

    def __init__(self, module: Any, game: Game, encoder: str, why_not_storable: str) -> None:
        super().__init__(module, why_not_storable)
        self.trained_for, self.encoder = game, networks.make_encoder(encoder, game)

    def check_rules(self, game: Game) -> None:
        networks.check_game_and_tiles(self.name, self.trained_for, game)

    def outputs(self, observations: Array) -> Array:
        features, order = self.encoder.encode(observations)
        outputs = self.run(self.module, features)
        wanted = (len(observations), self.encoder.num_outputs)
        if outputs.shape != wanted:
            raise ValueError(f"the module's output has the shape {outputs.shape}, not {wanted}")
        return np.take_along_axis(outputs, order, axis=1)


class TorchPolicyAgent(TorchAgent):
    """An SB3 policy, perhaps with a copy of the statistics in a `VecNormalize`."""

    name = "sb3"

    def __init__(self, policy: Any, wrapper: Any, why_not_storable: str) -> None:
        super().__init__(policy, why_not_storable)
        self.outputs_are_q_values = hasattr(policy, "q_net") or hasattr(policy, "quantile_net")
        self.statistics: tuple[Array, ...] = ()
        if wrapper is not None:
            deviation = np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
            self.statistics = wrapper.obs_rms.mean.copy(), deviation, np.array(wrapper.clip_obs)

    def check_rules(self, game: Game) -> None:
        check_fits("the model's", self.module, game)

    def outputs(self, observations: Array) -> Array:
        return self.run(lambda inputs: _outputs(self.module, inputs), self._normalise(observations))

    def critic_values(self, observations: Array) -> Array | None:
        if not hasattr(self.module, "predict_values"):
            return None
        return self.run(self.module.predict_values, self._normalise(observations)).reshape(len(observations))

    def _normalise(self, observations: Array) -> Array:
        if not self.statistics:
            return observations
        mean, deviation, limit = self.statistics
        return np.clip((observations - mean) / deviation, -limit, limit).astype(np.float32)

    def weights(self) -> bytes:
        return super().weights() + b"".join(array.tobytes() for array in self.statistics)


def _outputs(policy: Any, observations: Any) -> Any:
    """A number for each action; the policy prefers the highest."""
    if hasattr(policy, "q_net"):
        # An agent masks by the rules that it plays, which may differ from those of a MaskedDQNPolicy.
        return getattr(policy.q_net, "unmasked", policy.q_net)(observations)
    if hasattr(policy, "quantile_net"):
        return policy.quantile_net(observations).mean(dim=1)
    if hasattr(policy, "get_distribution"):
        return policy.get_distribution(observations).distribution.logits
    return policy.action_net(policy.extract_features(observations, policy.features_extractor))  # ARS


def _copy_module(module: Any) -> Any:
    """A copy for playing: without an SB3 policy's optimiser, or its last distribution, which torch cannot copy."""
    import torch

    left_out = [getattr(module, "optimizer", None), getattr(getattr(module, "action_dist", None), "distribution", None)]
    replacements: dict[int, Any] = dict.fromkeys(map(id, left_out))
    for part in module.modules():
        for value in vars(part).values():
            if isinstance(value, torch.Tensor) and not value.is_leaf:  # a kept result, which torch refuses to copy
                replacements[id(value)] = value.detach().clone()
    return copy.deepcopy(module, replacements)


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
    encoder = networks.encoder_for(encoded)
    agent = TorchModuleAgent(module, load_game(game, **options), encoder, why_not_storable="")
    agent.temperature = check_temperature(temperature)
    _check_shapes(agent)
    try:
        stack = _flatten_stack(agent.module)
        layers = linear_layers(stack)
        network = Network(agent.trained_for, encoder, shared_activation(stack[1::2]), layers, critic=[])
    except ValueError as error:
        agent.why_not_storable = str(error)
        return agent
    network.name, network.temperature = agent.name, agent.temperature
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
