"""The settings of a training run, with their ranges."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.envs.adapters.batch import MAX_GAMES
from railgym.envs.core.game import Game
from railgym.utils import files
from railgym.utils.memory import GIGABYTE, check_memory
from railgym.utils.validation import (
    brief,
    check_bool,
    check_float,
    check_int,
    check_list,
    check_str,
    error_context,
    unknown_name,
)

MAX_ROLLOUT = 4_000_000  # num_envs * n_steps
_KEYS_OF_A_RUN = ("format", "version", "game", "options", "seed", "steps", "minutes", "task", "start_from")


def _setting(default: Any, low: float, high: float, meaning: str) -> Any:
    return dataclasses.field(default=default, metadata={"range": (low, high), "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    num_envs: int = _setting(512, 1, 100_000, "games played at once")
    n_steps: int = _setting(16, 1, 100_000, "decisions in each game between updates")
    batch_size: int = _setting(1024, 2, MAX_ROLLOUT, "samples in a minibatch")
    epochs: int = _setting(1, 1, 100, "passes over each rollout")
    layers: tuple[int, ...] = _setting((128, 128), 1, 2048, "hidden ReLU layers of the actor and of the critic")
    symmetry: bool = _setting(True, 0, 1, "show the network each position in a canonical form")
    learning_rate: float = _setting(2e-3, 0, 1, "at the start; it falls to 0")
    entropy: float = _setting(0.05, 0, 10, "weight of the entropy bonus at the start; it falls to 0")
    gae_lambda: float = _setting(0.1, 0, 1, "how far an advantage looks past the next decision")
    retries: int = _setting(0, 0, 64, "times that each move is also played on other dice, to average out luck")
    clip_range: float = _setting(0.2, 0, 10, "PPO's limit on a change of probability")
    win: float = _setting(1.0, 0, 100, 'weight of the `"win"` reward')
    margin: float = _setting(0.0, 0, 100, 'weight of the `"margin"` reward')
    points: float = _setting(0.0, 0, 100, 'weight of the `"points"` reward')
    turn_cost: float = _setting(0.0, 0, 1, "what every seat pays for each turn, so that nobody dawdles")
    opponents: tuple[str, ...] = _setting((), 0, 1000, "agents to train against, by name")
    opponent_share: float = _setting(1.0, 0, 1, "the part of the games that is played against `opponents`")
    pool_size: int = _setting(0, 0, 64, "frozen past selves to train against, one added at each evaluation")
    pool_share: float = _setting(0.25, 0, 1, "the part of the remaining games that is played against the pool")
    evaluations: int = _setting(8, 0, 1000, "checkpoints that are scored, evenly spread over the run")
    eval_games: int = _setting(2000, 2, 10_000_000, "games for each score")
    by_regret: bool = _setting(False, 0, 1, "where the game is solved, choose the best checkpoint by its regret")
    threads: int = _setting(1, 1, 256, "torch threads")

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        fields = {field.name: field for field in dataclasses.fields(self)}
        for name in changes:
            if name not in fields:
                raise unknown_name("setting", name, fields)
        settings = dataclasses.replace(self, **{name: _check(fields[name], changes[name]) for name in changes})
        if not 2 <= settings.num_envs * settings.n_steps <= MAX_ROLLOUT:
            raise ValueError(f"num_envs * n_steps must be from 2 to {MAX_ROLLOUT:,}")
        if settings.num_envs * settings.retries > MAX_GAMES:
            raise ValueError(f"num_envs * retries must be at most {MAX_GAMES:,}")
        return settings

    def to_dict(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}


def _check(field: dataclasses.Field[Any], value: Any) -> Any:
    name, (low, high) = field.name, field.metadata["range"]
    if name == "layers":
        return tuple(check_int("each of layers", width, low, high) for width in check_list(name, value, 1, 8))
    if name == "opponents":
        return tuple(check_str("each of opponents", agent, high) for agent in check_list(name, value, 0, 64))
    if isinstance(field.default, bool):
        return check_bool(name, value)
    return (check_int if isinstance(field.default, int) else check_float)(name, value, low, high)


def read_settings(path: files.PathLike) -> dict[str, Any]:
    """The settings in a file: at its top level, under `[settings]`, or both. A run's settings.json is such a file."""
    with error_context(path):
        read = files.read_json if Path(path).suffix.lower() == ".json" else files.read_toml
        data = files.lower_keys(_check_is_mapping(read(path, files.MEGABYTE)))
        if "settings" in data:
            inner = files.lower_keys(_check_is_mapping(data.pop("settings"), may_be_empty=True))
            outer = {name: value for name, value in data.items() if name not in _KEYS_OF_A_RUN}
            if "format" not in data and (unused := [name for name in data if name in _KEYS_OF_A_RUN]):
                warnings.warn(f"only the settings in {path} are used, not its {' and '.join(unused)}", stacklevel=2)
            for name in outer.keys() & inner.keys():
                if outer[name] != inner[name]:
                    raise ValueError(f"{brief(name)} is given twice, above [settings] and under it")
            data = _check_is_mapping(outer | inner)
        Settings().changed(data)
        return data


def _check_is_mapping(data: Any, may_be_empty: bool = False) -> dict[str, Any]:
    if not isinstance(data, dict) or not (data or may_be_empty):
        raise ValueError(f"the settings must be a table of names and values, not {brief(data)}")
    return data


def check_resources(settings: Settings, game: Game) -> None:
    """Refuse settings that this machine cannot run."""
    cores = os.cpu_count() or 1
    if settings.threads > max(4 * cores, 32):
        raise ValueError(f"threads is {settings.threads}, but this machine has {cores} cores; use at most that many")
    samples = settings.num_envs * settings.n_steps
    # The samples are held twice while they are joined. The actor and the critic each keep their activations.
    rollout = samples * 2 * (4 * game.layout.size + game.num_actions + 40 * game.num_players)
    activations = 4 * (3 * game.layout.size + 8 * game.num_actions + 2 * sum(settings.layers) + max(settings.layers))
    minibatch = samples // max(samples // settings.batch_size, 1)
    rows = max(1.5 * minibatch, settings.num_envs * (1 + settings.retries) / 2)
    check_memory("training", GIGABYTE / 2 + rollout + rows * activations, "lower num_envs, batch_size or layers")
