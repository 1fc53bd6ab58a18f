"""The results of a tournament, and their report."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

from msgspec import structs

from railgym.agents.runs import library_versions
from railgym.arena.execution.entrant import Feedback
from railgym.arena.execution.tally import Move
from railgym.arena.replay.record import load_replay
from railgym.arena.reports import report as layout
from railgym.arena.reports.report import Listing, Part, Section, Table, as_share, interval, mention
from railgym.arena.stats.intervals import Estimate
from railgym.envs.core.game import GAMES, Game, stored_game
from railgym.envs.rendering.renderer import draw_moves
from railgym.utils import number_repeats
from railgym.utils.files import MEGABYTE, Count, Real, Struct, Whole, to_plain

RESULTS_VERSION = 1
MAX_BYTES = 256 * MEGABYTE


class Score(Struct):
    score: Real
    low: Real
    high: Real


class Figures(Struct, kw_only=True):
    """Of an agent's games, or of those in one seat."""

    games: Count
    score: Real
    low: Real
    high: Real
    wins: Count
    ties: Count
    truncated: Count
    forfeits: Count
    win_rate: Estimate
    tie_rate: Estimate
    points: Estimate


class Versus(Struct):
    agent: Count
    games: Count
    ahead: Estimate
    score: Estimate


class EstimatedRegret(Estimate):
    by_kind: dict[str, Real]
    worst_moves: list[Move]


class Regret(EstimatedRegret):
    score: Estimate | None  # against optimal, as the regret implies it
    voided_by_truncations: Count


class Mark(Score):
    games: Count
    forfeits: Count


class _Named(Figures):
    """msgspec puts these before the fields that are only keywords."""

    name: str
    agent: str  # what the name stood for


class AgentResult(_Named, kw_only=True):
    rating: Estimate
    not_told_apart_from: list[Count]
    seats: list[Figures]
    versus: list[Versus]
    fault: str | None
    curve: list[dict[str, Whole | Real]]  # as a run's progress.json has it
    regret: Regret | None = None
    luck_adjusted: Score | None = None
    estimated_regret: EstimatedRegret | None = None
    feedback: Feedback | None = None
    against_greedy: Mark | None = None
    file: str | None = None  # of a submission, the one that played
    doubts: list[str] | None = None


class Skipped(Struct):
    name: str
    reason: str


class ListedReplay(Struct):
    file: str
    names: list[str]


class GameResults(Struct, kw_only=True):
    """What the results of every job on one game begin with."""

    game: str
    game_version: Count
    options: dict[str, Any]
    rules: str
    seed: int
    versions: dict[str, str]

    @classmethod
    def of(cls, game: Game, **fields: Any) -> Self:
        versions = dict(library_versions())
        return cls(game=game.name, game_version=0, options=game.options, rules=str(game), versions=versions, **fields)


class TournamentResults(GameResults, kw_only=True):
    games: Count
    tables: Count
    sampled: bool
    field: bool
    move_seconds: Real | None
    truncated: Count
    forfeits: Count
    steps: Count
    mean_turns: Real
    agents: list[AgentResult]
    submissions: list[Count] | None = None
    walkovers: list[Count] | None = None  # the submissions that cannot play
    skipped: list[Skipped] | None = None
    replays: list[ListedReplay] | None = None  # the first of them
    saved_replays: Count | None = None
    notes: list[str]


PAIRED = range(3, 7)  # agents; two need no table of pairs, and for many the groups say more
SHOWN_MOVES = 2  # of each agent's worst, in the terminal
DRAWN = 20  # agents; the worst moves of more are shown as text, which keeps the page small
SHOWN_FEEDBACK = 3  # agents; more would flood the terminal
REVIEWED = 12  # replays; a review takes about a second


def report(results: TournamentResults) -> layout.Report:
    names = number_repeats([agent.name for agent in results.agents])
    entered = [structs.replace(agent, name=name) for agent, name in zip(results.agents, names)]
    ranked = dict(sorted(enumerate(entered), key=lambda pair: -pair[1].rating.mean))  # by their numbers of entry
    agents = list(ranked.values())
    groups, explanation = _groups(ranked)
    scores = [layout.Bar(agent.name, agent.score, agent.low, agent.high) for agent in agents]
    seats = [f"player_{seat}" for seat in range(len(agents[0].seats))]
    by_seat = [[agent.name, *(f"{seat.score:.3f} ({interval(seat, 2)})" for seat in agent.seats)] for agent in agents]
    doubts = [[agent.name, agent.file or "", "; ".join(agent.doubts)] for agent in agents if agent.doubts]
    parts: list[Part] = [
        _standings(agents, groups, explanation),
        layout.Bars("Scores with their 95% intervals. The dotted line is a fair share.", scores, 1 / len(seats)),
        *([_head_to_head(ranked)] if len(agents) in PAIRED else []),
        Table("Skipped", ["item", "reason"], [[item.name, item.reason] for item in results.skipped or []]),
        Table("Doubts", ["agent", "file", "doubt"], doubts, 3),
        Table("Score by seat", ["agent", *seats], by_seat, 1),
        _marks(agents),
        _regret(agents, "regret"),
        _regret(agents, "estimated_regret"),
        Section("Worst moves", [move for agent in agents for move in _worst_moves(results, agent)], cards=True),
        Section("Faults and prints", _feedback(agents)),
        Section("Replays", _replays(results, [results.agents[number].name for number in ranked]), page_only=True),
    ]
    title = f"{results.rules}: {results.games:,} games, seed {results.seed}"
    return layout.Report(title, _verdict(results, ranked), parts, results.notes, _rows(results, list(ranked), groups))


def _groups(ranked: dict[int, AgentResult]) -> tuple[list[str], str]:
    """An agent that met no rival is in no group."""
    places = {number: place for place, number in enumerate(ranked)}
    alike = [[number, *agent.not_told_apart_from] if agent.versus else [] for number, agent in ranked.items()]
    return layout.group_letters([{places[number] for number in numbers} for numbers in alike])


def _verdict(results: TournamentResults, ranked: dict[int, AgentResult]) -> list[str]:
    """Who won, and how sure that is."""
    if not results.games:
        return ["Nobody won, since no game was played.", "Too few of the entries can play."]
    first, second = list(ranked.values())[:2]
    tied = [agent.name for agent in ranked.values() if first.rating.mean - agent.rating.mean < 1e-6]
    if len(tied) > 1:
        return ["Nobody won.", f"These games cannot tell {mention(tied)} apart."]
    winner = mention([first.name])
    scores = f"{winner} scored {first.score:.3f}, and {mention([second.name])} scored {second.score:.3f}."
    if alike := [agent.name for number, agent in ranked.items() if number in first.not_told_apart_from]:
        doubt = f"These games cannot tell the first from {mention(alike, 1)}. More games may settle that."
        return [f"{winner} is first, but that is not sure at the 95% level.", f"{scores} {doubt}"]
    meaning = "Between two equal agents, luck alone gives such a verdict about one time in twenty."
    return [f"{winner} won, and that is sure at the 95% level.", f"{scores} {meaning}"]


def _standings(agents: list[AgentResult], groups: list[str], explanation: str) -> Table:
    header = ["#", "agent", "score", layout.GROUP, "95% interval"]
    if agents[0].luck_adjusted:
        header += ["luck-adjusted", "95% interval"]
    header += ["rating", "+/-", "games", "wins", "ties", "points", "truncated", "forfeits"]
    rows = []
    for place, (agent, group) in enumerate(zip(agents, groups), 1):
        row = [place, agent.name, f"{agent.score:.3f}", group, interval(agent)]
        if agent.luck_adjusted:
            row += as_share(agent.luck_adjusted.score, agent.luck_adjusted)
        row += [round(agent.rating.mean), round(agent.rating.high - agent.rating.mean), f"{agent.games:,}"]
        rows.append([*row, agent.wins, agent.ties, f"{agent.points.mean:.1f}", agent.truncated, agent.forfeits])
    return Table("Standings", header, rows, caption=f"The ratings decide the places. {explanation}")


def _head_to_head(ranked: dict[int, AgentResult]) -> Table:
    ahead = [{rival.agent: f"{rival.ahead.mean:.2f}" for rival in agent.versus} for agent in ranked.values()]
    cells = [[shares.get(number, "-") for number in ranked] for shares in ahead]
    return layout.pairs_table("How often row finished ahead of column", [one.name for one in ranked.values()], cells)


def _marks(agents: list[AgentResult]) -> Table:
    marks = [(agent.name, agent.against_greedy) for agent in agents if agent.against_greedy]
    rows = [[name, f"{mark.score:.3f}", interval(mark), mark.forfeits] for name, mark in marks]
    return Table("Marks", ["student", "score against greedy", "95% interval", "forfeits"], rows, 1)


def _regret(agents: list[AgentResult], field: str) -> Table:
    """`field` is "regret" or "estimated_regret"."""
    regrets = [(agent.name, regret) for agent in agents if (regret := getattr(agent, field))]
    kinds = list(regrets[0][1].by_kind) if regrets else []
    measure, rows = field.replace("_", " "), []
    for name, regret in regrets:
        row = [name, f"{regret.mean:.4f}", interval(regret, 4), *(f"{regret.by_kind[kind]:.4f}" for kind in kinds)]
        if field == "regret":
            row.append(f"{regret.score.mean:.4f} ({interval(regret.score, 4)})" if regret.score else "-")
        rows.append(row)
    header = ["agent", measure, "95% interval", *kinds, *(["score against optimal"] if field == "regret" else [])]
    return Table(f"{measure.capitalize()} in a game", header, rows, 1)


def _worst_moves(results: TournamentResults, agent: AgentResult) -> Iterator[Part]:
    """By true regret where there is any, and else by the estimate."""
    regret, players = agent.regret or agent.estimated_regret, len(agent.seats)
    who = agent.name if agent.regret else f"By the planner's estimate, {agent.name}"
    for number, move in enumerate(regret.worst_moves if regret else []):
        yield mistake(results, who, number, move, (players - 1) / players, is_drawn=len(results.agents) <= DRAWN)


def mistake(results: GameResults, who: str, number: int, move: Move, share: float = 1, is_drawn: bool = True) -> Part:
    """One of an agent's worst moves, in chances to win. `share` is how much of the win a loss of 1 stands for."""

    def picture() -> str:
        game = stored_game({"game": results.game, "options": results.options})
        return draw_moves(game, game.state_at(move.position), move.action, move.better_action, chances).svg()

    played, better, cost = f"'{move.played}'", f"'{move.better}'", share * move.loss
    chances: dict[Any, float] = {}
    if move.better_value is not None:  # older results lack it
        best = 1 - share * (1 - move.better_value)
        worse = max(best - cost, 0)
        chances = {move.action: worse, move.better_action: best}
        played, better = f"{played} ({worse:.1%} chance to win)", f"{better} ({best:.1%})"
    sentence = f"{who}, as player_{move.position['player']}, played {played}. Better: {better}. It cost {cost:.1%}."
    board = Listing(sentence, move.table, picture=picture if is_drawn and results.game in GAMES else None)
    again = Listing("Try this position", [f"env.reset(options={{'position': {move.position}}})"], folded=True)
    return Section("", [board, Section("", [again], page_only=True)], page_only=number >= SHOWN_MOVES)


def _feedback(agents: list[AgentResult]) -> list[Part]:
    feedback = [(agent.name, agent.feedback) for agent in agents if agent.feedback]
    told: list[Part] = [Listing(f"About {name}:", feedback_lines(name, said), folded=True) for name, said in feedback]
    if len(told) <= SHOWN_FEEDBACK:
        return told
    count = Listing(f"{len(told)} entries failed or printed. The page from --html tells about each.")
    return [count, Section("", told, page_only=True)]


def feedback_lines(name: str, feedback: Feedback) -> list[str]:
    """What went wrong, and what it printed."""
    lines = []
    if feedback.get("fault"):
        lines.append(f"The first fault: {feedback['fault']}")
    if feedback.get("file"):
        lines += [f"In {feedback['file']}, line {feedback.get('line')}:", f"    {feedback.get('code') or ''}"]
    if feedback.get("likely_fix"):
        lines.append(f"A likely fix: {feedback['likely_fix']}")
    if feedback.get("position"):
        lines += ["The position:", *(f"    {line}" for line in feedback.get("board") or [])]
        position = dict(sorted(feedback["position"].items()))
        lines += ["To try it again:", f"    env.reset(options={{'position': {position}}})"]
    if feedback.get("printed"):
        lines += [f"What {name} printed:", *(f"    | {line}" for line in feedback["printed"].splitlines())]
    return [line.expandtabs() for line in lines]


def _replays(results: TournamentResults, best_first: list[str]) -> list[Part]:
    """The games of the best agents get a review, if they are still where they were saved."""
    if not results.replays:
        return []
    places = {name: place for place, name in enumerate(best_first)}
    found = [replay for replay in results.replays if os.path.isfile(replay.file)]
    found.sort(key=lambda replay: sum(places.get(name, 0) for name in replay.names))
    reviews = [
        layout.Review(" against ".join(replay.names), Path(replay.file).stem, partial(_save_review, replay.file))
        for replay in found[:REVIEWED]
    ]
    saved = results.saved_replays or len(results.replays)
    caption = f"{saved:,} games were saved in {Path(results.replays[0].file).parent}. These have a review:"
    return [Listing(caption), *reviews, Listing("To review any other, run:", ["railgym-play --replay FILE --html OUT"])]


def _save_review(replay: str, page: Path) -> None:
    load_replay(replay).save_html(page)


def _rows(results: TournamentResults, best_first: list[int], groups: list[str]) -> Iterator[dict[str, Any]]:
    """A row for each agent, in the order of entry, and for each skipped item."""
    for number, agent in enumerate(results.agents):
        place = best_first.index(number)
        row = {"number": number + 1, "name": agent.name, "place": place + 1, "group": "".join(groups[place].split())}
        yield row | to_plain(structs.replace(agent, feedback=None, file=None))
    for item in results.skipped or []:
        yield {"name": item.name, "fault": f"skipped: {item.reason}"}
