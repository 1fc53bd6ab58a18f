"""The training loop: schedules, evaluations, the pool of past selves, and checkpoints."""

import contextlib
import copy
import io
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from stable_baselines3.common.logger import configure

from railgym.agents.base import Agent
from railgym.agents.networks import sb3, storage
from railgym.agents.networks.mlp import Network
from railgym.envs.adapters.players import BatchPlayer
from railgym.envs.core.rng import derive_seed
from railgym.training.algorithms.policy_choice import choose_policy
from railgym.training.algorithms.ppo import SelfPlayPPO
from railgym.training.checkpoint import read_checkpoint, write_checkpoint
from railgym.training.config import RunConfig
from railgym.training.run_folder import CHECKPOINT, LOGS, MODEL, RunFolder
from railgym.training.self_play import SelfPlayEnv
from railgym.training.signals import Interrupted, StopSignal
from railgym.utils import files
from railgym.utils.validation import check_float, check_mapping

CHECKPOINT_SECONDS = 60
UPDATE_GRACE_SECONDS = 5  # after a signal; an update that takes longer is given up
LOGGED_POINTS = 300  # in a run of any length


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0
    starts: int = 0  # each start plays on dice of its own
    stage: int = 0  # of the run's `evaluations` equal stages, how many are scored
    finished: bool = False
    best: dict[str, float] | None = None
    curve: list[dict[str, float]] = field(default_factory=list)


class Trainer:
    def __init__(
        self, config: RunConfig, run: RunFolder, policy: Any, policy_kwargs: dict[str, Any], start: Network | None
    ) -> None:
        self.config, self.run, self.settings = config, run, config.settings
        policy, policy_kwargs = choose_policy(config.game, self.settings, policy, policy_kwargs, start)
        self.model = SelfPlayPPO(config.game, self.settings, config.seed, policy, policy_kwargs)
        if start is not None:
            sb3.load_weights(start, self.model.policy)
        self.progress = Progress()
        self.pool: list[dict[str, Any]] = []  # the weights of past selves
        self.best_weights: dict[str, Any] | None = None
        self.command: list[str] | None = None
        if (run.path / CHECKPOINT).exists():
            self._restore()

    def fraction_done(self) -> float:
        if self.config.minutes is not None:
            return self.progress.seconds / 60 / self.config.minutes
        assert self.config.steps is not None
        return self.progress.steps / self.config.steps

    def train(
        self,
        opponents: list[BatchPlayer],
        evaluate: Callable[[Agent], Any] | None,
        callbacks: Any,
        stop: StopSignal,
        report: Callable[[float, Progress], None],
    ) -> None:
        """Carry on until the run is finished or a signal stops it."""
        model, progress = self.model, self.progress
        progress.starts += 1
        seed = derive_seed("training", self.config.seed, progress.starts)
        torch.manual_seed(seed)
        game, size, retries = self.config.game, self.settings.num_envs, self.settings.retries
        env = SelfPlayEnv(game, self.settings, seed, opponents, size)
        retry_env = (
            SelfPlayEnv(game, self.settings, derive_seed("spare", seed), opponents, size * retries) if retries else None
        )
        env.pool = [self._agent(weights) for weights in self.pool]
        model.set_logger(configure(str(self.run.path / LOGS), ["tensorboard"]))
        model.num_timesteps = progress.steps
        model.start_callbacks(callbacks, self.config.steps or 2**62)
        model.evaluate_states(game, env.batch.states)  # any compiling is not training time
        began, saved, logged = time.monotonic() - progress.seconds, -math.inf, self.fraction_done()
        with contextlib.closing(model.logger):
            while not progress.finished and stop.number is None:
                going_on, before = True, progress.seconds
                if self.fraction_done() < 1:  # else only the last evaluation is missing
                    with stop.interruptible(UPDATE_GRACE_SECONDS):
                        going_on = model.collect_rollout(env, retry_env)
                        if going_on:
                            model.update(self.fraction_done())
                progress.steps, progress.seconds = model.num_timesteps, time.monotonic() - began
                is_last = self.fraction_done() >= 1 or not going_on
                stage = int(min(self.fraction_done(), 1) * self.settings.evaluations)
                scored = stage > progress.stage or is_last
                if scored:
                    with contextlib.suppress(Interrupted):
                        self._score(evaluate, stop)
                        progress.stage, progress.finished = stage, is_last
                    env.pool = [self._agent(weights) for weights in self.pool]
                was_slow = progress.seconds - before > UPDATE_GRACE_SECONDS  # so a signal may cut off the next one
                if scored or was_slow or stop.number is not None or progress.seconds - saved >= CHECKPOINT_SECONDS:
                    self._checkpoint()
                    saved = progress.seconds
                if scored or self.fraction_done() - logged >= 1 / LOGGED_POINTS:
                    model.logger.record("time/fps", progress.steps / progress.seconds)
                    model.logger.dump(progress.steps)
                    logged = self.fraction_done()
                report(min(self.fraction_done(), 1), progress)
            if not progress.finished:
                self._checkpoint()
            with contextlib.suppress(Interrupted), stop.interruptible(grace=1):
                model.callback.on_training_end()
        if not progress.finished:
            stop.raise_if_noted()

    def _weights(self) -> dict[str, Any]:
        return copy.deepcopy(self.model.policy.state_dict())

    def _agent(self, weights: dict[str, Any]) -> Agent:
        """A frozen agent with these weights."""
        policy = sb3.copy_policy(self.model.policy)
        policy.load_state_dict(weights)
        try:
            return sb3.export_weights(policy, self.config.game)
        except ValueError as error:
            agent = sb3.TorchPolicyAgent(policy, None, str(error))
            agent.trained_for = self.config.game
            return agent

    def _recorded(self, agent: Network, point: dict[str, float] | None) -> Network:
        point = point or {"steps": self.progress.steps, "seconds": self.progress.seconds}
        agent.game = self.config.game
        rivals, mixed = ", ".join(self.settings.opponents), self.settings.opponent_share < 1
        method = "self-play"
        if rivals:
            method = f"self-play and play against {rivals}" if mixed else f"play against {rivals}"
        agent.record = {"method": method, "task": self.config.task, "seed": self.config.seed, **point}
        agent.record["command"] = self.command
        return agent

    def _score(self, evaluate: Callable[[Agent], Any] | None, stop: StopSignal) -> None:
        progress, weights = self.progress, self._weights()
        agent = self._agent(weights)
        point: dict[str, float] = {"steps": progress.steps, "seconds": round(progress.seconds, 2)}
        if evaluate is not None:
            with stop.interruptible(grace=1):
                found = evaluate(agent)
            found = found if isinstance(found, dict) else {"score": found}
            check_mapping("the evaluator's result", found, ["score"], optional=list(found))
            scores = {name: check_float(f"the evaluator's {name}", found[name], -1e18, 1e18) for name in found}
            for name, value in scores.items():
                self.model.logger.record(f"eval/{name}", value)
            point |= scores
            progress.curve.append(point)
        if progress.best is None or evaluate is None or point["score"] >= progress.best.get("score", -float("inf")):
            progress.best, self.best_weights = point, weights
        if isinstance(agent, Network):
            self.run.write_snapshot(self._recorded(agent, point), progress.steps)
        if self.settings.pool_size:
            self.pool = [*self.pool, weights][-self.settings.pool_size :]

    def _checkpoint(self) -> None:
        """The checkpoint is the one source of truth; every other file is written from it, and after it."""
        state = {
            "progress": vars(self.progress),
            "parts": {name: part.state_dict() for name, part in self.model.parts().items()},
            "pool": self.pool,
            "best": self.best_weights,
        }
        try:
            write_checkpoint(self.run.path / CHECKPOINT, state)
            self.publish()
        except files.KeptElsewhere as error:  # another program has the file open; the next checkpoint tries again
            if self.progress.finished:
                raise
            warnings.warn(str(error), stacklevel=1)

    def publish(self) -> None:
        """Write the best agent so far, or the current one until one has been scored."""
        current = self._weights()
        best = self.best_weights or current
        agent = self._agent(best)
        if isinstance(agent, Network):
            storage.write(self._recorded(agent, self.progress.best), self.run.path)
        elif isinstance(agent, sb3.TorchPolicyAgent) and self.progress.finished:
            warnings.warn(f"this run's agent is stored only as {MODEL}: {agent.why_not_storable}", stacklevel=1)
        archive = io.BytesIO()
        self.model.policy.load_state_dict(best)
        self.model.save_for_fine_tuning(archive)
        self.model.policy.load_state_dict(current)
        with files.atomic_write(self.run.path / MODEL) as file:
            file.write(archive.getvalue())
        self.run.write_progress(vars(self.progress) | {"pool": len(self.pool)})

    def _restore(self) -> None:
        path = self.run.path / CHECKPOINT
        state = read_checkpoint(path)
        try:
            for name, part in self.model.parts().items():
                part.load_state_dict(state["parts"][name])
            self.progress, self.pool, self.best_weights = Progress(**state["progress"]), state["pool"], state["best"]
        except Exception as error:
            reason = " ".join(str(error).split())[:200]
            raise ValueError(f"{path} is damaged, or is for another policy: {reason}") from error
        if self.progress.steps < self.run.progress()["steps"]:
            raise self.run.cannot_resume("is older than the run's other files")
