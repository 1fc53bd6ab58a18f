"""One seat of many games as a native Stable-Baselines3 `VecEnv`. Importing this module imports torch."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from railgym.envs.adapters.aec import NotReset
from railgym.envs.adapters.batch import MAX_GAMES
from railgym.envs.adapters.single_agent_batch import SingleAgentBatch
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.envs.rendering.renderer import Renderer
from railgym.utils.arrays import Array
from railgym.utils.validation import check_int

_SHARED_ATTRIBUTES = ("game", "render_mode", "metadata", "spec", "observation_space", "action_space", "action_names")


class RailVecEnv(VecEnv):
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
        self.game = game
        self._renderer = Renderer(game, render_mode)
        self._games = SingleAgentBatch(game, num_envs, opponents, seat, seed)
        self.render_mode = render_mode
        self.spec = None
        self.action_names = game.action_names
        self.observation_slices = dict(game.layout.slices)
        self._masks: Array | None = None
        self._actions: Any = None
        self._returns = np.zeros(num_envs)
        self._lengths = np.zeros(num_envs, np.int64)
        self._began = time.time()
        super().__init__(num_envs, game.observation_box(), gymnasium.spaces.Discrete(game.num_actions))

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next `reset`. The slots' dice are hashed from this one seed, so nearby seeds share none."""
        self._seeds = [check_seed(seed)] * self.num_envs
        return self._seeds

    def reset(self) -> Array:
        positions = {row: options["position"] for row, options in enumerate(self._options) if "position" in options}
        self._reset_options()
        self._games.reset(self._seeds[0], positions)
        self._reset_seeds()
        self._returns[:] = self._lengths[:] = 0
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
        dones = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        ended = np.flatnonzero(dones)
        if len(ended):
            finals = self.game.observe(games.batch.states[ended], games.seats[ended])[0]
            elapsed = time.time() - self._began
            for row, final in zip(ended.tolist(), finals):
                infos[row] = games.final_info(row, int(self._actions[row])) | {
                    "terminal_observation": final,
                    "TimeLimit.truncated": bool(truncated[row]),
                    "episode": {"r": float(self._returns[row]), "l": int(self._lengths[row]), "t": elapsed},
                }
            self._returns[ended] = self._lengths[ended] = 0
            games.restart(ended)
        observations, self._masks = games.observe()
        return observations, rewards.astype(np.float32), dones, infos

    def action_masks(self) -> Array:
        if self._masks is None:
            raise NotReset("call reset() before action_masks()")
        return self._masks.copy()

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        rows = list(self._get_indices(indices))
        if method_name == "action_masks":
            return list(self.action_masks()[rows])
        if method_name == "position":
            return [self._games.batch.position(row) for row in rows]
        if method_name == "scores":
            return self._games.batch.scores()[rows].tolist()
        if method_name == "render":
            return [self._renderer.render(self._games.batch.states[row]) for row in rows]
        raise AttributeError(f"no method {method_name!r}; there are action_masks, position, scores and render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        rows = list(self._get_indices(indices))
        if attr_name == "seat":
            return self._games.seats[rows].tolist()
        if attr_name == "action_masks":
            return [lambda row=row: self.action_masks()[row] for row in rows]
        if attr_name in _SHARED_ATTRIBUTES:
            return [getattr(self, attr_name)] * len(rows)
        raise AttributeError(f"these environments have no attribute {attr_name!r}")

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name != "opponents" or indices is not None:
            raise AttributeError("only 'opponents' can be set, and only for all environments at once")
        self._games.set_opponents(value)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        # The final infos carry what a Monitor would add, so SB3's evaluation may rely on them.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Any:
        if self.render_mode == "rgb_array":
            return super().render(mode)
        return self.env_method("render", indices=0)[0]

    def close(self) -> None:
        self._renderer.close()
