"""The tables of a report, as text cells that the terminal and the page both show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

ResultData = Mapping[str, Any]
SORTED_FROM = 7  # agents; fewer are listed as given
MATRIX_UP_TO = 12  # agents; more get no head-to-head table
ADJUSTED_SCORE = "luck-adjusted score"  # how the measure of such a line of a benchmark starts
ESTIMATE_NOTE = "Estimated regret is by the values of planner-v0, which are not exact; even perfect play gets some."


class ReportTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    name_columns: int = 2  # this many columns on the left hold names; the others hold numbers


def interval(figure: ResultData, digits: int = 3) -> str:
    if figure.get("low") is None or figure.get("high") is None:
        return "-"
    return f"{figure['low']:.{digits}f} to {figure['high']:.{digits}f}"


def _as_share(figure: ResultData) -> ResultData:
    """A luck-adjusted score can lie a little outside the range from 0 to 1. Only what is shown is cut to it."""
    keys = [key for key in ("score", "mean", "low", "high") if figure.get(key) is not None]
    return {key: min(max(figure[key], 0.0), 1.0) for key in keys}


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
        return [_suite(data)] if data["lines"] else []
    agents = ranked(data)
    tables = [_standings(agents)]
    if data.get("skipped"):
        tables.append(ReportTable("Skipped", ["item", "reason"], [[s["name"], s["reason"]] for s in data["skipped"]]))
    tables.append(_seats(agents))
    if 2 < len(agents) <= MATRIX_UP_TO:
        tables.append(_head_to_head(agents))
    for name, make_table in (("regret", _regret), ("estimated_regret", _estimated_regret)):
        if measured := [(number, agent) for number, agent in agents if agent.get(name)]:
            tables.append(make_table(measured))
    return tables


def _standings(agents: list[tuple[int, ResultData]]) -> ReportTable:
    header = ["#", "agent", "games", "score", "95% interval"]
    if agents[0][1].get("luck_adjusted"):
        header += ["luck-adjusted", "95% interval"]
    header += ["rating", "+/-", "wins", "ties", "points"]
    rows = []
    for number, agent in agents:
        rating = agent["rating"]
        row = [number, agent["name"], f"{agent['games']:,}", f"{agent['score']:.3f}", interval(agent)]
        if agent.get("luck_adjusted"):
            adjusted = _as_share(agent["luck_adjusted"])
            row += [f"{adjusted['score']:.4f}", interval(adjusted, 4)]
        row += [round(rating["mean"]), round(rating["high"] - rating["mean"]), agent["wins"], agent["ties"]]
        rows.append([*row, f"{agent['points']['mean']:.1f}", agent["truncated"], agent["forfeits"]])
    return ReportTable("Standings", [*header, "truncated", "forfeits"], rows)


def _seats(agents: list[tuple[int, ResultData]]) -> ReportTable:
    header = [f"player_{seat}" for seat in range(len(agents[0][1]["seats"]))]
    rows = []
    for number, agent in agents:
        rows.append([number, agent["name"], *(f"{seat['score']:.3f} ({interval(seat, 2)})" for seat in agent["seats"])])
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
        rows.append([number, agent["name"], *_regret_cells(regret), score])
    header = ["#", "agent", "regret", "95% interval", *agents[0][1]["regret"]["by_kind"], "score against optimal"]
    return ReportTable("Regret in a game", header, rows)


def _estimated_regret(agents: list[tuple[int, ResultData]]) -> ReportTable:
    rows = [[number, agent["name"], *_regret_cells(agent["estimated_regret"])] for number, agent in agents]
    header = ["#", "agent", "estimated regret", "95% interval", *agents[0][1]["estimated_regret"]["by_kind"]]
    return ReportTable("Estimated regret in a game", header, rows)


def _regret_cells(regret: ResultData) -> list[str]:
    return [f"{regret['mean']:.4f}", interval(regret, 4), *(f"{value:.4f}" for value in regret["by_kind"].values())]


def worst_moves(data: ResultData, each: int) -> list[tuple[str, list[str]]]:
    """A sentence and the lines that show the board, for the `each` worst moves of every agent.

    They are by true regret where there is any, and else by the estimate.
    """
    if is_benchmark(data):
        return []
    if any(agent.get("regret") for agent in data["agents"]):
        name, gave_away, better = "regret", "gave away", "Better"
    elif any(agent.get("estimated_regret") for agent in data["agents"]):
        name, gave_away, better = "estimated_regret", "gave away an estimated", "The planner prefers"
    else:
        return []
    moves = []
    for agent in data["agents"]:
        for move in agent[name]["worst_moves"][:each] if agent.get(name) else []:
            who = f"{agent['name']}, as player_{move['position']['player']},"
            sentence = f"{who} {gave_away} {move['loss']:.3f} by '{move['played']}'. {better}: '{move['better']}'."
            moves.append((sentence, move["table"]))
    return moves


def _suite(data: ResultData) -> ReportTable:
    several_runs = any(len(line["runs"]) > 1 for line in data["lines"])
    several_groups = any(line.get("group") for line in data["lines"])
    names = ["task", "group", "measure"] if several_groups else ["task", "measure"]
    header = [*names, "fair share", "mean", "95% interval"]
    if several_runs:
        header += ["IQM", "95% interval", "runs"]
    rows = []
    for line in data["lines"]:
        is_adjusted = line["measure"].startswith(ADJUSTED_SCORE)
        digits = 4 if is_adjusted or "regret" in line["measure"] else 3
        mean, iqm = (_as_share(line[key]) if is_adjusted else line[key] for key in ("mean", "iqm"))
        row = [
            *(line.get(name) or "-" for name in names),
            f"{line['fair_share']:.3f}" if line.get("fair_share") else "-",
        ]
        row += [f"{mean['mean']:.{digits}f}", interval(mean, digits)]
        if several_runs:
            row += [f"{iqm['mean']:.{digits}f}", interval(iqm, digits), len(line["runs"])]
        rows.append([*row, line["truncated"], line["forfeits"]])
    return ReportTable("Results", [*header, "truncated", "forfeits"], rows, len(names))
