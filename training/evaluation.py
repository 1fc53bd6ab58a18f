"""Scores an agent in training against fixed opponents."""

import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.planning.optimal import is_costly_to_solve
from railgym.agents.tasks import exact_task
from railgym.arena.api.evaluate import evaluate
from railgym.arena.api.scoring import distance_from_perfect, scoring_options
from railgym.arena.benchmarking.records import REFERENCE, REFERENCE_KEY
from railgym.envs.core.rng import derive_seed
from railgym.training.config import RunConfig

CURVE_GAMES = 2000  # at most, for a score that only draws a curve and picks no checkpoint

# Scores a checkpoint: a number, or figures to log, among them the "score" that picks the best one.
Evaluator = Callable[[Any], dict[str, float] | float]


class CheckpointEvaluator:
    """Scores a run's checkpoints against greedy and random, overall and by seat, always on the same dice.

    On a task it also scores them against the benchmark's reference. With the setting `by_pretrained`, that score picks
    the best one. Near perfect play, the score against greedy can fall while the agent still improves.
    """

    def __init__(self, config: RunConfig) -> None:
        self.game, self.games = config.game, config.settings.eval_games
        self.seed = derive_seed("evaluation", config.seed)
        self.is_task = exact_task(self.game) is not None
        self.by_pretrained = config.settings.by_pretrained and self.is_task
        is_costly = is_costly_to_solve(self.game.with_options(**scoring_options(self.game)))
        self.by_regret = config.settings.by_regret and not is_costly
        if self.by_regret:
            try:
                distance_from_perfect("greedy", self.game, 2, self.seed)  # any solving is done before the run starts
            except NotSolved:
                self.by_regret = False

    def __call__(self, agent: Any) -> dict[str, float]:
        scores, few = {}, min(self.games, CURVE_GAMES)
        greedy_games, reference_games = (few, self.games) if self.by_pretrained else (self.games, few)
        for opponent, count in (("greedy", greedy_games), ("random", max(self.games // 20, 1))):
            own = self._play(agent, opponent, count)
            if own.fault:
                warnings.warn(f"the learner's agent forfeits games: {own.fault}", stacklevel=1)
            scores[opponent] = own.score
            scores |= {f"{opponent}_seat_{seat}": figures["score"] for seat, figures in enumerate(own.seats)}
        if self.is_task:
            scores[REFERENCE_KEY] = self._play(agent, REFERENCE, reference_games).score
        if not self.by_regret:
            return {"score": scores[REFERENCE_KEY if self.by_pretrained else "greedy"], **scores}
        scores |= distance_from_perfect(agent, self.game, self.games // 2, self.seed)
        return {"score": scores.get("score_against_optimal", 0.0), **scores}

    def _play(self, agent: Any, opponent: str, games: int) -> SimpleNamespace:
        options = scoring_options(self.game)
        return evaluate(self.game.name, [agent, opponent], games, seed=self.seed, **options).agents[0]
