"""Scores an agent in training against fixed opponents."""

import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from railgym.agents.base import Greedy, NotSolved, Optimal, is_costly_to_solve
from railgym.agents.source import parse_agent
from railgym.agents.tasks import Task, exact_task
from railgym.arena.benchmarking.benchmark import measurement_on
from railgym.arena.benchmarking.records import REFERENCE, REFERENCE_KEY
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.workers import Workers
from railgym.arena.results import run
from railgym.arena.tournament.tournament import distance_from_perfect, evaluate, scoring_options
from railgym.envs.core.game import Game
from railgym.training.config import RunConfig
from railgym.utils import derive_seed

CURVE_GAMES = 2000  # at most, for a score that only draws a curve and picks no checkpoint
SLOW_GAMES = 200
_GREEDY = Greedy()  # always the same, so that a graph asks it only once

# Scores a checkpoint: a number, or figures to log, among them the "score" that picks the best one.
Evaluator = Callable[[Any], dict[str, float] | float]


def verdict(config: RunConfig, out: Path, trust_zip: bool) -> str:
    """Whether the run's agent beats greedy, on other dice than those that picked its checkpoint."""
    game, seed, players = config.game, derive_seed("verdict", config.seed), config.game.num_players
    games, options = config.settings.eval_games, scoring_options(game)
    agent = evaluate(game.name, [out, "greedy"], games, seed=seed, trust_zip=trust_zip, **options).agents[0]
    if agent.low > 1 / players:
        words = "beats greedy"
    elif agent.high < 1 / players:
        words = "loses to greedy"
    else:
        words = "cannot be told apart from greedy"
    return (
        f"The agent {words}, at the 95% level. In {agent.games:,} games on fresh dice it scored {agent.score:.3f} "
        f"(95% interval {agent.low:.3f} to {agent.high:.3f}), where a fair share is {1 / players:.3f}."
    )


class CheckpointEvaluator:
    """Scores a run's checkpoints against greedy and random, overall and by seat, always on the same dice.

    On a task it also scores them against the benchmark's reference. On the ladder it measures exploitability, and the
    exact score against greedy takes the place of those games.
    The score that picks the best checkpoint is that against the run's own `opponents`, if it has any. Else it is by
    regret, against the reference, or against greedy, as the settings say. Near perfect play, the score against greedy
    can fall while the agent still improves.
    """

    def __init__(self, config: RunConfig, opponents: list[Any]) -> None:
        self.game, self.games, self.opponents = config.game, config.settings.eval_games, opponents
        self.seed = derive_seed("evaluation", config.seed)
        self.is_task, self.rung = exact_task(self.game) is not None, config.rung
        self.by_regret = config.settings.by_regret and _is_solved_quickly(self.game)
        if opponents:
            self.deciding = "opponents"
        elif self.by_regret:
            self.deciding = "score_against_optimal"
        else:
            self.deciding = REFERENCE_KEY if config.settings.by_pretrained and self.is_task else "greedy"

    def __call__(self, agent: Any) -> dict[str, float]:
        scores, few = self._exploitability(agent, self.rung) if self.rung else {}, min(self.games, CURVE_GAMES)
        greedy_games = few if self.deciding in ("opponents", REFERENCE_KEY) else self.games
        baselines = {} if "greedy" in scores else {"greedy": greedy_games, "random": max(self.games // 20, 1)}
        for opponent, count in baselines.items():
            result = self._play(agent, opponent, count)
            if result.fault:
                warnings.warn(f"the learner's agent forfeits games: {result.fault}", stacklevel=1)
            scores[opponent] = result.score
            scores |= {f"{opponent}_seat_{seat}": figures["score"] for seat, figures in enumerate(result.seats)}
        if self.is_task:
            games = self.games if self.deciding == REFERENCE_KEY else few
            scores[REFERENCE_KEY] = self._play(agent, REFERENCE, games).score
        if self.by_regret:
            scores |= distance_from_perfect(agent, self.game, self.games // 2, self.seed)
        if self.opponents:
            matches = [self._play(agent, opponent, self._games_against(opponent)) for opponent in self.opponents]
            scores["opponents"] = fmean(result.score for result in matches)
        return {"score": scores.get(self.deciding, 0.0), **scores}

    def _exploitability(self, agent: Any, rung: Task) -> dict[str, float]:
        """With the exact score against greedy, where there is one. A curve is no reason to lose a run."""
        try:
            job = measurement_on(rung, Entrant.of(parse_agent(agent, trust_zip=False)))
            figures = {"exploitability": run(job, Workers(1, None))["exploitability"]["mean"]}
            for shares in job.graph.scores(agent, [_GREEDY]) if job.graph else []:
                figures["greedy"] = float(shares.mean())
                figures |= {f"greedy_seat_{seat}": share for seat, share in enumerate(shares.tolist())}
            return figures
        except ValueError as error:
            warnings.warn(f"this run gets no curve of exploitability: {error}", stacklevel=1)
            self.rung = None
            return {}

    def _games_against(self, opponent: Any) -> int:
        """An agent that thinks for long, or that plays one game at a time, gets fewer."""
        games = max(self.games // len(self.opponents), 1)
        return min(games, SLOW_GAMES) if getattr(opponent, "slow", True) else games

    def _play(self, agent: Any, opponent: Any, games: int) -> SimpleNamespace:
        options = scoring_options(self.game)
        return evaluate(self.game.name, [agent, opponent], games, seed=self.seed, **options).agents[0]


def _is_solved_quickly(game: Game) -> bool:
    """If so, this solves it, so that the run's clock does not count the solving."""
    scored = game.with_options(**scoring_options(game))
    if is_costly_to_solve(scored):
        return False
    try:
        Optimal().check_rules(scored)
        distance_from_perfect("greedy", game, 2, 0)
    except NotSolved:
        return False
    return True
