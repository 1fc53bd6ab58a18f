"""The report of a benchmark: which algorithm is best, or whom one agent beats, and the tables behind that."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean, median
from typing import Any

from msgspec import structs

from railgym.agents.tasks import place_in_reports
from railgym.arena.benchmarking import records
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BY_SCORE, Algorithm, BenchmarkResults, Line, grid_of
from railgym.arena.benchmarking.runs import all_tasks, figures_on, reference_of
from railgym.arena.reports import report as reports
from railgym.arena.reports.report import Bar, Bars, Part, Section, Table, interval, mention, pairs_table

COSTS = {"seconds": 1, "steps": 1e6, "simulator_calls": 1e6}  # with their units
RUN_COLUMNS = ["step_budget", "minute_budget", "finished", *COSTS, "games", "score", BY_SCORE]


def report(results: BenchmarkResults) -> reports.Report:
    unplayed = "exact scores" if results.lines else "stored scores"
    played = f"{results.games:,} games, seed {results.seed}" if results.games else unplayed
    return reports.Report(
        title=f"{results.agent} on the task suite: {played}",
        answer=list(_leaders(results) if results.algorithms else _against_opponents(results)),
        parts=list(_comparison(results) if results.algorithms else _scores(results)),
        notes=results.notes,
        rows=run_rows(results) if results.algorithms else _task_rows(results.lines),
    )


def _is_told_apart(algorithm: Algorithm, other: Algorithm) -> bool:
    """Not where no test was made: with one run on a task, or in results that were stored without the test."""
    alike = algorithm.not_told_apart_from
    return other.name in algorithm.probability_of_improvement and alike is not None and other.name not in alike


def _leaders(results: BenchmarkResults) -> Iterator[str]:
    groups, reference = results.groups(), reference_of(results)
    if not results.compared_tasks:
        yield "No algorithm can be called the best, since no task was trained by all."
        return
    if len(groups) > 1:
        free, planner = (mention([group[0].name]) for group in groups.values())
        yield f"{free} leads the model-free algorithms, and {planner} those that use the simulator beyond their steps."
    for first, *others in groups.values():
        name, chances = mention([first.name]), first.probability_of_improvement
        if close := [other.name for other in others if not _is_told_apart(first, other) or chances[other.name] <= 0.5]:
            yield f"{name} is first, but at the 95% level it is not sure to beat {mention(close, 1)}."
        elif others:
            best = "the best of its kind" if len(groups) > 1 else "the best algorithm"
            yield f"{name} is {best}, and that is sure at the 95% level."
        elif len(groups) == 1:
            yield f"No other algorithm is compared with {name}."
        lost = [task for task in results.compared_tasks if fmean(figures_on(first.runs, task) or [1]) < 0.9995]
        if lost and results.ranked_by:
            yield f"{name} gets less than a fair share against {reference} on {mention(lost)}."


def _score_lines(results: BenchmarkResults) -> dict[str, list[Line]]:
    """By opponent."""
    lines: dict[str, list[Line]] = {}
    for line in results.lines:
        if line.measure.startswith("score against "):
            rival = line.measure.removeprefix("score against ").removesuffix(", by regret")
            lines.setdefault(rival, []).append(line)
    return lines


def _against_opponents(results: BenchmarkResults) -> list[str]:
    """On how many tasks one agent's interval lies above the fair share, and on which below."""
    sentences, name = [], mention([results.agent])
    for rival, lines in _score_lines(results).items():
        above = sum((line.mean.low or 0) > (line.fair_share or 0) for line in lines)
        below = [line.task for line in lines if (line.mean.high or 0) < (line.fair_share or 0)]
        loses = f", and loses on {mention(below)}" if below else ""
        sentences.append(f"{name} beats {mention([rival])} on {above} of {len(lines)} tasks{loses}, at the 95% level.")
    return sentences or [f"{name} has no score against an opponent."]


def _scores(results: BenchmarkResults) -> Iterator[Part]:
    for rival, lines in _score_lines(results).items():
        bars = [Bar(f"{line.task} ({line.fair_share or 0:.2f})", *structs.astuple(line.mean)) for line in lines]
        yield Bars(f"Score against {rival}, with its 95% interval. The fair share is in brackets.", bars, line=0)
    yield _lines(results.lines)


def captions(results: BenchmarkResults) -> dict[str, str]:
    """Of each figure that these results can give."""
    overall = f"The {results.measure()} over the tasks"
    measure = "Exploitability (on a log scale above 0.01)" if results.ranked_by else "The normalised score"
    texts = {
        "ranking": f"{overall}, with its 95% interval over the seeds.",
        "curves": f"{measure} in training. A marker is the seeds' mean at a measurement, and a band is their range.",
    }
    if results.cross_play:
        texts["cross-play"] = f"{overall}, against the score in cross-play, with any 95% intervals over the seeds."
    key = " Hollow markers use the simulator beyond their steps." if records.PLANNING in results.groups() else ""
    key += " Only the best ten are drawn." if len(grid_of(results)) > 10 else ""
    return {name: text + key for name, text in texts.items() if results.compared_tasks}


def _svg(results: BenchmarkResults, figure: str) -> str:
    from railgym.arena.benchmarking.plots import draw  # it imports matplotlib

    return draw(results, figure, "svg").decode()


def _comparison(results: BenchmarkResults) -> Iterator[Part]:
    cross_scores = results.cross_play.algorithms if results.cross_play else []
    if results.compared_tasks:
        yield _overview(results, {row.name: row.score.mean for row in cross_scores})
    yield Section("", list(_rankings(results)))
    figures = captions(results).items()
    yield Section("", [reports.Plot(text, partial(_svg, results, name)) for name, text in figures])
    rows = [[row.name, f"{row.score.mean:.3f}", interval(row.score)] for row in cross_scores]
    yield Table("Cross-play", ["algorithm", "score over a fair share", "95% interval"], rows, 1)
    yield Section("Each pair of algorithms", list(_pairs(results.best_first(), cross_scores)), folded=True)
    yield Section("Each task", [_by_task(results), _lines(results.lines)], folded=True)
    runs = [(name, run) for name, runs in grid_of(results).items() for run in runs if run.settings]
    settings = dict.fromkeys(f"{name} on {run.task}: {json.dumps(run.settings)}" for name, run in runs)
    listing = reports.Listing("The settings of the runs", list(settings) or ["They are unknown."], folded=True)
    yield Section("", [listing], page_only=True)


def _pairs(ranked: Sequence[Algorithm], cross_scores: Sequence[records.CrossScore]) -> Iterator[Table]:
    def chance(algorithm: Algorithm, other: Algorithm) -> str:
        value = algorithm.probability_of_improvement.get(other.name)
        return "-" if value is None else f"{value:.2f}{'' if _is_told_apart(algorithm, other) else '?'}"

    if len(ranked) > 1:
        cells = [[chance(algorithm, other) for other in ranked] for algorithm in ranked]
        yield pairs_table("Probability that row beats column", [algorithm.name for algorithm in ranked], cells)
    names = [row.name for row in cross_scores]
    cells = [[f"{row.against[name]:.3f}" if name in row.against else "-" for name in names] for row in cross_scores]
    yield pairs_table("Cross-play of row at a table of column", names, cells)


def _overview(results: BenchmarkResults, cross_scores: dict[str, float]) -> Bars:
    """The measure that ranks, with the other measures beside it."""
    others: dict[str, dict[str, Any]] = (
        {"vs greedy": {one.name: one.iqm for one in results.best_first()}} if results.ranked_by else {}
    )
    others |= {"cross-play": cross_scores} if cross_scores else {}
    bars = []
    for heading, group in results.groups().items():
        for algorithm in group:
            beside = [scores.get(algorithm.name) for scores in others.values()]
            overall = results.overall(algorithm)
            bars.append(Bar(algorithm.name, overall.mean, overall.low, overall.high, beside, heading))
    caption = f"The {results.measure()}, with its 95% interval. For a score, 1 is a fair share."
    line, digits = (0, 4) if results.ranked_by else (1, 3)
    return Bars(caption, bars, line, digits, columns=list(others))


def _rankings(results: BenchmarkResults) -> Iterator[Table]:
    """A table for each kind of algorithm. The places and the letters run through both."""
    ranked = results.best_first()
    alike = [{place for place, other in enumerate(ranked) if not _is_told_apart(one, other)} for one in ranked]
    letters, explanation = reports.group_letters(alike)
    explanation += " The test counts which runs beat which, so it can disagree with the intervals."
    for heading, group in results.groups().items():
        rows = []
        for algorithm in group:
            place = ranked.index(algorithm)
            (measure, figure), *others = _figures(results, algorithm, any(one.exploitability for one in group))
            rows.append([place + 1, algorithm.name, figure, letters[place], *(cell for _, cell in others)])
        header = ["#", "algorithm", measure, reports.GROUP, *(name for name, _ in others)]
        yield Table(heading, header, rows, caption=f"{explanation} Each cost is the median over the runs.")


def _figures(results: BenchmarkResults, algorithm: Algorithm, is_measured: bool) -> list[tuple[str, str]]:
    """Each heading with its cell. The measure that ranks comes first."""
    runs = [run for run in algorithm.runs if run.task in (results.compared_tasks or [])]
    figure = algorithm.exploitability
    cells = [("IQM", "-" if algorithm.iqm is None else f"{algorithm.iqm:.3f}"), ("95% interval", interval(algorithm))]
    if is_measured:
        at_least = "" if all(run.exploitability and run.exploitability.exact for run in runs) else ">= "
        mean, ends = (f"{at_least}{figure.mean:.4f}", interval(figure, 4)) if figure else ("-", "-")
        measured = [("exploitability", mean), ("95% interval", ends)]
        cells = measured + cells if results.ranked_by else cells + measured
    cells.append(("runs", str(len(runs))))
    for cost, unit in COSTS.items():
        known = [getattr(run, cost) for run in runs if getattr(run, cost)]
        star = "*" if cost == "steps" and any(run.counts_itself for run in runs) else ""
        name = cost if unit == 1 else f"million {cost.replace('_', ' ')}"
        cells.append((name, f"{median(known) / unit:,.1f}{star}" if known else "-"))
    return cells


def _by_task(results: BenchmarkResults) -> Table:
    rows = []
    for task in sorted(all_tasks(grid_of(results)), key=place_in_reports):
        for algorithm in (algorithm for algorithm in results.best_first() if figures_on(algorithm.runs, task)):
            exploitability = _mean_and_range(figures_on(algorithm.runs, task, BY_EXPLOITABILITY), 4)
            rows.append([task, algorithm.name, *exploitability, *_mean_and_range(figures_on(algorithm.runs, task), 3)])
    return Table("By task", ["task", "algorithm", "exploitability", "range", "normalised score", "range"], rows)


def _mean_and_range(figures: Sequence[float], digits: int) -> list[str]:
    if not figures:
        return ["-", "-"]
    return [f"{fmean(figures):.{digits}f}", f"{min(figures):.{digits}f} to {max(figures):.{digits}f}"]


def _lines(lines: Sequence[Line]) -> Table:
    """The IQM is shown where there are several runs."""
    has_seeds = any(len(line.runs) > 1 for line in lines)
    names = ["task", "group", "measure"] if any(line.group for line in lines) else ["task", "measure"]
    rows = []
    for line in lines:
        row = [getattr(line, name) for name in names]
        digits = 4 if "regret" in line.measure or "exploitability" in line.measure else 3
        for figure in (line.mean, line.iqm) if has_seeds else (line.mean,):
            plain = [f"{figure.mean:.{digits}f}", interval(figure, digits)]
            row += reports.as_share(figure.mean, figure) if line.measure.startswith("luck-adjusted") else plain
        row += [len(line.runs)] if has_seeds else []
        rows.append([*row, f"{line.fair_share:.3f}" if line.fair_share else "-", line.truncated, line.forfeits])
    header = [name.replace("group", "algorithm") for name in names]
    header += ["mean", "95% interval", *(["IQM", "95% interval", "runs"] if has_seeds else [])]
    return Table("Results", [*header, "fair share", "truncated", "forfeits"], rows, len(names))


def run_rows(results: BenchmarkResults, measurements: bool = False) -> Iterator[dict[str, Any]]:
    """A row for each run, or else for each of its `measurements`."""
    for algorithm, runs in grid_of(results).items():
        for run in runs:
            row = {"algorithm": algorithm, "plans": run.plans(), "name": run.name, "task": run.task, "seed": run.seed}
            if measurements:
                yield from (row | structs.asdict(point) for point in run.curve)
            else:
                exploitability = run.exploitability and structs.asdict(run.exploitability)
                yield row | {name: getattr(run, name) for name in RUN_COLUMNS} | {"exploitability": exploitability}


def _task_rows(lines: Sequence[Line]) -> Iterator[dict[str, Any]]:
    """One agent has a run on each task, with a column for each measure."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for line in lines:
        column = re.sub(r"\W+", "_", line.measure.partition(" from the last")[0])
        for match in line.runs:
            row = rows.setdefault((match.name, line.task), {"name": match.name, "task": line.task})
            row.setdefault("fair_share", line.fair_share)
            row[column] = match.value.mean
    yield from rows.values()
