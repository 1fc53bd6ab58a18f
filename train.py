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
from collections.abc import Collection
from pathlib import Path
from typing import Any

from railgym.agents.runs import is_run, needs_trust, read_run_config
from railgym.agents.tasks import LADDER, every_task, task_names
from railgym.arena.execution.workers import Workers
from railgym.training.config import DEFAULT_MINUTES, Algorithm, choose_algorithm, make_config, read_settings, toml_value
from railgym.training.evaluation import verdict
from railgym.training.run import RunFolder, grid_points, new_run_folder, place_run, run_training, sweep, train
from railgym.ui import cli
from railgym.utils.progress import progress_bar

__all__ = ["main", "train"]


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    add = parser.add_argument
    task, algorithm, seed = (parser.add_mutually_exclusive_group().add_argument for _ in range(3))
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("game", nargs="?", help="choo_choo or wagon_dice; not needed with --task or --resume")
    task("--task", help=f"rules and tuned settings: {', '.join(every_task())}")
    task("--tasks", **several, metavar="TASK", help=f"a sweep over tasks, all, or {LADDER}, into OUT/TASK/seed-SEED")
    algorithm("--algorithm", metavar="NAME", help="ppo (the default), dqn, klent, mmd, nfsp, value, or file.py:Class")
    algorithm("--algorithms", **several, metavar="NAME", help="a sweep over algorithms, into OUT/NAME/TASK/seed-SEED")
    seed("--seed", type=int, help="fixes the first weights and the dice (default: 0)")
    seed("--seeds", **several, type=int, metavar="SEED", help="a sweep over these seeds")
    add("--device", default="cpu", help="cpu (the default), cuda, mps or auto")
    add("--minutes", type=float, help=f"how long to train (default: {DEFAULT_MINUTES:g}; the ladder has its own steps)")
    add("--steps", type=int, help="train for this many steps instead; repeatable by seed")
    add("--out", type=Path, help="the run folder, which is never overwritten (default: a new one under runs/)")
    add("--resume", action="store_true", help="carry on in --out, or start there if it is missing")
    add("--opponents", **several, metavar="AGENT", help="train against these instead of itself")
    add("--pool", type=int, metavar="N", help="also train against N frozen past selves")
    add("--start-from", metavar="AGENT", help="fine-tune a stored network")
    add("--trust-zip", action="store_true", help="allow SB3 zips as agents; opening one can run any code")
    add(
        "--settings", action="append", default=[], metavar="FILE", help="a TOML file that overrides the task's settings"
    )
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="override one setting")
    add("--grid", **several, default=[], metavar="NAME=A,B", help="a sweep over all combinations of these values")
    add("--help-settings", action="store_true", help="show each setting's value, range and meaning, and do not train")
    cli.add_worker_flags(parser)
    return parser


def _assignments(words: list[str]) -> list[tuple[str, str]]:
    return [(name.strip().replace("-", "_"), text) for name, _, text in (word.partition("=") for word in words)]


def _user_settings(flags: Any, algorithm: Algorithm, algorithms: Collection[Algorithm] = ()) -> dict[str, Any]:
    """Each file overrides those before it, and the flags override the files."""
    settings: dict[str, Any] = {}
    for path in flags.settings:
        settings |= read_settings(path, algorithm, algorithms)
    settings |= {name: toml_value(text) for name, text in _assignments(flags.set)}
    by_flag = {"opponents": flags.opponents, "pool_size": flags.pool}
    return settings | {name: value for name, value in by_flag.items() if value is not None}


def _algorithms(flags: Any) -> list[Algorithm]:
    algorithms = [choose_algorithm(name, None) for name in dict.fromkeys(flags.algorithms or [flags.algorithm])]
    if len({algorithm.name.lower() for algorithm in algorithms}) < len(algorithms):  # some file systems ignore case
        raise ValueError("two algorithms of the same name would share a folder; rename one of the classes")
    return algorithms


def _grid(flags: Any) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for name, text in _assignments(flags.grid):
        values = toml_value(f"[{text}]")
        if not isinstance(values, list):
            values = [toml_value(part.strip()) for part in text.split(",")]
        if not values or "" in values:
            raise ValueError("--grid takes NAME=A,B, as in entropy=0.05,0.1")
        if name in dict(_assignments(flags.set)):
            raise ValueError(f"{name} cannot be both fixed and swept by --grid")
        grid.setdefault(name, []).extend(values)
    return grid


def _sweep(flags: Any, asked: dict[str, Any], command: list[str]) -> None:
    out, algorithms, grid = flags.out or new_run_folder("sweep"), _algorithms(flags), _grid(flags)
    if is_run(out):
        raise ValueError(f"{out} is the folder of one run, so a sweep cannot go there; choose another --out")
    variants = {}
    for algorithm in algorithms:
        folder = out / algorithm.name if flags.algorithms else out
        settings = _user_settings(flags, algorithm, algorithms)
        # A setting that only other algorithms have is left out.
        names = [
            name for name in grid if algorithm.has_setting(name) or not any(a.has_setting(name) for a in algorithms)
        ]
        for name, point in grid_points({name: grid[name] for name in names}).items():
            variants[folder / name] = {"algorithm": algorithm, "settings": settings | point}
    # The algorithms take turns, so that a machine that is busy for a while slows them all alike.
    # The runs of a task follow each other, so that they share its graph.
    runs = itertools.product(task_names(flags.tasks or [flags.task]), flags.seeds or [flags.seed], variants)
    configs = dict(
        place_run(folder, asked | variants[folder] | {"task": task, "seed": seed}, flags.resume)
        for task, seed, folder in runs
    )
    cli.say(f"Training {len(configs)} runs into {out}")
    for folder in sweep(configs, Workers(flags.workers, flags.cluster), flags.resume, command, flags.device):
        cli.say(f"Finished {folder}")
    _say_next("rank the runs", ["--benchmark", _as_argument(out)], configs)


def _as_argument(folder: Path) -> str:
    """With ./ in front, a folder is taken neither for a flag nor for a built-in agent."""
    return os.path.join(".", folder).replace(os.sep, "/")


def _say_next(purpose: str, arguments: list[str], runs: Collection[Path]) -> None:
    trust = ["--trust-zip"] if any(map(needs_trust, runs)) else []
    cli.say(f"Next, {purpose}:")
    cli.say("  " + shlex.join(["railgym-evaluate", *arguments, *trust]))


def _help_settings(flags: Any, asked: dict[str, Any]) -> None:
    algorithms = _algorithms(flags)
    for algorithm in algorithms:
        values = _user_settings(flags, algorithm, algorithms)
        if flags.game or flags.task:
            values = make_config(algorithm=algorithm, settings=values, **asked).to_dict()["settings"]
        cli.say(f"Settings of {algorithm.name}. Change one with --set NAME=VALUE, or sweep it with --grid NAME=A,B.")
        print("\n".join(algorithm.describe_settings(values)))


def _train(flags: Any, asked: dict[str, Any], command: list[str]) -> None:
    workers = Workers(flags.workers, flags.cluster)
    stored = read_run_config(flags.out) if flags.resume else None
    algorithm = choose_algorithm(flags.algorithm, stored)
    config = make_config(stored=stored, algorithm=algorithm, settings=_user_settings(flags, algorithm), **asked)
    out = flags.out or new_run_folder(config.game.name)
    RunFolder(out).check_available(config.to_dict(), flags.resume)
    cli.say(f"Training {config.game} with the settings of {config.task}, by {algorithm.name}, into {out}")
    if warning := config.game.luck_warning():
        cli.say(warning)
    trusts_run = flags.trust_zip or not RunFolder(out).is_finished()  # else this command will not write its files
    if workers.cluster and not stored:
        list(sweep({out.resolve(): config}, workers, flags.resume, command, flags.device))
    else:
        with progress_bar("training") as show:
            run_training(config, out, resume=flags.resume, device=flags.device, report=show, command=command)
    progress = RunFolder(out).progress()
    cli.say(f"Finished: {progress['steps']:,} steps in {progress['seconds']:.0f} s.")
    cli.say(f"Kept the checkpoint at step {progress['best']['steps']:,}. progress.json has its scores.")
    if trusts_run or not needs_trust(out):
        cli.say(verdict(config, out, trusts_run))
    else:
        cli.say("Opening this run's agent can run any code, so playing it against greedy needs --trust-zip.")
    _say_next("see its results by seat, or add other agents", [config.game.name, _as_argument(out), "greedy"], [out])


@cli.command
def main(words: list[str]) -> None:
    flags, asked = _parser().read(words)
    for name in ("game", "task", "steps", "minutes", "seed", "start_from", "trust_zip"):
        asked[name] = getattr(flags, name)
    command = ["railgym-train", *words]
    if flags.help_settings:
        _help_settings(flags, asked)
    elif flags.resume and flags.out is None:
        raise ValueError("--resume needs the run's folder as --out")
    elif flags.tasks or flags.seeds or flags.algorithms or flags.grid:
        _sweep(flags, asked, command)
    else:
        _train(flags, asked, command)


if __name__ == "__main__":
    sys.exit(main())
