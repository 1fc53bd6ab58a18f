"""Which SB3 policy a run trains, given its settings and what the user passed."""

import warnings
from typing import Any

import torch
from gymnasium.spaces import Discrete
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

from railgym.agents.networks.mlp import SYMMETRIC, Network
from railgym.agents.policies import MaskedDQNPolicy, SymmetricPolicy
from railgym.agents.sb3.weights import policy_arguments
from railgym.envs.core.game import Game
from railgym.utils.validation import brief

ADAM: dict[str, Any] = {"eps": 1e-5, "fused": True}
_UNUSED_METHODS = ("forward", "evaluate_actions", "get_distribution", "predict_values", "_get_action_dist_from_latent")


def choose_policy(
    game: Game, settings: Any, policy: Any, policy_kwargs: dict[str, Any], start: Network | None
) -> tuple[Any, dict[str, Any]]:
    """The policy class and its keywords. Warns of whatever is overruled."""
    overruled = []
    if start is not None or policy is not None or policy_kwargs.keys() & {"net_arch", "network_class"}:
        shaping = ("layers",) if start is None and policy is None else ("layers", "symmetry", "encoder")
        overruled = [
            f"the setting {name}" for name in shaping if getattr(settings, name) != getattr(type(settings)(), name)
        ]
    if start is not None:
        stored_policy, shape = policy_arguments(start)
        fixed = [name for name in policy_kwargs if name in shape or "extractor" in name or "network" in name]
        overruled += [f"policy_kwargs[{name!r}]" for name in fixed if policy_kwargs[name] != shape.get(name)]
        if policy not in (None, stored_policy):
            overruled.append("policy")
        policy = stored_policy
        policy_kwargs = {name: value for name, value in policy_kwargs.items() if name not in fixed} | shape
    elif policy is None:
        # A features extractor is made for the public observations, so it takes the place of our encoder.
        is_symmetric = settings.symmetry and "features_extractor_class" not in policy_kwargs
        policy = SymmetricPolicy if is_symmetric or "network_class" in policy_kwargs else "MlpPolicy"
        if "network_class" not in policy_kwargs:
            policy_kwargs = {"net_arch": list(settings.layers), "activation_fn": torch.nn.ReLU} | policy_kwargs
    if overruled:
        cause = "policy and policy_kwargs decide" if start is None else "start_from decides"
        warnings.warn(f"{cause} the network, so this has no effect: {', '.join(overruled)}", stacklevel=1)
    ours = _our_adam(policy_kwargs)
    if isinstance(policy, type) and issubclass(policy, SymmetricPolicy):
        ours |= {"game": game.name, "options": game.options, "trained_options": game.options}
        ours |= {} if start else _other_encoder(settings)
    if isinstance(policy, type) and issubclass(policy, MaskableActorCriticPolicy):
        own = [name for name in _UNUSED_METHODS if getattr(policy, name) is not getattr(SymmetricPolicy, name)]
        if own:
            warnings.warn(f"ppo trains a policy's modules, and does not call its own {', '.join(own)}", stacklevel=1)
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
    keywords = _add_defaults(game, policy, ours, policy_kwargs)
    uses_layers = "net_arch" in ours and "net_arch" in keywords
    if not uses_layers and settings.layers != type(settings)().layers:
        warnings.warn(
            "policy and policy_kwargs decide the network, so this has no effect: the setting layers", stacklevel=1
        )
    return policy, keywords


def _other_encoder(settings: Any) -> dict[str, Any]:
    return {} if settings.encoder == SYMMETRIC else {"encoder": settings.encoder}


def _our_adam(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Unless the user chose another optimiser."""
    return {} if "optimizer_class" in policy_kwargs else {"optimizer_kwargs": ADAM}


def _add_defaults(game: Game, policy: Any, ours: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The user's keywords, with ours wherever neither they nor the user's class decide."""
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
