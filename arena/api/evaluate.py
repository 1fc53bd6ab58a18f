"""`arena.evaluate`: a tournament, or a class's competition."""

from collections.abc import Sequence
from typing import Any

from railgym.agents.source import AgentSource, Kind, choose_rules, parse_agents
from railgym.arena.api.jobs import run
from railgym.arena.api.results import Results
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.global_seeds import seeded_globals
from railgym.arena.execution.subprocess_agent import SubprocessAgent, stop_subprocesses
from railgym.arena.execution.workers import Workers
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.tournament import Tournament
from railgym.envs.core.game import Game
from railgym.envs.registry import game_class
from railgym.utils import files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import check_float


def _ask_hosts_for_rules(entrants: Sequence[Entrant], game: Game, move_seconds: float) -> None:
    """With a time limit, a factory is called only in a process of its own."""
    try:
        for entrant in entrants:
            if entrant.factory:
                entrant.rules = SubprocessAgent(entrant, game, 0, move_seconds).rules
    finally:
        stop_subprocesses()


def make_tournament(
    game: str,
    sources: Sequence[AgentSource],
    options: dict[str, Any],
    *,
    journal: files.PathLike | None = None,
    **settings: Any,
) -> Tournament:
    """`settings` are those of a `Plan`."""
    kind = game_class(game)
    found = None
    if any(source.kind is Kind.COLLECTION for source in sources):
        from railgym.arena.classroom.submissions import Class, enter

        entrants = enter(sources, found := Class([], []))
    else:
        entrants = [Entrant.of(source) for source in sources]
    named = [entrant for entrant in entrants if not entrant.submitted]  # no student's file may set the rules
    if settings["move_seconds"] is not None:
        _ask_hosts_for_rules(named, kind(options), check_float("move_seconds", settings["move_seconds"], 0.001, 86_400))
    with seeded_globals(0):
        rules = choose_rules(kind, named, options)
    return Tournament(Plan(rules, entrants, **settings), journal, found if found and found.submissions else None)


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

    With `move_seconds`, loading an entrant may take 30 seconds. After two hangs or exits in a row, or eight in all, it
    forfeits the rest of its chunk.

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
        move_seconds: A time limit for each move of users' agents, which then each run in a process of their own.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        journal: A folder for saving progress. The same call then carries on where it was interrupted.
        workers: How many processes play the games. The results do not depend on it.
        cluster: The address of a Dask scheduler, to use instead of `workers`.
        **options: The game's rule options. The default is what the agents were trained for.
    """
    settings: dict[str, Any] = {"games": games, "total_games": total_games, "field": field, "seed": seed}
    settings |= {"regret": regret, "luck": luck, "move_seconds": move_seconds, "journal": journal, "game_log": game_log}
    settings |= {"replays": replays, "replay_games": replay_games}
    with cleanup_on_signals():
        pool = Workers(workers, cluster)
        return run(make_tournament(game, parse_agents(agents, trust_zip), options, **settings), pool)
