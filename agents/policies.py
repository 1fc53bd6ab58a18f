"""The SB3 policy that railgym trains. A `model.zip` names it by this path, so it must never move."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import nn

from railgym.agents.networks.encoders import Encoder
from railgym.agents.networks.mlp import SYMMETRIC, make_encoder
from railgym.envs.registry import load_game


class _SymmetricBody(MlpExtractor):
    """Shows the networks a canonical form of each position, and maps their answer back to the public actions."""

    def __init__(self, encoder: Encoder, size: int, net_arch: Any, activation: type[nn.Module]) -> None:
        super().__init__(encoder.num_features, net_arch, activation, "cpu")
        self.encoder, self.size = encoder, size
        self.head = nn.Linear(self.latent_dim_pi, encoder.num_outputs)

    def _encode(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if observations.ndim != 2 or observations.shape[1] != self.size:
            raise ValueError(f"observations must have the shape (n, {self.size}), not {tuple(observations.shape)}")
        if not observations.sum().isfinite():
            raise ValueError("observations must be finite, but hold a NaN or an infinity")
        features, order = self.encoder.encode(np.ascontiguousarray(observations.detach().cpu().numpy(), np.float32))
        return torch.from_numpy(features).to(observations.device), torch.from_numpy(order).to(observations.device)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        encoded, order = self._encode(features)
        return self.head(self.policy_net(encoded)).gather(1, order), self.value_net(encoded)

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        encoded, order = self._encode(features)
        return self.head(self.policy_net(encoded)).gather(1, order)

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return self.value_net(self._encode(features)[0])


class SymmetricPolicy(MaskableActorCriticPolicy):
    """A MaskablePPO policy that knows a game's symmetries. It takes the public observations, not normalised.

    Use it with `policy_kwargs={"game": "wagon_dice", "options": {...}}`. The options shape its inputs, so they
    stay as they are when it goes on to learn other rules; `trained_options` then records those.
    """

    encoder_name = SYMMETRIC

    def __init__(
        self,
        *args: Any,
        game: str,
        options: Mapping[str, Any] | None = None,
        trained_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.game = load_game(game, **(options or {}))
        self.trained_for = self.game if trained_options is None else load_game(game, **trained_options)
        kwargs.setdefault("net_arch", [128, 128])
        kwargs.setdefault("activation_fn", nn.ReLU)
        super().__init__(*args, **kwargs)
        if self.observation_space.shape != (self.game.layout.size,):
            raise ValueError(f"the environment's observations are not those of {self.game}")

    def _build_mlp_extractor(self) -> None:
        encoder = make_encoder(self.encoder_name, self.game)
        self.mlp_extractor = _SymmetricBody(encoder, self.game.layout.size, self.net_arch, self.activation_fn)

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()
        if self.ortho_init:
            self.init_weights(self.mlp_extractor.get_submodule("head"), gain=0.01)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        rules = {"game": self.game.name, "options": self.game.options, "trained_options": self.trained_for.options}
        return super()._get_constructor_parameters() | rules
