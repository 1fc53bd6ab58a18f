"""The results of a tournament, and their report."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

from msgspec import structs

from railgym.arena.execution.entrant import Feedback
from railgym.arena.execution.tally import Move
from railgym.arena.replay.record import load_replay
from railgym.arena.reports import report as layout
from railgym.arena.reports.report import Listing, Part, Section, Table, as_share, interval, mention
from railgym.arena.stats.intervals import Estimate
from railgym.envs.core.game import Game
from railgym.utils.files import MEGABYTE, Count, Real, Struct, Whole, to_plain

RESULTS_VERSION = 1
MAX_BYTES = 256 * MEGABYTE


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
    curve: list[dict[str, Whole | Real]]  # as a run's progress.json has it
    regret: Regret | None = None
    luck_adjusted: Score | None = None
    estimated_regret: EstimatedRegret | None = None
    feedback: Feedback | None = None
    against_greedy: Mark | None = None
    file: str | None = None  # of a submission, the one that played
    doubts: list[str] | None = None

    def __post_init__(self) -> None:
        if not all("steps" in point and "score" in point for point in self.curve):
            raise ValueError("each point of a curve must have steps and a score")


class Skipped(Struct):
    name: str
    reason: str


class ListedReplay(Struct):
    file: str
    names: list[str]


class GameResults(Struct, kw_only=True):
    """What the results of every job on one game begin with."""

    game: str
    game_version: Count
    options: dict[str, Any]
    rules: str

    @classmethod
    def of(cls, game: Game, **fields: Any) -> Self:
        return cls(game=game.name, game_version=0, options=game.options, rules=str(game), **fields)


class TournamentResults(GameResults, kw_only=True):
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


MATRIX_UP_TO = 200  # agents
SHOWN_MOVES = 2  # of each agent's worst, in the terminal
SHOWN_FEEDBACK = 3  # agents; more would flood the terminal
REVIEWED = 12  # replays; a review takes about a second


def report(results: TournamentResults) -> layout.Report:
    agents = sorted(results.agents, key=lambda agent: -agent.rating.mean)
    headline, reason = _verdict(results, agents)
    caption = "Scores with their 95% intervals, in the order of the ratings. The dotted line is a fair share."
    scores = [layout.Bar(agent.name, agent.score, agent.low, agent.high) for agent in agents]
    seats = [f"player_{seat}" for seat in range(len(agents[0].seats))]
    by_seat = [[agent.name, *(f"{seat.score:.3f} ({interval(seat, 2)})" for seat in agent.seats)] for agent in agents]
    doubts = [[agent.name, agent.file or "", "; ".join(agent.doubts)] for agent in agents if agent.doubts]
    parts: list[Part] = [
        layout.Bars(caption, scores, 1 / len(seats), with_places=True),
        _standings(agents),
        _head_to_head(results, agents),
        Table("Skipped", ["item", "reason"], [[item.name, item.reason] for item in results.skipped or []]),
        Table("Doubts", ["agent", "file", "doubt"], doubts, 3),
        Table("Score by seat", ["agent", *seats], by_seat, 1),
        _marks(agents),
        _regret(agents, "regret"),
        _regret(agents, "estimated_regret"),
        Section("Learning curves", _curves(agents)),
        Section("Worst moves", [move for agent in agents for move in _worst_moves(agent)]),
        Section("Faults and prints", _feedback(agents)),
        Section("Replays", _replays(results, agents), page_only=True),
    ]
    title = f"{results.rules}: {results.games:,} games, seed {results.seed}"
    notes = [layout.Note(reason, "answer"), *map(layout.Note, results.notes)]
    settings = {"options": results.options, "versions": results.versions}
    return layout.Report(title, headline, parts, notes, settings, _rows(results))


def _verdict(results: TournamentResults, agents: list[AgentResult]) -> tuple[str, str]:
    """Who won, and whether that is sure."""
    if not results.games:
        return "Nobody won, since no game was played.", "Too few of the entries can play."
    first, second, *_ = agents
    rivals = {rival.name for number, rival in enumerate(results.agents) if number in first.not_told_apart_from}
    alike = [agent.name for agent in agents if agent.name in rivals]
    winner, runner_up = mention([first.name]), mention([second.name])
    scores = f"{winner} scored {first.score:.3f}, and {runner_up} {second.score:.3f}."
    if not alike:
        return f"{winner} won, and that is sure.", f"{scores} The lead over every rival is beyond its 95% interval."
    if first.rating.mean - second.rating.mean < 1e-6:
        return "Nobody won.", f"These games cannot tell {mention([first.name, *alike])} apart."
    doubt = f"These games cannot tell the first from {mention(alike)}. More games may settle that."
    return f"{winner} is first, but that is not sure.", f"{scores} {doubt}"


def _standings(agents: list[AgentResult]) -> Table:
    header = ["place", "agent", "games", "score", "95% interval"]
    if agents[0].luck_adjusted:
        header += ["luck-adjusted", "95% interval"]
    header += ["rating", "+/-", "wins", "ties", "points", "truncated", "forfeits"]
    rows = []
    for place, agent in enumerate(agents, 1):
        row = [place, agent.name, f"{agent.games:,}", f"{agent.score:.3f}", interval(agent)]
        if agent.luck_adjusted:
            row += as_share(agent.luck_adjusted.score, agent.luck_adjusted)
        row += [round(agent.rating.mean), round(agent.rating.high - agent.rating.mean), agent.wins, agent.ties]
        rows.append([*row, f"{agent.points.mean:.1f}", agent.truncated, agent.forfeits])
    return Table("Standings", header, rows)


def _head_to_head(results: TournamentResults, agents: list[AgentResult]) -> Part:
    if len(agents) > MATRIX_UP_TO:
        return Listing(f"For more than {MATRIX_UP_TO} agents, only the JSON has the head-to-head figures.")
    cells = []
    for agent in agents:
        ahead = {}
        for rival in agent.versus:
            sure = rival.agent not in agent.not_told_apart_from
            ahead[results.agents[rival.agent].name] = layout.Chance(rival.ahead.mean, sure)
        cells.append([ahead.get(other.name) for other in agents])
    title = "How often each finished ahead of each (? if they cannot be told apart)"
    matrix = layout.Matrix(title, [agent.name for agent in agents], cells)
    return Section("", [matrix], page_only=len(agents) == 2)


def _marks(agents: list[AgentResult]) -> Table:
    marks = [(agent.name, agent.against_greedy) for agent in agents if agent.against_greedy]
    rows = [[name, f"{mark.score:.3f}", interval(mark), mark.forfeits] for name, mark in marks]
    return Table("Marks", ["student", "score against greedy", "95% interval", "forfeits"], rows, 1)


def _regret(agents: list[AgentResult], field: str) -> Table:
    """`field` is "regret" or "estimated_regret"."""
    regrets = [(agent.name, regret) for agent in agents if (regret := getattr(agent, field))]
    kinds = list(regrets[0][1].by_kind) if regrets else []
    measure, rows = field.replace("_", " "), []
    for name, regret in regrets:
        row = [name, f"{regret.mean:.4f}", interval(regret, 4), *(f"{regret.by_kind[kind]:.4f}" for kind in kinds)]
        if field == "regret":
            row.append(f"{regret.score.mean:.4f} ({interval(regret.score, 4)})" if regret.score else "-")
        rows.append(row)
    header = ["agent", measure, "95% interval", *kinds, *(["score against optimal"] if field == "regret" else [])]
    return Table(f"{measure.capitalize()} in a game", header, rows, 1)


def _curves(agents: list[AgentResult]) -> list[Part]:
    def draw() -> Any:
        from railgym.arena.reports.plots import learning_curves

        return learning_curves(curves)

    curves = [(agent.name, agent.curve) for agent in agents if agent.curve]
    return [layout.Plot("Learning curves", draw)] if curves else []


def _worst_moves(agent: AgentResult) -> Iterator[Part]:
    """By true regret where there is any, and else by the estimate."""
    regret = agent.regret or agent.estimated_regret
    gave_away = "gave away" if agent.regret else "gave away an estimated"
    better = "Better" if agent.regret else "The planner prefers"
    for number, move in enumerate(regret.worst_moves if regret else []):
        who = f"{agent.name}, as player_{move.position['player']},"
        sentence = f"{who} {gave_away} {move.loss:.3f} by '{move.played}'. {better}: '{move.better}'."
        yield Section("", [Listing(sentence, move.table)], page_only=number >= SHOWN_MOVES)


def _feedback(agents: list[AgentResult]) -> list[Part]:
    told: list[Part] = [
        Listing(f"About {agent.name}:", feedback_lines(agent.name, agent.feedback), folded=True)
        for agent in agents
        if agent.feedback
    ]
    if len(told) <= SHOWN_FEEDBACK:
        return told
    count = Listing(f"{len(told)} entries failed or printed. The page from --html tells about each.")
    return [count, Section("", told, page_only=True)]


def feedback_lines(name: str, feedback: Feedback) -> list[str]:
    """What went wrong, and what it printed."""
    lines = []
    if feedback.get("fault"):
        lines.append(f"The first fault: {feedback['fault']}")
    if feedback.get("file"):
        lines += [f"In {feedback['file']}, line {feedback.get('line')}:", f"    {feedback.get('code') or ''}"]
    if feedback.get("likely_fix"):
        lines.append(f"A likely fix: {feedback['likely_fix']}")
    if feedback.get("position"):
        lines += ["The position:", *(f"    {line}" for line in feedback.get("board") or [])]
        position = dict(sorted(feedback["position"].items()))
        lines += ["To try it again:", f"    env.reset(options={{'position': {position}}})"]
    if feedback.get("printed"):
        lines += [f"What {name} printed:", *(f"    | {line}" for line in feedback["printed"].splitlines())]
    return [line.expandtabs() for line in lines]


def _replays(results: TournamentResults, agents: list[AgentResult]) -> list[Part]:
    """The games of the best agents get a review, if they are still where they were saved."""
    if not results.replays:
        return []
    places = {agent.name: place for place, agent in enumerate(agents)}
    found = [replay for replay in results.replays if os.path.isfile(replay.file)]
    found.sort(key=lambda replay: sum(places.get(name, 0) for name in replay.names))
    reviews = [
        layout.Review(" against ".join(replay.names), Path(replay.file).stem, partial(_save_review, replay.file))
        for replay in found[:REVIEWED]
    ]
    saved = results.saved_replays or len(results.replays)
    caption = f"{saved:,} games were saved in {Path(results.replays[0].file).parent}. These have a review:"
    return [Listing(caption), *reviews, Listing("To review any other, run:", ["railgym-play --replay FILE --html OUT"])]


def _save_review(replay: str, page: Path) -> None:
    load_replay(replay).save_html(page)


def _rows(results: TournamentResults) -> Iterator[dict[str, Any]]:
    """A row for each agent, in the order of entry, and for each skipped item."""
    for number, agent in enumerate(results.agents, 1):
        yield {"number": number} | to_plain(structs.replace(agent, feedback=None, file=None))
    for item in results.skipped or []:
        yield {"name": item.name, "fault": f"skipped: {item.reason}"}
