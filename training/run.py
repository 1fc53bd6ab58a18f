"""Starts or resumes a training run in its folder, or a sweep of many."""

import contextlib
import functools
import itertools
import json
import math
import operator
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from threadpoolctl import threadpool_limits

from railgym.agents import runs
from railgym.agents.networks import Network
from railgym.agents.runs import CHECKPOINT, MODEL, PROGRESS, SETTINGS, read_run_config, write_agent
from railgym.agents.source import parse_agent
from railgym.arena.execution.workers import Workers
from railgym.envs.adapters.opponents import as_opponent
from railgym.envs.core.game import load_game
from railgym.training.config import RunConfig, make_config
from railgym.training.evaluation import CheckpointEvaluator, Evaluator
from railgym.utils import brief, files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.progress import progress_bar

LOCK = ".lock"
LOGS = "logs"
SNAPSHOTS = "checkpoints"
KEPT_SNAPSHOTS = 8


def new_run_folder(stem: str) -> Path:
    return next(path for number in itertools.count(1) if not (path := Path("runs", f"{stem}-{number}")).exists())


class RunFolder:
    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)

    def progress(self) -> dict[str, Any]:
        return runs.read_progress(self.path) or {"steps": 0, "finished": False}

    def has_begun(self) -> bool:
        """Whether the folder holds any fruit of training. Until it does, another run may take its place."""
        return any((self.path / name).exists() for name in (CHECKPOINT, PROGRESS, MODEL, runs.MANIFEST, SNAPSHOTS))

    def is_finished(self) -> bool:
        return bool(self.progress()["finished"])

    def check_available(self, config: dict[str, Any], resume: bool) -> None:
        """Refuse a folder in which this run would replace anything."""
        files.check_writable(self.path / SETTINGS)
        stored = runs.read_run_config(self.path)
        if stored is None or not self.has_begun():
            ours = (LOCK,) if stored is None else (LOCK, SETTINGS, LOGS)
            others = [p for p in self.path.glob("*") if not p.name.startswith(ours) and p.suffix != ".partial"]
            if others and not (stored and resume):
                raise ValueError(f"{self.path} already exists and is not empty; choose another --out")
        elif not resume:
            raise ValueError(f"{self.path} already holds a run; choose another --out, or pass --resume")
        elif differences := list(_differences(stored, config)):
            raise ValueError(f"cannot resume {self.path} with changed settings: {'; '.join(differences)}")
        elif not (self.path / CHECKPOINT).exists() and not self.is_finished():
            raise self.cannot_resume("is missing")

    def cannot_resume(self, reason: str) -> ValueError:
        advice = f"to train its agent further, pass --start-from {self.path} and a new --out"
        return ValueError(f"{self.path / CHECKPOINT} {reason}, so resuming would lose the trained agent; {advice}")

    @contextlib.contextmanager
    def locked(self, config: dict[str, Any], resume: bool) -> Iterator[None]:
        """Keep other writers out, and store the config. A run that fails before it begins leaves nothing."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(self.path / LOCK, timeout=0))
            except TimeoutError:
                raise ValueError(f"another process is training in {self.path}") from None
            self.check_available(config, resume)
            if not self.has_begun():
                stack.callback(self._withdraw_if_not_begun, is_new)
                files.write_json(self.path / SETTINGS, files.format_header("run", runs.RUN_VERSION) | config)
            for leftover in self.path.rglob(".*.partial"):
                leftover.unlink()
            yield

    def _withdraw_if_not_begun(self, is_new: bool) -> None:
        if not self.has_begun():
            shutil.rmtree(self.path / LOGS, ignore_errors=True)
            with contextlib.suppress(OSError):
                (self.path / SETTINGS).unlink(missing_ok=True)
                if is_new:
                    (self.path / LOCK).unlink()
                    self.path.rmdir()

    def write_progress(self, progress: dict[str, Any]) -> None:
        files.write_json(self.path / PROGRESS, files.format_header("progress", runs.RUN_VERSION) | progress)

    def receive(self, config: dict[str, Any], contents: dict[str, bytes]) -> None:
        """Write the files of a run that was trained elsewhere. In this order, a kill leaves a run that resumes."""
        with self.locked(config, resume=False):
            for name in sorted(contents, key=lambda name: (name != CHECKPOINT, name == PROGRESS)):
                with files.atomic_write(self.path / name) as file:
                    file.write(contents[name])

    def write_snapshot(self, agent: Network, steps: int) -> None:
        """Keep the newest few scored checkpoints as agents of their own."""
        write_agent(agent, self.path / SNAPSHOTS / f"step-{steps:012d}")
        for old in sorted(self.path.glob(f"{SNAPSHOTS}/step-*"))[:-KEPT_SNAPSHOTS]:
            shutil.rmtree(old)


def _differences(stored: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
    for name, value in config.items():
        before = stored.get(name, value)  # a setting that is newer than the run cannot have changed
        if name == "algorithm_source":  # the same class may be named in another way, or its file may have moved
            continue
        if isinstance(value, dict) and isinstance(before, dict):
            yield from _differences(before, value)
        elif before != value:
            yield f"{name} was {brief(before)}, not {brief(value)}"


def check_device(device: Any) -> str:
    """The name of a device that this machine has. "auto" is a GPU if there is one."""
    import torch

    if device == "auto":
        return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        torch.zeros(1, device=device).item()
    except Exception as error:  # its class depends on the device
        raise ValueError(f"the device {device} is not available; use cpu, cuda, mps or auto") from error
    return str(device)


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Compute on this many threads, with the quickest matrix product that loses no digits."""
    import torch

    cpu: Any = getattr(torch.cpu, "get_capabilities", dict)()  # an older torch does not tell
    with threadpool_limits(count, user_api="blas"), contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(count)
        # Torch multiplies with oneDNN only where bfloat16 is allowed, and with AVX-512 that can be twice as fast.
        # Of those CPUs, oneDNN rounds to bfloat16 only on one with AMX. A precision that the user chose stays.
        mkldnn: Any = torch.backends.mkldnn
        if cpu.get("avx512_f") and not cpu.get("amx_tile") and mkldnn.matmul.fp32_precision == "none":
            stack.callback(setattr, mkldnn.matmul, "fp32_precision", "none")
            mkldnn.matmul.fp32_precision = "bf16"
        yield


def load_agents(config: RunConfig) -> tuple[list[Any], Network | None]:
    """The opponents, and the network to start from. They are loaded where their files are."""
    opponents = []
    for opponent in config.opponents:
        source = parse_agent(opponent, config.trust_zip)
        agent = source.load(config.seed % 2**32)
        as_opponent(agent, config.game, source.factory)  # it refuses rules that the agent cannot play
        opponents.append(source if source.factory else agent)  # a factory is called again for each game
    return opponents, None if config.start_from is None else _starting_network(config)


def _starting_network(config: RunConfig) -> Network:
    agent = parse_agent(config.start_from, config.trust_zip).load(config.seed % 2**32)
    agent = agent.network_for(config.game) if hasattr(agent, "network_for") else agent
    if not isinstance(agent, Network):
        reason = getattr(agent, "why_not_storable", "it is not a plain network")
        raise ValueError(f"start_from must be a stored network: {reason}")
    agent.check_rules(config.game)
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
    loaded_agents: tuple[list[Any], Network | None] | None = None,
) -> dict[str, Any]:
    """Train into the folder `out`, and return what its progress.json then says.

    `extras` are more keywords for the learner, such as `callback`. Those that are None are left out.
    """
    from railgym.training.trainer import Trainer

    run, settings, device = RunFolder(out), config.settings, check_device(device)
    extras = {name: value for name, value in (extras or {}).items() if value is not None}
    check_arguments(config, extras)
    if evaluator is not None and not settings.evaluations:
        raise ValueError("an evaluator needs the setting evaluations to be at least 1")
    run.check_available(config.to_dict(), resume)
    if run.is_finished():
        return run.progress()
    opponents, start = loaded_agents or load_agents(config)
    if start is not None:
        extras["start_from"] = start
    if evaluator is None and settings.evaluations:
        evaluator = CheckpointEvaluator(config, opponents)
    with cleanup_on_signals(), run.locked(config.to_dict(), resume), torch_threads(settings.threads):
        Trainer(config, run, device, extras, command).train(opponents, evaluator, report)
    return run.progress()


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
    start_from: Any = None,
    trust_zip: bool = False,
    resume: bool = False,
    device: str = "cpu",
    policy: Any = None,
    policy_kwargs: dict[str, Any] | None = None,
    callback: Any = None,
    evaluator: Evaluator | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train an agent by self-play. Returns the run's progress: its steps, seconds, best checkpoint and curve.

    `policy_kwargs` works as in SB3. A `features_extractor_class` takes the place of the symmetry encoder; to keep the
    encoder, use `network_class`. A policy that `agents.save` cannot store is kept only as `model.zip`, and its folder
    then needs `trust_zip`. To resume such a run, pass the same `policy` and `policy_kwargs` again. The same holds for
    agents that were given as objects. For "dqn", `policy` may be a subclass of `MaskedDQNPolicy`, or "MlpPolicy",
    which still masks. The other learners take no other policy, and only "ppo" takes `start_from`. Arguments that ask
    for different networks, such as `start_from` and the setting `layers`, are refused. A policy class with a
    constructor of its own gets only `policy_kwargs`, and also `game` and `options` if it is a subclass of ours.

    SB3's callbacks work with all six learners:

    - `locals` has `actions`, `action_masks`, `obs_tensor`, `new_obs`, `rewards`, `dones` and `infos`. With "klent",
      "mmd" and "nfsp" the first three are the encoder's. A reward is that of the seat that moved. The last info of a
      game has `episode`, with the return of the seat that made the last decision.
    - "value" calls a callback once for each update of 512 steps.
    - A callback may set the model's `learning_rate` or `lr_schedule`. With "ppo" it may also set `ent_coef`,
      `clip_range`, `vf_coef`, `max_grad_norm`, `gamma`, `gae_lambda`, `n_epochs`, `n_steps` and `batch_size`. With
      "dqn" it may set `exploration_schedule`, `gamma`, `tau`, `max_grad_norm`, `gradient_steps` and `batch_size`. Its
      value replaces our schedule until the run is resumed.
    - A zip that a callback saves is like the run's `model.zip`. With "ppo" and "dqn" it has a tenth of the first
      learning rate, no entropy bonus and no exploration, which suits fine-tuning.

    These things differ from SB3:

    - `training_env` has the right spaces and rules, but the games are not played in it.
    - Do not call `model.learn()`, since it would train against random play.
    - `rollout_buffer` stays empty, and `replay_buffer` is None. A resumed "dqn" or "nfsp" fills its buffer again.
    - "ppo" refuses `target_kl`, `clip_range_vf` and `normalize_advantage=False`. It calls a policy's modules, so it
      also refuses a policy class that overrides methods such as `forward`.
    - A run by minutes does not know its number of steps, so `total_timesteps` is 2**62.
    - `rollout/ep_len_mean` counts the learner's steps in a game. `rollout/ep_rew_mean` is the return of the seat that
      made the last of them, so it shows no progress in self-play. Read `eval/score` there.

    Args:
        game: "choo_choo" or "wagon_dice". It is not needed with `task` or `resume`.
        out: The run folder. It is never overwritten.
        task: The name of a task, which gives the rules and tuned settings.
        algorithm: "ppo" (the default), "dqn", "klent", "mmd", "nfsp", "value", a learner class, or "file.py:Class".
        steps: How many steps to train for. The same seed then gives the same weights.
        minutes: Instead of `steps`, how long to train. The default is 5, but a rung of the ladder has its own steps.
        seed: Fixes the first weights and the dice. The default is 0.
        settings: Values that replace the task's settings. `railgym-train --help-settings` lists them.
        opponents: Agents, SB3 models or their names, to train against instead of itself.
        start_from: A network to fine-tune: a run, an SB3 model or its zip, a factory, or "pretrained".
        trust_zip: Allows SB3 zips in `opponents` and `start_from`. Opening one can run any code.
        resume: Carry on with the run in `out`, or start it if it is missing.
        device: "cpu", "cuda", "mps" or "auto". A run may be resumed on another device.
        policy: An SB3 policy class, or "MlpPolicy". The default is `SymmetricPolicy`.
        policy_kwargs: Keywords for the policy, as in SB3.
        callback: An SB3 callback, or a list of them.
        evaluator: A function from an agent to its score, which replaces the scoring of checkpoints.
        **options: The game's rule options. Without a `task`, the rest are those of `start_from` and `opponents`.
    """
    stored = read_run_config(Path(out)) if resume else None
    if opponents is not None:
        if "opponents" in (settings or {}):
            raise ValueError("opponents is given twice: as an argument, and in settings")
        settings = {**(settings or {}), "opponents": opponents}
    config = make_config(
        game, task, algorithm, steps, minutes, seed, settings, start_from, trust_zip, stored, **options
    )
    extras = {"policy": policy, "policy_kwargs": policy_kwargs, "callback": callback}
    with progress_bar("training") as show:
        return run_training(
            config, Path(out), resume=resume, device=device, evaluator=evaluator, extras=extras, report=show
        )


# It begins as the agent itself where it can, so it needs small steps and little entropy to stay near that play.
_FINE_TUNING = {"learning_rate": 3e-4, "entropy": 0.01}


def train_exploiter(trial: Mapping[str, Any], name: str, trust_zip: bool, minutes: float) -> Path:
    """`trial` is a measurement of the named agent, which gives the rules and the seed. Returns the new run's folder."""
    game, seed, source = load_game(trial["game"], **trial["options"]), trial["seed"], parse_agent(name, trust_zip)
    agent = source.agent or source.load(seed % 2**32)
    settings: dict[str, Any] = {"margin": 0.0, "turn_cost": 0.0, "win": 1.0}  # only the win counts
    start_from = None
    if source.path and isinstance(agent, Network) and not agent.outputs_are_q_values and source.path.is_dir():
        start_from = str(source.path)
    elif hasattr(agent, "network_for"):
        start_from = agent.name
    settings |= _FINE_TUNING if start_from else {}
    given: dict[str, Any] = game.play_options | {"minutes": minutes, "seed": seed, "settings": settings}
    train(game.name, out=(out := new_run_folder("exploiter")), opponents=[agent], start_from=start_from, **given)
    return out


MAX_POINTS = 1000


def grid_points(grid: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """Each combination of the settings' values, by the name of its folder."""
    if math.prod(map(len, grid.values())) > MAX_POINTS:
        raise ValueError(f"--grid has more than the limit of {MAX_POINTS:,} combinations")
    points: dict[str, dict[str, Any]] = {}
    for values in itertools.product(*grid.values()):
        words = [f"{name}={json.dumps(value, default=str)}" for name, value in zip(grid, values)]
        folder = re.sub(r"[^\w=.,+\[\]-]", "_", re.sub(r'[" ]', "", ",".join(words)))[:200]
        if folder.lower() in map(str.lower, points):  # some file systems ignore case
            raise ValueError(f"two combinations of --grid would share the folder {folder}; give more different values")
        points[folder] = dict(zip(grid, values))
    return points


def place_run(folder: Path, asked: dict[str, Any], resume: bool) -> tuple[Path, RunConfig]:
    """A run's place under `folder`, and its config. `asked` has the arguments of `make_config`.

    In a resumed sweep, a run joins the stored runs that have its rules, and takes from them what is not asked for.
    """
    config = make_config(**asked)
    name, options = f"seed-{config.seed}", config.to_dict()["options"]
    begun = sorted(folder.glob(f"{asked['task'] or '*'}/seed-*")) if resume else []
    for run in sorted(begun, key=lambda run: run.name != name):  # the run itself, before those of other seeds
        if (stored := read_run_config(run)) and stored["options"] == options:
            return run.with_name(name), make_config(stored=stored | {"seed": config.seed}, **asked)
    return folder / config.task / name, config


def sweep(
    configs: Mapping[Path, RunConfig], workers: Workers, resume: bool, command: list[str], device: str
) -> Iterator[Path]:
    """Train each config into its folder, and yield the folders as they are finished."""
    jobs = {}
    for folder, config in configs.items():
        check_arguments(config, {})
        run = RunFolder(folder)
        run.check_available(config.to_dict(), resume)
        if run.is_finished():
            yield folder
        elif workers.cluster is not None and run.has_begun():
            raise ValueError(f"{folder} was begun on this machine; finish it without --cluster")
        else:
            details = {"loaded_agents": load_agents(config), "command": command, "device": device}
            jobs[folder] = functools.partial(_train, config, None if workers.cluster else folder, **details)
    with workers:
        for folder, contents in zip(jobs, workers.map(operator.call, jobs.values())):
            if contents:
                RunFolder(folder).receive(configs[folder].to_dict(), contents)
            yield folder


def _train(config: RunConfig, out: Path | None, **details: Any) -> dict[str, bytes]:
    """A cluster's workers may not see our disk. So they get no `out`, and return the run's files."""
    if out is not None:
        run_training(config, out, resume=True, **details)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        run_training(config, Path(folder), **details)
        made = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != LOCK]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in made}
