"""One seat of many games as a native Stable-Baselines3 `VecEnv`. Importing this module imports torch."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from railgym.envs.adapters.batch import MAX_GAMES
from railgym.envs.adapters.common import Actions, KeepsActions, NotReset, View
from railgym.envs.adapters.single_agent import SingleAgentBatch
from railgym.envs.core.game import Array, Game, Position
from railgym.envs.rendering.renderer import METADATA, Renderer
from railgym.utils import check_int, check_seed


class RailVecEnv(KeepsActions, View, VecEnv):
    """An SB3 `VecEnv`, as `envs.make_vec` gives it.

    It behaves like a `DummyVecEnv` over `make_single` in a `Monitor`, with these differences:

    - `seed(s)` gives all slots their dice from `s`, so the seeds `s` and `s + 1` share no games.
    - `render()` shows only the first game for "human" and "ansi".
    - `env_method` has `action_masks`, `position`, `scores`, `render`, `set_opponents`, `get_wrapper_attr` and
      `set_wrapper_attr`. One slot cannot be reset or stepped alone.
    - `set_attr` can set only `opponents`.

    An action space that is pickled by itself becomes a plain `Discrete`, so a saved model holds no railgym class. That
    includes `SubprocVecEnv.action_space`, whose `sample` therefore needs `mask.astype("int8")`.
    """

    def __init__(
        self,
        game: Game,
        num_envs: int,
        opponents: Any = None,
        seat: int | None = None,
        seed: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        num_envs = check_int("num_envs", num_envs, 1, MAX_GAMES)
        View.__init__(self, game)
        self._renderer = Renderer(game, render_mode)
        self._games = SingleAgentBatch(game, num_envs, opponents, seat, seed)
        self.render_mode = render_mode
        self.spec = None
        self._masks: Array | None = None
        self._actions: Any = None
        self._returns = np.zeros(num_envs)
        self._lengths = np.zeros(num_envs, np.int64)
        self._began = time.time()
        VecEnv.__init__(self, num_envs, game.observation_box(), Actions(game.num_actions))
        self.metadata = dict(METADATA)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next `reset`. The slots' dice are hashed from this one seed, so nearby seeds share none."""
        self._seeds = [check_seed(seed)] * self.num_envs
        return self._seeds

    def reset(self) -> Array:
        given = [options or {} for options in self._options[: self.num_envs]]
        self._reset_options()
        positions = {row: options["position"] for row, options in enumerate(given) if "position" in options}
        self._games.reset(self._seeds[0], positions)
        self._reset_seeds()
        self._note_new_games(np.arange(self.num_envs))
        observations, self._masks = self._games.observe()
        return observations

    def step_async(self, actions: Array) -> None:
        if self._masks is None:
            raise NotReset("call reset() before step()")
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        games = self._games
        rewards, terminated, truncated = games.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        if self.render_mode == "human":
            self.render()
        dones = terminated | truncated
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        ended = np.flatnonzero(dones)
        if len(ended):
            finals = self.game.observe(games.batch.states[ended], games.seats[ended])[0]
            elapsed = time.time() - self._began
            for row, final, info in zip(ended.tolist(), finals, games.final_infos(ended, self._actions)):
                infos[row] = info | {
                    "terminal_observation": final,
                    "TimeLimit.truncated": bool(truncated[row]),
                    "episode": {"r": float(self._returns[row]), "l": int(self._lengths[row]), "t": elapsed},
                }
            games.restart(ended)
            self._note_new_games(ended)
        observations, self._masks = games.observe()
        return observations, rewards.astype(np.float32), dones, infos

    def _note_new_games(self, rows: Array) -> None:
        self._returns[rows] = self._lengths[rows] = 0
        for row, seat in zip(rows.tolist(), self._games.seats[rows].tolist()):
            self.reset_infos[row] = {"seat": seat}
        if self.render_mode == "human" and 0 in rows:
            self.render()

    def action_masks(self) -> Array:
        """True for each legal action, by game."""
        if self._masks is None:
            raise NotReset("call reset() before action_masks()")
        return self._masks.copy()

    def _rows(self, indices: VecEnvIndices) -> Sequence[int]:
        rows = range(self.num_envs)
        return rows if indices is None else [rows[index] for index in self._get_indices(indices)]

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        rows = self._rows(indices)
        if method_name == "action_masks":  # MaskablePPO asks before every step
            masks = self.action_masks()
            return list(masks if indices is None else masks[list(rows)])
        if method_name == "set_opponents":  # one pool for all these slots, so that they decide in one batch
            self._games.set_opponents(*args, **kwargs | {"rows": rows})
            return [None] * len(rows)
        return [method(*args, **kwargs) for method in self.get_attr(method_name, rows)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        rows = self._rows(indices)
        if attr_name in _SLOT_ATTRIBUTES:
            return [getattr(_Slot(self, row), attr_name) for row in rows]
        if callable(getattr(self, attr_name, None)):
            raise AttributeError(f"one game has no method {attr_name!r}; it has {', '.join(_SLOT_ATTRIBUTES)}")
        return [getattr(self, attr_name) for _ in rows]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name != "opponents":
            raise AttributeError(f"only 'opponents' can be set, not {attr_name!r}")
        self._games.set_opponents(value, self._rows(indices))

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        # The final infos carry what a Monitor would add, so SB3's evaluation may rely on them.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(f"images need render_mode='rgb_array', not {self.render_mode!r}", stacklevel=2)
            return [None] * self.num_envs
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Any:
        """All games in one picture for "rgb_array"; only the first game for "ansi" and "human"."""
        if self.render_mode in ("ansi", "human") and mode in (None, self.render_mode):
            return _Slot(self, 0).render()
        return super().render(mode)

    def close(self) -> None:
        self._renderer.close()


class _Slot:
    """One game of a `RailVecEnv`, as `get_attr` and `env_method` see it. The names are those of `SingleEnv`."""

    def __init__(self, vec: RailVecEnv, row: int) -> None:
        self._vec, self._games, self._row = vec, vec._games, row

    @property
    def seat(self) -> int:
        return int(self._games.seats[self._row])

    @property
    def opponents(self) -> Any:
        return self._games.opponents(self._row)

    def set_opponents(self, opponents: Any) -> None:
        self._games.set_opponents(opponents, [self._row])

    def action_masks(self) -> Array:
        return self._vec.action_masks()[self._row]

    def position(self) -> Position:
        return self._games.batch.position(self._row)

    def scores(self) -> list[int]:
        return self._vec.game.scores(self._games.batch.states[self._row]).tolist()

    def render(self) -> Any:
        return self._vec._renderer.render(self._games.batch.states[self._row])

    def get_wrapper_attr(self, name: str) -> Any:
        return self._vec.get_attr(name, self._row)[0]

    def set_wrapper_attr(self, name: str, value: Any) -> bool:
        self._vec.set_attr(name, value, self._row)
        return True


_SLOT_ATTRIBUTES = tuple(name for name in vars(_Slot) if not name.startswith("_"))
