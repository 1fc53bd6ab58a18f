"""Starts or resumes a training run."""

import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from railgym.agents.networks.mlp import Network
from railgym.agents.runs import read_run_config
from railgym.agents.source import load
from railgym.envs.adapters.opponents import as_opponent
from railgym.envs.core.game import Game
from railgym.training.config import RunConfig, make_config
from railgym.training.devices import check_device, check_threads, fast_products, torch_threads
from railgym.training.evaluation import CheckpointEvaluator, Evaluator
from railgym.training.run_folder import RunFolder
from railgym.training.signals import StopSignal
from railgym.utils import files
from railgym.utils.progress import progress_bar


class LoadedAgents(NamedTuple):
    """The agents that a config names, loaded where their files are."""

    opponents: list[Any]
    start: Network | None


def load_agents(config: RunConfig) -> LoadedAgents:
    opponents = [_load_opponent(opponent, config) for opponent in config.opponents]
    start = None if config.start_from is None else _starting_network(config.start_from, config.game)
    return LoadedAgents(opponents, start)


def _load_opponent(opponent: Any, config: RunConfig) -> Any:
    if isinstance(opponent, str) and opponent.startswith("<") and not os.path.exists(opponent):
        raise ValueError(f"the opponent {opponent} was an object; to resume this run, pass opponents= again")
    agent = load(opponent, seed=config.seed % 2**32) if isinstance(opponent, str | Path) else opponent
    as_opponent(agent, config.game)  # it refuses rules that the agent cannot play
    return agent


def check_arguments(config: RunConfig, extras: Mapping[str, Any]) -> None:
    for name in [*extras, *([] if config.start_from is None else ["start_from"])]:
        if not config.algorithm.takes(name):
            raise ValueError(f"the algorithm {config.algorithm.name} cannot use {name}")


def run_training(
    config: RunConfig,
    out: Path,
    *,
    resume: bool = False,
    device: str = "cpu",
    evaluator: Evaluator | None = None,
    extras: Mapping[str, Any] | None = None,
    report: Callable[[float, str], None] = lambda fraction, remark: None,
    command: list[str] | None = None,
    loaded_agents: LoadedAgents | None = None,
) -> dict[str, Any]:
    """Train into the folder `out`, and return what its progress.json then says.

    `extras` are more keywords for the learner, such as `callback`. Those that are None are left out.
    """
    from railgym.training.trainer import Trainer

    run, settings, device = RunFolder(out), config.settings, check_device(device)
    extras = {name: value for name, value in (extras or {}).items() if value is not None}
    check_arguments(config, extras)
    if evaluator is not None and not settings.evaluations:
        warnings.warn("the evaluator is never called, since the setting evaluations is 0", stacklevel=3)
    run.check_available(config.to_dict(), resume)
    if run.is_complete(has_model=config.algorithm.is_built_in):
        return run.progress()
    check_threads(settings.threads)
    opponents, start = loaded_agents or load_agents(config)
    if start is not None:
        extras["start_from"] = start
    if not settings.evaluations or run.is_finished():
        evaluator = None
    elif evaluator is None:
        evaluator = CheckpointEvaluator(config, opponents)
    with (
        run.locked(config.to_dict(), resume),
        StopSignal() as stop,
        torch_threads(settings.threads),
        fast_products(device),
    ):
        Trainer(config, run, device, extras, command).train(opponents, evaluator, stop, report)
    return run.progress()


def _starting_network(name: str, game: Game) -> Network:
    agent = load(name)
    agent = agent.network_for(game) if hasattr(agent, "network_for") else agent
    if not isinstance(agent, Network):
        raise ValueError(f"training can start only from a stored network, which {name} is not")
    agent.check_rules(game)
    return agent


def train(
    game: str | None = None,
    *,
    out: files.PathLike,
    task: str | None = None,
    algorithm: str | type | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    opponents: Any = None,
    start_from: files.PathLike | None = None,
    resume: bool = False,
    device: str = "cpu",
    policy: Any = None,
    policy_kwargs: dict[str, Any] | None = None,
    callback: Any = None,
    evaluator: Evaluator | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train an agent by self-play. Returns the run's progress: its steps, seconds, best checkpoint and curve.

    Args:
        game: "choo_choo" or "wagon_dice". It is not needed with `task` or `resume`.
        out: The run folder. It is never overwritten.
        task: The name of a task, which gives the rules and tuned settings.
        algorithm: "ppo" (the default), "dqn", "klent", "value", your own learner class, or "file.py:Class".
        steps: How many steps to train for. The same seed then gives the same weights.
        minutes: Instead of `steps`, how long to train. The default is 5, but a rung of the ladder has its own steps.
        seed: Fixes the first weights and the dice. The default is 0.
        settings: Values that replace the task's settings. `railgym-train --help-settings` lists them.
        opponents: Agents, or their names, to train against instead of itself.
        start_from: A stored network to fine-tune, or "pretrained".
        resume: Carry on with the run in `out`, or start it if it is missing.
        device: "cpu", "cuda", "mps" or "auto". A run may be resumed on another device.
        policy: An SB3 policy class, or "MlpPolicy". The default is `SymmetricPolicy`.
        policy_kwargs: Keywords for the policy, as in SB3.
        callback: An SB3 callback, or a list of them.
        evaluator: A function from an agent to its score, which replaces the scoring of checkpoints.
        **options: The game's rule options.
    """
    stored = read_run_config(Path(out)) if resume else None
    if opponents is not None:
        if "opponents" in (settings or {}):
            raise ValueError("opponents is given twice: as an argument, and in settings")
        settings = {**(settings or {}), "opponents": opponents}
    config = make_config(game, task, steps, minutes, seed, settings, start_from, algorithm, stored, **options)
    extras = {"policy": policy, "policy_kwargs": policy_kwargs, "callback": callback}
    with progress_bar("training") as show:
        return run_training(
            config, Path(out), resume=resume, device=device, evaluator=evaluator, extras=extras, report=show
        )
