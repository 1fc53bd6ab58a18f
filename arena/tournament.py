"""Runs a tournament from its entrants to its results."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from railgym.agents.optimal import Optimal
from railgym.agents.storage import library_versions
from railgym.arena import entrants as entering
from railgym.arena import results
from railgym.arena.match import Chunk, play_chunk
from railgym.arena.regret import regret_figures
from railgym.arena.results import Results
from railgym.arena.schedule import make_schedule
from railgym.arena.seats import LocalSeat
from railgym.arena.standings import Standing
from railgym.arena.tally import Tally
from railgym.envs import chance, checks, files
from railgym.envs.registry import game_class

QUICK_CHUNK, SLOW_CHUNK = 2048, 256  # games


class Tournament:
    """Checks everything at once, so that mistakes show before any game is played."""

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
        trust_zip: bool = False,
        **options: Any,
    ) -> None:
        kind = game_class(game)
        self.seed = chance.check_seed(seed)
        self.entrants = entering.enter(agents, trust_zip)
        self.game = kind(entering.agreed_options(self.entrants, kind.name) | options)
        self.field = checks.flag("field", field)
        self.schedule = make_schedule(len(self.entrants), self.game.num_players, games, total_games, field, self.seed)
        self.regret = checks.flag("regret", regret)
        if self.regret:
            Optimal().check_rules(self.game)
        self.remarks = [self._admit(entrant) for entrant in self.entrants]

    def _admit(self, entrant: entering.Entrant) -> str | None:
        """Refuse an entrant that cannot play, unless it is a submission: that one forfeits instead."""
        try:
            remark = entrant.check_rules(self.game)
        except ValueError:
            if entrant.submitted:
                return None
            raise
        if entrant.factory and not entrant.submitted:
            fault = LocalSeat(entrant, self.game, 0).fault
            if fault:
                raise ValueError(fault)
        return remark

    def chunks(self) -> Iterator[Chunk]:
        """The deals, cut in a way that does not depend on who plays them."""
        schedule = self.schedule
        quick = all(entrant.is_ours and not entrant.agent.slow for entrant in self.entrants)
        games = QUICK_CHUNK if quick else min(max(schedule.num_games // 32, 16), SLOW_CHUNK)
        size = games // self.game.num_players
        for start in range(0, schedule.num_deals, size):
            deals = range(start, min(start + size, schedule.num_deals))
            tables = schedule.tables[start // schedule.deals : deals[-1] // schedule.deals + 1]
            present = {number: self.entrants[number] for number in np.unique(tables).tolist()}
            yield Chunk(self.game, self.seed, deals, schedule.deals, tables, present, self.regret)

    def play(self, progress: Callable[[int], None] | None = None) -> Results:
        """`progress` is told the number of games played so far."""
        tally = Tally()
        for chunk in self.chunks():
            tally.absorb(play_chunk(chunk), len(self.schedule.tables))
            if progress:
                progress(chunk.deals.stop * self.game.num_players)
        return self._results(tally)

    def _results(self, tally: Tally) -> Results:
        game, schedule = self.game, self.schedule
        agents = []
        for number, entrant in enumerate(self.entrants):
            standing = Standing(game, schedule, tally, number)
            agents.append(
                {"name": entrant.name, "agent": entrant.version, **standing.figures()}
                | {"seats": [standing.figures(seat) for seat in range(game.num_players)]}
                | {"versus": standing.versus(), "fault": tally.faults.get(number)}
            )
            if self.regret:
                worst = [move for move in tally.worst if move["agent"] == number]
                agents[-1]["regret"] = regret_figures(standing, [other.agent for other in self.entrants], worst)
        truncated, forfeited = tally.sums["ended"].sum(axis=0).astype(int).tolist()
        data = files.stamp("results", results.VERSION) | {
            "game": game.name,
            "options": game.options,
            "rules": str(game),
            "seed": self.seed,
            "games": schedule.num_games,
            "tables": len(schedule.tables),
            "sampled": schedule.sampled,
            "field": self.field,
            "truncated": truncated,
            "forfeits": forfeited,
            "steps": tally.steps,
            "mean_turns": float(tally.sums["turns"].sum() / schedule.num_games),
            "agents": agents,
            "versions": dict(library_versions()),
        }
        return Results(data | {"notes": self._notes(data)})

    def _notes(self, data: dict[str, Any]) -> list[str]:
        players, agents = self.game.num_players, data["agents"]
        notes = [f"Score is the mean share of the win; a fair share is {1 / players:.3f}."]
        if players > 2 and (self.field or len(agents) == 2):
            notes.append(
                f"{agents[0]['name']} has one seat at each table, and one rival fills the other {players - 1}."
            )
        notes += [f"{agent['name']} {remark}." for agent, remark in zip(agents, self.remarks) if remark]
        notes += [
            f"{agent['name']} forfeited {agent['forfeits']:,} games. The first cause: {agent['fault']}"
            for agent in agents
            if agent["forfeits"]
        ]
        if data["truncated"]:
            notes.append(f"{data['truncated']:,} games were truncated at max_turns, and count as even.")
        notes += [
            f"{agent['name']} gets no score from its regret: truncated games against optimal void it."
            for agent in agents
            if self.regret and agent["regret"]["voided_by_truncations"]
        ]
        return [*notes, *filter(None, [self.game.luck_warning()])]


def evaluate(game: str, agents: Any, games: int | None = None, **settings: Any) -> Results:
    """Play agents against each other with the seats rotated. `settings` are those of docs/arena.md, or rule options."""
    return Tournament(game, agents, games, **settings).play()
