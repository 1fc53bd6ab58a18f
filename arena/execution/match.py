"""Plays one chunk of a tournament. Its outcome depends on nothing but the `Chunk`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.global_seeds import seeded_globals
from railgym.arena.execution.local_agent import LocalAgent, RunningAgent
from railgym.arena.execution.subprocess_agent import SubprocessAgent
from railgym.arena.execution.tally import Tally, count_games
from railgym.arena.execution.trackers import Trackers
from railgym.arena.stats.deals import seat_chairs
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import play_agents
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import FORFEITED, NONE
from railgym.utils.arrays import Array


@dataclass(frozen=True)
class Chunk:
    game: Game
    seed: int
    deals: range  # numbered through the whole tournament
    deals_per_table: int
    tables: Array  # those that these deals are played at
    entrants: dict[int, Entrant]  # those at these tables
    regret: bool
    luck: bool
    move_seconds: float | None
    recorded_deals: int  # how many of each table's first deals are recorded
    logs_games: bool


def needs_a_process(entrant: Entrant, game: Game, move_seconds: float | None) -> bool:
    """A submission has its own even without a time limit, which keeps its prints and exits apart."""
    is_watched = move_seconds is not None or (entrant.submitted and game.options["on_illegal"] != "raise")
    return is_watched and not entrant.is_built_in


def start_agent(entrant: Entrant, game: Game, seed: int, move_seconds: float | None) -> RunningAgent:
    if needs_a_process(entrant, game, move_seconds):
        return SubprocessAgent(entrant, game, seed, move_seconds)
    return LocalAgent(entrant, game, seed, lenient=not entrant.is_built_in and game.options["on_illegal"] != "raise")


def play_chunk(chunk: Chunk, start: Callable[..., RunningAgent] = start_agent) -> Tally:
    game, players = chunk.game, chunk.game.num_players
    deals = np.array(chunk.deals, np.int64)
    first_table = chunk.deals.start // chunk.deals_per_table
    table_of_deal = deals // chunk.deals_per_table - first_table
    chairs = seat_chairs(deals, players, chunk.seed)
    seating = chunk.tables[table_of_deal[:, None, None], chairs].reshape(-1, players)
    batch = Batch(game, len(seating), seed=0, autoreset=False)
    batch.reseed_slots(chunk.seed, np.repeat(deals, players))
    wanted = np.repeat(deals % chunk.deals_per_table < chunk.recorded_deals, players)
    records: dict[int, list[int]] = {row: [] for row in np.flatnonzero(wanted).tolist()}
    trackers = Trackers(game, batch.states, chunk.regret, chunk.luck)
    with contextlib.ExitStack() as stack:
        reseed = stack.enter_context(seeded_globals(derive_seed("globals", chunk.seed, chunk.deals.start)))
        agents: dict[int, RunningAgent] = {}
        for number, entrant in chunk.entrants.items():
            seed = derive_seed("entrant", chunk.seed, chunk.deals.start, number) % 2**32
            agents[number] = start(entrant, game, seed, chunk.move_seconds)
            stack.callback(agents[number].close)
        reseed()
        steps = _play_out(batch, seating, agents, trackers if chunk.regret or chunk.luck else None, records)
    tally = count_games(game, batch.states, chunk.tables, table_of_deal, chairs, trackers.measures(batch.states))
    tally.worst = trackers.regret.worst if trackers.regret else []
    tally.estimated_worst = trackers.estimate.worst if trackers.estimate else []
    tally.first_table, tally.deals, tally.steps = first_table, len(deals), steps
    tally.feedback = {number: agent.feedback for number, agent in agents.items() if agent.feedback}
    first_game = chunk.deals.start * players
    tally.records = [(first_game + row, seating[row].tolist(), actions) for row, actions in records.items()]
    tally.games = (seating, batch.states) if chunk.logs_games else None
    return tally


def _play_out(
    batch: Batch,
    seating: Array,
    agents: dict[int, RunningAgent],
    trackers: Trackers | None,
    records: dict[int, list[int]],
) -> int:
    """Play every game to its end. Returns the number of steps."""
    steps = 0

    def ask(number: int, rows: Array) -> Array:
        nonlocal steps
        steps += len(rows)
        actions = agents[number].decide(batch.decisions(rows))
        if trackers:
            trackers.note(number, rows, batch.states.take(rows), actions)
        if records:
            for index in np.flatnonzero(np.isin(rows, list(records))):
                records[rows[index]].append(int(actions[index]))
        batch.states["status"][rows[actions == NONE]] = FORFEITED
        return actions

    play_agents(batch, np.arange(batch.num_games), seating, ask, forced="nobody")
    return steps
