"""A tournament's results as tables, as text and as CSV."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from railgym.arena.execution.feedback import Feedback
from railgym.arena.reports.csv import csv_report
from railgym.arena.reports.tables import ReportTable, as_share, interval, mention, square_table, text_report
from railgym.arena.tournament.records import AgentResult, EstimatedRegret, TournamentResults
from railgym.utils.records import to_plain
from railgym.utils.text import printable

SORTED_FROM = 7  # agents; the terminal lists fewer as they were given
MATRIX_UP_TO = 12  # agents; for more, only the page has the head-to-head table
SHOWN_MOVES = 2  # of each agent's worst, in the terminal
SHOWN_FEEDBACK = 3  # agents; more would flood the terminal
SHOWN_LINES = 30  # of each

Numbered = list[tuple[int, AgentResult]]  # with their places, or with their numbers in the order of entry
HEAD_TO_HEAD = "How often each finished ahead of each (? if they cannot be told apart)"


def title(results: TournamentResults) -> str:
    return f"{results.rules}: {results.games:,} games, seed {results.seed}"


def _order(results: TournamentResults) -> list[int]:
    return sorted(range(len(results.agents)), key=lambda index: -results.agents[index].rating.mean)


def ranked(results: TournamentResults) -> Numbered:
    """The agents by rating, with their places."""
    return [(place, results.agents[index]) for place, index in enumerate(_order(results), 1)]


def verdict(results: TournamentResults) -> list[str]:
    """Who won, and whether that is sure."""
    if not results.games:
        return ["Nobody won, since no game was played."]
    (_, first), (_, second), *_ = ranked(results)
    alike = [results.agents[index].name for index in _order(results) if index in first.not_told_apart_from]
    winner, runner_up = mention([first.name]), mention([second.name])
    scores = f"{winner} scored {first.score:.3f}, and {runner_up} {second.score:.3f}."
    if not alike:
        return [f"{winner} won, and that is sure.", f"{scores} The lead over every rival is beyond its 95% interval."]
    if first.rating.mean - second.rating.mean < 1e-6:
        return ["Nobody won.", f"These games cannot tell {mention([first.name, *alike])} apart."]
    doubt = f"These games cannot tell the first from {mention(alike)}. More games may settle that."
    return [f"{winner} is first, but that is not sure.", f"{scores} {doubt}"]


def tables(results: TournamentResults, agents: Numbered, number: str) -> list[ReportTable]:
    """All but the head-to-head table. `number` is the heading of the agents' numbers."""
    found = [_standings(agents)]
    if results.skipped:
        found.append(ReportTable("Skipped", ["item", "reason"], [[own.name, own.reason] for own in results.skipped]))
    doubts = [[own.name, own.file or "", "; ".join(own.doubts)] for own in results.agents if own.doubts]
    found += [ReportTable("Doubts", ["agent", "file", "doubt"], doubts, 3), _seats(agents)]
    found += [_regret(agents), _estimated_regret(agents)]
    return [
        table._replace(header=[number if heading == "#" else heading for heading in table.header])
        for table in found
        if table.rows
    ]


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


def head_to_head(results: TournamentResults, digits: int) -> tuple[list[str], list[list[str]]]:
    """The names by place, and how often each finished ahead of each."""
    order, cells = _order(results), []
    for index in order:
        own = results.agents[index]
        ahead = {rival.agent: f"{rival.ahead.mean:.{digits}f}" for rival in own.versus}
        ahead |= {other: f"{ahead[other]}?" for other in own.not_told_apart_from if other in ahead}
        cells.append([ahead.get(other, "-") for other in order])
    return [results.agents[index].name for index in order], cells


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
    agents = list(enumerate(results.agents, 1))
    agents = agents if len(agents) < SORTED_FROM else [agents[index] for index in _order(results)]
    found, notes = tables(results, agents, "#"), [verdict(results)[0], *results.notes]
    if len(results.agents) > MATRIX_UP_TO:
        notes.append("The page from --html says how often each finished ahead of each.")
    elif len(results.agents) > 2:
        found.append(square_table(HEAD_TO_HEAD, *head_to_head(results, 3)))
    return text_report(title(results), [*found, *more_tables], [*lines, *_feedback(results), *notes])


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
