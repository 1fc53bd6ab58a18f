"""What a tournament is to play. All is checked here, so that mistakes show before any game is played."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from railgym.agents.planning.optimal import Optimal
from railgym.agents.pretrained import find_planner
from railgym.arena.execution.admission import Admission, admit
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.subprocess_agent import stop_subprocesses
from railgym.arena.stats.deals import seat_chairs
from railgym.arena.tournament.records import ListedReplay
from railgym.arena.tournament.schedule import MAX_GAMES, make_schedule
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import check_bool, check_float, check_int

LISTED_REPLAYS = 200  # in the results


class Plan:
    """`entrants` are all that were named. `playing` has the numbers of those that can play; the schedule and the tally
    count only these. `admissions` spares the trial of entrants that have had one.
    """

    def __init__(
        self,
        game: Game,
        entrants: Sequence[Entrant],
        games: int | None = None,
        *,
        total_games: int | None = None,
        field: bool = False,
        seed: int | None = 0,
        regret: bool = False,
        luck: bool = False,
        move_seconds: float | None = None,
        replays: files.PathLike | None = None,
        replay_games: int = 1,
        game_log: files.PathLike | None = None,
        admissions: Sequence[Admission] = (),
    ) -> None:
        self.game, self.entrants, self.seed = game, entrants, check_seed(seed)
        self.field, self.regret = check_bool("field", field), check_bool("regret", regret)
        self.luck = check_bool("luck", luck)
        self.move_seconds = None if move_seconds is None else check_float("move_seconds", move_seconds, 0.001, 86_400)
        players = self.game.num_players
        self.schedule = make_schedule(len(self.entrants), players, games, total_games, field, self.seed)
        self.game_log = game_log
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
        try:
            self.admissions = admissions or [admit(entrant, self.game, self.move_seconds) for entrant in self.entrants]
        finally:
            stop_subprocesses()
        self.playing = [number for number, admission in enumerate(self.admissions) if admission.can_play]
        if len(self.playing) < 2 or (self.field and self.playing[0] != 0):
            self.playing = []
        elif len(self.playing) < len(self.entrants):
            self.schedule = make_schedule(len(self.playing), players, games, total_games, field, self.seed)

    @property
    def players(self) -> list[Entrant]:
        return [self.entrants[number] for number in self.playing]

    @property
    def num_replays(self) -> int:
        return min(self.recorded_deals, self.schedule.deals) * self.schedule.tables.size

    def name_replay(self, number: int, seated: list[int]) -> tuple[Path, list[str]]:
        assert self.replays is not None
        entrants = [self.playing[player] for player in seated]
        path = self.replays / f"game-{number:07d}-{'-'.join(str(entrant + 1) for entrant in entrants)}.json"
        return path, [self.entrants[entrant].name for entrant in entrants]

    def list_replays(self) -> list[ListedReplay]:
        """The file and the players of the first replays."""
        listed: list[ListedReplay] = []
        players, deals = self.game.num_players, self.schedule.deals
        for table, first in itertools.product(range(len(self.schedule.tables)), range(min(self.recorded_deals, deals))):
            deal = table * deals + first
            for rotation, chairs in enumerate(seat_chairs(np.array([deal]), players, self.seed)[0]):
                path, names = self.name_replay(deal * players + rotation, self.schedule.tables[table, chairs].tolist())
                listed.append(ListedReplay(str(path), names))
            if len(listed) >= LISTED_REPLAYS:
                break
        return listed
