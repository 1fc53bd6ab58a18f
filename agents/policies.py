"""The SB3 policies that railgym trains. A `model.zip` names them by this path, so they must never move."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from railgym.agents.networks.mlp import PLAIN, SYMMETRIC
from railgym.agents.networks.observations import check_fits
from railgym.agents.networks.policy_parts import MaskedQNetwork, SymmetricBody
from railgym.envs.registry import load_game
from railgym.utils.arrays import Array
from railgym.utils.validation import brief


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
            raise ValueError(
                "SymmetricPolicy takes no features extractor, because its encoder reads the game's own observations; "
                "put your network behind the encoder with network_class, or use 'MlpPolicy'"
            )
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
        check_fits("the environment's", self, self.game)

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
        check_fits("the environment's", self, self.game)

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
