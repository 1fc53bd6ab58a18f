"""The SB3 policy that railgym trains. A `model.zip` names it by this path, so it must never move."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from torch import nn

from railgym.agents.networks.encoders import Encoder
from railgym.agents.networks.mlp import SYMMETRIC, make_encoder
from railgym.envs.registry import load_game
from railgym.utils.validation import brief

_SB3_NETWORK = ("latent_dim_pi", "latent_dim_vf", "forward_actor", "forward_critic")


class _SymmetricBody(MlpExtractor):
    """Shows the networks a canonical form of each position, and maps their answer back to the public actions."""

    def __init__(
        self,
        encoder: Encoder,
        size: int,
        net_arch: Any,
        activation: type[nn.Module],
        make_network: Callable[[], Any] | None,
    ) -> None:
        super().__init__(encoder.num_features, net_arch, activation, "cpu")
        self.encoder, self.size = encoder, size
        self.both_nets: Any = None  # a user's network that holds the actor and the critic
        if make_network is not None:
            self._use_own_network(make_network)
        self.head = nn.Linear(self.latent_dim_pi, encoder.num_outputs)

    def _use_own_network(self, make_network: Callable[[], Any]) -> None:
        network = make_network()
        if all(hasattr(network, name) for name in _SB3_NETWORK):
            self.both_nets = network
        else:
            self.policy_net, self.value_net = network, make_network()
        self.eval()  # so that the trial leaves no trace in running statistics
        self.latent_dim_pi = _latent_width(self._actor, self.encoder.num_features)
        self.latent_dim_vf = _latent_width(self._critic, self.encoder.num_features)
        self.train()

    def _actor(self, encoded: torch.Tensor) -> torch.Tensor:
        return self.policy_net(encoded) if self.both_nets is None else self.both_nets.forward_actor(encoded)

    def _critic(self, encoded: torch.Tensor) -> torch.Tensor:
        return self.value_net(encoded) if self.both_nets is None else self.both_nets.forward_critic(encoded)

    def _encode(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if observations.ndim != 2 or observations.shape[1] != self.size:
            raise ValueError(f"observations must have the shape (n, {self.size}), not {tuple(observations.shape)}")
        if not observations.sum().isfinite():
            raise ValueError("observations must be finite, but hold a NaN or an infinity")
        features, order = self.encoder.encode(np.ascontiguousarray(observations.detach().cpu().numpy(), np.float32))
        return torch.from_numpy(features).to(observations.device), torch.from_numpy(order).to(observations.device)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        encoded, order = self._encode(features)
        return self.head(self._actor(encoded)).gather(1, order), self._critic(encoded)

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        encoded, order = self._encode(features)
        return self.head(self._actor(encoded)).gather(1, order)

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return self._critic(self._encode(features)[0])


def _latent_width(network: Callable[[torch.Tensor], Any], num_features: int) -> int:
    rows = 3
    wanted = f"network_class must map features of the shape (n, {num_features}) to a tensor of the shape (n, width)"
    try:
        with torch.no_grad():
            latent = network(torch.zeros(rows, num_features))
    except Exception as error:
        raise ValueError(f"{wanted}: {error}") from error
    if not isinstance(latent, torch.Tensor):
        raise ValueError(f"{wanted}, but it returns a {type(latent).__name__}")
    if latent.ndim != 2 or len(latent) != rows:
        raise ValueError(f"{wanted}, but for n = {rows} it returns {tuple(latent.shape)}")
    return latent.shape[1]


class SymmetricPolicy(MaskableActorCriticPolicy):
    """A MaskablePPO policy that knows a game's symmetries. It takes the public observations, not normalised.

    Use it with `policy_kwargs={"game": "wagon_dice", "options": {...}}`. The options shape its inputs, so they
    stay as they are when it goes on to learn other rules; `trained_options` then records those.

    `network_class(num_features, **network_kwargs)` replaces the layers of `net_arch` by a user's module from features
    to a latent vector. The actor and the critic get one each. A module with SB3's `latent_dim_pi`, `latent_dim_vf`,
    `forward_actor` and `forward_critic` is made once, for both. It keeps its initial weights unless `ortho_init=True`.
    """

    encoder_name = SYMMETRIC

    def __init__(
        self,
        *args: Any,
        game: str,
        options: Mapping[str, Any] | None = None,
        trained_options: Mapping[str, Any] | None = None,
        network_class: Callable[..., nn.Module] | None = None,
        network_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        extractor = kwargs.get("features_extractor_class", FlattenExtractor)
        if extractor is not FlattenExtractor or kwargs.get("features_extractor_kwargs"):
            raise ValueError(
                "SymmetricPolicy takes no features extractor, because its encoder reads the game's own observations; "
                "put your network behind the encoder with network_class, or use 'MlpPolicy'"
            )
        if network_class is not None:
            if isinstance(network_class, nn.Module) or not callable(network_class):
                raise ValueError(f"network_class must be a class of torch modules, not {brief(network_class)}")
            if kwargs.get("net_arch") or kwargs.get("activation_fn", nn.ReLU) is not nn.ReLU:
                warnings.warn("net_arch and activation_fn have no effect beside network_class", stacklevel=2)
            kwargs["net_arch"] = []
            kwargs.setdefault("ortho_init", False)
        elif network_kwargs:
            raise ValueError("network_kwargs needs a network_class")
        self.network_class, self.network_kwargs = network_class, network_kwargs or {}
        self.game = load_game(game, **(options or {}))
        self.trained_for = self.game if trained_options is None else load_game(game, **trained_options)
        kwargs.setdefault("net_arch", [128, 128])
        kwargs.setdefault("activation_fn", nn.ReLU)
        super().__init__(*args, **kwargs)
        if self.observation_space.shape != (self.game.layout.size,):
            raise ValueError(f"the environment's observations are not those of {self.game}")

    def _build_mlp_extractor(self) -> None:
        encoder = make_encoder(self.encoder_name, self.game)
        own = None if self.network_class is None else functools.partial(self._make_network, encoder.num_features)
        self.mlp_extractor = _SymmetricBody(encoder, self.game.layout.size, self.net_arch, self.activation_fn, own)

    def _make_network(self, num_features: int) -> nn.Module:
        assert self.network_class is not None
        try:
            network = self.network_class(num_features, **self.network_kwargs)
        except TypeError as error:
            raise ValueError(f"network_class(num_features, **network_kwargs) failed: {error}") from error
        if not isinstance(network, nn.Module):
            raise ValueError(f"network_class must make a torch.nn.Module, not {brief(network)}")
        return network

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()
        if self.ortho_init or self.network_class is not None:
            self.init_weights(self.mlp_extractor.get_submodule("head"), gain=0.01)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        rules = {"game": self.game.name, "options": self.game.options, "trained_options": self.trained_for.options}
        network = {"network_class": self.network_class, "network_kwargs": self.network_kwargs}
        return super()._get_constructor_parameters() | rules | network
