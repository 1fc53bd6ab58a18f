"""What SB3's logs show of episodes, and what its callbacks expect to find after a step, for games of self-play."""

import time
from typing import Any

import numpy as np

from railgym.envs.core.state import TRUNCATED
from railgym.training.self_play import SelfPlayEnv
from railgym.utils.arrays import Array

FIGURES = ("ep_rew_mean", "ep_len_mean", "turns_per_game", "truncated_share")


class EpisodeMonitor:
    """A step's reward is its mover's. An episode's return is that of the seat that made its last decision."""

    def __init__(self, games: int, players: int) -> None:
        self._began = time.time()
        self._returns = np.zeros((games, players), np.float32)
        self._lengths = np.zeros(games, np.int64)
        self._ended: list[tuple[Array, ...]] = []  # for each step, the FIGURES of the games that it ended

    def record(self, env: SelfPlayEnv, movers: Array, rewards: Array) -> None:
        self._returns += rewards
        self._lengths += 1
        ended, finals = env.ended_rows, env.finals
        returns = self._returns[ended, movers[ended]]
        self._ended.append((returns, self._lengths[ended], finals["turn"], finals["status"] == TRUNCATED))
        self._returns[ended] = self._lengths[ended] = 0

    def take_figures(self) -> dict[str, float]:
        """The means over the games that have ended since the last call."""
        columns = [np.concatenate(column) for column in zip(*self._ended)]
        self._ended = []
        return {f"rollout/{name}": column.mean() for name, column in zip(FIGURES, columns) if len(column)}

    def step_locals(self, env: SelfPlayEnv, movers: Array, rewards: Array) -> dict[str, Any]:
        """Of the step that was recorded last."""
        returns, lengths = self._ended[-1][:2]
        infos: list[dict[str, Any]] = [{} for _ in movers]
        game, ended, rows = env.batch.game, env.ended_rows, np.arange(len(movers))
        last_observations = game.observe(env.finals, movers[ended])[0]
        for row, final, observation, total, length in zip(ended, env.finals, last_observations, returns, lengths):
            infos[row] = {
                "seat": int(movers[row]),
                "scores": game.scores(final).tolist(),
                "episode": {"r": float(total), "l": int(length), "t": time.time() - self._began},
                "terminal_observation": observation,
                "TimeLimit.truncated": bool(final["status"] == TRUNCATED),
            }
        dones = np.isin(rows, ended)
        return {"new_obs": env.batch.observe()[0], "rewards": rewards[rows, movers], "dones": dones, "infos": infos}
