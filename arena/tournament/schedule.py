"""Who plays whom."""

import itertools
import math

import numpy as np

from railgym.arena.stats.deals import Schedule
from railgym.envs.core.rng import derive_seed
from railgym.utils.validation import check_int

MAX_ENTRANTS = 1000
MAX_TABLES = 20_000
MAX_GAMES = 10**10


def make_schedule(
    entrants: int, players: int, games: int | None, total_games: int | None, field: bool, seed: int
) -> Schedule:
    """`games` is for each table. Both counts are rounded up until everyone sits equally often in every seat."""
    if not 2 <= entrants <= MAX_ENTRANTS:
        raise ValueError(f"name 2 to {MAX_ENTRANTS:,} agents, not {entrants}; one agent may be named twice")
    if games is not None and total_games is not None:
        raise ValueError("give games (for each table) or total_games, not both")
    field = field or entrants == 2
    if field:  # the first entrant meets each rival in turn
        num_tables = entrants - 1
    elif entrants < players:
        num_tables = entrants
    else:
        num_tables = math.comb(entrants, players)
    if total_games is not None:
        deals = math.ceil(check_int("total_games", total_games, 1, MAX_GAMES) / players)
        deals_per_table = math.ceil(deals / num_tables)
        # Tables are sampled if there are too many, or if playing them all would add over 5% to the games.
        extra_deals = deals_per_table * num_tables - deals
        if not field and entrants > players and (num_tables > MAX_TABLES or extra_deals > deals // 20):
            return _sample(entrants, players, deals, seed)
    else:
        deals_per_table = math.ceil(check_int("games", 1000 if games is None else games, 1, MAX_GAMES) / players)
    if num_tables > MAX_TABLES:
        raise ValueError(f"{num_tables:,} tables are more than the limit of {MAX_TABLES:,}; sample with --total-games")
    if field:
        tables = [(0, *[rival] * (players - 1)) for rival in range(1, entrants)]
    elif entrants < players:  # three entrants in four chairs: A B C A, B C A B, C A B C
        tables = [tuple((first + chair) % entrants for chair in range(players)) for first in range(entrants)]
    else:
        tables = list(itertools.combinations(range(entrants), players))
    return Schedule(np.sort(np.array(tables, np.int64), axis=1), deals_per_table, sampled=False)


def _sample(entrants: int, players: int, deals: int, seed: int) -> Schedule:
    """Rounds of tables, each cut from a shuffled ring of the entrants so that all are seated equally often."""
    laps = math.lcm(entrants, players) // entrants
    per_round = laps * entrants // players
    repeats = math.ceil(deals / (MAX_TABLES // per_round * per_round))
    generator = np.random.default_rng(derive_seed("tables", seed))
    rings = [np.tile(generator.permutation(entrants), laps) for _ in range(math.ceil(deals / repeats / per_round))]
    return Schedule(np.sort(np.reshape(rings, (-1, players)), axis=1), repeats, sampled=True)
