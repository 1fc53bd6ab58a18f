"""The results of a tournament. The fields are the keys of its JSON file, in their order."""

from typing import Any

from railgym.arena.execution.feedback import Feedback
from railgym.arena.execution.tally import Move
from railgym.arena.stats.intervals import Estimate
from railgym.utils.files import MEGABYTE
from railgym.utils.records import Count, Real, Struct, Whole

RESULTS_VERSION = 1
MAX_BYTES = 256 * MEGABYTE

Curve = list[dict[str, Whole | Real]]  # as a run's progress.json has it


def check_curve(curve: Curve) -> None:
    if not all("steps" in point and "score" in point for point in curve):
        raise ValueError("each point of a curve must have steps and a score")


class Score(Struct):
    score: Real
    low: Real
    high: Real


class Figures(Struct, kw_only=True):
    """Of an agent's games, or of those in one seat."""

    games: Count
    score: Real
    low: Real
    high: Real
    wins: Count
    ties: Count
    truncated: Count
    forfeits: Count
    win_rate: Estimate
    tie_rate: Estimate
    points: Estimate


class Versus(Struct):
    agent: Count
    games: Count
    ahead: Estimate
    score: Estimate


class EstimatedRegret(Estimate):
    by_kind: dict[str, Real]
    worst_moves: list[Move]


class Regret(EstimatedRegret):
    score: Estimate | None  # against optimal, as the regret implies it
    voided_by_truncations: Count


class Mark(Struct):
    games: Count
    score: Real
    low: Real
    high: Real
    forfeits: Count


class _Named(Figures):
    """msgspec puts these before the fields that are only keywords."""

    name: str
    agent: str  # what the name stood for


class AgentResult(_Named, kw_only=True):
    rating: Estimate
    not_told_apart_from: list[Count]
    seats: list[Figures]
    versus: list[Versus]
    fault: str | None
    curve: Curve
    regret: Regret | None = None
    luck_adjusted: Score | None = None
    estimated_regret: EstimatedRegret | None = None
    feedback: Feedback | None = None
    against_greedy: Mark | None = None
    file: str | None = None  # of a submission, the one that played
    doubts: list[str] | None = None

    def __post_init__(self) -> None:
        check_curve(self.curve)


class Skipped(Struct):
    name: str
    reason: str


class ListedReplay(Struct):
    file: str
    names: list[str]


class TournamentResults(Struct, kw_only=True):
    game: str
    game_version: Count
    options: dict[str, Any]
    rules: str
    seed: int
    games: Count
    tables: Count
    sampled: bool
    field: bool
    move_seconds: Real | None
    truncated: Count
    forfeits: Count
    steps: Count
    mean_turns: Real
    agents: list[AgentResult]
    versions: dict[str, str]
    submissions: list[Count] | None = None
    walkovers: list[Count] | None = None  # the submissions that cannot play
    skipped: list[Skipped] | None = None
    replays: list[ListedReplay] | None = None  # the first of them
    saved_replays: Count | None = None
    notes: list[str]

    def __post_init__(self) -> None:
        agents = self.agents
        if len(agents) < 2 or len({len(agent.seats) for agent in agents}) > 1 or not agents[0].seats:
            raise ValueError("there must be two agents or more, and all must have the same seats")
        if len({agent.luck_adjusted is None for agent in agents}) > 1:
            raise ValueError("either all agents have a luck-adjusted score, or none has")
        regrets = [regret for agent in agents for regret in (agent.regret, agent.estimated_regret) if regret]
        if len({frozenset(regret.by_kind) for regret in regrets}) > 1:
            raise ValueError("all agents must have the same kinds of regret")
        rivals = [rival.agent for agent in agents for rival in agent.versus]
        if max([0, *rivals, *(self.submissions or []), *(self.walkovers or [])]) >= len(agents):
            raise ValueError("an agent's number in versus, submissions or walkovers is too high")
