"""For a class: the marks sheet, and each student's feedback."""

import re
from typing import Any

from railgym.arena.execution.feedback import Feedback
from railgym.arena.reports.tables import ReportTable, interval
from railgym.arena.tournament.records import AgentResult, Mark, TournamentResults
from railgym.arena.tournament.report import feedback_lines
from railgym.utils.text import printable

FEEDBACK_HEADING = "Feedback for"


def _students(results: TournamentResults) -> list[AgentResult]:
    return [results.agents[number] for number in results.submissions or []]


def _marked(results: TournamentResults) -> list[tuple[int, AgentResult, Mark]]:
    """Each student with a mark, best first. The rank is by rating, among students."""
    marks = [(agent, agent.against_greedy) for agent in _students(results) if agent.against_greedy]
    marks.sort(key=lambda pair: -pair[0].rating.mean)
    ratings = [agent.rating.mean for agent, _ in marks]
    return [(1 + ratings.index(agent.rating.mean), agent, mark) for agent, mark in marks]


def marks_rows(results: TournamentResults) -> list[dict[str, Any]]:
    """A row for each submission, and then for each skipped item."""
    rows: list[dict[str, Any]] = []
    for rank, agent, mark in _marked(results):
        row = {"student": agent.name, "rank": rank, "score_against_greedy": round(mark.score, 3)}
        row |= {"low": round(mark.low, 3), "high": round(mark.high, 3), "forfeits": agent.forfeits + mark.forfeits}
        rows.append(row | {"cause": _cause(agent.feedback or {})})
    if not rows:
        raise ValueError("these results have no marks; pass marks=True to evaluate, or --marks to the command")
    return rows + [{"student": item.name, "cause": f"skipped: {item.reason}"} for item in results.skipped or []]


def _cause(feedback: Feedback) -> str:
    where = f" ({feedback['file']}, line {feedback.get('line')})" if feedback.get("file") else ""
    return f"{feedback['fault']}{where}" if feedback.get("fault") else ""


def marks_tables(results: TournamentResults) -> list[ReportTable]:
    rows = [
        [rank, agent.name, f"{mark.score:.3f}", interval(mark), agent.forfeits + mark.forfeits]
        for rank, agent, mark in _marked(results)
    ]
    header = ["rank", "student", "score against greedy", "95% interval", "forfeits"]
    return [ReportTable("Marks", header, rows)] if rows else []


def feedback_letters(results: TournamentResults) -> list[tuple[str, str]]:
    """The name of each student or skipped item, with a text for that student alone."""
    letters = []
    for agent in _students(results):
        lines = [f"In the tournament it scored {agent.score:.3f} ({interval(agent)}) in {agent.games:,} games."]
        if mark := agent.against_greedy:
            lines.append(f"Against greedy it scored {mark.score:.3f} ({interval(mark)}) in {mark.games:,} games.")
        lines.append(f"It forfeited {agent.forfeits:,} games of the tournament.")
        letters.append((agent.name, [*lines, "", *feedback_lines(agent)]))
    letters += [(item.name, [f"It was skipped: {item.reason}."]) for item in results.skipped or []]
    return [
        (name, "\n".join(map(printable, [f"{FEEDBACK_HEADING} {name}", "", *lines])).rstrip() + "\n")
        for name, lines in letters
    ]


def feedback_files(results: TournamentResults) -> dict[str, str]:
    """By file name. Those are safe on every system, and differ in more than letter case."""
    if not results.submissions:
        raise ValueError("feedback is for a folder of submissions, and these results have none")
    texts: dict[str, str] = {}
    for name, text in feedback_letters(results):
        safe = re.sub(r'[<>:"/\\|?*]', "_", printable(name)).encode()[:150].decode(errors="ignore")
        taken = {file.casefold() for file in texts}
        choices = (f"feedback-{safe}{f'-{count}' if count > 1 else ''}.txt" for count in range(1, len(texts) + 2))
        texts[next(file for file in choices if file.casefold() not in taken)] = text
    return texts
