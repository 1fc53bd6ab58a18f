"""Stable-Baselines3 models in and out. Torch is imported only when one is handled."""

import copy
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents.base import Agent
from railgym.agents.networks.mlp import ACTIVATIONS, PLAIN, Layers, Network
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.tiles import TileGame
from railgym.envs.registry import GAMES, load_game
from railgym.utils.arrays import Array
from railgym.utils.validation import brief


class TorchPolicyAgent(Agent):
    """A model whose network we cannot copy into arrays, and so play through a copy of its policy."""

    name = "sb3"

    def __init__(self, policy: Any, normaliser: Any, why_not_storable: str) -> None:
        super().__init__(0)
        self.policy, self.normaliser, self.why_not_storable = (
            copy_policy(policy),
            copy.deepcopy(normaliser),
            why_not_storable,
        )

    def check_rules(self, game: Game) -> None:
        if not _fits(self.policy, game):
            raise ValueError(f"the model's spaces are not those of {game}")

    def decide(self, decisions: Decisions) -> Array:
        import torch

        self.check_rules(decisions.game)
        observations, masks = decisions.game.observe(decisions.states)
        if self.normaliser is not None:
            observations = self.normaliser.normalize_obs(observations)
        self.policy.set_training_mode(False)
        with torch.no_grad():
            tensor = self.policy.obs_to_tensor(observations)[0]
            if hasattr(self.policy, "q_net"):
                outputs = self.policy.q_net(tensor)
            else:
                outputs = self.policy.get_distribution(tensor).distribution.logits
        return np.where(masks, outputs.cpu().numpy(), -np.inf).argmax(axis=1)


def from_sb3(model: Any, game: str | None = None, **options: Any) -> Agent:
    """An agent that plays the best legal action of a PPO, A2C, MaskablePPO or DQN model, as it is now.

    Args:
        model: The SB3 model. Later training does not change the agent.
        game: The game that the model plays. By default it is taken from the model's environment or its spaces.
        **options: The rule options that go with `game`.
    """
    policy = getattr(model, "policy", None)
    if not hasattr(policy, "q_net") and not hasattr(policy, "action_net"):
        raise ValueError(f"from_sb3 takes a PPO, A2C, MaskablePPO or DQN model, not {brief(model)}")
    rules = _rules_of(model) if game is None else load_game(game, **options)
    if rules is not None and not _fits(policy, rules):
        raise ValueError(f"the model's spaces are not those of {rules}")
    normaliser = model.get_vec_normalize_env()
    if normaliser is not None and normaliser.norm_obs:
        return TorchPolicyAgent(policy, normaliser, "its observations go through VecNormalize")
    if rules is None:
        return TorchPolicyAgent(policy, None, "its rules are not known; pass them, as in from_sb3(model, 'wagon_dice')")
    try:
        agent = export_weights(policy, rules)
    except ValueError as error:
        return TorchPolicyAgent(policy, None, str(error))
    agent.name = type(model).__name__
    agent.record = {"algorithm": agent.name, "seed": model.seed, "steps": int(model.num_timesteps)}
    return agent


def copy_policy(policy: Any) -> Any:
    """A copy for playing: without the optimiser, or the last distribution, whose graph torch cannot copy."""
    left_out = [policy.optimizer, getattr(getattr(policy, "action_dist", None), "distribution", None)]
    return copy.deepcopy(policy, dict.fromkeys(map(id, left_out)))


def _fits(policy: Any, game: Game) -> bool:
    same_shape = getattr(policy.observation_space, "shape", None) == (game.layout.size,)
    return same_shape and getattr(policy.action_space, "n", None) == game.num_actions


def _rules_of(model: Any) -> Game | None:
    env = model.get_env()
    if env is not None and env.has_attr("game"):
        return env.get_attr("game", 0)[0]
    if hasattr(model.policy, "game"):
        return model.policy.game
    tile_games = [kind for kind in GAMES.values() if issubclass(kind, TileGame)]
    known = [kind({"components": tiles}) for kind in tile_games for tiles in kind.tile_sets]
    return next((game for game in known if _fits(model.policy, game)), None)


def export_weights(policy: Any, game: Game) -> Network:
    """A copy of an SB3 policy as arrays. Raises a ValueError that names any part that cannot be copied."""
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.torch_layers import FlattenExtractor
    from stable_baselines3.dqn.policies import DQNPolicy

    from railgym.agents.policies import SymmetricPolicy

    if type(policy) not in (SymmetricPolicy, MaskableActorCriticPolicy, ActorCriticPolicy, DQNPolicy):
        raise ValueError(f"its policy is of the class {type(policy).__name__}")
    if policy.features_extractor_class is not FlattenExtractor:
        raise ValueError(f"it has a features extractor, {policy.features_extractor_class.__name__}")
    critic: list[Any]
    if type(policy) is DQNPolicy:
        actor, critic = list(policy.q_net.q_net), []
    else:
        actor, critic = _modules(policy)
    kinds = {repr(module).removesuffix("()") for module in actor[1::2] + critic[1::2]} or {"Tanh"}
    names = {"LeakyReLU(negative_slope=0.01)": "LeakyReLU", "ELU(alpha=1.0)": "ELU"}
    activation = names.get(min(kinds), min(kinds))
    if len(kinds) > 1 or activation not in ACTIVATIONS:
        raise ValueError(f"its activation is {', '.join(sorted(kinds))}, not one of {', '.join(ACTIVATIONS)}")
    if type(policy) is SymmetricPolicy:
        return Network(policy.game, policy.encoder_name, activation, _arrays(actor), _arrays(critic))
    return Network(game, PLAIN, activation, _arrays(actor), _arrays(critic))


def _modules(policy: Any) -> tuple[list[Any], list[Any]]:
    """The actor and the critic, each as linear layers with activations between them."""
    body = policy.mlp_extractor
    return [*body.policy_net, getattr(body, "head", policy.action_net)], [*body.value_net, policy.value_net]


def _arrays(modules: list[Any]) -> Layers:
    if any(type(module).__name__ != "Linear" or module.bias is None for module in modules[::2]):
        raise ValueError("its network is not a plain stack of linear layers")
    return [(m.weight.detach().cpu().numpy().copy(), m.bias.detach().cpu().numpy().copy()) for m in modules[::2]]


def policy_arguments(agent: Network) -> tuple[Any, dict[str, Any]]:
    """The policy class and `policy_kwargs` of a model that can hold this agent's weights."""
    import torch

    from railgym.agents.policies import SymmetricPolicy

    actor = [len(bias) for _, bias in agent.actor[:-1]]
    critic = [len(bias) for _, bias in agent.critic[:-1]] if agent.critic else actor
    arguments = {"net_arch": {"pi": actor, "vf": critic}, "activation_fn": getattr(torch.nn, agent.activation)}
    if agent.encoder_name == PLAIN:
        return "MlpPolicy", arguments
    return SymmetricPolicy, arguments | {"game": agent.game.name, "options": agent.game.options}


def load_weights(agent: Network, policy: Any) -> None:
    """Put an agent's weights into a policy made with its `policy_arguments`."""
    import torch

    with torch.no_grad():
        for modules, layers in zip(_modules(policy), (agent.actor, agent.critic)):
            for module, (weight, bias) in zip(modules[::2], layers):
                module.weight.copy_(torch.tensor(weight))
                module.bias.copy_(torch.tensor(bias))


def to_sb3(agent: Any, env: Any = None, **arguments: Any) -> Any:
    """A MaskablePPO model with a stored agent's weights, ready to learn on `env`.

    Args:
        agent: A stored network, or the agent `pretrained`.
        env: The environment to learn on. By default it is `make_single` with the agent's rules.
        **arguments: Keywords for MaskablePPO, such as `learning_rate`.
    """
    from sb3_contrib import MaskablePPO

    from railgym.envs.adapters.single_agent import SingleEnv

    if hasattr(agent, "network_for"):
        if env is None:
            raise ValueError("pretrained has a network for each task, so to_sb3 needs the env to choose by")
        agent = agent.network_for(env.get_attr("game", 0)[0] if hasattr(env, "num_envs") else env.unwrapped.game)
    if not isinstance(agent, Network):
        raise ValueError(f"only a stored network can become an SB3 model, not {brief(agent)}")
    policy, policy_kwargs = policy_arguments(agent)
    env = SingleEnv(agent.game) if env is None else env
    if not _fits(env, agent.game):
        raise ValueError(f"the environment's spaces are not those of {agent.game}")
    arguments.setdefault("device", "cpu")
    model = MaskablePPO(policy, env, policy_kwargs=policy_kwargs, **arguments)
    load_weights(agent, model.policy)
    return model


def open_zip(path: Path) -> Agent:
    """This unpickles, so it is for trusted files only."""
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import DQN, PPO

    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        module = data["policy_class"]["__module__"]
        masked = "maskable" in module or "railgym" in module or "Maskable" in str(data.get("rollout_buffer_class"))
        model = (MaskablePPO if masked else DQN if "exploration_rate" in data else PPO).load(path, device="cpu")
    except Exception as error:
        raise ValueError(f"{path} is not a PPO, MaskablePPO or DQN zip: {brief(str(error))}") from error
    agent = from_sb3(model)
    agent.name = str(path)
    return agent
