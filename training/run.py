"""Starts or resumes a training run."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from railgym.agents.networks import Network
from railgym.agents.runs import read_run_config
from railgym.agents.source import parse_agent
from railgym.envs.adapters.opponents import as_opponent
from railgym.envs.registry import load_game
from railgym.training.config import RunConfig, make_config
from railgym.training.evaluation import CheckpointEvaluator, Evaluator
from railgym.training.run_folder import RunFolder, new_run_folder
from railgym.utils import files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.progress import progress_bar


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
