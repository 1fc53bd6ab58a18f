"""The training loop, for any learner: budgets, evaluations, the pool of past selves, logs and checkpoints."""

import contextlib
import copy
import dataclasses
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import stable_baselines3.common.logger as sb3_logger
from stable_baselines3.common.utils import set_random_seed

from railgym.agents import runs
from railgym.agents.factories import describe_error
from railgym.agents.networks import Network
from railgym.envs.adapters.opponents import as_batch_player
from railgym.envs.adapters.single_agent import load_opponent
from railgym.training.config import RunConfig
from railgym.training.evaluation import Evaluator
from railgym.training.run import LOGS, RunFolder
from railgym.training.sb3.learner import check_network
from railgym.training.self_play import take_counts
from railgym.utils import check_float, check_int, check_mapping, derive_seed, error_context
from railgym.utils.cleanup import interrupts_deferred
from railgym.utils.migrations import migrate_progress

MAX_IDLE_UPDATES = 10_000  # in a row without a step, in a run by steps
CHECKPOINT_SECONDS = 60
FIRST_OF_TEN = 1 / 50  # of the run: when the first of ten or more evaluations is due
LOGGED_POINTS = 300  # in a run of any length


@dataclass
class Progress:
    steps: int = 0
    simulator_calls: int = 0
    counts_itself: bool = False  # some steps are the learner's own claim, and were not counted by a SelfPlayEnv
    seconds: float = 0.0
    starts: int = 0  # each start plays on dice of its own
    stage: int = 0  # of the run's `evaluations` stages, how many are scored
    finished: bool = False
    best: dict[str, float] | None = None
    curve: list[dict[str, float]] = dataclasses.field(default_factory=list)

    def point(self) -> dict[str, float]:
        point = {"steps": self.steps, "seconds": round(self.seconds, 2)}
        return point | {"simulator_calls": self.simulator_calls} if self.simulator_calls else point


class Trainer:
    def __init__(
        self, config: RunConfig, run: RunFolder, device: str, extras: Mapping[str, Any], command: list[str] | None
    ) -> None:
        self.config, self.run, self.settings, self.command = config, run, config.settings, command
        state = runs.read_checkpoint(run.path / runs.CHECKPOINT) if (run.path / runs.CHECKPOINT).exists() else None
        self.progress = Progress(**migrate_progress(state["progress"], bool(config.opponents))) if state else Progress()
        if self.progress.steps < run.progress()["steps"]:
            raise run.cannot_resume("is older than the run's other files")
        starts = self.progress.starts
        seed = (derive_seed("training", config.seed, starts + 1) if starts else config.seed) % 2**32
        set_random_seed(seed)
        self.arguments: dict[str, Any] = {"game": config.game.name, "options": config.game.options, "seed": seed}
        self.arguments["settings"] = config.learner_settings
        self._is_counted = False  # whether a SelfPlayEnv was ever stepped
        take_counts()  # what came before the run is no part of it
        self.learner = config.algorithm.learner_class(**copy.deepcopy(self.arguments), device=device, **extras)
        if config.algorithm.is_built_in and extras.keys() - {"callback"} and not state:
            check_network(self.learner.model.policy, config.overrides)
        self.pool: list[Any] = state["pool"] if state else []  # the weights of past selves
        self.best_weights: Any = state["best"] if state else None
        self._pool_agents: list[Any] = []
        self._idle_updates = 0
        if state:
            self._restore(state["parts"])

    def fraction_done(self) -> float:
        if self.config.minutes is not None:
            return self.progress.seconds / 60 / self.config.minutes
        assert self.config.steps is not None
        return self.progress.steps / self.config.steps

    def train(self, opponents: list[Any], evaluate: Evaluator | None, report: Callable[[float, str], None]) -> None:
        """Train and score stage by stage, until the run is finished or interrupted."""
        progress, game = self.progress, self.config.game
        progress.starts += 1
        opponents = [load_opponent(agent, game, seed=0) for agent in opponents]
        self.logger = sb3_logger.configure(str(self.run.path / LOGS), ["tensorboard"])
        with contextlib.closing(self.logger), contextlib.ExitStack() as at_end:
            self._set_opponents(opponents)
            self._call_if_present("on_training_start", self.logger, progress.steps, self.config.steps)
            at_end.callback(self._call_if_present, "on_training_end")
            while not progress.finished:
                with interrupts_deferred() as interrupted:
                    is_last = self._train_stage(interrupted, report)
                    self._checkpoint()  # so that an interrupt need not wait for the scoring
                is_best = self._score(evaluate)
                take_counts()  # an evaluator may step environments of its own
                progress.stage, progress.finished = progress.stage + 1, is_last
                self._set_opponents(opponents)
                self._checkpoint(is_best)
                self._log()

    def _is_due(self) -> bool:
        """Evaluations are spaced by a constant factor, and fewer than ten are the last of ten. None is made twice."""
        progress, count = self.progress, self.settings.evaluations
        due = FIRST_OF_TEN ** ((count - 1 - progress.stage) / max(count - 1, 9))
        return self.fraction_done() >= due and not (progress.curve and progress.curve[-1]["steps"] == progress.steps)

    def _train_stage(self, interrupted: threading.Event, report: Callable[[float, str], None]) -> bool:
        """Update the learner until an evaluation is due. Returns whether that is the last one."""
        progress, wants_to_stop = self.progress, False
        began, saved, logged = time.monotonic() - progress.seconds, progress.seconds, self.fraction_done()
        while self.fraction_done() < 1 and not self._is_due():
            wants_to_stop = self._update()
            progress.seconds = time.monotonic() - began
            if wants_to_stop or interrupted.is_set():
                break
            if not saved or progress.seconds - saved >= CHECKPOINT_SECONDS:
                self._checkpoint()
                saved = progress.seconds
            if self.fraction_done() - logged >= 1 / LOGGED_POINTS:
                self._log()
                logged = self.fraction_done()
            score = f", score {progress.curve[-1]['score']:.3f}" if progress.curve else ""
            report(min(self.fraction_done(), 1), f"{progress.steps:,} steps{score}")
        return wants_to_stop or self.fraction_done() >= 1

    def _log(self) -> None:
        self.logger.record("time/fps", self.progress.steps / max(self.progress.seconds, 1e-9))
        self.logger.dump(self.progress.steps)

    def _call_if_present(self, method: str, *arguments: Any) -> None:
        if hasattr(self.learner, method):
            getattr(self.learner, method)(*arguments)

    def _set_opponents(self, opponents: list[Any]) -> None:
        if opponents or self._pool_agents:
            game = self.config.game
            self.learner.set_opponents([load_opponent(agent, game, seed=0) for agent in opponents + self._pool_agents])

    def _update(self) -> bool:
        """Returns whether the learner wants to stop."""
        figures = dict(self.learner.update(self.fraction_done()) or {})
        self._add_steps(figures.pop("steps", None), figures.pop("simulator_calls", 0))
        wants_to_stop = bool(figures.pop("finished", False))
        for key, value in figures.items():
            tag = key if "/" in key else f"train/{key}"
            try:
                self.logger.record_mean(tag, float(value.item() if hasattr(value, "item") else value))
            except (TypeError, ValueError, RuntimeError):
                self.logger.record(tag, str(value))
        return wants_to_stop

    def _add_steps(self, claimed_steps: Any, claimed_calls: Any) -> None:
        """A learner's own count of steps holds only where no SelfPlayEnv has counted. It may know of more calls."""
        progress, (steps, counted_calls) = self.progress, take_counts()
        self._is_counted |= steps > 0
        if not self._is_counted:
            steps = check_int("steps in the result of update", claimed_steps, 0, 2**62)
            progress.counts_itself |= steps > 0
        calls = check_int("simulator_calls in the result of update", claimed_calls, 0, 2**62)
        self._idle_updates = 0 if steps else self._idle_updates + 1
        if self._idle_updates > MAX_IDLE_UPDATES and self.config.steps:
            raise ValueError(f"the last {MAX_IDLE_UPDATES:,} updates made no step, so the run would never end")
        progress.steps += steps
        progress.simulator_calls += max(calls, counted_calls)

    def _agent(self) -> Any:
        agent = self.learner.agent()
        with error_context(f"{self.config.algorithm.name}.agent()"):
            as_batch_player(agent, self.config.game)
        return agent

    def _score(self, evaluate: Evaluator | None) -> bool:
        """Returns whether the current agent is the one to keep."""
        progress, agent, point = self.progress, self._agent(), self.progress.point()
        if evaluate is not None:
            found = evaluate(agent)
            found = found if isinstance(found, dict) else {"score": found}
            check_mapping("the evaluator's result", found, ["score"], optional=list(found))
            for name, value in found.items():
                point[name] = check_float(f"the evaluator's {name}", value, -1e18, 1e18)
                self.logger.record(f"eval/{name}", point[name])
            progress.curve.append(point)
        keeps_last = evaluate is None or self.settings.keep_last
        is_best = keeps_last or progress.best is None or point["score"] >= progress.best["score"]
        if is_best:
            progress.best, self.best_weights = point, runs.agent_weights(self.learner)
        if isinstance(agent, Network):
            self.run.write_snapshot(self._with_record(agent, point), progress.steps)
        if size := self.settings.pool_size:
            self.pool = [*self.pool, runs.agent_weights(self.learner)][-size:]
            self._pool_agents = [*self._pool_agents, agent][-size:]
        return is_best

    def _with_record(self, agent: Network, point: dict[str, float]) -> Network:
        """A copy that says how it was made."""
        config, rivals = self.config, ", ".join(self.settings.opponents)
        method = "self-play"
        if rivals:
            is_mixed = config.learner_settings.get("opponent_share", 1) != 1
            method = f"self-play and play against {rivals}" if is_mixed else f"play against {rivals}"
        agent = copy.copy(agent)
        agent.trained_for = config.game
        agent.record = {"algorithm": config.algorithm.name, "method": method, "task": config.task, "seed": config.seed}
        agent.record |= point | {"command": self.command}
        return agent

    def _checkpoint(self, is_best: bool = False) -> None:
        """The other files are written after the checkpoint. Until an agent has been scored, they hold the newest."""
        state = {"progress": vars(self.progress), "parts": self.learner.state_dict()}
        runs.write_checkpoint(self.run.path / runs.CHECKPOINT, state | {"pool": self.pool, "best": self.best_weights})
        if is_best or self.best_weights is None:
            self._write_agent()
        self.run.write_progress(vars(self.progress) | {"pool": len(self.pool)})

    def _write_agent(self) -> None:
        agent, algorithm = self._agent(), self.config.algorithm
        if isinstance(agent, Network):
            runs.write_agent(self._with_record(agent, self.progress.best or self.progress.point()), self.run.path)
        elif not algorithm.is_built_in:
            runs.write_learner(self.run.path, algorithm.origin, self.arguments)
        self._call_if_present("save", self.run.path)

    def _restore(self, parts: Any) -> None:
        try:
            for weights in self.pool:
                runs.load_agent_weights(self.learner, weights)
                self._pool_agents.append(self._agent())
            self.learner.load_state_dict(copy.deepcopy(parts))
        except Exception as error:
            reason = f"is damaged, or is for another policy or learner: {describe_error(error)}"
            raise ValueError(f"{self.run.path / runs.CHECKPOINT} {reason}") from error
        if self.best_weights is not None:  # the run may have been killed between its checkpoint and its other files
            runs.load_agent_weights(self.learner, self.best_weights)
            self._write_agent()
            self.learner.load_state_dict(parts)
            self.run.write_progress(vars(self.progress) | {"pool": len(self.pool)})
