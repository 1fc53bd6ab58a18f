"""What SB3's logs show of episodes, and what its callbacks expect to find after a step, for games of self-play."""

import time
from typing import Any

import numpy as np

from railgym.envs.core.state import TRUNCATED
from railgym.training.self_play import SelfPlayEnv
from railgym.utils.arrays import Array


class EpisodeMonitor:
    """A step's reward is its mover's. An episode's return is that of the seat that made its last decision."""

    def __init__(self, env: SelfPlayEnv) -> None:
        self.env, self._began = env, time.time()
        self._returns = np.zeros((env.num_games, env.num_players), np.float32)
        self._lengths = np.zeros(env.num_games, np.int64)

    def record(self, movers: Array, rewards: Array) -> dict[str, Any]:
        """Count a step. Returns the figures of the games that it ended."""
        self._returns += rewards
        self._lengths += 1
        ended, finals = self.env.ended_rows, self.env.finals
        figures = {"ep_rew_mean": self._returns[ended, movers[ended]], "ep_len_mean": self._lengths[ended]}
        self._returns[ended] = self._lengths[ended] = 0
        return figures | {"turns_per_game": finals["turn"], "truncated_share": finals["status"] == TRUNCATED}

    def step_locals(self, movers: Array, rewards: Array, figures: dict[str, Array]) -> dict[str, Any]:
        """The `locals` of the step for which `record` gave these figures."""
        env, game, rows = self.env, self.env.batch.game, np.arange(len(movers))
        infos: list[dict[str, Any]] = [{} for _ in movers]
        last_observations = game.observe(env.finals, movers[env.ended_rows])[0]
        for index, row in enumerate(env.ended_rows):
            total, length = float(figures["ep_rew_mean"][index]), int(figures["ep_len_mean"][index])
            infos[row] = {
                "seat": int(movers[row]),
                "scores": game.scores(env.finals[index]).tolist(),
                "episode": {"r": total, "l": length, "t": time.time() - self._began},
                "terminal_observation": last_observations[index],
                "TimeLimit.truncated": bool(figures["truncated_share"][index]),
            }
        dones = np.isin(rows, env.ended_rows)
        return {"new_obs": env.batch.observe()[0], "rewards": rewards[rows, movers], "dones": dones, "infos": infos}
