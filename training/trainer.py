"""The training loop, for any learner: budgets, evaluations, the pool of past selves, logs and checkpoints."""

import contextlib
import copy
import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import stable_baselines3.common.logger as sb3_logger
from stable_baselines3.common.utils import set_random_seed

from railgym.agents.factories import describe_error
from railgym.agents.networks.mlp import Network
from railgym.agents.runs import CHECKPOINT, MODEL, storage
from railgym.agents.runs.checkpoint import read_checkpoint, write_checkpoint
from railgym.agents.runs.rebuilding import LEARNER_FILE, agent_weights, load_agent_weights, write_learner
from railgym.envs.adapters.players import as_batch_player
from railgym.envs.adapters.single_agent_batch import load_opponent
from railgym.envs.core.rng import derive_seed
from railgym.training.config import RunConfig
from railgym.training.counting import Count, counting_into
from railgym.training.evaluation import Evaluator
from railgym.training.run_folder import LOGS, RunFolder
from railgym.training.sb3.policy_choice import check_network
from railgym.training.sb3.self_play_learner import SelfPlayLearner
from railgym.training.signals import Interrupted, StopSignal
from railgym.utils.validation import check_float, check_int, check_mapping, error_context

CHECKPOINT_SECONDS = 60
UPDATE_GRACE_SECONDS = 5  # after a signal; an update that takes longer is given up
LOGGED_POINTS = 300  # in a run of any length
MAX_IDLE_UPDATES = 10_000  # in a row without a step, in a run by steps


@dataclass
class Progress:
    steps: int = 0
    simulator_calls: int = 0
    counts_itself: bool = True  # some steps are the learner's own claim, and were not counted by a SelfPlayEnv
    seconds: float = 0.0
    starts: int = 0  # each start plays on dice of its own
    stage: int = 0  # of the run's `evaluations` equal stages, how many are scored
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
        state = read_checkpoint(run.path / CHECKPOINT) if (run.path / CHECKPOINT).exists() else None
        self.progress = Progress(**state["progress"]) if state else Progress(counts_itself=False)
        if self.progress.steps < run.progress()["steps"]:
            raise run.cannot_resume("is older than the run's other files")
        starts = self.progress.starts
        seed = (derive_seed("training", config.seed, starts + 1) if starts else config.seed) % 2**32
        set_random_seed(seed)
        self.arguments: dict[str, Any] = {"game": config.game.name, "options": config.game.options, "seed": seed}
        self.arguments["settings"] = config.learner_settings
        self._count, self._is_counted = Count(), False  # since the last update; whether a SelfPlayEnv was ever stepped
        with counting_into(self._count):
            self.learner = config.algorithm.learner_class(**copy.deepcopy(self.arguments), device=device, **extras)
        if isinstance(self.learner, SelfPlayLearner) and extras.keys() - {"callback"} and not state:
            check_network(self.learner.model.policy, config.overrides)
        self.pool: list[Any] = state["pool"] if state else []  # the weights of past selves
        self.best_weights: Any = state["best"] if state else None
        self._pool_agents: list[Any] = []
        self._best_is_current = self._best_is_published = self._has_warned = False
        self._idle_updates = 0
        if state:
            self._restore(state["parts"])

    def fraction_done(self) -> float:
        if self.config.minutes is not None:
            return self.progress.seconds / 60 / self.config.minutes
        assert self.config.steps is not None
        return self.progress.steps / self.config.steps

    def train(
        self, opponents: list[Any], evaluate: Evaluator | None, stop: StopSignal, report: Callable[[float, str], None]
    ) -> None:
        """Carry on until the run is finished or a signal stops it."""
        progress = self.progress
        if progress.finished:
            self._publish()  # one of its files has been lost
            return
        progress.starts += 1
        self.logger = sb3_logger.configure(str(self.run.path / LOGS), ["tensorboard"])
        with contextlib.closing(self.logger):
            opponents = [load_opponent(agent, self.config.game, seed=0) for agent in opponents]
            self._set_opponents(opponents)
            self._call_if_present("on_training_start", self.logger, progress.steps, self.config.steps)
            self._loop(opponents, evaluate, stop, report)
            with contextlib.suppress(Interrupted), stop.interruptible(grace=1):
                self._call_if_present("on_training_end")
        if not progress.finished:
            stop.raise_if_noted()

    def _loop(
        self, opponents: list[Any], evaluate: Evaluator | None, stop: StopSignal, report: Callable[[float, str], None]
    ) -> None:
        progress = self.progress
        began, saved, logged = time.monotonic() - progress.seconds, -math.inf, self.fraction_done()
        while not progress.finished and stop.number is None:
            wants_to_stop, before = False, progress.seconds
            if self.fraction_done() < 1:  # else only the last evaluation is missing
                with stop.interruptible(UPDATE_GRACE_SECONDS):
                    wants_to_stop = self._update()
            progress.seconds = time.monotonic() - began
            done = min(self.fraction_done(), 1)
            stage, is_last = int(done * self.settings.evaluations), done == 1 or wants_to_stop
            is_due = stage > progress.stage or is_last
            if is_due:
                with contextlib.suppress(Interrupted):
                    self._score(evaluate, stop)
                    progress.stage, progress.finished = stage, is_last
                self._set_opponents(opponents)
            was_slow = progress.seconds - before > UPDATE_GRACE_SECONDS  # so a signal may cut off the next one
            if is_due or was_slow or progress.seconds - saved >= CHECKPOINT_SECONDS:
                self._checkpoint()
                saved = progress.seconds
            if is_due or done - logged >= 1 / LOGGED_POINTS:
                self.logger.record("time/fps", progress.steps / max(progress.seconds, 1e-9))
                self.logger.dump(progress.steps)
                logged = done
            score = f", score {progress.curve[-1]['score']:.3f}" if progress.curve else ""
            report(done, f"{progress.steps:,} steps{score}")
        if saved < progress.seconds:
            self._checkpoint()

    def _call_if_present(self, method: str, *arguments: Any) -> None:
        if hasattr(self.learner, method):
            with counting_into(self._count):
                getattr(self.learner, method)(*arguments)

    def _set_opponents(self, opponents: list[Any]) -> None:
        if opponents or self._pool_agents:
            game = self.config.game
            self.learner.set_opponents([load_opponent(agent, game, seed=0) for agent in opponents + self._pool_agents])

    def _update(self) -> bool:
        """Returns whether the learner wants to stop."""
        name = f"the result of {self.config.algorithm.name}.update"
        with counting_into(self._count):
            result = self.learner.update(self.fraction_done())
        self._is_counted |= self._count.steps > 0
        if result is None and self._is_counted:
            result = {}
        required = [] if self._is_counted else ["steps"]
        figures = check_mapping(name, result, required, result if isinstance(result, Mapping) else ())
        self._add_steps(name, figures.pop("steps", None), figures.pop("simulator_calls", 0))
        self._best_is_current = False
        wants_to_stop = bool(figures.pop("finished", False))
        for key, value in figures.items():
            tag = key if "/" in key else f"train/{key}"
            try:
                self.logger.record_mean(tag, float(value.item() if hasattr(value, "item") else value))
            except (TypeError, ValueError, RuntimeError):
                self.logger.record(tag, str(value))
        return wants_to_stop

    def _add_steps(self, name: str, claimed_steps: Any, claimed_calls: Any) -> None:
        """A learner's own count of steps holds only where no SelfPlayEnv has counted. It may know of more calls."""
        count, progress = self._count, self.progress
        steps = count.steps if claimed_steps is None else check_int(f"steps in {name}", claimed_steps, 0, 2**62)
        calls = check_int(f"simulator_calls in {name}", claimed_calls, 0, 2**62)
        if not self._is_counted:
            progress.counts_itself |= steps > 0
        else:
            steps = count.steps
        self._idle_updates = 0 if steps else self._idle_updates + 1
        if self._idle_updates > MAX_IDLE_UPDATES and self.config.steps:
            raise ValueError(f"steps in {name} has been 0 for {MAX_IDLE_UPDATES:,} updates, so the run would never end")
        progress.steps += steps
        progress.simulator_calls += max(calls, count.simulator_calls)
        count.steps = count.simulator_calls = 0

    def _agent(self) -> Any:
        agent = self.learner.agent()
        with error_context(f"{self.config.algorithm.name}.agent()"):
            as_batch_player(agent, self.config.game)
        return agent

    def _score(self, evaluate: Evaluator | None, stop: StopSignal) -> None:
        progress, agent, point = self.progress, self._agent(), self.progress.point()
        if evaluate is not None:
            with stop.interruptible(grace=1):
                found = evaluate(agent)
            found = found if isinstance(found, dict) else {"score": found}
            check_mapping("the evaluator's result", found, ["score"], optional=list(found))
            for name, value in found.items():
                point[name] = check_float(f"the evaluator's {name}", value, -1e18, 1e18)
                self.logger.record(f"eval/{name}", point[name])
            progress.curve.append(point)
        keeps_last = evaluate is None or self.settings.keep_last
        best = progress.best or {}
        is_comparable = "score" in best and ("opponents" in best) == ("opponents" in point)  # an older run's is not
        if keeps_last or not is_comparable or point["score"] >= best["score"]:
            progress.best, self.best_weights = point, agent_weights(self.learner)
            self._best_is_current, self._best_is_published = True, False
        if isinstance(agent, Network):
            self.run.write_snapshot(self._with_record(agent, point), progress.steps)
        if size := self.settings.pool_size:
            self.pool = [*self.pool, agent_weights(self.learner)][-size:]
            self._pool_agents = [*self._pool_agents, agent][-size:]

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

    def _checkpoint(self) -> None:
        """The checkpoint is the one source of truth; every other file is written from it, and after it."""
        state = {"progress": vars(self.progress), "parts": self.learner.state_dict()}
        write_checkpoint(self.run.path / CHECKPOINT, state | {"pool": self.pool, "best": self.best_weights})
        self._publish()

    def _publish(self) -> None:
        """Write the best agent so far, or the current one until one has been scored."""
        if self.best_weights is None or (self._best_is_current and not self._best_is_published):
            self._write_agent()
        elif not self._best_is_published:
            current = agent_weights(self.learner)
            load_agent_weights(self.learner, self.best_weights)
            try:
                self._write_agent()
            finally:
                load_agent_weights(self.learner, current)
        self._best_is_published = True
        self.run.write_progress(vars(self.progress) | {"pool": len(self.pool)})

    def _write_agent(self) -> None:
        agent, algorithm = self._agent(), self.config.algorithm
        if isinstance(agent, Network):
            storage.write(self._with_record(agent, self.progress.best or self.progress.point()), self.run.path)
        elif not self._has_warned:
            where = MODEL if algorithm.is_built_in else f"{LEARNER_FILE} and {CHECKPOINT}"
            reason = getattr(agent, "why_not_storable", "it is not a plain network")
            warnings.warn(f"this run's agent is stored only as {where}, and needs trust_zip: {reason}", stacklevel=1)
            self._has_warned = True
        if not isinstance(agent, Network) and not algorithm.is_built_in:
            write_learner(self.run.path, algorithm.origin, self.arguments)
        self._call_if_present("save", self.run.path)

    def _restore(self, parts: Any) -> None:
        try:
            for weights in self.pool:
                load_agent_weights(self.learner, weights)
                self._pool_agents.append(self._agent())
            self.learner.load_state_dict(parts)
        except Exception as error:
            reason = f"is damaged, or is for another policy or learner: {describe_error(error)}"
            raise ValueError(f"{self.run.path / CHECKPOINT} {reason}") from error
