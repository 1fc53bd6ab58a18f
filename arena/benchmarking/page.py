"""A benchmark's results as a page. It opens with which algorithm is best, and has a card for each task."""

from msgspec import structs

from railgym.arena.benchmarking import report
from railgym.arena.benchmarking.plots import comparison, task_curves
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BenchmarkResults, Figure, reference_on
from railgym.arena.benchmarking.verdict import best_first, leaders, overall, ranking_on, score_lines, verdict
from railgym.arena.reports.page import Bar, bars, html_report, listed, matrix, plot, table, text, wide_plot
from railgym.arena.reports.plots import COLOURS, learning_curves, names_as_text


def as_html(results: BenchmarkResults) -> str:
    algorithms, sections = best_first(results), []
    if results.compared_tasks:
        figures = [(own.name, overall(results, own)) for own in algorithms]
        sections.append(_bars(results, figures, "IQM of the normalised score"))
    with names_as_text():
        card = _algorithms_card if algorithms else _agents_card
        cards = [f"<div><h3>{text(task)}</h3>{card(results, task)}</div>" for task in report.tasks_of(results)]
        sections += [f'<h2>Each task</h2><div class="cards">{"".join(cards)}</div>', listed("Notes", results.notes)]
        if results.compared_tasks:
            which = f": the first {COLOURS}" if len(algorithms) > COLOURS else ""
            drawn = comparison(structs.replace(results, algorithms=algorithms[:COLOURS]))
            sections.append(wide_plot(f"Algorithms compared{which}", drawn))
    if len(algorithms) > 1:
        sections.append(matrix(report.CHANCES, *report.chances_to_beat(results, algorithms)))
    sections += map(table, report.algorithm_tables(results) + report.line_tables(results))
    answer = [*verdict(results), *leaders(results)]
    return html_report(report.title(results), answer, sections, {"versions": results.versions})


def _bars(results: BenchmarkResults, figures: list[tuple[str, Figure]], score: str) -> str:
    rows = [Bar(name, figure.mean, figure.low, figure.high) for name, figure in figures]
    if results.ranked_by == BY_EXPLOITABILITY:
        return bars("Mean exploitability, with its 95% interval over the seeds. Less is better.", rows, 0.0, 4, True)
    return bars(f"{score}, with its 95% interval over the seeds. The dotted line is 1.", rows, 1.0, 3, True)


def _algorithms_card(results: BenchmarkResults, task: str) -> str:
    drawn = best_first(results)[:COLOURS]
    card = _bars(results, ranking_on(results, task), f"Normalised score against {reference_on(task)}")
    if any(run.curve for own in drawn for run in own.runs if run.task == task):
        card += plot(f"Learning curves: {task}", task_curves(drawn, task, results.ranked_by == BY_EXPLOITABILITY))
    return card


def _agents_card(results: BenchmarkResults, task: str) -> str:
    lines = [line for line in score_lines(results) if line.task == task]
    rows = []
    for line in lines:
        name = ": ".join(filter(None, [line.group, line.measure.removeprefix("score against ")]))
        rows.append(Bar(name, line.mean.mean, line.mean.low, line.mean.high))
    caption = "Score against each opponent, with its 95% interval. The dotted line is a fair share."
    card = bars(caption, rows, lines[0].fair_share or 0.0) if lines else ""
    curves = {run.name: run.curve for line in lines for run in line.runs if run.curve}
    return card + (plot(f"Learning curves: {task}", learning_curves(list(curves.items()))) if curves else "")
