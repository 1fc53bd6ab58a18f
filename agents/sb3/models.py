"""Stable-Baselines3 models in and out. Torch is imported only when one is handled."""

from typing import Any

from gymnasium.spaces import Box, Discrete, Space

from railgym.agents.base import Agent, check_temperature
from railgym.agents.networks.mlp import Network
from railgym.agents.networks.observations import check_fits, check_no_wrapper, could_be_raw, fits, show_rules
from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.sb3.weights import export_weights, load_weights, policy_arguments
from railgym.envs.adapters.single_agent import SingleEnv
from railgym.envs.core.game import Game
from railgym.envs.core.tiles import TileGame
from railgym.envs.registry import GAMES, game_class, stored_game
from railgym.utils.validation import brief

ALGORITHMS = "PPO, A2C, MaskablePPO, TRPO, DQN, QRDQN or ARS"


def from_sb3(model: Any, game: str | None = None, *, temperature: float | None = None, **options: Any) -> Agent:
    """An agent that plays the best legal action of a model, as it is now.

    Wherever an agent is taken you can pass the model itself, which calls this. The statistics of `VecNormalize` are
    copied from the model's environment. A model that learned under any other wrapper of its observations is refused;
    to apply such a change in play, use `from_policy`. RecurrentPPO and stacked frames are refused too, because an agent
    sees only the present position.

    Args:
        model: A PPO, A2C, MaskablePPO, TRPO, DQN, QRDQN or ARS model. Later training does not change the agent.
        game: The game that the model plays. By default it is the one that the model was trained on.
        temperature: Above 0, the agent samples from the softmax of the outputs divided by this. 1 suits a policy.
            By default it is the one that railgym recorded in the model, and else 0.
        **options: The rule options that it was trained for, where the model does not record them.
    """
    check_playable(model)
    agent = convert(model, known_rules(model, game, options), model.get_vec_normalize_env())
    if temperature is not None:
        agent.temperature = check_temperature(temperature)
    return agent


def is_sb3_model(value: object) -> bool:
    return not isinstance(value, type) and hasattr(value, "get_vec_normalize_env")


def check_playable(model: Any) -> None:
    policy: Any = getattr(model, "policy", None)
    if hasattr(policy, "lstm_actor"):
        raise ValueError("a recurrent model needs a memory of the game, but an agent sees only the present position")
    if not any(hasattr(policy, part) for part in ("q_net", "quantile_net", "action_net")):
        raise ValueError(f"from_sb3 takes a {ALGORITHMS} model, not {brief(model)}")
    if not isinstance(policy.action_space, Discrete) or not isinstance(policy.observation_space, Box):
        spaces = f"{brief(policy.observation_space)} and {brief(policy.action_space)}"
        raise ValueError(f"the model's spaces are {spaces}, but a game's are a Box and a Discrete")


def known_rules(model: Any, game: str | None, options: dict[str, Any]) -> Game | None:
    """The rules that the model or the caller states; None if neither does."""
    recorded = _recorded_rules(model)
    kind = None if game is None else game_class(game)
    if recorded is not None and kind in (None, type(recorded)):
        return recorded.with_options(**options)
    if kind is not None:
        return kind(options)
    if not options:
        return None
    similar = fitting_game(model.policy)
    if similar is None:
        raise ValueError(f"name the game that {', '.join(options)} belongs to, as in from_sb3(model, 'wagon_dice')")
    return similar.with_options(**options)


def _recorded_rules(model: Any) -> Game | None:
    """A model keeps its first observation space when it goes on to learn other rules. Its last observations tell."""
    of_model = _game_of(model) or getattr(model.policy, "trained_for", None)
    if model._last_obs is None:  # it has not learned in its present environment
        return of_model or _game_of(model.get_env())
    rules = _game_of(model.get_env())
    if rules is not None or of_model is None or not fits(model.policy, of_model):
        return rules
    last = [model._last_obs, model._last_original_obs]  # the second is as it was before any VecNormalize
    raw = next((seen for seen in last if seen is not None and could_be_raw(seen, of_model)), None)
    return of_model if raw is None or show_rules(raw, of_model) else None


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
    check_no_wrapper(model.get_env())
    if not learned_raw(model, game, wrapper):
        raise ValueError(
            "the model learned from other observations than the game's. If that was under VecNormalize, it needs those "
            "statistics: save them as vecnormalize.pkl beside the zip, or load the model with its VecNormalize. "
            "For any other wrapper, apply the change yourself in agents.from_policy"
        )
    agent = snapshot(model.policy, game, wrapper)
    if isinstance(agent, Network):
        agent.record = {"algorithm": type(model).__name__, "seed": model.seed, "steps": int(model.num_timesteps)}
    agent.name, agent.trained_for = type(model).__name__, rules
    agent.temperature = check_temperature(getattr(model, "railgym_temperature", 0.0))
    return agent


def learned_raw(model: Any, game: Game | None, wrapper: Any = None) -> bool:
    """Whether it learned from the game's own observations, as this `VecNormalize` passed them on, if one is given."""
    if wrapper is not None:
        return game is None or model._last_original_obs is None or could_be_raw(model._last_original_obs, game)
    if model._last_obs is not None and game is not None:
        return could_be_raw(model._last_obs, game)
    is_off_policy = hasattr(model, "replay_buffer")  # those keep original observations even without VecNormalize
    return is_off_policy or model._last_original_obs is None


def snapshot(policy: Any, game: Game | None, wrapper: Any = None) -> TrainedAgent:
    """A copy of the policy: as arrays if it can be stored so, and else in torch."""
    if wrapper is not None and wrapper.norm_obs:
        return TorchPolicyAgent(policy, wrapper, "its observations go through VecNormalize")
    if game is None:
        return TorchPolicyAgent(policy, None, "its rules are not known; pass them, as in from_sb3(model, 'wagon_dice')")
    try:
        return export_weights(policy, game)
    except ValueError as error:
        return TorchPolicyAgent(policy, None, str(error))


def _game_of(owner: Any) -> Game | None:
    """The rules in the observation space of a model, or of an environment under any wrappers."""
    inner = getattr(owner, "unwrapped", owner)
    if hasattr(inner, "envs"):  # a DummyVecEnv
        inner = inner.envs[0].unwrapped
    rules = getattr(getattr(inner, "observation_space", None), "railgym_rules", None)
    return None if rules is None else stored_game(rules)


def to_sb3(agent: Any, env: Any = None, **arguments: Any) -> Any:
    """A MaskablePPO model with a stored agent's weights, ready to learn on `env`.

    A stored network reads only the game's own observations, so use `VecNormalize(vec, norm_obs=False)` with it.

    Args:
        agent: A stored network, or the agent `pretrained`.
        env: The environment to learn on. By default it is `make_single` with the agent's rules.
        **arguments: Keywords for MaskablePPO, such as `learning_rate`. `policy_kwargs` may hold whatever leaves
            the network as it is, such as `optimizer_class`.
    """
    from sb3_contrib import MaskablePPO

    if env is not None and not isinstance(getattr(env, "observation_space", None), Space):
        raise ValueError(f"env must come from make_single or make_vec, not {brief(env)}")
    rules = _game_of(env)
    if hasattr(agent, "network_for"):
        if rules is None:
            raise ValueError("pretrained has a network for each task, so to_sb3 needs the env to choose by")
        agent = agent.network_for(rules)
    if not isinstance(agent, Network):
        raise ValueError(f"only a stored network can become an SB3 model, not {brief(agent)}")
    if env is None:
        if agent.trained_for is None:
            raise ValueError("the agent's rules are unknown, so to_sb3 needs the env that it is to learn on")
        env = SingleEnv(agent.trained_for)
    check_fits("the environment's", env, agent.game)
    given = arguments.get("policy_kwargs") or {}
    if not isinstance(given, dict):
        raise ValueError(f"policy_kwargs must be a dict, not {brief(given)}")
    policy, arguments["policy_kwargs"] = policy_arguments(agent, _game_of(env), given)
    arguments.setdefault("device", "cpu")
    try:
        model = MaskablePPO(policy, env, **arguments)
    except TypeError as error:
        raise ValueError(f"MaskablePPO cannot be made with these arguments: {error}") from error
    check_no_wrapper(model.get_env())
    if getattr(model.get_vec_normalize_env(), "norm_obs", False):
        raise ValueError(f"{agent.name} cannot read normalised observations; use VecNormalize(env, norm_obs=False)")
    load_weights(agent, model.policy)
    vars(model)["railgym_temperature"] = agent.temperature
    return model
