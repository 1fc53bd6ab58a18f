"""The plots of a tournament."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from railgym.arena.reports.plots import BLUE, label, new_axes
from railgym.arena.tournament.records import TournamentResults
from railgym.arena.tournament.report import Numbered, ranked


def _name_rows(axes: Axes, agents: Numbered) -> None:
    axes.set_yticks(range(len(agents)), [f"{label(agent.name)}  #{number}" for number, agent in agents])
    axes.set_ylim(len(agents) - 0.5, -0.5)


def _error_bars(axes: Axes, rows: Sequence[float], means: list[float], figures: list[Any], **style: Any) -> None:
    errors = np.abs(np.array([[figure.low, figure.high] for figure in figures]).T - means)
    axes.errorbar(means, rows, xerr=errors, fmt="o", markersize=4, capsize=2, **style)
    axes.grid(axis="x", alpha=0.3)


def ratings(results: TournamentResults) -> Figure:
    agents = sorted(ranked(results), key=lambda pair: -pair[1].rating.mean)
    figure, axes = new_axes(1 + 0.25 * len(agents))
    figures = [agent.rating for _, agent in agents]
    _error_bars(axes, range(len(agents)), [own.mean for own in figures], figures, color=BLUE)
    _name_rows(axes, agents)
    axes.set_xlabel("Rating on the Elo scale, with its 95% interval")
    return figure


def matrix(results: TournamentResults) -> Figure:
    agents = ranked(results)
    size = len(agents)
    row_of = {number - 1: row for row, (number, _) in enumerate(agents)}
    ahead = np.full((size, size), np.nan)
    for row, (_, agent) in enumerate(agents):
        for rival in agent.versus:
            ahead[row, row_of[rival.agent]] = rival.ahead.mean
    figure, axes = new_axes(min(1.4 + 0.45 * size, 1.4 + 0.15 * max(size, 36)))
    image = axes.imshow(ahead, cmap="RdBu", vmin=0, vmax=1, aspect="auto", interpolation="none")
    figure.colorbar(image, label="Row ahead of column")
    _name_rows(axes, agents)
    axes.set_xticks(range(size), [f"#{number}" for number, _ in agents], rotation=90 if size > 16 else 0)
    axes.tick_params("x", labelsize=min(10, 400 / size))
    if size <= 12:  # more leave no room for numbers in the cells
        for row, column in np.argwhere(~np.isnan(ahead)):
            colour = "white" if abs(ahead[row, column] - 0.5) > 0.3 else "black"
            axes.text(column, row, f"{ahead[row, column]:.2f}", ha="center", va="center", color=colour)
    return figure


def seats(results: TournamentResults) -> Figure:
    agents = ranked(results)
    players = len(agents[0][1].seats)
    figure, axes = new_axes(1.4 + (0.16 + 0.08 * players) * len(agents))
    for seat in range(players):
        rows = [row + 0.7 * ((seat + 0.5) / players - 0.5) for row in range(len(agents))]
        figures = [agent.seats[seat] for _, agent in agents]
        _error_bars(axes, rows, [own.score for own in figures], figures, label=f"player_{seat}")
    axes.axvline(1 / players, color="grey", linestyle=":")
    _name_rows(axes, agents)
    axes.set_xlabel("Score in each seat, with its 95% interval; the dotted line is a fair share")
    figure.legend(loc="outside upper right", ncols=players, frameon=False)
    return figure
