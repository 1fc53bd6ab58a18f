"""The tables of a benchmark that compare algorithms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from railgym.arena.reports.content import ReportTable, ResultData, interval
from railgym.arena.stats.grid import all_tasks, scores_on


def grid_of(data: ResultData) -> dict[str, Any]:
    if not data.get("algorithms"):
        raise ValueError("only the benchmark of a folder of runs has algorithms to compare")
    return {algorithm["name"]: algorithm["runs"] for algorithm in data["algorithms"]}


def best_first(data: ResultData) -> list[ResultData]:
    return sorted(data.get("algorithms") or [], key=lambda algorithm: -(algorithm.get("iqm") or 0))


def algorithm_tables(data: ResultData) -> list[ReportTable]:
    algorithms = best_first(data)
    if not algorithms:
        return []
    names = [algorithm["name"] for algorithm in algorithms]
    rows = []
    for algorithm in algorithms:
        runs = [run for run in algorithm["runs"] if run["task"] in (data.get("compared_tasks") or [])]
        beats = algorithm["probability_of_improvement"]
        row = [algorithm["name"], _number(algorithm.get("iqm"), ".3f"), interval(algorithm), len(runs)]
        row += [_median(runs, "seconds", 1), _median(runs, "steps", 1e6), _median(runs, "simulator_calls", 1e6)]
        rows.append([*row, *(_number(beats.get(name), ".2f") for name in names)])
    header = ["algorithm", "IQM", "95% interval", "runs", "seconds", "million steps", "million simulator calls"]
    ranking = ReportTable("Algorithms", [*header, *(f"P(beats {name})" for name in names)], rows, 1)
    by_task = [
        [task, *(_mean_and_range(scores_on(algorithm["runs"], task)) for algorithm in algorithms)]
        for task in all_tasks(grid_of(data))
    ]
    return [ranking, ReportTable("Normalised score by task, with its range", ["task", *names], by_task, 1)]


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else f"{value:{style}}"


def _median(runs: Sequence[ResultData], key: str, unit: float) -> str:
    values = [run[key] / unit for run in runs if run.get(key)]
    return _number(float(np.median(values)) if values else None, ",.1f")


def _mean_and_range(scores: Sequence[float]) -> str:
    return f"{np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})" if scores else "-"
