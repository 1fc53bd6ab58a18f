"""The SB3 policies that railgym trains. A `model.zip` names them by this path, so they must never move."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor, create_mlp
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from railgym.agents.networks.encoders import Encoder
from railgym.agents.networks.mlp import PLAIN, SYMMETRIC, make_encoder
from railgym.envs.choo_choo import rules as choo_choo
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.core.game import Game
from railgym.envs.core.state import LIVE
from railgym.envs.registry import load_game
from railgym.envs.wagon_dice import rules as wagon_dice
from railgym.envs.wagon_dice.game import WagonDice
from railgym.utils.arrays import Array
from railgym.utils.validation import brief

_MASKED = -1e8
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

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        encoded, order = _encode(self.encoder, self.size, features)
        return self.head(self._actor(encoded)).gather(1, order), self._critic(encoded)

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        encoded, order = _encode(self.encoder, self.size, features)
        return self.head(self._actor(encoded)).gather(1, order)

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return self._critic(_encode(self.encoder, self.size, features)[0])


def _encode(encoder: Encoder, size: int, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    if observations.ndim != 2 or observations.shape[1] != size:
        raise ValueError(f"observations must have the shape (n, {size}), not {tuple(observations.shape)}")
    if not observations.sum().isfinite():
        raise ValueError("observations must be finite, but hold a NaN or an infinity")
    features, order = encoder.encode(np.ascontiguousarray(observations.detach().cpu().numpy(), np.float32))
    return torch.from_numpy(features).to(observations.device), torch.from_numpy(order).to(observations.device)


def _check_network_class(network_class: Any, network_kwargs: Any, policy_kwargs: Mapping[str, Any]) -> None:
    if network_class is None:
        if network_kwargs:
            raise ValueError("network_kwargs needs a network_class")
    elif isinstance(network_class, nn.Module) or not callable(network_class):
        raise ValueError(f"network_class must be a class of torch modules, not {brief(network_class)}")
    elif policy_kwargs.get("net_arch") or policy_kwargs.get("activation_fn", nn.ReLU) is not nn.ReLU:
        warnings.warn("net_arch and activation_fn have no effect beside network_class", stacklevel=3)


def _make_network(network_class: Any, network_kwargs: Mapping[str, Any], num_features: int) -> nn.Module:
    try:
        network = network_class(num_features, **network_kwargs)
    except TypeError as error:
        raise ValueError(f"network_class(num_features, **network_kwargs) failed: {error}") from error
    if not isinstance(network, nn.Module):
        raise ValueError(f"network_class must make a torch.nn.Module, not {brief(network)}")
    return network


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
        _check_network_class(network_class, network_kwargs, kwargs)
        if network_class is not None:
            kwargs["net_arch"] = []
            kwargs.setdefault("ortho_init", False)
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
        own = None
        if self.network_class is not None:
            own = functools.partial(_make_network, self.network_class, self.network_kwargs, encoder.num_features)
        self.mlp_extractor = _SymmetricBody(encoder, self.game.layout.size, self.net_arch, self.activation_fn, own)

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


def _choo_choo_masks(game: Game, observations: Array) -> Array:
    """The movers' action masks, read from their observations."""
    seen = {name: observations[:, where] for name, where in game.layout.slices.items()}
    tickets = seen["carrying"][:, : choo_choo.STATIONS] > 0
    opens_turn = ~tickets.any(axis=1, keepdims=True)
    die_decides = (seen["mode"][:, [choo_choo.DIE]] > 0) | (seen["idle"] >= 1)
    flips = (seen["mode"][:, [choo_choo.SWITCHER]] > 0) & ~die_decides
    wishes = (seen["mode"][:, [choo_choo.WISHES]] > 0) & (seen["heights"] > 0)
    openings = np.hstack([die_decides, flips.repeat(choo_choo.HOLES, axis=1), wishes])
    return np.hstack([openings & opens_turn, tickets[:, 1:]])


def _wagon_dice_masks(game: Game, observations: Array) -> Array:
    """The movers' action masks. The engine works them out from the parts of a position that they depend on."""
    seen = {name: observations[:, where] for name, where in game.layout.slices.items()}
    states = game.initial_state.repeat(len(observations))
    is_left = seen["pool"] > 0
    states["won"][:, : len(game.tiles)] = is_left.argsort(axis=1, kind="stable")  # the tiles that are gone come first
    states["num_won"], states["owner"] = (~is_left).sum(axis=1), 0
    states["dice"] = seen["dice"].reshape(-1, wagon_dice.DICE, wagon_dice.FACES).argmax(axis=2)
    states["rolls"] = seen["rolls"].argmax(axis=1)
    for state in states.reshape(-1, 1):
        game.engine.complete_state(game.params, state)
    states["status"] = LIVE  # with all those tiles in one train, the game may have seemed decided
    return game.observe(states)[1]


_MASK_READERS: dict[type[Game], Callable[[Game, Array], Array]] = {
    ChooChoo: _choo_choo_masks,
    WagonDice: _wagon_dice_masks,
}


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


class _MaskedQNetwork(BasePolicy):
    """`head(body(features))` is in the encoder's terms. The other methods take the public observations."""

    def __init__(self, policy: "MaskedDQNPolicy") -> None:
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
            layers.append(_make_network(policy.network_class, policy.network_kwargs, width))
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
            if type(self.game) not in _MASK_READERS:
                raise ValueError(
                    f"the observations of {self.game.name} do not show the legal actions; pass action_masks"
                )
            action_masks = _MASK_READERS[type(self.game)](self.game, observations.detach().cpu().numpy())
        masks = torch.as_tensor(np.array(action_masks, np.bool_), device=q_values.device)
        if masks.numel() != q_values.numel():
            raise ValueError(f"action_masks must have the shape {tuple(q_values.shape)}, not {tuple(masks.shape)}")
        return torch.where(masks.reshape(q_values.shape), q_values, _MASKED)

    def _predict(self, observation: Any, deterministic: bool = True) -> torch.Tensor:
        return self(observation).argmax(dim=1)


class MaskedDQNPolicy(DQNPolicy):
    """A DQN policy that plays only legal actions and knows a game's symmetries. Its Q-network has a dueling head.

    It takes the public observations, not normalised, and reads the legal actions from them. So SB3's `DQN.predict`,
    which passes no masks, plays legally wherever it does not explore.

    Args:
        *args: As for SB3's `DQNPolicy`.
        game: The game's name.
        options: Its rule options.
        symmetry: Whether the network sees each position in a canonical form. A features extractor needs False.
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
        network_class: Callable[..., nn.Module] | None = None,
        network_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if symmetry and kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
            raise ValueError("a features extractor reads the game's own observations, so it needs symmetry=False")
        _check_network_class(network_class, network_kwargs, kwargs)
        self.network_class, self.network_kwargs = network_class, network_kwargs or {}
        self.game = self.trained_for = load_game(game, **(options or {}))
        self.encoder_name = SYMMETRIC if symmetry else PLAIN
        kwargs.setdefault("net_arch", [128, 128] if network_class is None else [])
        if not isinstance(kwargs["net_arch"], list | tuple):
            raise ValueError(f"net_arch must be a list of the Q-network's layers, not {brief(kwargs['net_arch'])}")
        super().__init__(*args, **kwargs)
        if self.observation_space.shape != (self.game.layout.size,):
            raise ValueError(f"the environment's observations are not those of {self.game}")

    def make_q_net(self) -> Any:
        return _MaskedQNetwork(self).to(self.device)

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
        rules = {"game": self.game.name, "options": self.game.options, "symmetry": self.encoder_name == SYMMETRIC}
        network = {"network_class": self.network_class, "network_kwargs": self.network_kwargs}
        return super()._get_constructor_parameters() | rules | network
