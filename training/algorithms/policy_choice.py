"""Which SB3 policy a run trains, given its settings and what the user passed."""

import warnings
from typing import Any

import torch

from railgym.agents.networks.mlp import Network
from railgym.agents.policies import MaskedDQNPolicy, SymmetricPolicy
from railgym.agents.sb3.weights import policy_arguments
from railgym.envs.core.game import Game
from railgym.utils.validation import brief

ADAM: dict[str, Any] = {"eps": 1e-5, "fused": True}


def choose_policy(
    game: Game, settings: Any, policy: Any, policy_kwargs: dict[str, Any], start: Network | None
) -> tuple[Any, dict[str, Any]]:
    """The policy class and its keywords. Warns of whatever is overruled."""
    overruled = []
    if start is not None or policy is not None or policy_kwargs.keys() & {"net_arch", "network_class"}:
        shaping = ("layers",) if start is None and policy is None else ("layers", "symmetry")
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
    if isinstance(policy, type) and issubclass(policy, SymmetricPolicy):
        policy_kwargs = {"game": game.name, "options": game.options, "trained_options": game.options} | policy_kwargs
    return policy, _with_our_adam(policy_kwargs)


def choose_q_policy(
    game: Game, settings: Any, policy: Any, policy_kwargs: dict[str, Any]
) -> tuple[type[MaskedDQNPolicy], dict[str, Any]]:
    """The same for DQN. Its policy always masks, so "MlpPolicy" only turns the symmetry encoder off."""
    is_subclass = isinstance(policy, type) and issubclass(policy, MaskedDQNPolicy)
    if not is_subclass and policy not in (None, "MlpPolicy"):
        raise ValueError(f"the policy of dqn must be 'MlpPolicy' or a subclass of MaskedDQNPolicy, not {brief(policy)}")
    is_symmetric = settings.symmetry and policy != "MlpPolicy" and "features_extractor_class" not in policy_kwargs
    ours = {"game": game.name, "options": game.options, "symmetry": is_symmetric}
    if not policy_kwargs.keys() & {"net_arch", "network_class"}:
        ours["net_arch"] = list(settings.layers)
    elif settings.layers != type(settings)().layers:
        warnings.warn("policy_kwargs decide the network, so this has no effect: the setting layers", stacklevel=1)
    return policy if is_subclass else MaskedDQNPolicy, _with_our_adam(ours | policy_kwargs)


def _with_our_adam(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Unless the user chose another optimiser."""
    if "optimizer_class" in policy_kwargs:
        return policy_kwargs
    return {"optimizer_kwargs": ADAM} | policy_kwargs
