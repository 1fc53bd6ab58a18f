"""Plays one chunk of a tournament. Its outcome depends on nothing but the `Chunk`."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from railgym.arena.execution.entrant import Entrant, LocalAgent, RunningAgent, keep_apart, seeded_globals
from railgym.arena.execution.host import SubprocessAgent
from railgym.arena.execution.tally import Tally, Trackers, count_games
from railgym.arena.stats.deals import seat_chairs
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import play_agents
from railgym.envs.core.game import FORFEITED, LIVE, NONE, Array, Game
from railgym.utils import derive_seed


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


def start_agent(entrant: Entrant, game: Game, seed: int, move_seconds: float | None, seats: int = 1) -> RunningAgent:
    if needs_a_process(entrant, game, move_seconds):
        return SubprocessAgent(entrant, game, seed, move_seconds, seats)
    lenient = not entrant.is_built_in and game.options["on_illegal"] != "raise"
    agent = LocalAgent(entrant.copy(), game, seed, lenient, seats)
    if agent.entrant is not entrant:
        weakref.finalize(agent, agent.entrant.remove_copy)
    return agent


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
            seats = int((chunk.tables == number).sum(axis=1).max())
            agents[number] = start(entrant, game, seed, chunk.move_seconds, seats)
            stack.callback(agents[number].close)
        keep_apart(agents.values(), derive_seed("copies", chunk.seed, chunk.deals.start))
        reseed()
        played = _play_one_by_one(chunk, seating, agents)
        steps = _play_out(batch, seating, agents, played, trackers, records)
    tally = count_games(game, batch.states, chunk.tables, table_of_deal, chairs, trackers.measures(batch.states))
    tally.worst = {tracker.name: tracker.worst for tracker in trackers.regrets}
    tally.first_table, tally.deals, tally.steps = first_table, len(deals), steps
    tally.feedback = {number: agent.feedback for number, agent in agents.items() if agent.feedback}
    first_game = chunk.deals.start * players
    tally.records = [(first_game + row, seating[row].tolist(), actions) for row, actions in records.items()]
    tally.games = (seating, batch.states) if chunk.logs_games else None
    return tally


def _play_one_by_one(chunk: Chunk, seating: Array, agents: dict[int, RunningAgent]) -> dict[int, Iterator[int]]:
    """Play the games that have a `choose(env)` agent in them. Returns the actions of each, by its row."""
    batch, only_game = Batch(chunk.game, 1, seed=0, autoreset=False), np.zeros(1, np.int64)
    status, player, played = batch.states["status"], batch.states["player"], {}
    for row, numbers in enumerate(seating.tolist()):
        seated = [agents[number] for number in numbers]
        if all(agent.takes_batches for agent in seated):
            continue
        batch.reseed_slots(chunk.seed, np.array([chunk.deals[row // len(seated)]]))
        for agent in seated:
            agent.game_number = row
        actions = []
        while status[0] == LIVE:
            action = seated[player[0]].decide(batch.decisions(only_game))
            actions.append(int(action[0]))
            if action[0] == NONE:
                break
            batch.step(action)
        played[row] = iter(actions)
    return played


def _play_out(
    batch: Batch,
    seating: Array,
    agents: dict[int, RunningAgent],
    played: dict[int, Iterator[int]],
    trackers: Trackers,
    records: dict[int, list[int]],
) -> int:
    """Play every game to its end. Those that are `played` repeat their actions. Returns the number of steps."""
    steps, is_played = 0, np.isin(np.arange(batch.num_games), list(played))

    def ask(number: int, rows: Array) -> Array:
        nonlocal steps
        steps += len(rows)
        actions, repeats = np.empty(len(rows), np.int64), is_played[rows]
        actions[repeats] = [next(played[row]) for row in rows[repeats].tolist()]
        if not repeats.all():
            actions[~repeats] = agents[number].decide(batch.decisions(rows[~repeats]))
        if trackers.luck or trackers.regrets:
            trackers.note(number, rows, batch.states.take(rows), actions)
        if records:
            for index in np.flatnonzero(np.isin(rows, list(records))):
                records[rows[index]].append(int(actions[index]))
        batch.states["status"][rows[actions == NONE]] = FORFEITED
        return actions

    play_agents(batch, np.arange(batch.num_games), seating, ask, forced="nobody")
    return steps
