"""Stable-Baselines3 models and their zips as agents, and back. Torch is imported only when one is handled."""

import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from railgym.agents.base import Agent, check_temperature
from railgym.agents.networks import Network, TorchPolicyAgent, TrainedAgent, check_fits, fits
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.single_agent import SingleEnv
from railgym.envs.core.game import GAMES, POINTS_PER_UNIT, Array, Game, game_class, stored_game
from railgym.utils import brief, error_context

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


def could_be_raw(observations: Array, game: Game) -> bool:
    """Whether the game could have given these, under any options: the first seat is in use, and points are whole."""
    fields = {name: observations[:, where] for name, where in game.layout.slices.items()}
    points = np.hstack([fields["leads"], fields["points_left"]]) * POINTS_PER_UNIT
    has_one_mover = (fields["mover"].sum(axis=1) == 1).all()
    return bool(has_one_mover and (fields["seats"][:, 0] == 1).all() and (points == points.round()).all())


def show_rules(observations: Array, game: Game) -> bool:
    """Whether these have the seats of the game, and its value of each option that an observation shows."""
    opening = game.observe(Batch(game, 1, seed=0).states)[0]
    shown = [where for name, where in game.layout.slices.items() if name == "seats" or name in game.options]
    return all((observations[:, where] == opening[:, where]).all() for where in shown)


def check_no_wrapper(env: Any) -> None:
    """Refuse a `DummyVecEnv` whose observations go through a wrapper of Gymnasium's."""
    layer = getattr(getattr(env, "unwrapped", None), "envs", [None])[0]
    while isinstance(layer, gymnasium.Wrapper):
        if isinstance(layer, gymnasium.ObservationWrapper) and type(layer) is not gymnasium.wrappers.FlattenObservation:
            raise ValueError(f"its environment has a {type(layer).__name__}, but an agent sees the game's observations")
        layer = layer.env


def fitting_game(policy: Any) -> Game | None:
    """A rule set with the policy's spaces. Its options are only a guess, since they hardly change the spaces."""
    candidates = (kind({"components": tiles}) for kind in GAMES.values() for tiles in kind.tile_sets)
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
    from railgym.agents.policies import export_weights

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

    from railgym.agents.policies import load_weights, policy_arguments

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
    policy, policy_kwargs = policy_arguments(agent, _game_of(env), arguments.pop("policy_kwargs", None) or {})
    arguments.setdefault("device", "cpu")
    model = MaskablePPO(policy, env, policy_kwargs=policy_kwargs, **arguments)
    check_no_wrapper(model.get_env())
    if getattr(model.get_vec_normalize_env(), "norm_obs", False):
        raise ValueError(f"{agent.name} cannot read normalised observations; use VecNormalize(env, norm_obs=False)")
    load_weights(agent, model.policy)
    vars(model)["railgym_temperature"] = agent.temperature
    return model


STATISTICS = "vecnormalize.pkl"


def is_sb3_zip(path: Path) -> bool:
    """Whether a zip holds an SB3 model, by the names in it. Nothing is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except Exception:  # zipfile raises errors of many kinds for damaged files
        return False
    return "data" in names and bool(names & {"policy.pth", "_stable_baselines3_version"})


def open_zip(path: Path) -> Agent:
    model = _load_model(path)
    with error_context(path):
        check_playable(model)
        rules, file = known_rules(model, None, {}), path.with_name(STATISTICS)
        needs_statistics = file.exists() and not learned_raw(model, rules or fitting_game(model.policy))
        agent = convert(model, rules, _read_statistics(file, model) if needs_statistics else None)
    agent.name = str(path)
    if needs_statistics:
        agent.notes += (f"plays with the statistics in {file}",)
    return agent


def _load_model(path: Path) -> Any:
    from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
    from stable_baselines3 import A2C, DQN, PPO

    # A zip does not name its algorithm. The first of these attributes that it has shows which it is.
    marks: dict[str, Any] = {
        "_last_lstm_states": RecurrentPPO,
        "n_delta": ARS,
        "cg_max_steps": TRPO,
        "n_quantiles": QRDQN,
        "exploration_rate": DQN,
        "clip_range": PPO,
    }
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        module = data["policy_class"]["__module__"]
        is_our_ppo = "railgym" in module and "exploration_rate" not in data
        masked = "maskable" in module or is_our_ppo or "Maskable" in str(data.get("rollout_buffer_class"))
        algorithm: Any = MaskablePPO if masked else next((marks[key] for key in marks if key in data), A2C)
        return algorithm.load(path, device="cpu")
    except Exception as error:
        raise ValueError(f"{path} is not a {ALGORITHMS} zip: {brief(str(error))}") from error


def _read_statistics(file: Path, model: Any) -> Any:
    try:
        wrapper = pickle.loads(file.read_bytes())
        spaces, normalises = (wrapper.observation_space, model.observation_space), wrapper.norm_obs
    except Exception as error:
        raise ValueError(f"{file} cannot be read as VecNormalize statistics: {brief(str(error))}") from error
    rules = [getattr(space, "railgym_rules", None) for space in spaces]
    if spaces[0] != spaces[1] or rules[0] != rules[1] or (model._last_obs is not None and not normalises):
        raise ValueError(f"{file} has the statistics of another model; keep each model in a folder with its own")
    return wrapper
