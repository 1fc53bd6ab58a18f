"""SB3 zips and the statistics beside them. Both are pickles, so this is for trusted files only."""

import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

from railgym.agents.base import Agent
from railgym.agents.sb3.models import ALGORITHMS, check_playable, convert, fitting_game, known_rules, learned_raw
from railgym.utils.validation import brief, error_context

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
