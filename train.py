"""Train an agent by self-play.

examples:
  railgym-train wagon_dice --minutes 2 --out runs/a
  railgym-train choo_choo --mode switcher --num-players 3 --steps 5000000
  railgym-train --task wishes-2p --set entropy=0.02 --out runs/b --resume
  railgym-train --task dice-2p --algorithm value --out runs/v
  railgym-train --task dice-2p --algorithm my_learner.py:Mine --device auto
  railgym-train --tasks all --seeds 1 2 3 --workers 4 --out runs/sweep
  railgym-train --tasks ladder-v1 --algorithms ppo dqn value --seeds 1 2 3 --out runs/ladder
  railgym-train --algorithm ppo --help-settings
  railgym-train --task wishes-small-3p --grid entropy=0.05,0.1 --seeds 1 2 3 --out runs/tuning
"""

import itertools
import os
import shlex
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from railgym.agents.runs import SETTINGS, is_run, read_run_config
from railgym.agents.runs.rebuilding import needs_trust
from railgym.agents.tasks import LADDER, every_task, nearest_task, task_names
from railgym.arena.execution.workers import Workers
from railgym.training.config import DEFAULT_MINUTES, RunConfig, choose_algorithm, make_config
from railgym.training.evaluation import verdict
from railgym.training.learner import Algorithm, find_algorithm
from railgym.training.run import run_training, train
from railgym.training.run_folder import RunFolder, new_run_folder
from railgym.training.settings_files import read_settings
from railgym.training.settings_grid import grid_points, parse_assignment, parse_grid
from railgym.training.settings_help import describe_settings
from railgym.training.signals import Interrupted
from railgym.training.sweep import sweep
from railgym.ui import cli
from railgym.utils.progress import progress_bar

__all__ = ["main", "train"]


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    add = parser.add_argument
    add("game", nargs="?", help="choo_choo or wagon_dice; not needed with --task or --resume")
    add("--task", help=f"rules and tuned settings: {', '.join(every_task())}")
    add("--algorithm", metavar="NAME", help="ppo (the default), dqn, klent, value, or your own as file.py:Class")
    add("--device", default="cpu", help="cpu (the default), cuda, mps or auto")
    add("--minutes", type=float, help=f"how long to train (default: {DEFAULT_MINUTES:g}; the ladder has its own steps)")
    add("--steps", type=int, help="train for this many steps instead; repeatable by seed")
    add("--seed", type=int, help="fixes the first weights and the dice (default: 0)")
    add("--out", type=Path, help="the run folder, which is never overwritten (default: a new one under runs/)")
    add("--resume", action="store_true", help="carry on in --out, or start there if it is missing")
    add("--opponents", nargs="+", action="extend", metavar="AGENT", help="train against these instead of itself")
    add("--pool", type=int, metavar="N", help="also train against N frozen past selves")
    add("--start-from", metavar="AGENT", help="fine-tune a stored network")
    add("--trust-zip", action="store_true", help="allow SB3 zips as agents; opening one can run any code")
    add(
        "--settings",
        action="append",
        default=[],
        metavar="FILE",
        help="a TOML file of settings that override the task's",
    )
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="override one setting")
    add("--help-settings", action="store_true", help="show each setting's default, range and meaning, and do not train")
    add(
        "--grid",
        nargs="+",
        action="extend",
        metavar="NAME=A,B",
        help="a sweep over all combinations of these settings' values",
    )
    add(
        "--tasks",
        nargs="+",
        action="extend",
        metavar="TASK",
        help=f"a sweep over tasks, all, or {LADDER}, into OUT/TASK/seed-SEED",
    )
    add("--seeds", nargs="+", action="extend", type=int, metavar="SEED", help="a sweep over these seeds")
    add(
        "--algorithms",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="a sweep over these algorithms, into OUT/ALGORITHM/TASK/seed-SEED",
    )
    cli.add_worker_flags(parser)
    return parser


def _file_settings(flags: Any, algorithm: Algorithm, others: Collection[Algorithm] = ()) -> dict[str, Any]:
    """Later files override earlier ones."""
    settings: dict[str, Any] = {}
    for path in flags.settings:
        settings |= read_settings(path, algorithm, others)
    return settings


def _typed_settings(flags: Any) -> dict[str, Any]:
    """They override all files."""
    typed = [parse_assignment(assignment) for assignment in flags.set]
    typed += [pair for pair in [("opponents", flags.opponents), ("pool_size", flags.pool)] if pair[1] is not None]
    return dict(typed)


def _algorithms_by_folder(flags: Any, out: Path) -> dict[Path, Algorithm]:
    if not flags.algorithms:
        return {out: choose_algorithm(flags.algorithm, None)}
    algorithms = [find_algorithm(name) for name in dict.fromkeys(flags.algorithms)]
    for first, second in itertools.combinations(algorithms, 2):
        if first.name.lower() == second.name.lower():  # some file systems ignore case
            raise ValueError(f"{first.source} and {second.source} would share a folder; rename one of the classes")
    return {out / algorithm.name: algorithm for algorithm in algorithms}


def _folder_in_sweep(folder: Path, config: RunConfig, may_exist: bool) -> Path:
    """A sweep that named no task may have begun under the nearest one, though its rules are another task's."""
    nearest = nearest_task(config.game)
    if may_exist and nearest:
        earlier = folder / nearest.name / f"seed-{config.seed}"
        if (read_run_config(earlier) or {}).get("options") == config.to_dict()["options"]:
            return earlier
    return folder / config.task / f"seed-{config.seed}"


def _variants(flags: Any, out: Path) -> dict[Path, dict[str, Any]]:
    """By its folder, each algorithm with each combination of settings."""
    algorithms, typed = _algorithms_by_folder(flags, out), _typed_settings(flags)
    grid, variants = parse_grid(flags.grid or []), {}
    if both := sorted(grid.keys() & typed.keys()):
        raise ValueError(f"{', '.join(both)} cannot be both fixed and swept by --grid")
    for folder, algorithm in algorithms.items():
        settings = _file_settings(flags, algorithm, algorithms.values()) | typed
        for name, point in grid_points(grid, algorithm, algorithms.values()).items():
            variants[folder / name] = {"algorithm": algorithm, "settings": settings | point}
    return variants


def _sweep(flags: Any, asked: dict[str, Any], typed: list[str]) -> int:
    out, workers = flags.out or new_run_folder("sweep"), Workers(flags.workers, flags.cluster)
    names, variants, configs = task_names(flags.tasks or [flags.task]), _variants(flags, out), {}
    # The algorithms take turns, so that a machine that is busy for a while slows them all alike.
    for seed, task, folder in itertools.product(flags.seeds or [flags.seed], names, variants):
        own: dict[str, Any] = asked | {"task": task, "seed": seed} | variants[folder]
        config = make_config(flags.game, **own)
        run = _folder_in_sweep(folder, config, may_exist=flags.resume and task is None)
        configs[run] = make_config(flags.game, versions_from=read_run_config(run), **own) if flags.resume else config
    cli.say(f"Training {len(configs)} runs into {out}")
    for folder in sweep(configs, workers, flags.resume, typed, flags.device):
        cli.say(f"Finished {folder}")
    _say_next("rank the runs", ["--benchmark", _as_argument(out)], configs)
    return 0


def _as_argument(folder: Path) -> str:
    """With ./ in front, a folder is taken neither for a flag nor for a built-in agent."""
    return os.path.join(".", folder).replace(os.sep, "/")


def _say_next(purpose: str, arguments: list[str], runs: Collection[Path]) -> None:
    trust = ["--trust-zip"] if any(map(needs_trust, runs)) else []
    cli.say(f"Next, {purpose}:")
    cli.say("  " + shlex.join(["railgym-evaluate", *arguments, *trust]))


def _help_settings(parser: cli.Parser, flags: Any, asked: dict[str, Any]) -> int:
    has_rules = flags.game or flags.task
    algorithms = _algorithms_by_folder(flags, Path()).values()
    for algorithm in algorithms:
        values = _file_settings(flags, algorithm, algorithms) | _typed_settings(flags)
        algorithm.split_settings(values)
        if has_rules:
            values = make_config(flags.game, algorithm=algorithm, settings=values, **asked).to_dict()["settings"]
        print(describe_settings(algorithm, values))
    return 0


def _command(arguments: Sequence[str] | None) -> int:
    parser = _parser()
    flags, options = parser.read(arguments)
    asked = {name: getattr(flags, name) for name in ("task", "steps", "minutes", "seed", "start_from", "trust_zip")}
    asked |= options
    if flags.help_settings:
        return _help_settings(parser, flags, asked)
    if flags.resume and flags.out is None:
        raise ValueError("--resume needs the run's folder as --out")
    typed = ["railgym-train", *(sys.argv[1:] if arguments is None else map(str, arguments))]
    is_sweep = flags.tasks or flags.seeds or flags.algorithms or flags.grid
    holds_run = flags.out is not None and is_run(flags.out)
    if is_sweep and holds_run:
        raise ValueError(f"{flags.out} is the folder of one run, so a sweep cannot go there; choose another --out")
    workers = Workers(flags.workers, flags.cluster)
    began_as_sweep = flags.resume and not holds_run and any(flags.out.glob(f"*/seed-*/{SETTINGS}"))
    if is_sweep or (began_as_sweep and (workers.count > 1 or workers.cluster)):
        return _sweep(flags, asked, typed)
    stored = read_run_config(flags.out) if flags.resume else None
    algorithm = choose_algorithm(flags.algorithm, stored)
    settings = _file_settings(flags, algorithm) | _typed_settings(flags)
    config = make_config(flags.game, stored=stored, algorithm=algorithm, settings=settings, **asked)
    out = flags.out or new_run_folder(config.game.name)
    RunFolder(out).check_available(config.to_dict(), flags.resume)
    cli.say(f"Training {config.game} with the settings of {config.task}, by {algorithm.name}, into {out}")
    if warning := config.game.luck_warning():
        cli.say(warning)
    trusts_run = flags.trust_zip or not RunFolder(out).is_finished()  # else this command will not write its files
    try:
        if workers.cluster and not holds_run:
            list(sweep({out.resolve(): config}, workers, flags.resume, typed, flags.device))
        else:
            with progress_bar("training") as show:
                run_training(config, out, resume=flags.resume, device=flags.device, report=show, command=typed)
    except Interrupted as stop:
        cli.say(f"Stopped. To carry on from the last checkpoint, add: --out {shlex.quote(str(out))} --resume")
        return 128 + stop.signal_number
    _say_result(config, out, trusts_run)
    return 0


def _say_result(config: RunConfig, out: Path, trusts_run: bool) -> None:
    progress = RunFolder(out).progress()
    best = progress["best"]
    cli.say(f"Finished: {progress['steps']:,} steps in {progress['seconds']:.0f} s.")
    figures = f", which scored {best['opponents']:.3f} against its opponents" if "opponents" in best else ""
    if "exploitability" in best:
        figures += f", with exploitability {best['exploitability']:.4f}"
    cli.say(f"Kept the checkpoint at step {best['steps']:,}{figures}.")
    if trusts_run or not needs_trust(out):
        cli.say(verdict(config, out, trusts_run))
    else:
        cli.say("Opening this run's agent can run any code, so playing it against greedy needs --trust-zip.")
    _say_next("see its results by seat, or add other agents", [config.game.name, _as_argument(out), "greedy"], [out])


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run(lambda: _command(arguments))


if __name__ == "__main__":
    sys.exit(main())
