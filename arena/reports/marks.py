"""For a class: the marks sheet, and each student's feedback."""

import re
from typing import Any

from railgym.arena.reports.content import ReportTable, ResultData, interval
from railgym.utils.text import printable

FEEDBACK_HEADING = "Feedback for"


def has_marks(data: ResultData) -> bool:
    return any(agent.get("against_greedy") for agent in data.get("agents", []))


def _students(data: ResultData) -> list[ResultData]:
    return [data["agents"][number] for number in data.get("submissions") or []]


def marks_rows(data: ResultData) -> list[dict[str, Any]]:
    """A row for each submission, best first, and then for each skipped item. The rank is by rating, among students."""
    if not has_marks(data):
        raise ValueError("these results have no marks; pass marks=True to evaluate, or --marks to the command")
    students = [agent for agent in _students(data) if agent.get("against_greedy")]
    rows = []
    for agent in sorted(students, key=lambda agent: -agent["rating"]["mean"]):
        mark, rating = agent["against_greedy"], agent["rating"]["mean"]
        row = {"student": agent["name"], "rank": 1 + sum(other["rating"]["mean"] > rating for other in students)}
        row |= {"score_against_greedy": round(mark["score"], 3)} | {end: round(mark[end], 3) for end in ("low", "high")}
        row["forfeits"] = agent["forfeits"] + mark["forfeits"]
        rows.append(row | {"cause": _cause(agent.get("feedback") or {})})
    skipped = data.get("skipped") or []
    return rows + [{"student": item["name"], "cause": f"skipped: {item['reason']}"} for item in skipped]


def _cause(feedback: ResultData) -> str:
    where = f" ({feedback['file']}, line {feedback.get('line')})" if feedback.get("file") else ""
    return f"{feedback['fault']}{where}" if feedback.get("fault") else ""


def marks_tables(data: ResultData) -> list[ReportTable]:
    if not has_marks(data):
        return []
    rows = [
        [row["rank"], row["student"], f"{row['score_against_greedy']:.3f}", interval(row), row["forfeits"]]
        for row in marks_rows(data)
        if "rank" in row
    ]
    return [ReportTable("Marks", ["rank", "student", "score against greedy", "95% interval", "forfeits"], rows)]


def feedback_lines(agent: ResultData) -> list[str]:
    """What went wrong and what it printed; empty if there is nothing to tell."""
    feedback, lines = agent.get("feedback") or {}, []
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
        lines += [f"What {agent['name']} printed:", *(f"    | {line}" for line in feedback["printed"].splitlines())]
    return [printable(line.expandtabs()) for line in lines]


def feedback_letters(data: ResultData) -> list[tuple[str, str]]:
    """The name of each student or skipped item, with a text for that student alone."""
    letters = []
    for agent in _students(data):
        lines = [f"In the tournament it scored {agent['score']:.3f} ({interval(agent)}) in {agent['games']:,} games."]
        if mark := agent.get("against_greedy"):
            lines.append(f"Against greedy it scored {mark['score']:.3f} ({interval(mark)}) in {mark['games']:,} games.")
        lines.append(f"It forfeited {agent['forfeits']:,} games of the tournament.")
        letters.append((agent["name"], [*lines, "", *feedback_lines(agent)]))
    letters += [(item["name"], [f"It was skipped: {item['reason']}."]) for item in data.get("skipped") or []]
    return [
        (name, "\n".join(map(printable, [f"{FEEDBACK_HEADING} {name}", "", *lines])).rstrip() + "\n")
        for name, lines in letters
    ]


def feedback_files(data: ResultData) -> dict[str, str]:
    """By file name. Those are safe on every system, and differ in more than letter case."""
    if not data.get("submissions"):
        raise ValueError("feedback is for a folder of submissions, and these results have none")
    texts: dict[str, str] = {}
    for name, text in feedback_letters(data):
        safe = re.sub(r'[<>:"/\\|?*]', "_", printable(name)).encode()[:150].decode(errors="ignore")
        taken = {file.casefold() for file in texts}
        choices = (f"feedback-{safe}{f'-{count}' if count > 1 else ''}.txt" for count in range(1, len(texts) + 2))
        texts[next(file for file in choices if file.casefold() not in taken)] = text
    return texts
