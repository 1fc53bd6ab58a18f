"""A network as an agent: as plain arrays, which NumPy alone plays, or else through torch.

Torch is imported only when a module is handled.
"""

import copy
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from railgym.agents.base import ValueAgent, check_temperature, game_agents, one_hot, softmax
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import POINTS_PER_UNIT, Array, Decisions, Game, Record, load_game
from railgym.envs.core.jit import rule
from railgym.utils import brief, check_bool, check_choice


def num_score_features(seats: int) -> int:
    return 6 + 2 * (seats - 1)


@rule
def write_score_features(params: Record, observation: Array, seats: int, out: Array) -> None:
    """A lead matters in proportion to the luck still to come, which grows as the root of the points left."""
    at = params.at
    left = observation[at.points_left] * POINTS_PER_UNIT
    lead = observation[at.leads] * POINTS_PER_UNIT
    spread = 2 * math.sqrt(left + 1)
    # The points left on two scales, the observer's lead on four, then whether each rival plays and the lead over it.
    out[0] = min(left / params.total_points, 4.0)
    out[1] = 4 / (left + 2)
    out[2] = min(max(lead / (left + 1), -1.0), 1.0)
    out[3] = min(max(lead / 4, -1.0), 1.0)
    out[4] = min(max(lead, -1.0), 1.0) * out[1]
    out[5] = math.tanh(lead / spread)
    for rival in range(1, seats):
        out[4 + 2 * rival] = observation[at.seats + rival]
        out[5 + 2 * rival] = min(max(observation[at.leads + rival] * POINTS_PER_UNIT / spread, -3.0), 3.0)


class TrainedAgent(ValueAgent):
    """A network: `pretrained`, a stored run, or an agent from `from_sb3` or `from_torch`.

    Its `action_values` are its outputs: logits for a policy, and Q-values for a Q-network. Unless it samples, it plays
    the first of the highest.

    Attributes:
        temperature: Above 0, it samples from the softmax of its outputs divided by this.
    """

    outputs_are_q_values = False  # otherwise they are a policy's logits
    trained_for: Game | None = None  # None if the rules are unknown; never a guess
    notes: tuple[str, ...] = ()  # about its observations; each completes a sentence that starts with its name

    @abstractmethod
    def outputs(self, observations: Array) -> Array:
        """The network's output for each public action."""

    def critic_values(self, observations: Array) -> Array | None:
        """The critic's output for each observation, or None if it has no critic."""
        return None

    def decision_in(self, env: Any) -> Decisions:
        self.check_rules(self.rules_in(env))  # also where the move is forced
        return super().decision_in(env)

    def choose_among(self, decisions: Decisions) -> Array:
        if self.temperature:
            return super().choose_among(decisions)
        return self._legal_outputs(decisions).argmax(axis=1)

    def odds_among(self, decisions: Decisions) -> Array:
        if self.temperature:
            return super().odds_among(decisions)
        return one_hot(decisions.game, self.choose_among(decisions))

    def q_values(self, decisions: Decisions) -> Array:
        return self._legal_outputs(decisions).astype(np.float64)

    def action_probabilities(self, env: Any) -> Array:
        """The policy's probability of each action. For a Q-network these are its `choice_probabilities`.

        Args:
            env: An environment, which gets an array of the shape (actions,), or a batch, which gets
                (games, actions). Illegal actions and ended games have zeros.
        """
        return self.answer_in(env, self._probabilities, np.zeros(self.rules_in(env).num_actions))

    def state_values(self, env: Any) -> Any:
        """The critic's value for the player to move, in the training reward; for a Q-network, the best legal Q-value.

        Args:
            env: An environment, which gets a float, or a batch, which gets an array with 0 for an ended game.
        """
        return self.answer_in(env, self._state_values, 0.0)

    def _legal_outputs(self, decisions: Decisions) -> Array:
        self.check_rules(decisions.game)
        observations, masks = decisions.game.observe(decisions.states)
        return np.where(masks, np.nan_to_num(self.outputs(observations)), -np.inf)

    def _probabilities(self, decisions: Decisions) -> Array:
        return self.odds(decisions) if self.outputs_are_q_values else softmax(self.q_values(decisions), 1)

    def _state_values(self, decisions: Decisions) -> Array:
        if self.outputs_are_q_values:
            return self.q_values(decisions).max(axis=1)
        values = self.critic_values(decisions.game.observe(decisions.states)[0])
        if values is None:
            raise ValueError(f"{self.name} has no critic, so it has no state values")
        return values.astype(np.float64)

    def remark(self, game: Game) -> str | None:
        remarks = list(self.notes)
        if self.trained_for is None:
            remarks.append("does not record the rules that it was trained for (rules unknown)")
        elif game.play_options != self.trained_for.play_options:
            remarks.append(f"was trained for {self.trained_for}")
        return ". It ".join(remarks) or None


def check_game_and_tiles(name: str, trained_for: Game, game: Game) -> None:
    """Refuse another game than `trained_for`, or other tiles."""
    if game.name != trained_for.name:
        raise ValueError(f"{name} was trained for {trained_for.name} and cannot play {game.name}")
    if game.tiles != trained_for.tiles:
        raise ValueError(f"{name} was trained on other tiles: it is for {trained_for}, not {game}")


Layers = list[tuple[Array, Array]]  # (weight, bias), with weights shaped (outputs, inputs) as in torch

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "ReLU": lambda x: np.maximum(x, 0, out=x),
    "Tanh": lambda x: np.tanh(x, out=x),
    "LeakyReLU": lambda x: np.maximum(x, np.float32(0.01) * x),
    "ELU": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "SiLU": lambda x: x / 2 * (1 + np.tanh(x / 2)),  # x * sigmoid(x), in a form that cannot overflow
}
_BLOCK = 512  # rows; the activations of this many stay in the processor's cache
SYMMETRIC, SYMMETRIC_V1, PLAIN = ENCODERS = "symmetric-v0", "symmetric-v1", "plain"


class Encoder(Protocol):
    """Turns observations into a network's inputs. A game's own encoder also removes its symmetries."""

    num_features: int
    num_outputs: int

    def encode(self, observations: Array) -> tuple[Array, Array]:
        """The network's inputs and, for each row and action, the number of the output that stands for it."""


class PlainEncoder:
    def __init__(self, game: Game) -> None:
        self.num_features, self.num_outputs = game.layout.size, game.num_actions

    def encode(self, observations: Array) -> tuple[Array, Array]:
        return observations, np.tile(np.arange(self.num_outputs), (len(observations), 1))


def make_encoder(name: object, game: Game) -> Encoder:
    known = game_agents(game)
    kinds = {SYMMETRIC: known.encoder, SYMMETRIC_V1: known.second_encoder or known.encoder, PLAIN: PlainEncoder}
    return kinds[check_choice("encoder", name, ENCODERS)](game)


def encoder_for(encoded: object) -> str:
    """The encoder that the argument `encoded` stands for."""
    if isinstance(encoded, str):
        return check_choice("encoded", encoded, ENCODERS)
    return SYMMETRIC if check_bool("encoded", encoded) else PLAIN


class Network(TrainedAgent):
    """A stack of linear layers for the actor, and perhaps one for the critic.

    `game` is the rule set that its encoder is made for. It differs from `trained_for` if the network went on to
    learn other rules, or if its rules are unknown. With `outputs_are_q_values`, the actor is a Q-network.
    """

    name = "network"

    def __init__(self, game: Game, encoder: str, activation: str, actor: Layers, critic: Layers) -> None:
        super().__init__(0)
        self.game = self.trained_for = game
        self.encoder_name, self.encoder = encoder, make_encoder(encoder, game)
        self.activation = check_choice("activation", activation, ACTIVATIONS)
        self.actor, self.critic = actor, critic
        self.record: dict[str, Any] = {}  # how it was made: seed, steps, command, library versions
        check_layers("actor", self.actor, self.encoder.num_features, self.encoder.num_outputs)
        if self.critic:
            check_layers("critic", self.critic, self.encoder.num_features, 1)

    def check_rules(self, game: Game) -> None:
        tiles_unknown = self.trained_for is None and self.encoder_name == PLAIN
        if not tiles_unknown or game.name != self.game.name:
            check_game_and_tiles(self.name, self.game, game)
        elif (game.layout.size, game.num_actions) != (self.game.layout.size, self.game.num_actions):
            raise ValueError(f"{self.name} was trained on other tiles: its spaces are not those of {game}")

    def outputs(self, observations: Array) -> Array:
        if len(observations) > _BLOCK:
            blocks = (observations[start : start + _BLOCK] for start in range(0, len(observations), _BLOCK))
            return np.concatenate([self.outputs(block) for block in blocks])
        features, order = self.encoder.encode(observations)
        return np.take_along_axis(forward(self.actor, self.activation, features), order, axis=1)

    def critic_values(self, observations: Array) -> Array | None:
        features = self.encoder.encode(observations)[0]
        return forward(self.critic, self.activation, features)[:, 0] if self.critic else None

    def weights(self) -> bytes:
        return layers_as_bytes(self.actor + self.critic)


def layers_as_bytes(layers: Layers) -> bytes:
    """Each weight and then its bias, as little-endian float32."""
    return b"".join(array.astype("<f4").tobytes() for layer in layers for array in layer)


def check_layers(name: str, layers: Layers, inputs: int, outputs: int) -> None:
    for depth, (weight, bias) in enumerate(layers):
        if weight.ndim != 2 or weight.shape[1] != inputs or bias.shape != weight.shape[:1]:
            raise ValueError(f"layer {depth} of the {name} has the shape {weight.shape}, but gets {inputs} inputs")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise ValueError(f"layer {depth} of the {name} holds numbers that are not finite")
        inputs = len(bias)
    if not layers or inputs != outputs:
        raise ValueError(f"the {name} has {inputs} outputs, but this game needs {outputs}")


def forward(layers: Layers, activation: str, values: Array) -> Array:
    for depth, (weight, bias) in enumerate(layers):
        if depth > 0:
            values = ACTIVATIONS[activation](values)
        values = values @ weight.T
        values += bias
    return values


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
        self.trained_for, self.encoder = game, make_encoder(encoder, game)

    def check_rules(self, game: Game) -> None:
        check_game_and_tiles(self.name, self.trained_for, game)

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
    encoder = encoder_for(encoded)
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
