"""The results of a benchmark. The fields are the keys of its JSON file, in their order."""

from typing import Any

from msgspec import field

from railgym.agents.tasks import is_rung
from railgym.arena.tournament.report import Score
from railgym.utils.files import Count, Real, Struct, Whole

REFERENCE = "pretrained-v1"  # algorithms are compared by their scores against it
REFERENCE_KEY = "pretrained_v1"  # that score, in a point of a run's curve
BY_SCORE, BY_EXPLOITABILITY = "normalised_score", "exploitability"  # the measures that can rank
MODEL_FREE, PLANNING = "Model-free", "Using the simulator beyond their steps"  # the groups of algorithms


def reference_on(task: str) -> str:
    """No shipped network fits the ladder."""
    return "greedy-v0" if is_rung(task) else REFERENCE


class Figure(Struct):
    """A mean, with its 95% interval if it has one."""

    mean: Real
    low: Real | None
    high: Real | None


class RunExploitability(Figure):
    exact: bool  # else it is a lower bound
    endgame: Count | None
    starts: Count


class Match(Score, kw_only=True):
    """What one run scored against one opponent."""

    name: str
    agent: str
    games: Count  # 0 if the score is exact
    truncated: Count
    forfeits: Count
    fault: str | None
    luck_adjusted: Score | None = None
    value: Figure  # of the measure of its line


class Line(Struct, kw_only=True):
    """One measure on one task, over the runs of one algorithm."""

    task: str
    group: str | None = None  # the algorithm, if there are several
    measure: str
    fair_share: Real | None
    mean: Figure
    iqm: Figure
    truncated: Count
    forfeits: Count
    runs: list[Match]


class Point(Struct):
    steps: Whole | Real
    seconds: Real
    simulator_calls: Whole | Real | None
    normalised_score: Real
    exploitability: Real | None = None


class Run(Struct):
    name: str
    task: str
    seed: int | None
    step_budget: Count | None
    minute_budget: Real | None
    evaluations: Count | None
    finished: bool | None
    steps: Whole | Real | None
    seconds: Real | None
    simulator_calls: Whole | Real | None
    curve: list[Point]
    score: Real  # against the reference
    normalised_score: Real
    games: Count | None = None  # behind its score; 0 if that is exact, from the graph of the game
    dice_seed: int | None = None  # of those games
    luck_adjusted: bool = False
    kept: str | None = None  # which checkpoint plays
    counts_itself: bool = True  # its steps were not counted by a SelfPlayEnv
    exploitability: RunExploitability | None = None
    settings: dict[str, Any] | None = None  # of its training

    def plans(self) -> bool:
        return bool(self.steps and self.simulator_calls and self.simulator_calls > self.steps)


Grid = dict[str, list[Run]]  # by algorithm


class Algorithm(Struct):
    name: str
    iqm: Real | None
    low: Real | None
    high: Real | None
    probability_of_improvement: dict[str, Real]
    runs: list[Run]
    not_told_apart_from: list[str] | None = None
    exploitability: Figure | None = None  # the mean over the tasks


class CrossScore(Struct):
    """An algorithm's normalised score at tables of the others."""

    name: str
    score: Figure
    against: dict[str, Real]


class CrossPlay(Struct):
    tasks: list[str]
    algorithms: list[CrossScore]  # the best first


class BenchmarkResults(Struct, kw_only=True):
    agent: str
    seed: int
    games: Count
    opponents: list[str]
    lines: list[Line]
    versions: dict[str, str]
    compared_tasks: list[str] | None = None
    algorithms: list[Algorithm] | None = None
    ranked_by: str | None = None  # BY_EXPLOITABILITY, or else the algorithms are ranked by their IQM
    cross_play: CrossPlay | None = None
    baselines: dict[str, dict[str, Real]] = field(default_factory=dict)  # by rung: the exploitability of two agents
    notes: list[str]

    def __post_init__(self) -> None:
        if not (self.lines or self.algorithms) or not all(algorithm.runs for algorithm in self.algorithms or []):
            raise ValueError("a benchmark must have lines or algorithms, and each algorithm must have runs")

    def measure(self) -> str:
        """In words, what ranks the algorithms."""
        return "mean exploitability (less is better)" if self.ranked_by else "IQM of the normalised score"

    def overall(self, algorithm: Algorithm) -> Figure:
        """The figure by which it is ranked."""
        if self.ranked_by and algorithm.exploitability:
            return algorithm.exploitability
        return Figure(algorithm.iqm or 0.0, algorithm.low, algorithm.high)

    def best_first(self) -> list[Algorithm]:
        return sorted(self.algorithms or [], key=lambda one: self.overall(one).mean, reverse=not self.ranked_by)

    def groups(self) -> dict[str, list[Algorithm]]:
        """Those that have an algorithm, each with its best first."""
        groups: dict[str, list[Algorithm]] = {MODEL_FREE: [], PLANNING: []}
        for algorithm in self.best_first():
            plans = any(run.plans() for run in algorithm.runs if run.task in (self.compared_tasks or []))
            groups[PLANNING if plans else MODEL_FREE].append(algorithm)
        return {name: group for name, group in groups.items() if group}


def grid_of(results: object) -> Grid:
    if not isinstance(results, BenchmarkResults) or not results.algorithms:
        raise ValueError("only the benchmark of a folder of runs has algorithms to compare")
    return {algorithm.name: algorithm.runs for algorithm in results.algorithms}
