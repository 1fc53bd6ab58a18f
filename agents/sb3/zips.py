"""SB3 zips and the statistics beside them. Both are pickles, so this is for trusted files only."""

import json
import pickle
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from railgym.agents.base import Agent
from railgym.agents.networks.observations import could_be_raw
from railgym.agents.sb3.models import ALGORITHMS, check_playable, convert, fitting_game, known_rules
from railgym.envs.core.game import Game
from railgym.utils.validation import brief, error_context

STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")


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
    rules = known_rules(model, None, {})
    file, wrapper = _find_statistics(path), None
    if file is not None:
        wrapper = _statistics_for(model, rules or fitting_game(model.policy), file)
        if wrapper is None:
            warnings.warn(f"{file} is not used, because {path} did not learn with its statistics", stacklevel=4)
    with error_context(path):
        agent = convert(model, rules, wrapper)
    agent.name = str(path)
    for note in agent.notes:
        warnings.warn(f"{path} {note}", stacklevel=4)
    if wrapper is not None and wrapper.norm_obs:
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


def _find_statistics(path: Path) -> Path | None:
    """The file of statistics for a zip. Names that belong to this zip alone come before those of the folder."""
    folder, stem = path.parent, path.stem
    names = []
    if checkpoint := re.fullmatch(r"(.*)_(\d+_steps)", stem):  # CheckpointCallback
        names.append(f"{checkpoint[1]}_vecnormalize_{checkpoint[2]}.pkl")
    names += [f"{prefix}{name}" for prefix in (f"{stem}_", f"{stem}/", "") for name in STATISTICS]
    candidates = [folder / name for name in names]
    # RL Zoo keeps one file for all the zips of a run, in a subfolder with the run's settings.
    zoo = [file for file in folder.glob(f"*/{STATISTICS[0]}") if file.with_name("config.yml").exists()]
    if len(zoo) == 1:
        candidates += zoo
    return next((file for file in candidates if file.is_file()), None)


def _statistics_for(model: Any, game: Game | None, file: Path) -> Any:
    """The `VecNormalize` in a file, or None if it can be seen to be another model's."""
    from stable_baselines3.common.vec_env import VecNormalize

    last = model._last_obs
    if last is not None and model._last_original_obs is None:
        return None
    try:
        with file.open("rb") as stream:
            wrapper = pickle.load(stream)
    except Exception as error:
        raise ValueError(f"{file} cannot be read as VecNormalize statistics: {brief(str(error))}") from error
    if not isinstance(wrapper, VecNormalize):
        raise ValueError(f"{file} holds a {type(wrapper).__name__}, not a VecNormalize")
    if wrapper.observation_space.shape != model.observation_space.shape:
        return None
    if last is not None and game is not None and wrapper.norm_obs and could_be_raw(last, game):
        return None
    return wrapper
