"""`arena.evaluate`: plans a tournament, so that mistakes show before any game, and then plays it."""

import contextlib
import csv
import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from railgym.agents.base import Optimal, solver
from railgym.agents.pretrained import find_planner
from railgym.agents.runs import checksum, library_versions
from railgym.agents.source import Kind, choose_rules, parse_agents
from railgym.arena.execution.entrant import Entrant, Feedback, RunningAgent, seeded_globals
from railgym.arena.execution.host import MAX_PROCESSES, SubprocessAgent, subprocesses
from railgym.arena.execution.match import Chunk, needs_a_process, play_chunk, start_agent
from railgym.arena.execution.tally import Journal, Tally, identity
from railgym.arena.execution.workers import Workers
from railgym.arena.replay.record import Replay
from railgym.arena.reports.report import as_cell
from railgym.arena.results import Results, run
from railgym.arena.stats.deals import Schedule
from railgym.arena.tournament.report import TournamentResults
from railgym.arena.tournament.summary import summarise
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import RandomPlayer
from railgym.envs.core.game import FORFEITED, LIVE, NONE, TRUNCATED, Array, Game, game_class
from railgym.utils import check_bool, check_float, check_int, check_seed, derive_seed, files
from railgym.utils.cleanup import cleanup_on_signals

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


TRIAL_GAMES = 16


class Admission(NamedTuple):
    can_play: bool
    remark: str | None  # if the rules are not the agent's own
    feedback: Feedback  # why it cannot play; else what it printed while it was loaded


def admit(entrant: Entrant, game: Game, move_seconds: float | None) -> Admission:
    """An entrant that cannot play is refused, unless it is a submission."""
    if entrant.defect is not None:
        return Admission(False, None, {"fault": entrant.defect})
    try:
        remark = entrant.check_rules(game)
    except ValueError as error:
        if not entrant.submitted:
            raise
        return Admission(False, None, {"fault": str(error)})
    if entrant.factory is None:
        return Admission(True, remark, {})
    with seeded_globals(0), contextlib.closing(start_agent(entrant, game, 0, move_seconds)) as agent:
        if agent.fault and not entrant.submitted:
            raise ValueError(f"{entrant.name} cannot play: {agent.fault}")
        can_play = not agent.fault and (not entrant.submitted or _makes_a_move(agent, game))
    return Admission(can_play, remark, agent.add_loading_prints({} if can_play else agent.feedback))


def _makes_a_move(agent: RunningAgent, game: Game) -> bool:
    """Whether it finds a legal action at its first real choice in any of a few games, in changing seats."""
    batch = Batch(game, 1, seed=0, autoreset=False)
    for number in range(TRIAL_GAMES):
        agent.game_number = number
        while batch.states["status"][0] == LIVE:
            decisions = batch.decisions(np.arange(1))
            is_to_move = decisions.states["player"][0] == number % game.num_players
            actions = (agent if is_to_move else RandomPlayer()).decide(decisions)
            if actions[0] == NONE:
                break
            if is_to_move and game.has_choice(decisions.states):
                return True
            batch.step(actions)
        batch.reset()
    return agent.fault is None


class Plan:
    """`entrants` are all that were named. `players` are those that can play, and `playing` has their numbers. The
    schedule and the tally count only these.
    """

    def __init__(
        self,
        game: Game,
        entrants: Sequence[Entrant],
        games: int | None = None,
        total_games: int | None = None,
        field: bool = False,
        seed: int | None = 0,
        regret: bool = False,
        luck: bool = False,
        move_seconds: float | None = None,
        replays: files.PathLike | None = None,
        replay_games: int = 1,
    ) -> None:
        self.game, self.entrants, self.seed = game, entrants, check_seed(seed)
        self.field, self.regret = check_bool("field", field), check_bool("regret", regret)
        self.luck = check_bool("luck", luck)
        self.move_seconds = None if move_seconds is None else check_float("move_seconds", move_seconds, 0.001, 86_400)
        players = self.game.num_players
        self.schedule = make_schedule(len(self.entrants), players, games, total_games, field, self.seed)
        self.replays = None if replays is None else Path(replays)
        wanted = math.ceil(check_int("replay_games", replay_games, 1, MAX_GAMES) / players)
        self.recorded_deals = 0 if replays is None else wanted
        if self.replays:
            files.check_writable(self.replays / "game.json")
        if self.regret:
            Optimal().check_rules(self.game)
        self.planner = find_planner(self.game) if self.luck else None
        if self.planner:
            self.planner.check_rules(self.game)
        elif self.luck and not self.regret:
            raise ValueError(
                f"luck is measured by planner-v0, which fits only the standard tiles, not {self.game}; "
                "where the game is solved, add --regret (regret=True) to use the exact values"
            )
        with subprocesses():
            self.admissions = [admit(entrant, self.game, self.move_seconds) for entrant in self.entrants]
        self.playing = [number for number, admission in enumerate(self.admissions) if admission.can_play]
        if len(self.playing) < 2 or (self.field and self.playing[0] != 0):
            self.playing = []
        elif len(self.playing) < len(self.entrants):
            self.schedule = make_schedule(len(self.playing), players, games, total_games, field, self.seed)
        self.players = [self.entrants[number] for number in self.playing]


COLUMNS = ("game", "deal", "seat", "agent", "score", "points", "turns", "ending")


class GameLog:
    """`names` are those of the entrants that play. `fingerprint` tells this tournament's rows from another's.

    A log that cannot be written is given up with a warning, and the games go on.
    """

    def __init__(self, path: files.PathLike, game: Game, names: Sequence[str], fingerprint: str) -> None:
        files.check_writable(path)
        self.path, self.game, self.has_failed = Path(os.path.realpath(path)), game, False
        self.names = np.array([as_cell(name) for name in names], object)
        self.partial = self.path.with_name(f"{self.path.name}.{fingerprint[:8]}.partial")

    def start(self) -> None:
        """With a byte-order mark if a name is not ASCII, which Excel would misread."""
        self._write([COLUMNS], "w", "utf-8" if "".join(self.names).isascii() else "utf-8-sig")

    def resume(self, deals: int) -> bool:
        """Keep the rows of this many deals. Returns whether they were all there."""
        if not self.partial.exists():
            return False
        wanted = 1 + deals * self.game.num_players**2
        with self.partial.open("r+b") as file:
            found = sum(line.endswith(b"\n") for line in itertools.islice(file, wanted))
            file.truncate(file.tell())
        return found == wanted

    def add(self, first_deal: int, seating: Array, states: Array) -> None:
        players = self.game.num_players
        games = first_deal * players + np.arange(len(states)).repeat(players)
        status = states["status"].repeat(players)
        endings = np.select([status == TRUNCATED, status == FORFEITED], ["truncated", "forfeited"], "finished")
        by_seat = (self.names[seating], self.game.shares(states), self.game.scores(states))
        seats, turns = np.tile(np.arange(players), len(states)), states["turn"].repeat(players)
        columns = (games, games // players, seats, *by_seat, turns, endings)
        self._write(zip(*(column.ravel().tolist() for column in columns)), "a", "utf-8")

    def _write(self, rows: Iterable[Iterable[Any]], mode: str, encoding: str) -> None:
        if self.has_failed:
            return
        try:
            self.partial.parent.mkdir(parents=True, exist_ok=True)
            with self.partial.open(mode, encoding=encoding, errors="backslashreplace", newline="") as file:
                csv.writer(file).writerows(rows)
        except OSError as error:
            self.remove_partial()  # a full disk then has room for the other reports
            self._give_up(error)

    def finish(self) -> None:
        try:
            if not self.has_failed:
                files.move_into_place(self.partial, self.path)
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self.has_failed = True
        rows = f"; its rows are in {self.partial}" if os.path.exists(self.partial) else ""
        warnings.warn(f"the game log {self.path} cannot be written: {error.strerror or error}{rows}", stacklevel=1)

    def remove_partial(self) -> None:
        with contextlib.suppress(OSError):
            self.partial.unlink()


QUICK_CHUNK, SLOW_CHUNK, SMALLEST_CHUNK = 2048, 256, 24  # games


class Tournament:
    """`course` is the `Class` that its submissions come from. Any other code of a user's gets no journal."""

    def __init__(
        self, plan: Plan, journal: files.PathLike | None = None, course: Any = None, log: files.PathLike | None = None
    ) -> None:
        self.plan, self.course, self.lost_its_log = plan, course, False
        self.num_games = plan.schedule.num_games if plan.playing else 0
        self.tournaments = [self]
        digests = {submission.entrant: submission.digest for submission in course.submissions} if course else {}
        identities = {entrant: digests.get(entrant) or identity(entrant) for entrant in plan.players}
        fingerprint = _fingerprint(plan, identities)
        self.journal = None if journal is None or None in identities.values() else Journal(journal, fingerprint)
        names = [entrant.name for entrant in plan.players]
        self.log = None if log is None else GameLog(log, plan.game, names, fingerprint)

    def solve(self) -> None:
        """Call this before workers start, so that any solve that regret needs happens here, with its progress bar."""
        if self.plan.regret:
            solver(self.plan.game).q_values(self.plan.game, Batch(self.plan.game, 1, seed=0).states, False)

    @subprocesses()
    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> TournamentResults:
        """`progress` is told of each number of new games. The journal stays until `remove_journal` is called."""
        plan, players = self.plan, self.plan.game.num_players
        tally = self.journal.read() if self.journal and resume else Tally()
        if self.log and not (tally.deals and self.log.resume(tally.deals)):
            tally = Tally()  # the games that the log lacks are played again
            self.log.start()
        progress(tally.deals * players)
        chunks = _chunks(plan, tally.deals, self.log is not None) if plan.playing else []
        try:
            for part in workers.map(play_chunk, chunks):
                tally.replays += [_save_replay(plan, *record) for record in part.records]
                if self.log and part.games:
                    self.log.add(tally.deals, *part.games)
                tally.add(part, len(plan.schedule.tables))
                if self.journal:
                    self.journal.write(tally, now=tally.deals == plan.schedule.num_deals)
                progress(part.deals * players)
        except BaseException:
            if self.log and not self.journal:  # nothing could carry on from it
                self.log.remove_partial()
            raise
        if self.log:
            self.log.finish()
            self.lost_its_log = self.log.has_failed
        results = summarise(plan, tally)
        if self.course and self.course.submissions:
            self.course.annotate(results, plan.entrants)
        return results

    def remove_journal(self) -> None:
        if self.journal:
            self.journal.remove()


def _fingerprint(plan: Plan, identities: Mapping[Entrant, str | None]) -> str:
    entrants = [(e.name, identities[e], e.factory and e.factory.source, e.defect) for e in plan.players]
    schedule = (plan.schedule.tables.tolist(), plan.schedule.deals, plan.schedule.sampled)
    measures = (plan.regret, plan.luck, plan.planner and checksum(plan.planner.weights()))
    settings = (plan.game.name, plan.game.options, plan.seed, plan.move_seconds, plan.replays, plan.recorded_deals)
    return f"{derive_seed(repr((entrants, schedule, measures, settings, library_versions()))):016x}"


def _chunks(plan: Plan, first_deal: int, logs_games: bool) -> Iterator[Chunk]:
    """The deals, cut in a way that does not depend on the number of workers."""
    schedule, players = plan.schedule, plan.players
    quick = all(entrant.is_built_in and not entrant.agent.slow for entrant in players)
    games = QUICK_CHUNK if quick else min(max(schedule.num_games // 32, SMALLEST_CHUNK), SLOW_CHUNK)
    size = games // plan.game.num_players
    if sum(needs_a_process(entrant, plan.game, plan.move_seconds) for entrant in players) > MAX_PROCESSES:
        size = min(size, (MAX_PROCESSES // plan.game.num_players - 1) * schedule.deals)
    for start in range(first_deal, schedule.num_deals, size):
        deals = range(start, min(start + size, schedule.num_deals))
        tables = schedule.tables[start // schedule.deals : deals[-1] // schedule.deals + 1]
        present = {number: players[number] for number in np.unique(tables).tolist()}
        settings = (plan.regret, plan.luck, plan.move_seconds, plan.recorded_deals, logs_games)
        yield Chunk(plan.game, plan.seed, deals, schedule.deals, tables, present, *settings)


def _save_replay(plan: Plan, number: int, seated: list[int], actions: list[int]) -> tuple[str, list[str]]:
    """Returns the file, and the names of its players."""
    assert plan.replays is not None
    path = plan.replays / f"game-{number:07d}-{'-'.join(str(plan.playing[player] + 1) for player in seated)}.json"
    names = [plan.players[player].name for player in seated]
    replay = Replay(plan.game, names, plan.seed, slot=number // plan.game.num_players)
    for action in actions:
        replay.play(None if action == NONE else action)
    try:
        replay.save(path)
    except OSError as error:  # the same text each time, so that Python shows it once
        warnings.warn(f"a replay cannot be saved in {plan.replays}: {error.strerror or error}", stacklevel=1)
    return str(path), names


@subprocesses()
def _ask_hosts_for_rules(entrants: Sequence[Entrant], game: Game, move_seconds: float) -> None:
    """With a time limit, a factory is called only in a process of its own."""
    for entrant in entrants:
        if entrant.factory:
            entrant.rules = SubprocessAgent(entrant, game, 0, move_seconds).rules


def evaluate(
    game: str,
    agents: Any,
    games: int | None = None,
    *,
    total_games: int | None = None,
    field: bool = False,
    regret: bool = False,
    luck: bool = False,
    replays: files.PathLike | None = None,
    replay_games: int = 1,
    game_log: files.PathLike | None = None,
    seed: int | None = 0,
    move_seconds: float | None = None,
    trust_zip: bool = False,
    journal: files.PathLike | None = None,
    workers: int = 1,
    cluster: str | None = None,
    **options: Any,
) -> Results:
    """Play agents against each other, with the seats rotated.

    With two entrants, or with `field`, the first has one seat, and each other entrant in turn fills the remaining
    seats. With at least as many entrants as seats, every combination has a table. With fewer they take turns: three
    agents at four seats have the tables A B C A, then B C A B, then C A B C. If `total_games` is too few for all the
    tables, some are picked at random, and everyone still plays equally often. The limits are 1,000 entrants and 20,000
    tables.

    The games are played in chunks of at most 256. A factory is called again for each chunk, with a seed of its own, and
    the global generators of `random`, NumPy and torch are seeded too. The results can still depend on the workers if an
    agent object keeps state between games, if a script draws random numbers at its top level, or if an agent on a
    cluster draws from the global `random`.

    `move_seconds` limits the CPU time of an entrant, its threads and its children, so a busy machine changes no result.
    Loading may then take 30 seconds of CPU time. Besides, an entrant may sleep or wait for twice the limit plus three
    seconds. After two hangs or exits in a row, or eight in all, it forfeits the rest of its chunk.

    An agent with `choose(env)` plays its games one after another, and its optional `restart()` is called before each. A
    further seat in the same game gets a copy, or another call of its factory.

    A journal is kept only if every entrant is one of railgym's agents, a network stored as arrays, or a submission.
    Other code may read any file, so its tournament starts again. So does one in which a setting, a network or a
    submission has changed. In the main thread, SIGTERM and SIGHUP clean up as Ctrl-C does, unless your program handles
    them itself.

    Args:
        game: "choo_choo" or "wagon_dice".
        agents: A list of agents, SB3 models, names or (name, agent) pairs; or a dict from names to agents.
        games: How many games to play at each table. The default is 1,000.
        total_games: Instead of `games`, about how many to play in all.
        field: Play only the first agent, against a table of each of the others.
        regret: Also measure what each move loses against perfect play, where the game is solved.
        luck: Also report the score with the luck subtracted, and an estimate of regret. It needs the standard tiles,
            or else `regret`, whose exact values then measure the luck.
        replays: A folder in which to save the first games of each table.
        replay_games: How many games of each table to save there.
        game_log: A CSV file to write, with a row for each game and seat. Its columns are `game`, `deal`, `seat`,
            `agent`, `score`, `points`, `turns` and `ending`, which is finished, truncated or forfeited. The games of
            one deal share their dice. The rows grow in a file that ends in `.partial`, until the log is whole.
        seed: Fixes the dice and the agents' ties. None picks a new seed, which the results record.
        move_seconds: The CPU time for each move of users' agents, which then each run in a process of their own.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        journal: A folder for saving progress. The same call then carries on where it was interrupted.
        workers: How many processes play the games. The results do not depend on it.
        cluster: The address of a Dask scheduler, to use instead of `workers`.
        **options: The game's rule options. The default is what the agents were trained for.
    """
    with cleanup_on_signals():
        pool, kind, sources = Workers(workers, cluster), game_class(game), parse_agents(agents, trust_zip)
        course = None
        if any(source.kind is Kind.COLLECTION for source in sources):
            from railgym.arena.classroom.submissions import Class, enter

            course = Class([], [])
            entrants = enter(sources, course)
        else:
            entrants = [Entrant.of(source) for source in sources]
        named = [entrant for entrant in entrants if not entrant.submitted]  # no student's file may set the rules
        if move_seconds is not None:
            move_seconds = check_float("move_seconds", move_seconds, 0.001, 86_400)
            _ask_hosts_for_rules(named, kind(options), move_seconds)
        with seeded_globals(0):
            rules = choose_rules(kind, named, options)
        plan = Plan(rules, entrants, games, total_games, field, seed, regret, luck, move_seconds, replays, replay_games)
        return run(Tournament(plan, journal, course, game_log), pool)


MAX_TURNS = 2000  # an agent that has yet to learn how to finish must not hold up its own training


def scoring_options(game: Game) -> dict[str, Any]:
    quick = {"reward": "win", "end_when_decided": True, "on_illegal": "forfeit"}
    return game.options | quick | {"max_turns": min(game.options["max_turns"], MAX_TURNS)}


def distance_from_perfect(agent: Any, game: Game, games: int, seed: int) -> dict[str, float]:
    """Regret against optimal, in all and by kind, and the score that it implies unless a game was truncated."""
    first = evaluate(game.name, [agent, "optimal"], games, seed=seed, regret=True, **scoring_options(game)).agents[0]
    figures = {"regret": first.regret["mean"], "truncated": first.truncated}
    figures |= {f"regret_{kind}": value for kind, value in first.regret["by_kind"].items()}
    if first.regret["score"]:
        figures["score_against_optimal"] = first.regret["score"]["mean"]
    return figures
