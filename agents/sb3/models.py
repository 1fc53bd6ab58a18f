"""Stable-Baselines3 models in and out. Torch is imported only when one is handled."""

import warnings
from typing import Any

import gymnasium

from railgym.agents.base import Agent, check_temperature
from railgym.agents.networks.mlp import PLAIN, Network
from railgym.agents.networks.observations import changing_wrappers, check_fits, doubts, fits, is_closed
from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.sb3.weights import export_weights, load_weights, policy_arguments
from railgym.envs.adapters.single_agent import SingleEnv
from railgym.envs.core.game import Game
from railgym.envs.core.tiles import TileGame
from railgym.envs.registry import GAMES, game_class
from railgym.utils.validation import brief, check_mapping

ALGORITHMS = "PPO, A2C, MaskablePPO, TRPO, DQN, QRDQN or ARS"


def from_sb3(model: Any, game: str | None = None, *, temperature: float | None = None, **options: Any) -> Agent:
    """An agent that plays the best legal action of a model, as it is now.

    It warns if the model seems to have learned from other observations than those that it will get.

    That is so if it has an observation wrapper, other bounds on its observations, or last observations that the game
    cannot give. To apply such a change in play, use `from_policy`. The statistics of `VecNormalize` are copied from the
    model's environment. RecurrentPPO and stacked frames are refused, because an agent sees only the present position.

    Args:
        model: A PPO, A2C, MaskablePPO, TRPO, DQN, QRDQN or ARS model. Later training does not change the agent.
        game: The game that the model plays. By default it is taken from the model's environment or its spaces.
        temperature: Above 0, the agent samples from the softmax of the outputs divided by this. 1 suits a policy.
            By default it is the one that railgym recorded in the model, and else 0.
        **options: The rule options that it was trained for, where they are not those of its environment.
    """
    check_playable(model)
    agent = convert(model, known_rules(model, game, options), model.get_vec_normalize_env())
    if temperature is not None:
        agent.temperature = check_temperature(temperature)
    for note in agent.notes:
        warnings.warn(f"the model {note}", stacklevel=2)
    return agent


def check_playable(model: Any) -> None:
    policy: Any = getattr(model, "policy", None)
    if hasattr(policy, "lstm_actor"):
        raise ValueError(
            "a recurrent model such as RecurrentPPO needs a memory of the game, "
            f"but an agent sees only the present position; use {ALGORITHMS}"
        )
    if not any(hasattr(policy, part) for part in ("q_net", "quantile_net", "action_net")):
        raise ValueError(f"from_sb3 takes a {ALGORITHMS} model, not {brief(model)}")
    if not isinstance(policy.action_space, gymnasium.spaces.Discrete):
        raise ValueError(f"the model's actions are {brief(policy.action_space)}, but a game's are Discrete")


def known_rules(model: Any, game: str | None, options: dict[str, Any]) -> Game | None:
    """The rules that the model or the caller states; None if neither does."""
    own = _game_of(model.get_env()) or getattr(model.policy, "trained_for", None)
    kind = None if game is None else game_class(game)
    if isinstance(own, Game) and kind in (None, type(own)):
        return own.with_options(**options)
    if kind is not None:
        return kind(options)
    if not options:
        return None
    similar = fitting_game(model.policy)
    if similar is None:
        raise ValueError(f"name the game that {', '.join(options)} belongs to, as in from_sb3(model, 'wagon_dice')")
    return similar.with_options(**options)


def fitting_game(policy: Any) -> Game | None:
    """A rule set with the policy's spaces. Its options are only a guess, since they hardly change the spaces."""
    tile_games = [kind for kind in GAMES.values() if issubclass(kind, TileGame)]
    candidates = (kind({"components": tiles}) for kind in tile_games for tiles in kind.tile_sets)
    return next((game for game in candidates if fits(policy, game)), None)


def convert(model: Any, rules: Game | None, wrapper: Any) -> TrainedAgent:
    """The agent for a model with these rules and this `VecNormalize`. Either may be None."""
    game = rules or fitting_game(model.policy)
    if game is not None:
        check_fits("the model's", model.policy, game)
    agent = _snapshot(model, game, wrapper)
    agent.trained_for, agent.notes = rules, tuple(doubts(model, game, wrapper))
    agent.temperature = check_temperature(getattr(model, "railgym_temperature", 0.0))
    return agent


def _snapshot(model: Any, game: Game | None, wrapper: Any) -> TrainedAgent:
    policy = model.policy
    if wrapper is not None and wrapper.norm_obs:
        if isinstance(wrapper.obs_rms, dict):
            raise ValueError("the model's observations are a Dict, but a game's are a Box")
        return TorchPolicyAgent(policy, wrapper, "its observations go through VecNormalize")
    if game is None:
        return TorchPolicyAgent(policy, None, "its rules are not known; pass them, as in from_sb3(model, 'wagon_dice')")
    try:
        agent = export_weights(policy, game)
    except ValueError as error:
        return TorchPolicyAgent(policy, None, str(error))
    agent.name = type(model).__name__
    agent.record = {"algorithm": agent.name, "seed": model.seed, "steps": int(model.num_timesteps)}
    return agent


def _game_of(env: Any) -> Game | None:
    """The rules of a VecEnv or a Gymnasium environment, if it is one of ours."""
    if hasattr(env, "get_attr"):
        game = env.get_attr("game", 0)[0] if not is_closed(env) and env.has_attr("game") else None
    else:
        game = getattr(getattr(env, "unwrapped", None), "game", None)
    return game if isinstance(game, Game) else None


def to_sb3(agent: Any, env: Any = None, **arguments: Any) -> Any:
    """A MaskablePPO model with a stored agent's weights, ready to learn on `env`.

    The shipped networks read only the game's own observations, so use `VecNormalize(vec, norm_obs=False)` with them.

    Args:
        agent: A stored network, or the agent `pretrained`.
        env: The environment to learn on. By default it is `make_single` with the agent's rules.
        **arguments: Keywords for MaskablePPO, such as `learning_rate`. `policy_kwargs` may hold whatever leaves
            the network as it is, such as `optimizer_class`.
    """
    from sb3_contrib import MaskablePPO

    if env is not None and not isinstance(getattr(env, "observation_space", None), gymnasium.Space):
        raise ValueError(f"env must come from make_single or make_vec, not {brief(env)}")
    if hasattr(agent, "network_for"):
        rules = _game_of(env)
        if rules is None:
            raise ValueError("pretrained has a network for each task, so to_sb3 needs the env to choose by")
        agent = agent.network_for(rules)
    if not isinstance(agent, Network):
        raise ValueError(f"only a stored network can become an SB3 model, not {brief(agent)}")
    if "policy" in arguments:
        raise ValueError("to_sb3 takes no policy, because the agent's weights decide it")
    if env is None:
        env = SingleEnv(agent.trained_for or agent.game)
        if agent.trained_for is None:
            warnings.warn(f"the agent's rules are unknown, so it learns {agent.game}; pass an env", stacklevel=2)
    check_fits("the environment's", env, agent.game)
    policy, policy_kwargs = policy_arguments(agent)
    rules = _game_of(env)
    if agent.encoder_name != PLAIN and rules is not None and rules.play_options != agent.game.play_options:
        policy_kwargs["trained_options"] = rules.options
    arguments["policy_kwargs"] = _merge_policy_kwargs(policy_kwargs, arguments.get("policy_kwargs"))
    arguments.setdefault("device", "cpu")
    try:
        model = MaskablePPO(policy, env, **arguments)
    except TypeError as error:
        raise ValueError(f"MaskablePPO cannot be made with these arguments: {error}") from error
    _check_observations(agent, model)
    load_weights(agent, model.policy)
    vars(model)["railgym_temperature"] = agent.temperature
    return model


def _merge_policy_kwargs(needed: dict[str, Any], given: Any) -> dict[str, Any]:
    from stable_baselines3.common.torch_layers import FlattenExtractor

    if given is None:
        return needed
    given = dict(check_mapping("policy_kwargs", given, (), given if isinstance(given, dict) else ()))
    if isinstance(given.get("net_arch"), list):
        given["net_arch"] = dict.fromkeys(("pi", "vf"), given["net_arch"])
    for key, value in (needed | {"features_extractor_class": FlattenExtractor}).items():
        if given.get(key, value) != value:
            raise ValueError(f"policy_kwargs cannot change {key}: the agent's weights need {brief(value)}")
    return given | needed


def _check_observations(agent: Network, model: Any) -> None:
    """The weights were trained on the game's own observations, and our encoders can read no others."""
    changes = changing_wrappers(model.get_env())
    wrapper = model.get_vec_normalize_env()
    if wrapper is not None and wrapper.norm_obs:
        if agent.encoder_name != PLAIN:
            raise ValueError(f"{agent.name} cannot read normalised observations; use VecNormalize(env, norm_obs=False)")
        changes.append("VecNormalize")
    if model.observation_space != agent.game.observation_box():
        changes.append("another observation space")
    if changes:
        warnings.warn(f"{agent.name} learned from raw observations, but env has {', '.join(changes)}", stacklevel=3)
