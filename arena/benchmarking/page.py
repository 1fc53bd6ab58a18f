"""A benchmark's results as a page."""

from railgym.arena.benchmarking.plots import comparison
from railgym.arena.benchmarking.records import BenchmarkResults
from railgym.arena.benchmarking.report import algorithm_tables, line_tables, title
from railgym.arena.reports.page import html_report, plot
from railgym.arena.reports.plots import learning_curves, names_as_text


def as_html(results: BenchmarkResults) -> str:
    curves = {}
    for line in results.lines:
        subject = f"{line.task}, {line.group}" if line.group else line.task
        curves[f"Learning curves: {subject}"] = [(run.name, run.curve) for run in line.runs if run.curve]
    with names_as_text():
        figures = [plot("Algorithms compared", comparison(results))] if results.compared_tasks else []
        figures += [plot(heading, learning_curves(runs)) for heading, runs in curves.items() if runs]
    tables = algorithm_tables(results) + line_tables(results)
    settings = {"opponents": results.opponents, "versions": results.versions}
    return html_report(title(results), tables, results.notes, figures, [], settings)
