"""The figures of an entrant that played no game: one that cannot play, or one that was left without a rival."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from railgym.arena.stats.luck import LUCK_ADJUSTED
from railgym.arena.stats.ratings import ELO

if TYPE_CHECKING:
    from railgym.arena.tournament import Tournament


def unplayed_figures(tournament: "Tournament", entrant: int, played: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One that cannot play forfeits as many games as the others play. Those games count for nobody else."""
    players, schedule = tournament.game.num_players, tournament.schedule
    if tournament.admissions[entrant].can_play:
        games = 0
    elif played:
        games = played[-1]["games"]
    else:
        games = int((schedule.tables == entrant).sum()) * schedule.deals * players
    # As if it had lost them all to the weakest entrant, apart from the one made-up tie that every rating has.
    weakest = min((figures["rating"]["mean"] for figures in played), default=0.0)
    figures = _all_forfeited(games) | {"rating": _exactly(weakest - ELO * math.log(2 * games + 1))}
    figures |= {"not_told_apart_from": [], "seats": [_all_forfeited(games // players)] * players, "versus": []}
    figures |= {"fault": None, "curve": []}
    if tournament.luck:
        figures[LUCK_ADJUSTED] = {key: figures[key] for key in ("score", "low", "high")}
    return figures


def _all_forfeited(games: int) -> dict[str, Any]:
    """With no games, nothing is known of the score."""
    figures = {"games": games, "score": 0.0, "low": 0.0, "high": 0.0 if games else 1.0}
    figures |= {"wins": 0, "ties": 0, "truncated": 0, "forfeits": games}
    return figures | {name: _exactly(0.0) for name in ("win_rate", "tie_rate", "points")}


def _exactly(value: float) -> dict[str, float]:
    return {"mean": value, "low": value, "high": value}
