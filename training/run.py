"""Starts or resumes a training run."""

import contextlib
import importlib.util
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from railgym.agents.networks.mlp import Network
from railgym.agents.registry import load
from railgym.agents.runs import read_run_config
from railgym.envs.adapters.players import as_batch_player
from railgym.envs.core.game import Game
from railgym.training.config import RunConfig, make_config
from railgym.training.evaluation import CheckpointEvaluator
from railgym.training.run_folder import RunFolder
from railgym.training.settings import check_resources
from railgym.training.signals import StopSignal
from railgym.utils import files
from railgym.utils.progress import progress_bar

# Scores a checkpoint: a number, or figures to log, among them the "score" that picks the best one.
Evaluator = Callable[[Any], dict[str, float] | float]


class LoadedAgents(NamedTuple):
    """The agents that a config names, loaded where their files are."""

    opponents: list[Any]
    start: Network | None


def load_agents(config: RunConfig) -> LoadedAgents:
    if not all(map(importlib.util.find_spec, ("torch", "sb3_contrib", "tensorboard"))):
        raise ValueError("training needs torch, sb3-contrib and tensorboard; install railgym with its dependencies")
    opponents = [load(name, seed=config.seed % 2**32) for name in config.settings.opponents]
    for opponent in opponents:
        as_batch_player(opponent, config.game)
    return LoadedAgents(
        opponents, None if config.start_from is None else _starting_network(config.start_from, config.game)
    )


def run_training(
    config: RunConfig,
    out: Path,
    make_evaluator: Callable[[RunConfig], Evaluator],
    *,
    resume: bool = False,
    policy: Any = None,
    policy_kwargs: dict[str, Any] | None = None,
    callback: Any = None,
    report: Callable[[float, Any], None] = lambda fraction, progress: None,
    command: list[str] | None = None,
    loaded_agents: LoadedAgents | None = None,
) -> dict[str, Any]:
    """Train into the folder `out`, and return what its progress.json then says."""
    run, settings = RunFolder(out), config.settings
    run.check_available(config.to_dict(), resume)
    if run.is_complete():
        return run.progress()
    loaded_agents = loaded_agents or load_agents(config)
    check_resources(settings, config.game)
    evaluator = make_evaluator(config) if settings.evaluations and not run.is_finished() else None
    from railgym.training.trainer import Trainer

    with run.locked(config.to_dict(), resume), StopSignal() as stop, _torch_threads(settings.threads):
        opponents = [as_batch_player(opponent, config.game) for opponent in loaded_agents.opponents]
        trainer = Trainer(config, run, policy, policy_kwargs or {}, loaded_agents.start)
        trainer.command = command
        if trainer.progress.finished:
            trainer.publish()  # one of its files has been lost
        else:
            trainer.train(opponents, evaluator, callback, stop, report)
    return run.progress()


def _starting_network(name: str, game: Game) -> Network:
    agent = load(name)
    agent = agent.network_for(game) if hasattr(agent, "network_for") else agent
    if not isinstance(agent, Network):
        raise ValueError(f"training can start only from a stored network, which {name} is not")
    agent.check_rules(game)
    return agent


@contextlib.contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


def run_with_progress_bar(config: RunConfig, out: Path, evaluator: Evaluator | None, **details: Any) -> dict[str, Any]:
    if evaluator is not None and not config.settings.evaluations:
        warnings.warn("the evaluator is never called, since the setting evaluations is 0", stacklevel=3)
    with progress_bar("training") as show:

        def report(fraction: float, progress: Any) -> None:
            score = f", score {progress.curve[-1]['score']:.3f}" if progress.curve else ""
            show(fraction, f"{progress.steps:,} steps{score}")

        return run_training(
            config, out, CheckpointEvaluator if evaluator is None else lambda _: evaluator, report=report, **details
        )


def train(
    game: str | None = None,
    *,
    out: files.PathLike,
    task: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    start_from: files.PathLike | None = None,
    resume: bool = False,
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
        steps: How many decisions to train for. The same seed then gives the same weights.
        minutes: Instead of `steps`, how long to train. The default is 5.
        seed: Fixes the first weights and the dice. The default is 0.
        settings: Values that replace the task's settings. docs/training.md lists them.
        start_from: A stored network to fine-tune, or "pretrained".
        resume: Carry on with the run in `out`, or start it if it is missing.
        policy: An SB3 policy class, or "MlpPolicy". The default is `SymmetricPolicy`.
        policy_kwargs: Keywords for the policy, as in SB3.
        callback: An SB3 callback, or a list of them.
        evaluator: A function from an agent to its score, which replaces the scoring of checkpoints.
        **options: The game's rule options.
    """
    stored = read_run_config(Path(out)) if resume else None
    config = make_config(game, task, steps, minutes, seed, settings, start_from, stored, **options)
    details = {"resume": resume, "policy": policy, "policy_kwargs": policy_kwargs, "callback": callback}
    return run_with_progress_bar(config, Path(out), evaluator, **details)
