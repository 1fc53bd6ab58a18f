"""What a tournament is to play. All is checked here, so that mistakes show before any game is played."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from railgym.agents.planning.optimal import Optimal
from railgym.agents.pretrained import find_planner
from railgym.arena.execution.entrant import Entrant, Feedback
from railgym.arena.execution.local_agent import RunningAgent, seeded_globals
from railgym.arena.execution.match import start_agent
from railgym.arena.execution.subprocess_agent import stop_subprocesses
from railgym.arena.stats.deals import Schedule
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import RandomPlayer
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed, derive_seed
from railgym.envs.core.state import LIVE, NONE
from railgym.utils import files
from railgym.utils.validation import check_bool, check_float, check_int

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
        try:
            self.admissions = [admit(entrant, self.game, self.move_seconds) for entrant in self.entrants]
        finally:
            stop_subprocesses()
        self.playing = [number for number, admission in enumerate(self.admissions) if admission.can_play]
        if len(self.playing) < 2 or (self.field and self.playing[0] != 0):
            self.playing = []
        elif len(self.playing) < len(self.entrants):
            self.schedule = make_schedule(len(self.playing), players, games, total_games, field, self.seed)
        self.players = [self.entrants[number] for number in self.playing]
