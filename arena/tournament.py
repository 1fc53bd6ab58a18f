"""Runs a tournament from its entrants to its results."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents.planning.optimal import Optimal, solver
from railgym.agents.pretrained.planner import find_planner
from railgym.agents.runs import storage
from railgym.arena.admission import Admission, admit
from railgym.arena.entrant import Entrant, shared_options
from railgym.arena.execution.journal import Journal
from railgym.arena.execution.subprocess_agent import stop_subprocess
from railgym.arena.execution.workers import Workers
from railgym.arena.loading import load_entrants
from railgym.arena.match import Chunk, play_chunk
from railgym.arena.replay import Replay
from railgym.arena.reports.results import Results
from railgym.arena.reports.summary import summarise
from railgym.arena.schedule import make_schedule, seat_chairs
from railgym.arena.stats.tally import Tally, sum_shapes
from railgym.arena.stats.trackers import tracked_names
from railgym.arena.submissions import Skipped
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.rng import check_seed, derive_seed
from railgym.envs.core.state import NONE
from railgym.envs.registry import game_class
from railgym.utils import files
from railgym.utils.validation import check_bool, check_float, check_int

QUICK_CHUNK, SLOW_CHUNK, SMALLEST_CHUNK = 2048, 256, 24  # games
MAX_REPLAYS = 50_000
LISTED_REPLAYS = 200  # in the results
MARKS_GAMES = 400
MARKS_RIVAL = "greedy-v0"


class Tournament:
    """Checks everything at once, so that mistakes show before any game is played.

    `entrants` are all that were named. `playing` has the numbers of those that can play; the schedule and the tally
    count only these. `admissions` spares the trial of entrants that have had one.
    """

    def __init__(
        self,
        game: str,
        agents: Any,
        games: int | None = None,
        *,
        total_games: int | None = None,
        field: bool = False,
        seed: int | None = 0,
        regret: bool = False,
        luck: bool = False,
        move_seconds: float | None = None,
        trust_zip: bool = False,
        replays: files.PathLike | None = None,
        replay_games: int = 1,
        journal: files.PathLike | None = None,
        marks: bool = False,
        marks_games: int = MARKS_GAMES,
        admissions: Sequence[Admission] = (),
        **options: Any,
    ) -> None:
        kind = game_class(game)
        self.seed = check_seed(seed)
        self.skipped: list[Skipped] = []
        self.entrants = load_entrants(agents, trust_zip, self.skipped)
        if check_bool("marks", marks) and not any(entrant.submitted for entrant in self.entrants):
            raise ValueError("marks are for a folder of submissions, but none is among the agents")
        marks_games = check_int("marks_games", marks_games, 1, 10**7)
        self.game = kind(shared_options(self.entrants, kind.name) | options)
        self.field, self.regret = check_bool("field", field), check_bool("regret", regret)
        self.luck = check_bool("luck", luck)
        self.move_seconds = None if move_seconds is None else check_float("move_seconds", move_seconds, 0.001, 86_400)
        players = self.game.num_players
        self.schedule = make_schedule(len(self.entrants), players, games, total_games, field, self.seed)
        self.replays = None if replays is None else Path(replays)
        wanted = math.ceil(check_int("replay_games", replay_games, 1, MAX_REPLAYS) / players)
        self.recorded_deals = 0 if replays is None else wanted
        if min(self.recorded_deals, self.schedule.deals) * self.schedule.tables.size > MAX_REPLAYS:
            raise ValueError(f"that would be more than {MAX_REPLAYS:,} replays")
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
        try:
            self.admissions = admissions or [admit(entrant, self.game, self.move_seconds) for entrant in self.entrants]
        finally:
            stop_subprocess()
        self.playing = [number for number, admission in enumerate(self.admissions) if admission.can_play]
        if len(self.playing) < 2 or (self.field and self.playing[0] != 0):
            self.playing = []
        elif len(self.playing) < len(self.entrants):
            self.schedule = make_schedule(len(self.playing), players, games, total_games, field, self.seed)
        self.marking = self._plan_marking(marks_games, journal) if marks else None
        self.num_games = self.schedule.num_games if self.playing else 0
        self.num_games += self.marking.num_games if self.marking else 0
        self.journal = None if journal is None else Journal(journal, self._fingerprint())

    def _players(self) -> list[Entrant]:
        return [self.entrants[number] for number in self.playing]

    def marked(self) -> list[int]:
        """The numbers of the submissions, in the order in which they follow the rival in `marking`."""
        return [number for number, entrant in enumerate(self.entrants) if entrant.submitted]

    def _plan_marking(self, games: int, journal: files.PathLike | None) -> "Tournament":
        """These games are apart from the others, so that no mark depends on whom a student happens to meet."""
        entrants = [MARKS_RIVAL, *(self.entrants[number] for number in self.marked())]
        admissions = [Admission(True, None, {}), *(self.admissions[number] for number in self.marked())]
        settings: Any = {"seed": self.seed, "move_seconds": self.move_seconds, "journal": journal} | self.game.options
        return Tournament(self.game.name, entrants, games, field=True, admissions=admissions, **settings)

    def _fingerprint(self) -> str:
        entrants = [(e.name, e.version, e.factory and e.factory.source, e.defect) for e in self._players()]
        schedule = (self.schedule.tables.tolist(), self.schedule.deals, self.schedule.sampled)
        settings: tuple[Any, ...] = (self.game.name, self.game.options, self.seed, self.regret, self.move_seconds)
        if self.luck:
            settings += ("luck", self.planner and storage.checksum(self.planner))
        return f"{derive_seed(repr((entrants, schedule, settings))):016x}"

    def _chunks(self, first_deal: int) -> Iterator[Chunk]:
        """The deals, cut in a way that does not depend on the number of workers."""
        schedule = self.schedule
        quick = all(entrant.is_built_in and not entrant.agent.slow for entrant in self._players())
        games = QUICK_CHUNK if quick else min(max(schedule.num_games // 32, SMALLEST_CHUNK), SLOW_CHUNK)
        size = games // self.game.num_players
        for start in range(first_deal, schedule.num_deals, size):
            deals = range(start, min(start + size, schedule.num_deals))
            tables = schedule.tables[start // schedule.deals : deals[-1] // schedule.deals + 1]
            present = {number: self.entrants[self.playing[number]] for number in np.unique(tables).tolist()}
            settings = (self.regret, self.luck, self.move_seconds, self.recorded_deals)
            yield Chunk(self.game, self.seed, deals, schedule.deals, tables, present, *settings)

    def solve(self) -> None:
        """Call this before workers start, so that any solve that regret needs happens here, with its progress bar."""
        if self.regret:
            solver(self.game).q_values(self.game, Batch(self.game, 1, seed=0).states, False)

    def play(self, workers: Workers, resume: bool = True, progress: Callable[[int], None] | None = None) -> Results:
        """`progress` is told the number of games played so far. The journal stays until `remove_journal` is called."""
        tally = self._play_own_games(workers, resume, progress)
        if self.marking is None:
            return summarise(self, tally, None)
        done = self.num_games - self.marking.num_games
        marks = self.marking.play(workers, resume, progress and (lambda games: progress(done + games)))
        return summarise(self, tally, marks)

    def _play_own_games(self, workers: Workers, resume: bool, progress: Callable[[int], None] | None) -> Tally:
        if not self.playing:
            return Tally()
        shapes = sum_shapes(self.schedule.tables, tracked_names(self.game, self.regret, self.luck))
        tally = self.journal.read(shapes) if self.journal and resume else Tally()
        try:
            for part in workers.map(play_chunk, self._chunks(tally.deals)):
                for record in part.records:
                    self._save_replay(*record)
                tally.add(part, len(self.schedule.tables))
                if self.journal:
                    self.journal.write(tally, now=tally.deals == self.schedule.num_deals)
                if progress:
                    progress(tally.deals * self.game.num_players)
        finally:
            stop_subprocess()
        return tally

    def _save_replay(self, number: int, seated: list[int], actions: list[int]) -> None:
        path, names = self._name_replay(number, seated)
        replay = Replay(self.game, names, self.seed, slot=number // self.game.num_players)
        for action in actions:
            replay.play(None if action == NONE else action)
        try:
            replay.save(path)
        except OSError as error:  # the same text each time, so that Python shows it once
            warnings.warn(f"a replay cannot be saved in {self.replays}: {error.strerror or error}", stacklevel=1)

    def _name_replay(self, number: int, seated: list[int]) -> tuple[Path, list[str]]:
        assert self.replays is not None
        entrants = [self.playing[player] for player in seated]
        path = self.replays / f"game-{number:07d}-{'-'.join(str(entrant + 1) for entrant in entrants)}.json"
        return path, [self.entrants[entrant].name for entrant in entrants]

    def list_replays(self) -> list[dict[str, Any]]:
        """The file and the players of the first replays."""
        listed: list[dict[str, Any]] = []
        players, deals = self.game.num_players, self.schedule.deals
        for table, first in itertools.product(range(len(self.schedule.tables)), range(min(self.recorded_deals, deals))):
            deal = table * deals + first
            for rotation, chairs in enumerate(seat_chairs(np.array([deal]), players, self.seed)[0]):
                path, names = self._name_replay(deal * players + rotation, self.schedule.tables[table, chairs].tolist())
                listed.append({"file": str(path), "names": names})
            if len(listed) >= LISTED_REPLAYS:
                break
        return listed

    def remove_journal(self) -> None:
        if self.marking:
            self.marking.remove_journal()
        if self.journal:
            self.journal.remove()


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
    marks: bool = False,
    marks_games: int = MARKS_GAMES,
    seed: int | None = 0,
    move_seconds: float | None = None,
    trust_zip: bool = False,
    journal: files.PathLike | None = None,
    workers: int = 1,
    cluster: str | None = None,
    **options: Any,
) -> Results:
    """Play agents against each other, with the seats rotated.

    Args:
        game: "choo_choo" or "wagon_dice".
        agents: A list of agents, of their names, or of (name, agent) pairs; or a dict from names to agents.
        games: How many games to play at each table. The default is 1,000.
        total_games: Instead of `games`, about how many to play in all.
        field: Play only the first agent, against a table of each of the others.
        regret: Also measure what each move loses against perfect play, where the game is solved.
        luck: Also report the score with the luck subtracted, and an estimate of regret. It needs the standard tiles,
            or else `regret`, whose exact values then measure the luck.
        replays: A folder in which to save the first games of each table.
        replay_games: How many games of each table to save there.
        marks: Also play each submission against greedy, for `Results.save_marks`.
        marks_games: How many such games each submission plays.
        seed: Fixes the dice and the agents' ties. None picks a new seed, which the results record.
        move_seconds: A time limit for each move of users' agents, which then run in a second process.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        journal: A folder for saving progress. The same call then carries on where it was interrupted.
        workers: How many processes play the games. The results do not depend on it.
        cluster: The address of a Dask scheduler, to use instead of `workers`.
        **options: The game's rule options. The default is what the stored agents were trained for.
    """
    pool = Workers(workers, cluster)
    settings: Any = {"total_games": total_games, "field": field, "seed": seed, "regret": regret, "journal": journal}
    settings |= {"move_seconds": move_seconds, "trust_zip": trust_zip, "replays": replays, "replay_games": replay_games}
    tournament = Tournament(game, agents, games, luck=luck, marks=marks, marks_games=marks_games, **settings, **options)
    tournament.solve()
    with pool:
        results = tournament.play(pool)
    tournament.remove_journal()
    return results
