"""The SB3 model of a learner: which policy it gets, and how it is saved."""

import copy
from collections.abc import Mapping
from typing import Any

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DQN
from torch import nn

from railgym.agents.networks import PLAIN, Network
from railgym.agents.policies import MaskedDQNPolicy, SymmetricPolicy, policy_arguments
from railgym.envs.core.game import Game
from railgym.utils.validation import brief

_UNUSED_METHODS = ("forward", "evaluate_actions", "get_distribution", "predict_values", "_get_action_dist_from_latent")


def choose_policy(
    game: Game, settings: Any, policy: Any, given: dict[str, Any], start: Network | None
) -> tuple[Any, dict[str, Any]]:
    """The policy class and its keywords, of which the user has `given` some."""
    if start is not None:
        stored_policy, keywords = policy_arguments(start, game, given)
        if policy not in (None, stored_policy):
            raise ValueError("start_from decides the network, so leave out policy")
        return stored_policy, keywords
    if policy is None:
        # A features extractor is made for the public observations, so it takes the place of our encoder.
        is_symmetric = settings.symmetry and "features_extractor_class" not in given
        policy = SymmetricPolicy if is_symmetric or "network_class" in given else "MlpPolicy"
        given = _layers(settings, given) | given
    if isinstance(policy, type) and issubclass(policy, MaskableActorCriticPolicy):
        for name in _UNUSED_METHODS:
            if getattr(policy, name) is not getattr(SymmetricPolicy, name):
                advice = "train this policy with MaskablePPO and SelfPlayCallback"
                raise ValueError(f"ppo trains a policy's modules, and would not call its {name}; {advice}")
        if issubclass(policy, SymmetricPolicy):
            return policy, _our_keywords(game, policy, {"encoder": settings.encoder}) | given
    return policy, given


def choose_q_policy(game: Game, settings: Any, policy: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The same for DQN. Its policy always masks, so "MlpPolicy" only turns the symmetry encoder off."""
    symmetry = settings.symmetry and policy != "MlpPolicy" and "features_extractor_class" not in given
    policy = MaskedDQNPolicy if policy in (None, "MlpPolicy") else policy
    if not (isinstance(policy, type) and issubclass(policy, MaskedDQNPolicy)):
        raise ValueError(f"the policy of dqn must be 'MlpPolicy' or a subclass of MaskedDQNPolicy, not {brief(policy)}")
    network = _layers(settings, given) | {"symmetry": symmetry, "encoder": settings.encoder}
    return policy, _our_keywords(game, policy, network) | given


def check_network(policy: Any, settings: Mapping[str, Any]) -> None:
    """Refuse those of the user's `settings` that the policy was not built with."""
    encoder, layers = getattr(policy, "encoder_name", PLAIN), policy.net_arch
    layers = layers.get("pi", []) if isinstance(layers, dict) else layers
    for name, built in {"layers": list(layers), "symmetry": encoder != PLAIN, "encoder": encoder}.items():
        if settings.get(name, built) != built:
            cause = f"the setting {name} is {settings[name]}, but start_from, policy or policy_kwargs make it {built}"
            raise ValueError(f"{cause}; leave one of them out")


def is_users_class(policy: Any) -> bool:
    """Whether the user wrote its constructor, which then decides the network and the optimiser."""
    constructors = [kind.__init__ for kind in (SymmetricPolicy, MaskedDQNPolicy, MaskableActorCriticPolicy)]
    return isinstance(policy, type) and policy.__init__ not in constructors  # type: ignore[misc]


def _layers(settings: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {} if "network_class" in given else {"net_arch": list(settings.layers), "activation_fn": nn.ReLU}


def _our_keywords(game: Game, policy: Any, network: dict[str, Any]) -> dict[str, Any]:
    return {"game": game.name, "options": game.options} | ({} if is_users_class(policy) else network)


class LearnersModel:
    """For an SB3 model whose games are played by its learner. Its own environment has only random opponents."""

    when_saved: dict[str, Any]  # the attributes that a zip gets in place of those of the training
    railgym_temperature = 0.0  # with which its agent plays. A zip keeps it

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """A callback's zip is like the run's own."""
        saved = copy.copy(self)
        vars(saved).update(vars(saved).pop("when_saved", {}))
        exclude = [*(exclude or ()), "lr_schedule", "_last_obs", "_last_episode_starts"]
        super(LearnersModel, saved).save(path, exclude, include)  # type: ignore[misc]


class SelfPlayPPO(LearnersModel, MaskablePPO):
    """MaskablePPO, for a learner that plays the games itself."""


class SelfPlayDQN(LearnersModel, DQN):
    """SB3's DQN, for a learner that plays the games itself."""

    def predict(self, *arguments: Any, **keywords: Any) -> Any:
        """The best legal action. SB3's own method would explore among the illegal actions too."""
        return self.policy.predict(*arguments, **keywords)
