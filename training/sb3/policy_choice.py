"""Which SB3 policy a run trains, given its settings and what the user passed."""

from collections.abc import Mapping
from typing import Any

import torch
from gymnasium.spaces import Discrete
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

from railgym.agents.networks.mlp import PLAIN, SYMMETRIC, Network
from railgym.agents.policies import MaskedDQNPolicy, SymmetricPolicy
from railgym.agents.sb3.weights import policy_arguments
from railgym.envs.core.game import Game
from railgym.utils.validation import brief

ADAM: dict[str, Any] = {"eps": 1e-5, "fused": True}
_UNUSED_METHODS = ("forward", "evaluate_actions", "get_distribution", "predict_values", "_get_action_dist_from_latent")


def choose_policy(
    game: Game, settings: Any, policy: Any, policy_kwargs: dict[str, Any], start: Network | None
) -> tuple[Any, dict[str, Any]]:
    """The policy class and its keywords."""
    if start is not None:
        stored_policy, shape = policy_arguments(start)
        fixed = [name for name in policy_kwargs if name in shape or "extractor" in name or "network" in name]
        overruled = [f"policy_kwargs[{name!r}]" for name in fixed if policy_kwargs[name] != shape.get(name)]
        if policy not in (None, stored_policy):
            overruled.append("policy")
        if overruled:
            raise ValueError(f"start_from decides the network, so leave out {', '.join(overruled)}")
        policy = stored_policy
        policy_kwargs = {name: value for name, value in policy_kwargs.items() if name not in fixed} | shape
    elif policy is None:
        # A features extractor is made for the public observations, so it takes the place of our encoder.
        is_symmetric = settings.symmetry and "features_extractor_class" not in policy_kwargs
        policy = SymmetricPolicy if is_symmetric or "network_class" in policy_kwargs else "MlpPolicy"
        if "network_class" not in policy_kwargs:
            policy_kwargs = {"net_arch": list(settings.layers), "activation_fn": torch.nn.ReLU} | policy_kwargs
    ours = _our_adam(policy_kwargs)
    if isinstance(policy, type) and issubclass(policy, SymmetricPolicy):
        ours |= {"game": game.name, "options": game.options, "trained_options": game.options}
        ours |= {} if start else _other_encoder(settings)
    if isinstance(policy, type) and issubclass(policy, MaskableActorCriticPolicy):
        overridden = [name for name in _UNUSED_METHODS if getattr(policy, name) is not getattr(SymmetricPolicy, name)]
        if overridden:
            raise ValueError(
                f"ppo trains a policy's modules, and would not call its {', '.join(overridden)}; "
                "train this policy with MaskablePPO and SelfPlayCallback"
            )
    return policy, _add_defaults(game, policy, ours, policy_kwargs)


def choose_q_policy(
    game: Game, settings: Any, policy: Any, policy_kwargs: dict[str, Any]
) -> tuple[type[MaskedDQNPolicy], dict[str, Any]]:
    """The same for DQN. Its policy always masks, so "MlpPolicy" only turns the symmetry encoder off."""
    is_subclass = isinstance(policy, type) and issubclass(policy, MaskedDQNPolicy)
    if not is_subclass and policy not in (None, "MlpPolicy"):
        raise ValueError(f"the policy of dqn must be 'MlpPolicy' or a subclass of MaskedDQNPolicy, not {brief(policy)}")
    is_symmetric = settings.symmetry and policy != "MlpPolicy" and "features_extractor_class" not in policy_kwargs
    ours = _our_adam(policy_kwargs) | {"game": game.name, "options": game.options, "symmetry": is_symmetric}
    ours |= _other_encoder(settings)
    if not policy_kwargs.keys() & {"net_arch", "network_class"}:
        ours["net_arch"] = list(settings.layers)
    policy = policy if is_subclass else MaskedDQNPolicy
    return policy, _add_defaults(game, policy, ours, policy_kwargs)


def check_network(policy: Any, settings: Mapping[str, Any]) -> None:
    """Refuse those of the user's `settings` that the policy was not built with."""
    encoder, layers = getattr(policy, "encoder_name", PLAIN), policy.net_arch
    layers = layers.get("pi", []) if isinstance(layers, dict) else layers
    for name, built in {"layers": list(layers), "symmetry": encoder != PLAIN, "encoder": encoder}.items():
        if settings.get(name, built) != built:
            raise ValueError(
                f"the setting {name} is {settings[name]}, but start_from, policy or policy_kwargs make it {built}; "
                "leave one of them out"
            )


def _other_encoder(settings: Any) -> dict[str, Any]:
    return {} if settings.encoder == SYMMETRIC else {"encoder": settings.encoder}


def _our_adam(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Unless the user chose another optimiser."""
    return {} if "optimizer_class" in policy_kwargs else {"optimizer_kwargs": ADAM}


def _add_defaults(game: Game, policy: Any, ours: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The user's keywords, with ours wherever neither they nor the user's class decide."""
    if given.get("network_class") and given.keys() & {"net_arch", "activation_fn"}:
        raise ValueError("network_class decides the layers, so leave out net_arch and activation_fn")
    if not isinstance(policy, type) or policy in (SymmetricPolicy, MaskedDQNPolicy):
        return ours | given
    # Only a trial shows which keywords a subclass passes on by itself. Python's error names them.
    try:
        policy(game.observation_box(), Discrete(game.num_actions), lambda _: 0.0, **ours | given)
    except (TypeError, KeyError) as error:  # it is a KeyError while another error is being handled
        refused = str(error).replace("'fused'", "'optimizer_kwargs'").replace("'eps'", "'optimizer_kwargs'")
        kept = {name: value for name, value in ours.items() if f"'{name}'" not in refused}
        if kept.keys() != ours.keys():
            return _add_defaults(game, policy, kept, given)
    return ours | given
