"""For a tournament among a class: the marks sheet, and each student's feedback."""

from typing import Any

from railgym.arena.classroom.letters import Letter, write_letter
from railgym.arena.classroom.marking import cause_of
from railgym.arena.reports.tables import ReportTable, interval
from railgym.arena.tournament.records import AgentResult, Mark, TournamentResults
from railgym.arena.tournament.report import feedback_lines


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
        rows.append(row | {"cause": cause_of(agent.feedback or {}), "file": agent.file})
        rows[-1]["doubt"] = "; ".join(agent.doubts or [])
    if not rows:
        raise ValueError("these results have no marks; pass marks=True to evaluate, or --marks to the command")
    return rows + [{"student": item.name, "cause": f"skipped: {item.reason}"} for item in results.skipped or []]


def marks_tables(results: TournamentResults) -> list[ReportTable]:
    rows = [
        [rank, agent.name, f"{mark.score:.3f}", interval(mark), agent.forfeits + mark.forfeits]
        for rank, agent, mark in _marked(results)
    ]
    header = ["rank", "student", "score against greedy", "95% interval", "forfeits"]
    return [ReportTable("Marks", header, rows)] if rows else []


def feedback_letters(results: TournamentResults) -> list[Letter]:
    if not results.submissions:
        raise ValueError("feedback is for a folder of submissions, and these results have none")
    letters = []
    for agent in _students(results):
        lines = [f"In the tournament it scored {agent.score:.3f} ({interval(agent)}) in {agent.games:,} games."]
        if mark := agent.against_greedy:
            lines.append(f"Against greedy it scored {mark.score:.3f} ({interval(mark)}) in {mark.games:,} games.")
        lines.append(f"It forfeited {agent.forfeits:,} games of the tournament.")
        letters.append(write_letter(agent.name, [*lines, "", *feedback_lines(agent)]))
    return letters + [write_letter(item.name, [f"It was skipped: {item.reason}."]) for item in results.skipped or []]
