"""The games that a learner trains on. It plays every seat, except in games against fixed opponents."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import LEARNER, ask_opponent, play_agents
from railgym.envs.adapters.players import as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.core.rewards import margin_reward
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import FINISHED, LIVE, TRUNCATED
from railgym.training.settings import Settings, setting
from railgym.utils.arrays import Array

MAX_RESTARTS = 2000  # of a game that keeps ending without a choice


@dataclass(frozen=True)
class SelfPlaySettings(Settings):
    num_envs: int = setting(512, 1, 100_000)
    win: float = setting(1.0, 0, 100)
    margin: float = setting(0.0, 0, 100)
    points: float = setting(0.0, 0, 100)
    turn_cost: float = setting(0.0, 0, 1)
    opponents: tuple[str, ...] = setting((), 0, 1000)  # their number tells them from the pool
    opponent_share: float = setting(1.0, 0, 1)
    pool_share: float = setting(0.25, 0, 1)


class Outcome(NamedTuple):
    rewards: Array  # (games, seats)
    ended: Array
    truncated: Array  # the rows of the games that were cut off
    finals: Array  # the states of the games that ended


class SelfPlayEnv:
    """Every game always waits at a real choice of the learner's: forced steps teach nothing."""

    def __init__(self, game: Game, settings: SelfPlaySettings, seed: int, agents: Sequence[Any], size: int) -> None:
        self.game, self.settings = game, settings
        self.batch = Batch(game, size, seed, autoreset=False)
        self.set_opponents(agents)
        self._generator = np.random.default_rng(derive_seed("tables", seed))
        self._rows = np.arange(size, dtype=np.int64)
        # Who plays each seat: LEARNER, or an index into opponents + pool.
        self._seating = np.full((size, game.num_players), LEARNER)
        self._restart(self._rows)

    def set_opponents(self, agents: Sequence[Any]) -> None:
        """The fixed opponents that the settings name, and then the pool of past selves."""
        players = [as_batch_player(agent, self.game) for agent in agents]
        fixed = len(self.settings.opponents)
        self.opponents, self.pool = players[:fixed], players[fixed:]

    def step(self, actions: Array) -> Outcome:
        rewards, status = self._play(actions), self.batch.states["status"]
        ended = status != LIVE
        rows = np.flatnonzero(ended)
        outcome = Outcome(rewards, ended, rows[status[rows] == TRUNCATED], self.batch.states.take(rows))
        self._restart(rows)
        return outcome

    def retry(self, real: "SelfPlayEnv", actions: Array) -> Array:
        """Copy the `real` games into this environment, and play the actions on other dice. Returns the rewards."""
        copies = len(self._rows) // len(actions)
        self.batch.reset()
        real.batch.states.take(self._rows % len(actions), out=self.batch.states)
        self._seating, self.pool = np.tile(real._seating, (copies, 1)), real.pool
        return self._play(np.tile(actions, copies))

    def _play(self, actions: Array) -> Array:
        settings, states, players = self.settings, self.batch.states, self.game.num_players
        scores, turns = self.batch.scores(), states["turn"].copy()
        self.batch.step(actions)
        self._advance(self._rows)
        gained = self.batch.scores() - scores
        margin = margin_reward(players, gained, gained.sum(axis=1, keepdims=True))
        rewards = settings.points * gained + settings.margin * margin
        rewards -= settings.turn_cost * (states["turn"] - turns)[:, None]
        finished = np.flatnonzero(states["status"] == FINISHED)
        rewards[finished] += settings.win * self.game.win_rewards(states.take(finished))
        return rewards.astype(np.float32)

    def _restart(self, rows: Array) -> None:
        for _ in range(MAX_RESTARTS):
            if len(rows) == 0:
                return
            self.batch.reset_rows(rows)
            self._draw_seats(rows)
            self._advance(rows)
            rows = rows[self.batch.states["status"][rows] != LIVE]
        raise ValueError(f"there is nothing to learn in {self.game}: its games end without a real choice")

    def _draw_seats(self, rows: Array) -> None:
        if not self.opponents and not self.pool:
            return
        generator, shape = self._generator, (len(rows), self.game.num_players)
        seated = np.full(shape, LEARNER)
        first = len(self.opponents)
        for share, low, high in (
            (self.settings.pool_share, first, first + len(self.pool)),
            (self.settings.opponent_share, 0, first),
        ):
            if high > low:
                against = generator.random(len(rows)) < share
                seated[against] = generator.integers(low, high, shape)[against]
        seated[np.arange(len(rows)), generator.integers(shape[1], size=len(rows))] = LEARNER
        self._seating[rows] = seated

    def _advance(self, rows: Array) -> None:
        """Play the forced steps and the opponents' in these games."""
        ask = functools.partial(ask_opponent, self.batch, self.opponents + self.pool)
        play_agents(self.batch, rows, self._seating, ask, forced="everyone")
