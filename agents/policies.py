"""The SB3 policies that railgym trains, and how weights go between a policy and a `Network`.

A `model.zip` names the classes by this path, so they must never move.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor, create_mlp
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from railgym.agents import networks
from railgym.agents.base import game_agents
from railgym.agents.networks import PLAIN, SYMMETRIC, Encoder, Network, make_encoder
from railgym.envs.core.game import Array, Game, load_game
from railgym.utils import brief

MASKED = -1e8  # the logit or Q-value of an illegal action
_SB3_NETWORK = ("latent_dim_pi", "latent_dim_vf", "forward_actor", "forward_critic")


def _encode(encoder: Encoder, size: int, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        raise ValueError("the encoder is not torch code, so export the network behind it, as docs/frameworks.md shows")
    if observations.ndim != 2 or observations.shape[1] != size:
        raise ValueError(f"observations must have the shape (n, {size}), not {tuple(observations.shape)}")
    if not observations.sum().isfinite():
        raise ValueError("observations must be finite, but hold a NaN or an infinity")
    features, order = encoder.encode(np.ascontiguousarray(observations.detach().cpu().numpy(), np.float32))
    return torch.from_numpy(features).to(observations.device), torch.from_numpy(order).to(observations.device)


@torch.no_grad()
def _latent_width(network: Callable[[torch.Tensor], Any], num_features: int) -> int:
    latent = network(torch.zeros(3, num_features))
    if not isinstance(latent, torch.Tensor) or latent.ndim != 2:
        raise ValueError(f"network_class must map the shape (n, {num_features}) to one tensor of the shape (n, width)")
    return latent.shape[1]


class SymmetricBody(MlpExtractor):
    """Shows the networks a canonical form of each position, and maps their answer back to the public actions."""

    def __init__(self, policy: Any) -> None:
        encoder = make_encoder(policy.encoder_name, policy.game)
        super().__init__(encoder.num_features, policy.net_arch, policy.activation_fn, "cpu")
        self.encoder, self.size = encoder, policy.game.layout.size
        self.both_nets: Any = None  # a user's network that holds the actor and the critic
        if policy.network_class is not None:
            network = policy.network_class(encoder.num_features, **policy.network_kwargs)
            if all(hasattr(network, name) for name in _SB3_NETWORK):
                self.both_nets = network
            else:
                self.policy_net = network
                self.value_net = policy.network_class(encoder.num_features, **policy.network_kwargs)
            self.eval()  # so that the trial leaves no trace in running statistics
            self.latent_dim_pi = _latent_width(self._actor, encoder.num_features)
            self.latent_dim_vf = _latent_width(self._critic, encoder.num_features)
            self.train()
        self.head = nn.Linear(self.latent_dim_pi, encoder.num_outputs)

    def _actor(self, encoded: torch.Tensor) -> torch.Tensor:
        return self.policy_net(encoded) if self.both_nets is None else self.both_nets.forward_actor(encoded)

    def _critic(self, encoded: torch.Tensor) -> torch.Tensor:
        return self.value_net(encoded) if self.both_nets is None else self.both_nets.forward_critic(encoded)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        encoded, order = _encode(self.encoder, self.size, features)
        return self.head(self._actor(encoded)).gather(1, order), self._critic(encoded)

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        encoded, order = _encode(self.encoder, self.size, features)
        return self.head(self._actor(encoded)).gather(1, order)

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return self._critic(_encode(self.encoder, self.size, features)[0])


class _DuelingHead(nn.Module):
    """Q = V + A - mean(A). The mean is over all outputs, legal or not, so the head is still one linear layer."""

    def __init__(self, latent_dim: int, num_outputs: int) -> None:
        super().__init__()
        self.value, self.advantage = nn.Linear(latent_dim, 1), nn.Linear(latent_dim, num_outputs)
        with torch.no_grad():
            for parameter in self.advantage.parameters():
                parameter.mul_(0.01)  # real advantages are small, and large first ones would take long to unlearn

    def weight_and_bias(self) -> tuple[torch.Tensor, torch.Tensor]:
        value, advantage = self.value, self.advantage
        weight = value.weight + advantage.weight - advantage.weight.mean(dim=0)
        return weight, value.bias + advantage.bias - advantage.bias.mean()

    def forward(self, latent: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(latent, *self.weight_and_bias())


class MaskedQNetwork(BasePolicy):
    """`head(body(features))` is in the encoder's terms. The other methods take the public observations."""

    def __init__(self, policy: Any) -> None:
        super().__init__(policy.observation_space, policy.action_space)
        self.game, self.encoder = policy.game, make_encoder(policy.encoder_name, policy.game)
        width = self.encoder.num_features
        layers: list[nn.Module] = []
        if policy.features_extractor_class is not FlattenExtractor:
            extractor = policy.make_features_extractor()
            width, layers = extractor.features_dim, [extractor]
        if policy.network_class is None:
            layers += create_mlp(width, 0, policy.net_arch, policy.activation_fn)
        else:
            layers.append(policy.network_class(width, **policy.network_kwargs))
        self.body = nn.Sequential(*layers)
        self.latent_dim = _latent_width(self.body.eval(), self.encoder.num_features)
        self.head = _DuelingHead(self.latent_dim, self.encoder.num_outputs)
        self.train()

    def unmasked(self, observations: torch.Tensor) -> torch.Tensor:
        features, order = _encode(self.encoder, self.game.layout.size, observations)
        return self.head(self.body(features.float())).gather(1, order)

    def forward(self, observations: torch.Tensor, action_masks: Array | None = None) -> torch.Tensor:
        """The Q-values, with a very low number for each illegal action."""
        q_values = self.unmasked(observations)
        if action_masks is None:
            action_masks = game_agents(self.game).read_masks(self.game, observations.detach().cpu().numpy())
        masks = torch.as_tensor(np.array(action_masks, np.bool_), device=q_values.device)
        if masks.numel() != q_values.numel():
            raise ValueError(f"action_masks must have the shape {tuple(q_values.shape)}, not {tuple(masks.shape)}")
        return torch.where(masks.reshape(q_values.shape), q_values, MASKED)

    def _predict(self, observation: Any, deterministic: bool = True) -> torch.Tensor:
        return self(observation).argmax(dim=1)


class SymmetricPolicy(MaskableActorCriticPolicy):
    """A MaskablePPO policy that knows a game's symmetries. It is the policy class inside a run's `model.zip`.

    Use it with `policy_kwargs={"game": "wagon_dice"}`. It takes the game's own observations, not normalised, so it
    refuses a features extractor.

    Args:
        *args: As for `MaskableActorCriticPolicy`.
        game: The game's name.
        options: Its rule options. They shape the inputs, so they stay as they are when it goes on to learn other rules.
        trained_options: Those other rules, for the record.
        encoder: "symmetric-v0", or "symmetric-v1", which adds the gaps between the scores in Choo Choo.
        network_class: Called as `network_class(num_features, **network_kwargs)`, it makes a module from features to a
            latent vector, which replaces the layers of `net_arch`. The actor and the critic get one each. A module with
            SB3's `latent_dim_pi`, `latent_dim_vf`, `forward_actor` and `forward_critic` is made once, for both. It
            keeps its initial weights unless `ortho_init=True`. Such a model is stored only as a zip.
        network_kwargs: Keywords for `network_class`.
        **kwargs: As for `MaskableActorCriticPolicy`.
    """

    def __init__(
        self,
        *args: Any,
        game: str,
        options: Mapping[str, Any] | None = None,
        trained_options: Mapping[str, Any] | None = None,
        encoder: str = SYMMETRIC,
        network_class: Callable[..., nn.Module] | None = None,
        network_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        extractor = kwargs.get("features_extractor_class", FlattenExtractor)
        if extractor is not FlattenExtractor or kwargs.get("features_extractor_kwargs"):
            raise ValueError("SymmetricPolicy takes no features extractor; give it a network_class, or use 'MlpPolicy'")
        if network_kwargs and network_class is None:
            raise ValueError("network_kwargs needs a network_class")
        if network_class is not None:
            kwargs["net_arch"] = []
            kwargs.setdefault("ortho_init", False)
        self.network_class, self.network_kwargs = network_class, network_kwargs or {}
        self.game, self.encoder_name = load_game(game, **(options or {})), encoder
        self.trained_for = self.game if trained_options is None else load_game(game, **trained_options)
        kwargs.setdefault("net_arch", [128, 128])
        kwargs.setdefault("activation_fn", nn.ReLU)
        super().__init__(*args, **kwargs)
        networks.check_fits("the environment's", self, self.game)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = SymmetricBody(self)

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()
        if self.ortho_init or self.network_class is not None:
            self.init_weights(self.mlp_extractor.get_submodule("head"), gain=0.01)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        rules = {"game": self.game.name, "options": self.game.options, "trained_options": self.trained_for.options}
        network = {"network_class": self.network_class, "network_kwargs": self.network_kwargs}
        return super()._get_constructor_parameters() | rules | network | {"encoder": self.encoder_name}


class MaskedDQNPolicy(DQNPolicy):
    """A DQN policy that plays only legal actions and knows a game's symmetries. Its Q-network has a dueling head.

    It takes the public observations, not normalised, and reads the legal actions from them. So SB3's `DQN.predict`,
    which passes no masks, plays legally wherever it does not explore.

    Args:
        *args: As for SB3's `DQNPolicy`.
        game: The game's name.
        options: Its rule options.
        symmetry: Whether the network sees each position in a canonical form. A features extractor needs False.
        encoder: That form's version, "symmetric-v0" or "symmetric-v1".
        network_class: Called as `network_class(num_features, **network_kwargs)`, it makes a module from features to
            a latent vector, which replaces the layers of `net_arch`.
        network_kwargs: Keywords for `network_class`.
        **kwargs: As for SB3's `DQNPolicy`.
    """

    q_net: Any

    def __init__(
        self,
        *args: Any,
        game: str,
        options: Mapping[str, Any] | None = None,
        symmetry: bool = True,
        encoder: str = SYMMETRIC,
        network_class: Callable[..., nn.Module] | None = None,
        network_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if symmetry and kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
            raise ValueError("a features extractor reads the game's own observations, so it needs symmetry=False")
        if network_kwargs and network_class is None:
            raise ValueError("network_kwargs needs a network_class")
        self.network_class, self.network_kwargs = network_class, network_kwargs or {}
        self.game = self.trained_for = load_game(game, **(options or {}))
        self.encoder_name = encoder if symmetry else PLAIN
        kwargs.setdefault("net_arch", [128, 128] if network_class is None else [])
        if not isinstance(kwargs["net_arch"], list | tuple):
            raise ValueError(f"net_arch must be a list of the Q-network's layers, not {brief(kwargs['net_arch'])}")
        super().__init__(*args, **kwargs)
        networks.check_fits("the environment's", self, self.game)

    def make_q_net(self) -> Any:
        return MaskedQNetwork(self).to(self.device)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, Any]:
        """The legal action with the highest Q-value, for one observation or a batch, and `state` as it was given.

        Args:
            observation: As the mover sees it.
            state: Only for SB3's interface.
            episode_start: Only for SB3's interface.
            deterministic: Only for SB3's interface; the policy never explores.
            action_masks: True for each action to choose from. By default these are the legal actions.
        """
        self.set_training_mode(False)
        observations, is_batch = self.obs_to_tensor(observation)
        with torch.no_grad():
            actions = self.q_net(observations, action_masks).argmax(dim=1).cpu().numpy()
        return actions if is_batch else actions.squeeze(axis=0), state

    def _get_constructor_parameters(self) -> dict[str, Any]:
        rules = {"game": self.game.name, "options": self.game.options, "symmetry": self.encoder_name != PLAIN}
        network = {"network_class": self.network_class, "network_kwargs": self.network_kwargs}
        return super()._get_constructor_parameters() | rules | network | {"encoder": self.encoder_name}


def export_weights(policy: Any, game: Game) -> Network:
    """A copy of an SB3 policy as arrays. Raises a ValueError that names any part that cannot be copied."""
    is_ours = type(policy) in (SymmetricPolicy, MaskedDQNPolicy)
    if not is_ours and type(policy) not in (MaskableActorCriticPolicy, ActorCriticPolicy, DQNPolicy):
        raise ValueError(f"its policy is of the class {type(policy).__name__}")
    if policy.features_extractor_class is not FlattenExtractor:
        raise ValueError(f"it has a features extractor, {policy.features_extractor_class.__name__}")
    if is_ours and policy.network_class is not None:
        raise ValueError(f"it has a network_class, {getattr(policy.network_class, '__name__', 'its own')}")
    is_dqn = isinstance(policy, DQNPolicy)
    actor, critic = (_q_modules(policy.q_net), []) if is_dqn else _modules(policy)
    activation = networks.shared_activation(actor[1::2] + critic[1::2])
    layout, encoder = (policy.game, policy.encoder_name) if is_ours else (game, PLAIN)
    agent = Network(
        layout, encoder, activation, networks.linear_layers(actor), [] if is_dqn else networks.linear_layers(critic)
    )
    agent.trained_for, agent.outputs_are_q_values = game, is_dqn
    return agent


def _modules(policy: Any) -> tuple[list[Any], list[Any]]:
    """The actor and the critic, each as linear layers with activations between them."""
    body = policy.mlp_extractor
    return [*body.policy_net, getattr(body, "head", policy.action_net)], [*body.value_net, policy.value_net]


def _q_modules(q_net: Any) -> list[Any]:
    """The same for a Q-network. A dueling head becomes the one linear layer that it amounts to."""
    if not hasattr(q_net, "head"):
        return list(q_net.q_net)
    weight, bias = q_net.head.weight_and_bias()
    last = nn.Linear(weight.shape[1], len(bias), device="meta")  # so that it draws no random numbers
    last.weight, last.bias = nn.Parameter(weight.detach()), nn.Parameter(bias.detach())
    return [*q_net.body, last]


def policy_arguments(agent: Network, rules: Game | None, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The policy class and `policy_kwargs` of a model that holds this agent's weights and goes on to learn `rules`."""
    actor = [len(bias) for _, bias in agent.actor[:-1]]
    critic = [len(bias) for _, bias in agent.critic[:-1]] if agent.critic else actor
    needed = {"net_arch": {"pi": actor, "vf": critic}, "activation_fn": getattr(nn, agent.activation)}
    if agent.encoder_name != PLAIN:
        needed |= {"game": agent.game.name, "options": agent.game.options, "encoder": agent.encoder_name}
        needed["trained_options"] = (rules or agent.game).options
    if isinstance(given.get("net_arch"), list):
        given = given | {"net_arch": dict.fromkeys(("pi", "vf"), given["net_arch"])}
    for name, value in (needed | {"features_extractor_class": FlattenExtractor, "network_class": None}).items():
        if given.get(name, value) != value:
            raise ValueError(f"the agent's weights decide the network, so leave out policy_kwargs[{name!r}]")
    return "MlpPolicy" if agent.encoder_name == PLAIN else SymmetricPolicy, given | needed


def load_weights(agent: Network, policy: Any) -> None:
    """Put an agent's weights into a policy made with its `policy_arguments`."""
    with torch.no_grad():
        for modules, layers in zip(_modules(policy), (agent.actor, agent.critic)):
            for module, (weight, bias) in zip(modules[::2], layers):
                module.weight.copy_(torch.tensor(weight))
                module.bias.copy_(torch.tensor(bias))
