"""A batch of games as one learner sees them: the core of the Gymnasium and the SB3 view."""

import functools
from typing import Any, Literal

import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import LEARNER, ask_opponent, play_agents
from railgym.envs.adapters.players import RandomPlayer, as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.envs.core.state import FORFEITED, LIVE, TRUNCATED
from railgym.utils.arrays import Array
from railgym.utils.validation import check_int

_DRAWING_SEATS = 1  # a salt that keeps the draw of seats apart from the opponents' noise


class SingleAgentBatch:
    """Plays the opponents' steps. It also plays the learner's forced steps, except the first step of a game."""

    def __init__(self, game: Game, size: int, opponents: Any, seat: int | None, seed: int | None) -> None:
        self.game = game
        self.fixed_seat = None if seat is None else check_int("seat", seat, 0, game.num_players - 1)
        _check_learner_moves(game, game.num_players - 1 if self.fixed_seat is None else self.fixed_seat)
        self.set_opponents(opponents)
        self.batch = Batch(game, size, seed, autoreset=False)
        self._seed: int | None = check_seed(seed)
        self.seats = np.zeros(size, np.int64)
        self._draws = np.zeros((size, game.num_players), np.int64)  # a random number for each seat picks its opponent
        self._owed = np.zeros(size, np.float64)
        self._rows = np.arange(size, dtype=np.int64)

    def set_opponents(self, opponents: Any) -> None:
        pool = opponents if isinstance(opponents, list | tuple) else [opponents]
        if not pool:
            raise ValueError("opponents must be an agent or a list of at least one")
        self._opponents = [RandomPlayer()] if opponents is None else [as_batch_player(one, self.game) for one in pool]

    def reset(self, seed: int | None, positions: dict[int, Any]) -> None:
        """Start new games, those in `positions` from there."""
        given = {row: self.game.state_at(position) for row, position in positions.items()}
        for state in given.values():
            if self.fixed_seat is not None:
                _check_learner_moves(self.game, self.fixed_seat, state)
        self.batch.reset(self._seed if seed is None else seed)
        self._seed = None
        for row, state in given.items():
            self.batch.set_state(row, state)
        self._draw_seats(self._rows)
        if self.fixed_seat is None:
            self.seats[list(given)] = self.batch.states["player"][list(given)]
        self._begin(self._rows)

    def restart(self, rows: Array) -> None:
        self.batch.reset_rows(rows)
        self._draw_seats(rows)
        self._begin(rows)

    def step(self, actions: Any) -> tuple[Array, Array, Array]:
        """Returns the learner's rewards, terminated and truncated. Ended games wait for `restart`."""
        self._owed += self.batch.step(actions)[0][self._rows, self.seats]
        self._play_until_learner(self._rows, forced="learner")
        rewards, self._owed = self._owed, np.zeros_like(self._owed)
        status = self.batch.states["status"]
        return rewards, (status != LIVE) & (status != TRUNCATED), status == TRUNCATED

    def observe(self) -> tuple[Array, Array]:
        return self.game.observe(self.batch.states, self.seats)

    def final_info(self, row: int, action: int) -> dict[str, Any]:
        state = self.batch.states[row]
        info = {"seat": int(self.seats[row]), "scores": self.game.scores(state).tolist()}
        return info | ({"illegal_action": action} if state["status"] == FORFEITED else {})

    def _draw_seats(self, rows: Array) -> None:
        players = self.game.num_players
        drawn = [self.batch.noise(rows, _DRAWING_SEATS + chair) >> np.uint64(1) for chair in range(players + 1)]
        self._draws[rows] = np.transpose(drawn[:players])
        self.seats[rows] = drawn[players] % np.uint64(players) if self.fixed_seat is None else self.fixed_seat
        self._owed[rows] = 0

    def _play_until_learner(self, rows: Array, forced: Literal["nobody", "learner"]) -> None:
        seating = self._draws % len(self._opponents)
        seating[self._rows, self.seats] = LEARNER
        ask = functools.partial(ask_opponent, self.batch, self._opponents)
        self._owed += play_agents(self.batch, rows, seating, ask, forced)[self._rows, self.seats]

    def _begin(self, rows: Array) -> None:
        """Play up to the learner's first step. In a game like Pig, luck alone can end a game before that."""
        self._play_until_learner(rows, forced="nobody")
        ended = rows[self.batch.states["status"][rows] != LIVE]
        if len(ended):
            self.restart(ended)


def _check_learner_moves(game: Game, seat: int, start: Array | None = None) -> None:
    """Refuse rules, or a starting state, under which the game can end before `seat` has had a turn."""
    state = (game.initial_state if start is None else start)[0]
    turns = (seat - int(state["player"])) % game.num_players
    if turns == 0:
        return
    cause = game.why_may_end_within(turns, start)
    if int(state["turn"]) + turns >= game.options["max_turns"]:
        cause = f"max_turns={game.options['max_turns']}"
    if cause:
        raise ValueError(f"with {cause} the game can end before a learner in seat {seat} has moved")
