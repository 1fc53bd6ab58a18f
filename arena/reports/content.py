"""The tables of a report, as text cells that the terminal and the page both show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

ResultData = Mapping[str, Any]
SORTED_FROM = 7  # agents; fewer are listed as given
MATRIX_UP_TO = 12


class ReportTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    names: int = 2  # the first columns, which hold names and not numbers


def interval(figure: ResultData, digits: int = 3) -> str:
    if figure.get("low") is None or figure.get("high") is None:
        return "-"
    return f"{figure['low']:.{digits}f} to {figure['high']:.{digits}f}"


def is_benchmark(data: ResultData) -> bool:
    return data["format"] == "railgym-benchmark"


def report_title(data: ResultData) -> str:
    subject = f"{data['agent']} on the task suite" if is_benchmark(data) else data["rules"]
    return f"{subject}: {data['games']:,} games, seed {data['seed']}"


def ranked(data: ResultData) -> list[tuple[int, ResultData]]:
    """The agents with their numbers, from 1; the best first if they are many."""
    numbered = list(enumerate(data["agents"], 1))
    return numbered if len(numbered) < SORTED_FROM else sorted(numbered, key=lambda pair: -pair[1]["rating"]["mean"])


def report_tables(data: ResultData) -> list[ReportTable]:
    if is_benchmark(data):
        return [_suite(data)]
    agents = ranked(data)
    found = [_standings(agents), _seats(agents)]
    if 2 < len(agents) <= MATRIX_UP_TO:
        found.append(_head_to_head(agents))
    return [*found, _regret(agents)] if agents[0][1].get("regret") else found


def _standings(agents: list[tuple[int, ResultData]]) -> ReportTable:
    header = ["#", "agent", "games", "score", "95% interval", "rating", "+/-", "wins", "ties", "points"]
    rows = []
    for number, agent in agents:
        rating = agent["rating"]
        row = [number, agent["name"], f"{agent['games']:,}", f"{agent['score']:.3f}", interval(agent)]
        row += [round(rating["mean"]), round(rating["high"] - rating["mean"]), agent["wins"], agent["ties"]]
        rows.append([*row, f"{agent['points']['mean']:.1f}", agent["truncated"], agent["forfeits"]])
    return ReportTable("Standings", [*header, "truncated", "forfeits"], rows)


def _seats(agents: list[tuple[int, ResultData]]) -> ReportTable:
    header = [f"player_{seat}" for seat in range(len(agents[0][1]["seats"]))]
    rows = [
        [n, agent["name"], *(f"{s['score']:.3f} ({interval(s, 2)})" for s in agent["seats"])] for n, agent in agents
    ]
    return ReportTable("Score by seat", ["#", "agent", *header], rows)


def _head_to_head(agents: list[tuple[int, ResultData]]) -> ReportTable:
    rows = []
    for number, agent in agents:
        ahead = {rival["agent"] + 1: f"{rival['ahead']['mean']:.3f}" for rival in agent["versus"]}
        rows.append([number, agent["name"], *(ahead.get(other, "-") for other, _ in agents)])
    return ReportTable("How often each finished ahead of each", ["#", "agent", *(f"#{n}" for n, _ in agents)], rows)


def _regret(agents: list[tuple[int, ResultData]]) -> ReportTable:
    rows = []
    for number, agent in agents:
        regret = agent["regret"]
        score = f"{regret['score']['mean']:.4f} ({interval(regret['score'], 4)})" if regret.get("score") else "-"
        by_kind = [f"{value:.4f}" for value in regret["by_kind"].values()]
        rows.append([number, agent["name"], f"{regret['mean']:.4f}", interval(regret, 4), *by_kind, score])
    header = ["#", "agent", "regret", "95% interval", *agents[0][1]["regret"]["by_kind"], "score against optimal"]
    return ReportTable("Regret in a game", header, rows)


def worst_moves(data: ResultData, each: int) -> list[tuple[str, list[str]]]:
    """A sentence and the table's lines for the `each` worst moves of every agent."""
    return [
        (
            f"{agent['name']}, as player_{move['position']['player']}, gave away {move['loss']:.3f} "
            f"by '{move['played']}'. Better: '{move['better']}'.",
            move["table"],
        )
        for agent in ([] if is_benchmark(data) else data["agents"])
        for move in (agent.get("regret") or {"worst_moves": []})["worst_moves"][:each]
    ]


def _suite(data: ResultData) -> ReportTable:
    several = any(len(line["runs"]) > 1 for line in data["lines"])
    rows = []
    for line in data["lines"]:
        digits = 4 if "regret" in line["measure"] else 3
        row = [line["task"], line["measure"], f"{line['fair_share']:.3f}" if line.get("fair_share") else "-"]
        for name in ("mean", "iqm")[: 1 + several]:
            row += [f"{line[name]['mean']:.{digits}f}", interval(line[name], digits)]
        rows.append([*row, *[len(line["runs"])] * several, line["truncated"], line["forfeits"]])
    header = ["task", "measure", "fair share", "mean", "95% interval", *["IQM", "95% interval", "runs"] * several]
    return ReportTable("Results", [*header, "truncated", "forfeits"], rows)
