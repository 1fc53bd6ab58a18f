"""Turns a finished tournament's tally into its results."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from railgym.agents.runs import read_progress
from railgym.agents.runs.storage import library_versions
from railgym.arena.entrant import Entrant
from railgym.arena.feedback import first_fault, with_likely_fix
from railgym.arena.reports.content import ESTIMATE_NOTE
from railgym.arena.reports.results import RESULTS_VERSION, Results
from railgym.arena.stats.luck import LUCK_ADJUSTED, luck_figures
from railgym.arena.stats.ratings import fit_ratings, rating_figures
from railgym.arena.stats.regret import ESTIMATED_REGRET, loss_figures, regret_figures
from railgym.arena.stats.standings import Standing
from railgym.arena.stats.tally import Tally
from railgym.arena.stats.walkovers import unplayed_figures
from railgym.utils import files

if TYPE_CHECKING:
    from railgym.arena.tournament import Tournament

LISTED_PAIRS = 10


def summarise(tournament: "Tournament", tally: Tally, marks: Results | None) -> Results:
    """`marks` are the results of the tournament's `marking`."""
    game, schedule, entrants = tournament.game, tournament.schedule, tournament.entrants
    played = dict(zip(tournament.playing, _played(tournament, tally))) if tournament.playing else {}
    agents = []
    for number, (entrant, admission) in enumerate(zip(entrants, tournament.admissions)):
        figures = played.get(number) or unplayed_figures(tournament, number, list(played.values()))
        agent = {"name": entrant.name, "agent": entrant.version, **figures, "curve": _learning_curve(entrant)}
        in_games = tally.feedback.get(tournament.playing.index(number), {}) if number in played else {}
        feedback = admission.feedback | in_games
        if printed := admission.feedback.get("printed", "") + in_games.get("printed", ""):
            feedback["printed"] = printed
        agent["fault"] = feedback.get("fault")
        agents.append(agent | {"feedback": with_likely_fix(feedback)} if feedback else agent)
    if marks is not None:
        for number, own in zip(tournament.marked(), marks["agents"][1:]):
            agents[number]["against_greedy"] = {key: own[key] for key in ("games", "score", "low", "high", "forfeits")}
            if feedback := first_fault(agents[number].get("feedback", {}), own.get("feedback", {})):
                agents[number]["feedback"] = feedback
    truncated, forfeited = tally.sums["ended"].sum(axis=0).astype(int).tolist() if played else (0, 0)
    data = files.format_header("results", RESULTS_VERSION) | {
        "game": game.name,
        "game_version": 0,
        "options": game.options,
        "rules": str(game),
        "seed": tournament.seed,
        "games": schedule.num_games if played else 0,
        "tables": len(schedule.tables) if played else 0,
        "sampled": schedule.sampled,
        "field": tournament.field,
        "move_seconds": tournament.move_seconds,
        "truncated": truncated,
        "forfeits": forfeited,
        "steps": tally.steps,
        "mean_turns": float(tally.sums["turns"].sum() / schedule.num_games) if played else 0.0,
        "agents": agents,
        "versions": dict(library_versions()),
    }
    if submissions := tournament.marked():
        data["submissions"] = submissions
        data["walkovers"] = [number for number in submissions if not tournament.admissions[number].can_play]
        data["skipped"] = [item._asdict() for item in tournament.skipped]
    if tournament.replays and played:
        data["replays"] = tournament.list_replays()
    return Results(data | {"notes": _notes(tournament, data)})


def _played(tournament: "Tournament", tally: Tally) -> Iterator[dict[str, Any]]:
    """The figures of each entrant that played. Rivals get their numbers among all the entrants."""
    game, schedule, playing = tournament.game, tournament.schedule, tournament.playing
    ratings, covariance = fit_ratings(schedule, tally, len(playing))
    for player in range(len(playing)):
        standing = Standing(game, schedule, tally, player)
        figures = standing.figures() | rating_figures(ratings, covariance, player)
        figures["not_told_apart_from"] = [playing[other] for other in figures["not_told_apart_from"]]
        figures["seats"] = [standing.figures(seat) for seat in range(game.num_players)]
        figures["versus"] = [rival | {"agent": playing[rival["agent"]]} for rival in standing.versus()]
        figures |= {"fault": None, "curve": []}  # they stand here among the columns of the CSV file
        if tournament.regret:
            worst = [move for move in tally.worst if move["agent"] == player]
            figures["regret"] = regret_figures(standing, [tournament.entrants[other].agent for other in playing], worst)
        if tournament.luck:
            figures[LUCK_ADJUSTED] = luck_figures(standing)
        if tournament.planner:
            worst = [move for move in tally.estimated_worst if move["agent"] == player]
            figures[ESTIMATED_REGRET] = loss_figures(standing, ESTIMATED_REGRET, worst)
        yield figures


def _learning_curve(entrant: Entrant) -> list[dict[str, float]]:
    if entrant.folder and entrant.folder.is_dir():
        with contextlib.suppress(ValueError):  # a damaged log is no reason to lose a tournament
            return (read_progress(entrant.folder) or {}).get("curve", [])
    return []


def _notes(tournament: "Tournament", data: dict[str, Any]) -> list[str]:
    players, agents = tournament.game.num_players, data["agents"]
    notes = [f"Score is the mean share of the win; a fair share is {1 / players:.3f}. Ratings are on the Elo scale."]
    if tournament.luck:
        values = "the exact values" if tournament.regret else "the values of planner-v0"
        notes.append(
            f"The luck-adjusted score subtracts luck by {values}. Ratings and comparisons use the plain score."
        )
    if tournament.planner:
        notes.append(ESTIMATE_NOTE)
    if players > 2 and tournament.playing and (tournament.field or len(tournament.playing) == 2):
        first = agents[tournament.playing[0]]["name"]
        notes.append(f"{first} has one seat at each table, and one rival fills the other {players - 1}.")
    pairs = [(a, b) for a, agent in enumerate(agents) for b in agent["not_told_apart_from"] if a < b]
    if len(pairs) > LISTED_PAIRS:
        notes.append(f"{len(pairs):,} pairs of agents cannot be told apart by these games; the JSON lists them.")
    else:
        names = [f"{agent['name']} (#{number})" for number, agent in enumerate(agents, 1)]
        notes += [f"{names[a]} and {names[b]} cannot be told apart by these games." for a, b in pairs]
    if not data["games"]:
        notes.append("No game was played, because too few of the entries can play.")
    if data.get("walkovers"):
        names = [agents[number]["name"] for number in data["walkovers"]]
        notes.append(f"These cannot play, so they forfeit without playing, and nobody gains by it: {', '.join(names)}.")
    for agent, admission in zip(agents, tournament.admissions):
        if admission.remark:
            notes.append(f"{agent['name']} {admission.remark}.")
        if agent["forfeits"]:
            notes.append(f"{agent['name']} forfeited {agent['forfeits']:,} games. The first cause: {agent['fault']}")
        if agent.get("regret") and agent["regret"]["voided_by_truncations"]:
            notes.append(f"{agent['name']} gets no score from its regret: truncated games against optimal void it.")
    if data["truncated"]:
        notes.append(f"{data['truncated']:,} games were truncated at max_turns, and count as even.")
    if warning := tournament.game.luck_warning():
        notes.append(warning)
    return notes
