"""A tournament's results as tables, as text and as CSV."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from railgym.arena.execution.feedback import Feedback
from railgym.arena.reports.csv import csv_report
from railgym.arena.reports.tables import ReportTable, as_share, interval, text_report
from railgym.arena.tournament.records import AgentResult, EstimatedRegret, TournamentResults
from railgym.utils.records import to_plain
from railgym.utils.text import printable

SORTED_FROM = 7  # agents; fewer are listed as given
MATRIX_UP_TO = 12  # agents; more get no head-to-head table
SHOWN_MOVES = 2  # of each agent's worst, in the terminal
SHOWN_FEEDBACK = 3  # agents; more would flood the terminal
SHOWN_LINES = 30  # of each

Numbered = list[tuple[int, AgentResult]]


def title(results: TournamentResults) -> str:
    return f"{results.rules}: {results.games:,} games, seed {results.seed}"


def ranked(results: TournamentResults) -> Numbered:
    """The agents with their numbers, from 1; the best first if they are many."""
    numbered = list(enumerate(results.agents, 1))
    return numbered if len(numbered) < SORTED_FROM else sorted(numbered, key=lambda pair: -pair[1].rating.mean)


def tables(results: TournamentResults) -> list[ReportTable]:
    agents = ranked(results)
    found = [_standings(agents)]
    if results.skipped:
        found.append(ReportTable("Skipped", ["item", "reason"], [[own.name, own.reason] for own in results.skipped]))
    doubts = [[own.name, own.file or "", "; ".join(own.doubts)] for own in results.agents if own.doubts]
    found += [ReportTable("Doubts", ["agent", "file", "doubt"], doubts, 3), _seats(agents)]
    if 2 < len(agents) <= MATRIX_UP_TO:
        found.append(_head_to_head(agents))
    return [table for table in (*found, _regret(agents), _estimated_regret(agents)) if table.rows]


def _standings(agents: Numbered) -> ReportTable:
    header = ["#", "agent", "games", "score", "95% interval"]
    if agents[0][1].luck_adjusted:
        header += ["luck-adjusted", "95% interval"]
    header += ["rating", "+/-", "wins", "ties", "points", "truncated", "forfeits"]
    rows = []
    for number, agent in agents:
        row = [number, agent.name, f"{agent.games:,}", f"{agent.score:.3f}", interval(agent)]
        if agent.luck_adjusted:
            row += as_share(agent.luck_adjusted.score, agent.luck_adjusted)
        row += [round(agent.rating.mean), round(agent.rating.high - agent.rating.mean), agent.wins, agent.ties]
        rows.append([*row, f"{agent.points.mean:.1f}", agent.truncated, agent.forfeits])
    return ReportTable("Standings", header, rows)


def _seats(agents: Numbered) -> ReportTable:
    header = [f"player_{seat}" for seat in range(len(agents[0][1].seats))]
    rows = []
    for number, agent in agents:
        rows.append([number, agent.name, *(f"{seat.score:.3f} ({interval(seat, 2)})" for seat in agent.seats)])
    return ReportTable("Score by seat", ["#", "agent", *header], rows)


def _head_to_head(agents: Numbered) -> ReportTable:
    rows = []
    for number, agent in agents:
        ahead = {rival.agent + 1: f"{rival.ahead.mean:.3f}" for rival in agent.versus}
        rows.append([number, agent.name, *(ahead.get(other, "-") for other, _ in agents)])
    return ReportTable("How often each finished ahead of each", ["#", "agent", *(f"#{n}" for n, _ in agents)], rows)


def _regret(agents: Numbered) -> ReportTable:
    rows, kinds = [], []
    for number, agent in agents:
        if regret := agent.regret:
            score = f"{regret.score.mean:.4f} ({interval(regret.score, 4)})" if regret.score else "-"
            rows.append([number, agent.name, *_regret_cells(regret), score])
            kinds = list(regret.by_kind)
    header = ["#", "agent", "regret", "95% interval", *kinds, "score against optimal"]
    return ReportTable("Regret in a game", header, rows)


def _estimated_regret(agents: Numbered) -> ReportTable:
    rows, kinds = [], []
    for number, agent in agents:
        if regret := agent.estimated_regret:
            rows.append([number, agent.name, *_regret_cells(regret)])
            kinds = list(regret.by_kind)
    return ReportTable("Estimated regret in a game", ["#", "agent", "estimated regret", "95% interval", *kinds], rows)


def _regret_cells(regret: EstimatedRegret) -> list[str]:
    return [f"{regret.mean:.4f}", interval(regret, 4), *(f"{value:.4f}" for value in regret.by_kind.values())]


def worst_moves(results: TournamentResults, each: int) -> list[tuple[str, list[str]]]:
    """A sentence and the lines that show the board, for the `each` worst moves of every agent.

    They are by true regret where there is any, and else by the estimate.
    """
    moves = []
    for agent in results.agents:
        regret = agent.regret or agent.estimated_regret
        gave_away = "gave away" if agent.regret else "gave away an estimated"
        better = "Better" if agent.regret else "The planner prefers"
        for move in regret.worst_moves[:each] if regret else []:
            who = f"{agent.name}, as player_{move.position['player']},"
            sentence = f"{who} {gave_away} {move.loss:.3f} by '{move.played}'. {better}: '{move.better}'."
            moves.append((sentence, move.table))
    return moves


def feedback_lines(agent: Any) -> list[str]:
    """What went wrong and what it printed; empty if there is nothing to tell. `agent` has a name and feedback."""
    feedback, lines = agent.feedback or Feedback(), []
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
        lines += [f"What {agent.name} printed:", *(f"    | {line}" for line in feedback["printed"].splitlines())]
    return [printable(line.expandtabs()) for line in lines]


def as_text(results: TournamentResults, more_tables: Sequence[ReportTable] = ()) -> str:
    lines = []
    for sentence, board in worst_moves(results, SHOWN_MOVES):
        lines += [sentence, *(f"    {line}" for line in board), ""]
    return text_report(title(results), [*tables(results), *more_tables], [*lines, *_feedback(results), *results.notes])


def _feedback(results: TournamentResults) -> list[str]:
    told = [agent for agent in results.agents if agent.feedback]
    if len(told) > SHOWN_FEEDBACK:
        return [f"{len(told)} entries failed or printed. The files from --feedback and --html tell about each.", ""]
    lines = []
    for agent in told:
        own = feedback_lines(agent)
        rest = [f"    ({len(own) - SHOWN_LINES} more lines are in the HTML report)"] if len(own) > SHOWN_LINES else []
        lines += [f"About {agent.name}:", *own[:SHOWN_LINES], *rest, ""]
    return lines


def as_csv(results: TournamentResults) -> str:
    """A row for each agent and skipped item. Feedback and marks have reports of their own."""
    rows = []
    for number, agent in enumerate(results.agents, 1):
        rows.append(
            {"number": number} | to_plain(structs.replace(agent, feedback=None, against_greedy=None, file=None))
        )
    return csv_report(rows + [{"name": own.name, "fault": f"skipped: {own.reason}"} for own in results.skipped or []])
