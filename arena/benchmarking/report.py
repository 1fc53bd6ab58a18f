"""The report of a benchmark: which algorithm is best, or whom one agent beats, and the tables behind that."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import Any

from msgspec import structs

from railgym.agents.tasks import place_in_reports
from railgym.arena.benchmarking.comparison import all_tasks, figures_on
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BY_SCORE, COSTS, BenchmarkResults, Line, grid_of
from railgym.arena.reports import report as reports
from railgym.arena.reports.report import Bar, Bars, Chance, Matrix, Note, Part, Table, interval, mention
from railgym.utils.files import to_plain


def report(results: BenchmarkResults) -> reports.Report:
    played = f"{results.games:,} games, seed {results.seed}" if results.games else "stored scores"
    headline, *answers = _best_algorithm(results) if results.algorithms else _against_opponents(results)
    parts = _comparison(results) if results.algorithms else _scores(results)
    return reports.Report(
        title=f"{results.agent} on the task suite: {played}",
        headline=headline,
        parts=[*parts, _lines(results.lines)],
        notes=[*(Note(answer, "answer") for answer in answers), *map(Note, results.notes)],
        settings={"versions": results.versions},
        rows=_run_rows(results) if results.algorithms else _line_rows(results.lines),
    )


def _best_algorithm(results: BenchmarkResults) -> list[str]:
    if not results.compared_tasks:
        return ["No algorithm can be called the best, since no task was trained by all."]
    first, *others = results.best_first()
    name, figure = mention([first.name]), f"Its {results.measure()} is {results.overall(first).mean:.4f}."
    if not others:
        return [f"No other algorithm is compared with {name}.", figure]
    chances = {other.name: first.probability_of_improvement.get(other.name, 0) for other in others}
    if close := [other for other in chances if chances[other] <= 0.5 or other in (first.not_told_apart_from or [])]:
        doubt = f"These runs do not show that it beats {mention(close)}."
        return [f"{name} is first, but that is not sure.", figure, doubt]
    return [f"{name} is the best algorithm, and that is sure.", figure]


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
        sentences.append(f"{name} beats {mention([rival])} on {above} of {len(lines)} tasks{loses}.")
    return sentences or [f"{name} has no score against an opponent."]


def _scores(results: BenchmarkResults) -> Iterator[Part]:
    for rival, lines in _score_lines(results).items():
        bars = [Bar(f"{line.task} ({line.fair_share or 0:.2f})", *structs.astuple(line.mean)) for line in lines]
        yield Bars(f"Score against {rival}, with its 95% interval. The fair share is in brackets.", bars, line=0)


def _comparison(results: BenchmarkResults) -> Iterator[Part]:
    def draw() -> Any:
        from railgym.arena.benchmarking.plots import comparison

        return comparison(structs.replace(results, algorithms=ranked[:10]))  # more colours cannot be told apart

    ranked, is_ladder = results.best_first(), results.ranked_by == BY_EXPLOITABILITY
    if results.compared_tasks:
        bars = [Bar(algorithm.name, *structs.astuple(results.overall(algorithm))) for algorithm in ranked]
        caption = f"The {results.measure()}, with its 95% interval over the seeds."
        yield Bars(caption, bars, line=0 if is_ladder else 1, digits=4 if is_ladder else 3, with_places=True)
    yield _ranking(results)
    if len(ranked) > 1:
        yield chances_to_beat(results)
    if results.compared_tasks:
        yield reports.Plot("Algorithms compared", draw, wide=True)
    yield _by_task(results, BY_EXPLOITABILITY, 4)
    yield _by_task(results, BY_SCORE, 3)
    if results.cross_play:
        scores, names = results.cross_play.algorithms, [row.name for row in results.cross_play.algorithms]
        rows = [[row.name, f"{row.score.mean:.3f}", interval(row.score)] for row in scores]
        yield Table("Cross-play", ["algorithm", "score over a fair share", "95% interval"], rows, 1)
        cells = [[Chance(row.against[name]) if name in row.against else None for name in names] for row in scores]
        yield Matrix("Cross-play of row at a table of column", names, cells, digits=3, even=1)


def chances_to_beat(results: BenchmarkResults) -> Matrix:
    names, cells = [algorithm.name for algorithm in results.best_first()], []
    for algorithm in results.best_first():
        chances, alike = algorithm.probability_of_improvement, algorithm.not_told_apart_from or []
        cells.append([Chance(chances[name], name not in alike) if name in chances else None for name in names])
    return Matrix("Probability that row beats column", names, cells)


def _ranking(results: BenchmarkResults) -> Table:
    """A cost is that of the median run."""
    is_measured, rows = any(algorithm.exploitability for algorithm in results.best_first()), []
    for algorithm in results.best_first():
        runs, row = [run for run in algorithm.runs if run.task in (results.compared_tasks or [])], [algorithm.name]
        if figure := algorithm.exploitability:
            at_least = "" if all(run.exploitability and run.exploitability.exact for run in runs) else ">= "
            row += [f"{at_least}{figure.mean:.4f}", interval(figure, 4)]
        elif is_measured:
            row += ["-", "-"]
        row += ["-" if algorithm.iqm is None else f"{algorithm.iqm:.3f}", interval(algorithm), str(len(runs))]
        for cost, (_, unit) in COSTS.items():
            known = [getattr(run, cost) for run in runs if getattr(run, cost)]
            star = "*" if cost == "steps" and any(run.counts_itself for run in runs) else ""
            row.append(f"{median(known) / unit:,.1f}{star}" if known else "-")
        rows.append(row)
    header = ["algorithm", *(["exploitability", "95% interval"] if is_measured else []), "IQM", "95% interval", "runs"]
    return Table("Algorithms", [*header, *(heading for heading, _ in COSTS.values())], rows, 1)


def _by_task(results: BenchmarkResults, measure: str, digits: int) -> Table:
    rows, heading = [], measure.replace("_", " ")
    for task in sorted(all_tasks(grid_of(results)), key=place_in_reports):
        for algorithm in results.best_first():
            if figures := figures_on(algorithm.runs, task, measure):
                span = f"{min(figures):.{digits}f} to {max(figures):.{digits}f}"
                rows.append([task, algorithm.name, f"{fmean(figures):.{digits}f}", span])
    return Table(f"{heading.capitalize()} by task", ["task", "algorithm", heading, "range"], rows)


def _lines(lines: Sequence[Line]) -> Table:
    """The IQM is shown where there are several runs."""
    has_seeds = any(len(line.runs) > 1 for line in lines)
    names = ["task", "group", "measure"] if any(line.group for line in lines) else ["task", "measure"]
    rows = []
    for line in lines:
        row = [*(getattr(line, name) for name in names), f"{line.fair_share:.3f}" if line.fair_share else "-"]
        digits = 4 if "regret" in line.measure or "exploitability" in line.measure else 3
        for figure in (line.mean, line.iqm) if has_seeds else (line.mean,):
            plain = [f"{figure.mean:.{digits}f}", interval(figure, digits)]
            row += reports.as_share(figure.mean, figure) if line.measure.startswith("luck-adjusted") else plain
        rows.append([*row, *([len(line.runs)] if has_seeds else []), line.truncated, line.forfeits])
    header = [*names, "fair share", "mean", "95% interval", *(["IQM", "95% interval", "runs"] if has_seeds else [])]
    return Table("Results", [*header, "truncated", "forfeits"], rows, len(names))


def _run_rows(results: BenchmarkResults) -> Iterator[dict[str, Any]]:
    for algorithm, runs in grid_of(results).items():
        for run in runs:
            yield {"algorithm": algorithm} | structs.asdict(run) | {"exploitability": to_plain(run.exploitability)}


def _line_rows(lines: Sequence[Line]) -> Iterator[dict[str, Any]]:
    for line in lines:
        for match in line.runs:
            row = {"name": match.name, "task": line.task, "measure": line.measure, "value": to_plain(match.value)}
            yield row | {"fair_share": line.fair_share, "games": match.games, "forfeits": match.forfeits}
