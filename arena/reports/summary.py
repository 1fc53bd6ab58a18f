"""Turns a finished tournament's tally into its results."""

import contextlib
from typing import Any

from railgym.agents.networks.storage import library_versions
from railgym.agents.runs import read_progress
from railgym.arena.entrants import Entrant
from railgym.arena.reports.content import ESTIMATE_NOTE
from railgym.arena.reports.results import RESULTS_VERSION, Results
from railgym.arena.stats.luck import LUCK_ADJUSTED, luck_figures
from railgym.arena.stats.ratings import fit_ratings, rating_figures
from railgym.arena.stats.regret import ESTIMATED_REGRET, loss_figures, regret_figures
from railgym.arena.stats.standings import Standing
from railgym.arena.stats.tally import Tally
from railgym.utils import files

LISTED_PAIRS = 10


def summarise(tournament: Any, tally: Tally) -> Results:
    game, schedule, entrants = tournament.game, tournament.schedule, tournament.entrants
    ratings, covariance = fit_ratings(schedule, tally, len(entrants))
    agents = []
    for number, entrant in enumerate(entrants):
        standing = Standing(game, schedule, tally, number)
        agent = {"name": entrant.name, "agent": entrant.version, **standing.figures()}
        agent |= rating_figures(ratings, covariance, number)
        agent["seats"] = [standing.figures(seat) for seat in range(game.num_players)]
        agent |= {"versus": standing.versus(), "fault": tally.faults.get(number), "curve": _learning_curve(entrant)}
        if tournament.regret:
            worst = [move for move in tally.worst if move["agent"] == number]
            agent["regret"] = regret_figures(standing, [other.agent for other in entrants], worst)
        if tournament.luck:
            agent[LUCK_ADJUSTED] = luck_figures(standing)
        if tournament.planner:
            worst = [move for move in tally.estimated_worst if move["agent"] == number]
            agent[ESTIMATED_REGRET] = loss_figures(standing, ESTIMATED_REGRET, worst)
        agents.append(agent)
    truncated, forfeited = tally.sums["ended"].sum(axis=0).astype(int).tolist()
    data = files.format_header("results", RESULTS_VERSION) | {
        "game": game.name,
        "game_version": 0,
        "options": game.options,
        "rules": str(game),
        "seed": tournament.seed,
        "games": schedule.num_games,
        "tables": len(schedule.tables),
        "sampled": schedule.sampled,
        "field": tournament.field,
        "move_seconds": tournament.move_seconds,
        "truncated": truncated,
        "forfeits": forfeited,
        "steps": tally.steps,
        "mean_turns": float(tally.sums["turns"].sum() / schedule.num_games),
        "agents": agents,
        "versions": dict(library_versions()),
    }
    return Results(data | {"notes": _notes(tournament, data)})


def _learning_curve(entrant: Entrant) -> list[dict[str, float]]:
    if entrant.folder and entrant.folder.is_dir():
        with contextlib.suppress(ValueError):  # a damaged log is no reason to lose a tournament
            return (read_progress(entrant.folder) or {}).get("curve", [])
    return []


def _notes(tournament: Any, data: dict[str, Any]) -> list[str]:
    players, agents = tournament.game.num_players, data["agents"]
    notes = [f"Score is the mean share of the win; a fair share is {1 / players:.3f}. Ratings are on the Elo scale."]
    if tournament.luck:
        values = "the exact values" if tournament.regret else "the values of planner-v0"
        notes.append(
            f"The luck-adjusted score subtracts luck by {values}. Ratings and comparisons use the plain score."
        )
    if tournament.planner:
        notes.append(ESTIMATE_NOTE)
    if players > 2 and (tournament.field or len(agents) == 2):
        notes.append(f"{agents[0]['name']} has one seat at each table, and one rival fills the other {players - 1}.")
    pairs = [(a, b) for a, agent in enumerate(agents) for b in agent["not_told_apart_from"] if a < b]
    if len(pairs) > LISTED_PAIRS:
        notes.append(f"{len(pairs):,} pairs of agents cannot be told apart by these games; the JSON lists them.")
    else:
        names = [f"{agent['name']} (#{number})" for number, agent in enumerate(agents, 1)]
        notes += [f"{names[a]} and {names[b]} cannot be told apart by these games." for a, b in pairs]
    for agent, remark in zip(agents, tournament.remarks):
        if remark:
            notes.append(f"{agent['name']} {remark}.")
        if agent["forfeits"]:
            notes.append(f"{agent['name']} forfeited {agent['forfeits']:,} games. The first cause: {agent['fault']}")
        if "regret" in agent and agent["regret"]["voided_by_truncations"]:
            notes.append(f"{agent['name']} gets no score from its regret: truncated games against optimal void it.")
    if data["truncated"]:
        notes.append(f"{data['truncated']:,} games were truncated at max_turns, and count as even.")
    if warning := tournament.game.luck_warning():
        notes.append(warning)
    return notes
