"""A benchmark's results as tables, as text and as CSV."""

from collections.abc import Callable, Sequence

import numpy as np

from railgym.agents.tasks import place_in_reports
from railgym.arena.benchmarking.caveats import has_several_seeds
from railgym.arena.benchmarking.grid import all_tasks, exploitabilities_on, scores_on
from railgym.arena.benchmarking.lines import ADJUSTED_SCORE
from railgym.arena.benchmarking.records import Algorithm, BenchmarkResults, CrossPlay, Run, grid_of
from railgym.arena.benchmarking.verdict import best_first, verdict
from railgym.arena.reports.csv import csv_report
from railgym.arena.reports.tables import ReportTable, as_share, interval, square_table, text_report
from railgym.utils.records import to_plain

COSTS = {
    "seconds": ("seconds", 1),
    "steps": ("million steps", 1e6),
    "simulator_calls": ("million simulator calls", 1e6),
}
CHANCES = "Probability that row beats column"
_MOST_COLUMNS = 4  # algorithms side by side


def title(results: BenchmarkResults) -> str:
    played = f"{results.games:,} games, seed {results.seed}" if results.games else "stored scores"
    return f"{results.agent} on the task suite: {played}"


def tasks_of(results: BenchmarkResults) -> list[str]:
    trained = [run.task for algorithm in results.algorithms or [] for run in algorithm.runs]
    return sorted({*trained, *(line.task for line in results.lines)}, key=place_in_reports)


def line_tables(results: BenchmarkResults) -> list[ReportTable]:
    several_runs = any(len(line.runs) > 1 for line in results.lines)
    names = ["task", "group", "measure"] if any(line.group for line in results.lines) else ["task", "measure"]
    header = [*names, "fair share", "mean", "95% interval"]
    if several_runs:
        header += ["IQM", "95% interval", "runs"]
    rows = []
    for line in results.lines:
        row = [*(getattr(line, name) or "-" for name in names), _number(line.fair_share or None, ".3f")]
        digits = 4 if "regret" in line.measure or "exploitability" in line.measure else 3
        for figure in (line.mean, line.iqm) if several_runs else (line.mean,):
            if line.measure.startswith(ADJUSTED_SCORE):
                row += as_share(figure.mean, figure)
            else:
                row += [f"{figure.mean:.{digits}f}", interval(figure, digits)]
        if several_runs:
            row.append(len(line.runs))
        rows.append([*row, line.truncated, line.forfeits])
    return [ReportTable("Results", [*header, "truncated", "forfeits"], rows, len(names))] if rows else []


def algorithm_tables(results: BenchmarkResults) -> list[ReportTable]:
    """The ranking, and then the tables by task and of cross-play."""
    algorithms = best_first(results)
    if not algorithms:
        return []
    tables = [_ranking(results, algorithms)]
    if any(run.exploitability for own in algorithms for run in own.runs):
        tables.append(_by_task(results, "Exploitability", exploitabilities_on, 4))
    tables.append(_by_task(results, "Normalised score", scores_on, 3))
    return tables + (_cross_play_tables(results.cross_play) if results.cross_play else [])


def chances_to_beat(results: BenchmarkResults, algorithms: Sequence[Algorithm]) -> tuple[list[str], list[list[str]]]:
    """The algorithms' names, and the probability that each beats each."""
    cells = [[chance_to_beat(results, own, other) for other in algorithms] for own in algorithms]
    return [own.name for own in algorithms], cells


def _compared_runs(results: BenchmarkResults, algorithm: Algorithm) -> list[Run]:
    return [run for run in algorithm.runs if run.task in (results.compared_tasks or [])]


def _median_costs(runs: Sequence[Run]) -> dict[str, float | None]:
    known = {cost: [getattr(run, cost) for run in runs if getattr(run, cost)] for cost in COSTS}
    return {cost: float(np.median(values)) if values else None for cost, values in known.items()}


def _ranking(results: BenchmarkResults, algorithms: Sequence[Algorithm]) -> ReportTable:
    has_exploitability = any(own.exploitability for own in algorithms)
    header = ["algorithm", *(["exploitability", "95% interval"] if has_exploitability else []), "IQM", "95% interval"]
    rows = []
    for own in algorithms:
        runs, row = _compared_runs(results, own), [own.name]
        if own.exploitability:
            at_least = "" if all(run.exploitability and run.exploitability.exact for run in runs) else ">= "
            row += [f"{at_least}{own.exploitability.mean:.4f}", interval(own.exploitability, 4)]
        elif has_exploitability:
            row += ["-", "-"]
        costs = {cost: _number(value and value / COSTS[cost][1], ",.1f") for cost, value in _median_costs(runs).items()}
        costs["steps"] += "*" if any(run.counts_itself and run.steps for run in runs) else ""
        rows.append([*row, _number(own.iqm, ".3f"), interval(own), len(runs), *costs.values()])
    return ReportTable("Algorithms", [*header, "runs", *(heading for heading, _ in COSTS.values())], rows, 1)


def _by_task(
    results: BenchmarkResults, measure: str, figures_on: Callable[[list[Run], str], list[float]], digits: int
) -> ReportTable:
    """With many algorithms, each gets rows in place of a column."""
    algorithms, tasks = best_first(results), sorted(all_tasks(grid_of(results)), key=place_in_reports)
    title, names = f"{measure} by task, with its range", [own.name for own in algorithms]
    cells = {task: [_mean_and_range(figures_on(own.runs, task), digits) for own in algorithms] for task in tasks}
    if len(algorithms) <= _MOST_COLUMNS:
        return ReportTable(title, ["task", *names], [[task, *cells[task]] for task in tasks], 1)
    rows = [[task, name, cell] for task in tasks for name, cell in zip(names, cells[task])]
    return ReportTable(title, ["task", "algorithm", measure.lower()], rows)


def _cross_play_tables(cross_play: CrossPlay) -> list[ReportTable]:
    ranked, names = cross_play.algorithms, [own.name for own in cross_play.algorithms]
    rows = [[own.name, f"{own.score.mean:.3f}", interval(own.score)] for own in ranked]
    cells = [[_number(own.against.get(name), ".3f") for name in names] for own in ranked]
    return [
        ReportTable("Cross-play", ["algorithm", "score over a fair share", "95% interval"], rows, 1),
        square_table("Cross-play of row at a table of column", names, cells),
    ]


def chance_to_beat(results: BenchmarkResults, own: Algorithm, other: Algorithm) -> str:
    """An older file may hold a chance that rests on one run. It is not shown."""
    if not all(has_several_seeds(algorithm.runs, results.compared_tasks or []) for algorithm in (own, other)):
        return "-"
    doubt = "?" if other.name in (own.not_told_apart_from or []) else ""
    return _number(own.probability_of_improvement.get(other.name), ".2f") + doubt


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else f"{value:{style}}"


def _mean_and_range(scores: Sequence[float], digits: int) -> str:
    return f"{np.mean(scores):.{digits}f} ({min(scores):.{digits}f} to {max(scores):.{digits}f})" if scores else "-"


def as_text(results: BenchmarkResults) -> str:
    tables, notes = algorithm_tables(results), results.notes
    if len(results.algorithms or []) > 1:
        tables.insert(1, square_table(CHANCES, *chances_to_beat(results, best_first(results))))
        notes = [verdict(results)[0], *notes]
    return text_report(title(results), line_tables(results) + tables, notes)


def as_csv(results: BenchmarkResults) -> str:
    """A row for each line. A comparison adds a row for each run, with its algorithm's figures, and the notes."""
    rows = to_plain(results.lines)
    for own in results.algorithms or []:
        figures = _algorithm_columns(results, own)
        rows += [_run_columns(own, run) | figures for run in own.runs]
    if results.algorithms:
        rows[0] |= {"title": title(results), "notes": " ".join(results.notes)}
    return csv_report({"number": number} | row for number, row in enumerate(rows, 1))


def _run_columns(own: Algorithm, run: Run) -> dict[str, object]:
    columns = {"algorithm": own.name} | to_plain(run) | {"counts_itself": run.counts_itself}
    columns["task_normalised_score"] = np.mean(scores_on(own.runs, run.task))
    if exploitabilities := exploitabilities_on(own.runs, run.task):
        columns["task_exploitability"] = np.mean(exploitabilities)
    return columns


def _algorithm_columns(results: BenchmarkResults, own: Algorithm) -> dict[str, object]:
    runs = _compared_runs(results, own)
    figures = {"iqm": own.iqm, "low": own.low, "high": own.high, "runs": len(runs), **_median_costs(runs)}
    columns: dict[str, object] = {f"algorithm_{name}": value for name, value in figures.items()}
    if own.exploitability:
        columns["algorithm_exploitability"] = to_plain(own.exploitability)
    columns |= {f"beats_{name}": chance for name, chance in own.probability_of_improvement.items()}
    columns["not_told_apart_from"] = "; ".join(own.not_told_apart_from or [])
    for cross in results.cross_play.algorithms if results.cross_play else []:
        if cross.name == own.name:
            columns["cross_play"] = to_plain(cross.score)
            columns |= {f"cross_play_against_{name}": score for name, score in cross.against.items()}
    return columns
