"""The results of a benchmark. The fields are the keys of its JSON file, in their order."""

from collections.abc import Iterable

from railgym.agents.tasks import is_rung
from railgym.arena.tournament.records import Curve, Score, check_curve
from railgym.utils.records import Count, Real, Struct, Whole

REFERENCE = "pretrained-v1"  # algorithms are compared by their scores against it
REFERENCE_KEY = "pretrained_v1"  # that score, in a point of a run's curve
LADDER_REFERENCE, LADDER_REFERENCE_KEY = "greedy-v0", "greedy"  # the same, since no shipped network fits the ladder
BY_EXPLOITABILITY = "exploitability"


def reference_on(task: str) -> str:
    return LADDER_REFERENCE if is_rung(task) else REFERENCE


def references_on(tasks: Iterable[str]) -> str:
    return " or ".join(sorted(set(map(reference_on, tasks)), reverse=True)) or REFERENCE


class Figure(Struct):
    """A mean, with its 95% interval if it has one."""

    mean: Real
    low: Real | None
    high: Real | None


class RunExploitability(Struct):
    mean: Real
    low: Real
    high: Real
    exact: bool  # else it is a lower bound
    endgame: Count | None
    starts: Count


class Match(Struct, kw_only=True):
    """What one run scored against one opponent."""

    name: str
    agent: str
    games: Count
    score: Real
    low: Real
    high: Real
    truncated: Count
    forfeits: Count
    fault: str | None
    curve: Curve
    luck_adjusted: Score | None = None
    value: Figure  # of the measure of its line

    def __post_init__(self) -> None:
        check_curve(self.curve)


class Line(Struct, kw_only=True):
    """One measure on one task, over the runs of a group."""

    task: str
    group: str | None = None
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
    games: Count | None = None  # behind its score
    dice_seed: int | None = None  # of those games
    luck_adjusted: bool = False
    kept: str | None = None  # which checkpoint plays
    counts_itself: bool = True  # its steps were not counted by a SelfPlayEnv
    exploitability: RunExploitability | None = None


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
    games: Count  # of each match
    tasks: list[str]
    algorithms: list[CrossScore]  # the best first
    differences: list[str]  # from the other orders, as sentences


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
    notes: list[str]

    def __post_init__(self) -> None:
        if not (self.lines or self.algorithms) or not all(algorithm.runs for algorithm in self.algorithms or []):
            raise ValueError("a benchmark must have lines or algorithms, and each algorithm must have runs")


def grid_of(results: object) -> Grid:
    if not isinstance(results, BenchmarkResults) or not results.algorithms:
        raise ValueError("only the benchmark of a folder of runs has algorithms to compare")
    return {algorithm.name: algorithm.runs for algorithm in results.algorithms}
