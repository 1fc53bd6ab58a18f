"""Copying weights between SB3 policies and our arrays. Torch is imported only when that is done."""

from typing import Any

from railgym.agents.networks.mlp import PLAIN, Network
from railgym.agents.networks.modules import linear_layers, shared_activation
from railgym.envs.core.game import Game


def export_weights(policy: Any, game: Game) -> Network:
    """A copy of an SB3 policy as arrays. Raises a ValueError that names any part that cannot be copied."""
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.torch_layers import FlattenExtractor
    from stable_baselines3.dqn.policies import DQNPolicy

    from railgym.agents.policies import MaskedDQNPolicy, SymmetricPolicy

    is_ours = type(policy) in (SymmetricPolicy, MaskedDQNPolicy)
    if not is_ours and type(policy) not in (MaskableActorCriticPolicy, ActorCriticPolicy, DQNPolicy):
        raise ValueError(f"its policy is of the class {type(policy).__name__}")
    if policy.features_extractor_class is not FlattenExtractor:
        raise ValueError(f"it has a features extractor, {policy.features_extractor_class.__name__}")
    if is_ours and policy.network_class is not None:
        raise ValueError(f"it has a network_class, {getattr(policy.network_class, '__name__', 'its own')}")
    is_dqn = isinstance(policy, DQNPolicy)
    actor, critic = (_q_modules(policy.q_net), []) if is_dqn else _modules(policy)
    activation = shared_activation(actor[1::2] + critic[1::2])
    layout, encoder = (policy.game, policy.encoder_name) if is_ours else (game, PLAIN)
    critic_layers = linear_layers(critic) if critic else None
    agent = Network(layout, encoder, activation, linear_layers(actor), critic_layers, outputs_are_q_values=is_dqn)
    agent.trained_for = game
    return agent


def _modules(policy: Any) -> tuple[list[Any], list[Any]]:
    """The actor and the critic, each as linear layers with activations between them."""
    body = policy.mlp_extractor
    return [*body.policy_net, getattr(body, "head", policy.action_net)], [*body.value_net, policy.value_net]


def _q_modules(q_net: Any) -> list[Any]:
    """The same for a Q-network. A dueling head becomes the one linear layer that it amounts to."""
    from torch import nn

    if not hasattr(q_net, "head"):
        return list(q_net.q_net)
    weight, bias = q_net.head.weight_and_bias()
    last = nn.Linear(weight.shape[1], len(bias), device="meta")  # so that it draws no random numbers
    last.weight, last.bias = nn.Parameter(weight.detach()), nn.Parameter(bias.detach())
    return [*q_net.body, last]


def policy_arguments(agent: Network, rules: Game | None, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The policy class and `policy_kwargs` of a model that holds this agent's weights and goes on to learn `rules`."""
    import torch
    from stable_baselines3.common.torch_layers import FlattenExtractor

    from railgym.agents.policies import SymmetricPolicy

    actor = [len(bias) for _, bias in agent.actor[:-1]]
    critic = [len(bias) for _, bias in agent.critic[:-1]] if agent.critic else actor
    needed = {"net_arch": {"pi": actor, "vf": critic}, "activation_fn": getattr(torch.nn, agent.activation)}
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
    import torch

    with torch.no_grad():
        for modules, layers in zip(_modules(policy), (agent.actor, agent.critic)):
            for module, (weight, bias) in zip(modules[::2], layers):
                module.weight.copy_(torch.tensor(weight))
                module.bias.copy_(torch.tensor(bias))
