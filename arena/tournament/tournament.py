"""`arena.evaluate`: plays a tournament, from its plan to its results."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from railgym.agents.planning.optimal import solver
from railgym.agents.runs import storage
from railgym.agents.source import Kind, choose_rules, parse_agents
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.local_agent import seeded_globals
from railgym.arena.execution.match import Chunk, needs_a_process, play_chunk
from railgym.arena.execution.subprocess_agent import MAX_PROCESSES, SubprocessAgent, stop_subprocesses
from railgym.arena.execution.tally import Journal, Tally, identity
from railgym.arena.execution.workers import Workers
from railgym.arena.replay.record import Replay
from railgym.arena.results import Results, run
from railgym.arena.tournament.game_log import GameLog
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.report import TournamentResults
from railgym.arena.tournament.summary import summarise
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import Game
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import NONE
from railgym.envs.registry import game_class
from railgym.utils import files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import check_float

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
        finally:
            stop_subprocesses()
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
    measures = (plan.regret, plan.luck, plan.planner and storage.checksum(plan.planner.weights()))
    settings = (plan.game.name, plan.game.options, plan.seed, plan.move_seconds, plan.replays, plan.recorded_deals)
    return f"{derive_seed(repr((entrants, schedule, measures, settings, storage.library_versions()))):016x}"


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


def _ask_hosts_for_rules(entrants: Sequence[Entrant], game: Game, move_seconds: float) -> None:
    """With a time limit, a factory is called only in a process of its own."""
    try:
        for entrant in entrants:
            if entrant.factory:
                entrant.rules = SubprocessAgent(entrant, game, 0, move_seconds).rules
    finally:
        stop_subprocesses()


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
