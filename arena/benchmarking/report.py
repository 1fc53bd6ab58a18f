"""A benchmark's results as tables, as text and as CSV."""

from collections.abc import Sequence

import numpy as np

from railgym.arena.benchmarking.caveats import has_several_seeds
from railgym.arena.benchmarking.grid import all_tasks, scores_on
from railgym.arena.benchmarking.lines import ADJUSTED_SCORE
from railgym.arena.benchmarking.records import Algorithm, BenchmarkResults, grid_of
from railgym.arena.reports.csv import csv_report
from railgym.arena.reports.tables import ReportTable, as_share, interval, text_report
from railgym.utils.records import to_plain


def title(results: BenchmarkResults) -> str:
    played = f"{results.games:,} games, seed {results.seed}" if results.games else "stored scores"
    return f"{results.agent} on the task suite: {played}"


def best_first(results: BenchmarkResults) -> list[Algorithm]:
    return sorted(results.algorithms or [], key=lambda algorithm: -(algorithm.iqm or 0))


def line_tables(results: BenchmarkResults) -> list[ReportTable]:
    several_runs = any(len(line.runs) > 1 for line in results.lines)
    names = ["task", "group", "measure"] if any(line.group for line in results.lines) else ["task", "measure"]
    header = [*names, "fair share", "mean", "95% interval"]
    if several_runs:
        header += ["IQM", "95% interval", "runs"]
    rows = []
    for line in results.lines:
        row = [*(getattr(line, name) or "-" for name in names), _number(line.fair_share or None, ".3f")]
        digits = 4 if "regret" in line.measure else 3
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
    algorithms = best_first(results)
    if not algorithms:
        return []
    names = [algorithm.name for algorithm in algorithms]
    rows = []
    for algorithm in algorithms:
        runs = [run for run in algorithm.runs if run.task in (results.compared_tasks or [])]
        row = [algorithm.name, _number(algorithm.iqm, ".3f"), interval(algorithm), len(runs)]
        for cost, unit in (("seconds", 1), ("steps", 1e6), ("simulator_calls", 1e6)):
            values = [getattr(run, cost) / unit for run in runs if getattr(run, cost)]
            row.append(f"{np.median(values):,.1f}" if values else "-")
        rows.append([*row, *(chance_to_beat(results, algorithm, other) for other in algorithms)])
    header = ["algorithm", "IQM", "95% interval", "runs", "seconds", "million steps", "million simulator calls"]
    ranking = ReportTable("Algorithms", [*header, *(f"P(beats {name})" for name in names)], rows, 1)
    by_task = [
        [task, *(_mean_and_range(scores_on(algorithm.runs, task)) for algorithm in algorithms)]
        for task in all_tasks(grid_of(results))
    ]
    return [ranking, ReportTable("Normalised score by task, with its range", ["task", *names], by_task, 1)]


def chance_to_beat(results: BenchmarkResults, own: Algorithm, other: Algorithm) -> str:
    """An older file may hold a chance that rests on one run. It is not shown."""
    if not all(has_several_seeds(algorithm.runs, results.compared_tasks or []) for algorithm in (own, other)):
        return "-"
    doubt = "?" if other.name in (own.not_told_apart_from or []) else ""
    return _number(own.probability_of_improvement.get(other.name), ".2f") + doubt


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else f"{value:{style}}"


def _mean_and_range(scores: Sequence[float]) -> str:
    return f"{np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})" if scores else "-"


def as_text(results: BenchmarkResults) -> str:
    return text_report(title(results), line_tables(results) + algorithm_tables(results), results.notes)


def as_csv(results: BenchmarkResults) -> str:
    """A row for each line. A comparison adds a row for each run, with its algorithm's figures, and the notes."""
    rows = to_plain(results.lines)
    for own in results.algorithms or []:
        figures = {"algorithm_iqm": own.iqm, "algorithm_low": own.low, "algorithm_high": own.high}
        figures |= {f"beats_{name}": chance for name, chance in own.probability_of_improvement.items()}
        doubts = {"not_told_apart_from": "; ".join(own.not_told_apart_from or [])}
        rows += [{"algorithm": own.name} | to_plain(run) | figures | doubts for run in own.runs]
    if results.algorithms:
        rows[0]["notes"] = " ".join(results.notes)
    return csv_report({"number": number} | row for number, row in enumerate(rows, 1))
