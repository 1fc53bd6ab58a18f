"""The torch modules inside our SB3 policies."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor, create_mlp
from torch import nn

from railgym.agents.games import game_agents
from railgym.agents.networks.mlp import Encoder, make_encoder
from railgym.utils.arrays import Array

MASKED = -1e8  # the logit or Q-value of an illegal action
_SB3_NETWORK = ("latent_dim_pi", "latent_dim_vf", "forward_actor", "forward_critic")


def _encode(encoder: Encoder, size: int, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        raise ValueError(
            "this policy cannot be traced or exported as a whole, because its encoder is not torch code; "
            "export the network behind the encoder, as docs/frameworks.md shows"
        )
    if observations.ndim != 2 or observations.shape[1] != size:
        raise ValueError(f"observations must have the shape (n, {size}), not {tuple(observations.shape)}")
    if not observations.sum().isfinite():
        raise ValueError("observations must be finite, but hold a NaN or an infinity")
    features, order = encoder.encode(np.ascontiguousarray(observations.detach().cpu().numpy(), np.float32))
    return torch.from_numpy(features).to(observations.device), torch.from_numpy(order).to(observations.device)


def _latent_width(network: Callable[[torch.Tensor], Any], num_features: int) -> int:
    try:
        with torch.no_grad():
            _, width = network(torch.zeros(3, num_features)).shape
    except Exception as error:
        wanted = f"features of the shape (n, {num_features}) to a tensor of the shape (n, width)"
        raise ValueError(f"network_class must map {wanted}: {error}") from error
    return width


def _users_network(policy: Any, num_features: int) -> Any:
    try:
        return policy.network_class(num_features, **policy.network_kwargs)
    except TypeError as error:
        raise ValueError(f"network_class(num_features, **network_kwargs) failed: {error}") from error


class SymmetricBody(MlpExtractor):
    """Shows the networks a canonical form of each position, and maps their answer back to the public actions."""

    def __init__(self, policy: Any) -> None:
        encoder = make_encoder(policy.encoder_name, policy.game)
        super().__init__(encoder.num_features, policy.net_arch, policy.activation_fn, "cpu")
        self.encoder, self.size = encoder, policy.game.layout.size
        self.both_nets: Any = None  # a user's network that holds the actor and the critic
        if policy.network_class is not None:
            network = _users_network(policy, encoder.num_features)
            if all(hasattr(network, name) for name in _SB3_NETWORK):
                self.both_nets = network
            else:
                self.policy_net, self.value_net = network, _users_network(policy, encoder.num_features)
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
            layers.append(_users_network(policy, width))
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
            read_masks: Any = game_agents(self.game).read_masks
            action_masks = read_masks(self.game, observations.detach().cpu().numpy())
        masks = torch.as_tensor(np.array(action_masks, np.bool_), device=q_values.device)
        if masks.numel() != q_values.numel():
            raise ValueError(f"action_masks must have the shape {tuple(q_values.shape)}, not {tuple(masks.shape)}")
        return torch.where(masks.reshape(q_values.shape), q_values, MASKED)

    def _predict(self, observation: Any, deterministic: bool = True) -> torch.Tensor:
        return self(observation).argmax(dim=1)
