"""Results as plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

SHOWN_MOVES = 2  # of each agent's worst


def printable(text: object) -> str:
    """Users' text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> list[str]:
    """Columns of text, never cut or wrapped. The first `left` are flush left, the others flush right."""
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < left else gap + cell

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in cells]


def interval(figure: Mapping[str, Any], digits: int = 3) -> str:
    return f"{figure['low']:.{digits}f} to {figure['high']:.{digits}f}"


def report(results: Mapping[str, Any]) -> str:
    agents = results["agents"]
    header = ["#", "agent", "games", "score", "95% interval", "wins", "ties", "points", "truncated", "forfeits"]
    rows = [
        [
            *(number, agent["name"], f"{agent['games']:,}", f"{agent['score']:.3f}", interval(agent)),
            *(agent["wins"], agent["ties"], f"{agent['points']['mean']:.1f}", agent["truncated"], agent["forfeits"]),
        ]
        for number, agent in enumerate(agents, 1)
    ]
    lines = [printable(f"{results['rules']}: {results['games']:,} games, seed {results['seed']}"), ""]
    lines += [*table(header, rows, left=2), ""]
    if "regret" in agents[0]:
        lines += _regret(agents)
    return "\n".join([*lines, *map(printable, results["notes"])])


def _regret(agents: Sequence[Mapping[str, Any]]) -> list[str]:
    header = ["#", "agent", "regret", "95% interval", *agents[0]["regret"]["by_kind"], "score against optimal"]
    rows, moves = [], []
    for number, agent in enumerate(agents, 1):
        regret = agent["regret"]
        score = f"{regret['score']['mean']:.4f} ({interval(regret['score'], 4)})" if regret["score"] else "-"
        by_kind = [f"{value:.4f}" for value in regret["by_kind"].values()]
        rows.append([number, agent["name"], f"{regret['mean']:.4f}", interval(regret, 4), *by_kind, score])
        for move in regret["worst_moves"][:SHOWN_MOVES]:
            who = f"{agent['name']}, as player_{move['position']['player']},"
            moves += [f"{who} gave away {move['loss']:.3f} by '{move['played']}'. Better: '{move['better']}'."]
            moves += [*(f"    {line}" for line in move["table"]), ""]
    return [*table(header, rows, left=2), "", *map(printable, moves)]
