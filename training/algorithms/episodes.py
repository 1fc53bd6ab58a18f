"""What SB3's callbacks expect to find after a step, for games of self-play."""

import time
from typing import Any

import numpy as np

from railgym.envs.core.state import TRUNCATED
from railgym.training.self_play import Outcome, SelfPlayEnv
from railgym.utils.arrays import Array


class EpisodeMonitor:
    """A step's reward is its mover's. An episode's return is that of the seat that made its last decision."""

    def __init__(self) -> None:
        self._began = time.time()
        self._returns: Any = 0.0  # by game and seat
        self._lengths: Any = 0

    def step_locals(self, env: SelfPlayEnv, movers: Array, outcome: Outcome) -> dict[str, Any]:
        self._returns = self._returns + outcome.rewards
        self._lengths = self._lengths + np.ones(len(movers), np.int64)
        infos: list[dict[str, Any]] = [{} for _ in movers]
        ended = np.flatnonzero(outcome.ended)
        last_observations = env.game.observe(outcome.finals, movers[ended])[0]
        for row, final, observation in zip(ended, outcome.finals, last_observations):
            seat = int(movers[row])
            episode = {"r": float(self._returns[row, seat]), "l": int(self._lengths[row])}
            infos[row] = {
                "seat": seat,
                "scores": env.game.scores(final).tolist(),
                "episode": episode | {"t": time.time() - self._began},
                "terminal_observation": observation,
                "TimeLimit.truncated": bool(final["status"] == TRUNCATED),
            }
        self._returns[ended] = self._lengths[ended] = 0
        rewards = outcome.rewards[np.arange(len(movers)), movers]
        return {"new_obs": env.batch.observe()[0], "rewards": rewards, "dones": outcome.ended, "infos": infos}
