"""Games as one learner sees them: a batch of them, and one as a Gymnasium environment."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.common import Actions, LearnerWarning, NotReset, OneGame
from railgym.envs.adapters.opponents import LEARNER, Opponent, RandomPlayer, as_opponent, ask_opponent, play_agents
from railgym.envs.core.game import FORFEITED, LIVE, TRUNCATED, Array, Game, game_class, load_game
from railgym.envs.rendering.renderer import METADATA
from railgym.utils import as_list, check_action, check_int, check_seed

_DRAWING_SEATS = 1  # a salt that keeps the draw of seats apart from the opponents' noise


def rules_against(name: str, opponents: Any, options: dict[str, Any]) -> Game:
    """The rules with these options. Any other option has the value that the opponents were trained for."""
    if opponents is None:
        return load_game(name, **options)
    from railgym.agents.source import choose_rules, parse_agent

    return choose_rules(game_class(name), [parse_agent(opponent) for opponent in as_list(opponents)], options)


def load_opponent(given: Any, game: Game, seed: int | None) -> Opponent:
    """From an agent, its name or an SB3 model."""
    from railgym.agents.source import parse_agent

    source = parse_agent(given)
    return as_opponent(source.load(None if seed is None else seed % 2**32), game, source.factory)


class _Pool(NamedTuple):
    """The opponents of some slots, as the user gave them and ready to play."""

    given: Any
    players: list[Opponent]


class SingleAgentBatch:
    """Plays the opponents' steps. It also plays the learner's forced steps, except the first step of a game."""

    def __init__(self, game: Game, size: int, opponents: Any, seat: int | None, seed: int | None) -> None:
        self.game = game
        self.fixed_seat = None if seat is None else check_int("seat", seat, 0, game.num_players - 1)
        _check_learner_moves(game, game.num_players - 1 if self.fixed_seat is None else self.fixed_seat)
        self.batch = Batch(game, size, seed, autoreset=False)
        self.batch.on_forfeit = LearnerWarning()
        self._seed = None if seed is None else check_seed(seed)
        self._started = False
        self.seats = np.zeros(size, np.int64)
        self._draws = np.zeros((size, game.num_players), np.int64)  # a random number for each seat picks its opponent
        self._owed = np.zeros(size, np.float64)
        self._rows = np.arange(size, dtype=np.int64)
        self._pools: list[_Pool] = []
        self._pool_of = np.zeros(size, np.int64)
        self._seating = np.zeros_like(self._draws)
        self.set_opponents(opponents)

    def opponents(self, row: int) -> Any:
        return self._pools[self._pool_of[row]].given

    def set_opponents(self, opponents: Any, rows: Sequence[int] | None = None) -> None:
        """Replace the opponents in these slots, or in all, from their next step on."""
        listed = as_list(opponents)
        if not listed:
            raise ValueError("opponents must be an agent, an agent's name, or a list of at least one")
        players: list[Opponent] = [RandomPlayer()]
        if opponents is not None:
            players = [load_opponent(opponent, self.game, self._seed) for opponent in listed]
        self._pool_of[self._rows if rows is None else list(rows)] = len(self._pools)
        pools = [*self._pools, _Pool(opponents, players)]
        used, self._pool_of = np.unique(self._pool_of, return_inverse=True)
        self._pools = [pools[number] for number in used]
        self._opponents = [player for pool in self._pools for player in pool.players]
        self._pool_sizes = np.array([len(pool.players) for pool in self._pools])
        self._pool_starts = self._pool_sizes.cumsum() - self._pool_sizes
        self._seat_opponents(self._rows)

    def reset(self, seed: int | None, positions: dict[int, Any]) -> None:
        """Start new games, those in `positions` from there."""
        given = {row: self.game.state_at(position) for row, position in positions.items()}
        for state in given.values():
            if self.fixed_seat is not None:
                _check_learner_moves(self.game, self.fixed_seat, state)
        if seed is None and not self._started:
            seed = check_seed(self._seed)  # drawn only now, so that copies made before the first reset differ
        self.batch.reset(seed)
        self._started = True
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

    def final_infos(self, rows: Array, actions: Any) -> list[dict[str, Any]]:
        """The last infos of the ended games in `rows`. `actions` are those of all slots."""
        states = self.batch.states.take(rows)
        scores = self.game.scores(states).tolist()
        infos = [{"seat": seat, "scores": points} for seat, points in zip(self.seats[rows].tolist(), scores)]
        for index in np.flatnonzero(states["status"] == FORFEITED):
            infos[index]["illegal_action"] = int(actions[rows[index]])
        return infos

    def _draw_seats(self, rows: Array) -> None:
        players = self.game.num_players
        drawn = [self.batch.noise(rows, _DRAWING_SEATS + chair) >> np.uint64(1) for chair in range(players + 1)]
        self._draws[rows] = np.transpose(drawn[:players])
        self.seats[rows] = drawn[players] % np.uint64(players) if self.fixed_seat is None else self.fixed_seat
        self._owed[rows] = 0

    def _seat_opponents(self, rows: Array) -> None:
        pools = self._pool_of[rows, None]
        self._seating[rows] = self._pool_starts[pools] + self._draws[rows] % self._pool_sizes[pools]
        self._seating[rows, self.seats[rows]] = LEARNER

    def _play_until_learner(self, rows: Array, forced: Literal["nobody", "learner"]) -> None:
        ask = functools.partial(ask_opponent, self.batch, self._opponents)
        self._owed += play_agents(self.batch, rows, self._seating, ask, forced)[self._rows, self.seats]

    def _begin(self, rows: Array) -> None:
        """Play up to the learner's first step. `_check_learner_moves` has made sure that there is one."""
        self._seat_opponents(rows)
        self._play_until_learner(rows, forced="nobody")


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


class SingleEnv(OneGame, gymnasium.Env[Array, Any]):
    """One seat of a game as a Gymnasium environment, as `envs.make_single` gives it.

    - When the learner has only one legal action, the environment plays it. The one exception is its first step of each
      game, which it always makes itself.
    - Points that the opponents give the learner before its first step are added to the reward of that step.
    - If you reset to a position, the learner gets the seat that is to move.
    - At the end of a game, the info has the keys `seat` and `scores`.
    - You get a warning when the learner first forfeits a game. If an opponent plays an illegal action, you get an
      error, unless `on_illegal="random"`.
    - Options under which a game could end before the learner has moved, such as `max_turns=1`, are refused.
    """

    metadata = METADATA

    def __init__(
        self, game: Game, opponents: Any = None, seat: int | None = None, render_mode: str | None = None
    ) -> None:
        super().__init__(game, render_mode)
        self._games = SingleAgentBatch(game, 1, opponents, seat, seed=None)
        self.observation_space = game.observation_box()
        self.action_space = Actions(game.num_actions)
        self._mask: Array | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        self._games.reset(seed, {0: options["position"]} if options and "position" in options else {})
        super().reset(seed=None if seed is None else int(seed))
        return self._observe(), {"seat": self.seat}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self.action_masks().any():
            raise NotReset("the game is over; call reset() before step()")
        action = check_action(action, self.game.num_actions)
        rewards, terminated, truncated = self._games.step([action])
        info = self._games.final_infos(np.array([0]), [action])[0] if terminated[0] or truncated[0] else {}
        return self._observe(), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def _observe(self) -> Array:
        observations, masks = self._games.observe()
        self._mask = masks[0]
        if self.render_mode == "human":
            self.render()
        return observations[0]

    def action_masks(self) -> Array:
        """True for each legal action; what MaskablePPO asks for."""
        if self._mask is None:
            raise NotReset("call reset() first")
        return self._mask.copy()

    @property
    def seat(self) -> int:
        """The learner's seat in this game."""
        return int(self._games.seats[0])

    @property
    def opponents(self) -> Any:
        """The opponents as they were given. Assigning to this calls `set_opponents`."""
        return self._games.opponents(0)

    @opponents.setter
    def opponents(self, opponents: Any) -> None:
        self.set_opponents(opponents)

    def set_opponents(self, opponents: Any) -> None:
        """Play against other opponents from the next step on, also in a game that is under way.

        In SB3, call `vec.env_method("set_opponents", ...)`, which works through all wrappers. `set_attr` reaches only
        the outermost wrapper, so it does nothing through a `Monitor` or through the wrappers of `gymnasium.make`.

        Args:
            opponents: An agent, its name, an SB3 model, a list of those, or None for random play. The rules stay.
        """
        self._games.set_opponents(opponents)

    def current_state(self) -> Array:
        self.action_masks()
        return self._games.batch.states.copy()
