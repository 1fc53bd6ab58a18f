"""Training samples a second, against MaskablePPO with its defaults on one connect_four_v3."""

import tempfile
import time
from functools import partial
from typing import Any

import gymnasium
import pettingzoo
import torch
from measuring import GAMES, cores, in_turns, ratio, show, spread
from sb3_contrib import MaskablePPO

from railgym.train import train


class EveryMover(gymnasium.Env):
    """An AEC game in which one policy makes all the moves, which is how PettingZoo's tutorial trains."""

    def __init__(self) -> None:
        self.game = pettingzoo.make("aec", "classic/connect_four-v3")
        self.observation_space = self.game.observation_space("player_0")["observation"]
        self.action_space = self.game.action_space("player_0")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.game.reset(seed=seed)
        return self.game.last()[0]["observation"], {}

    def step(self, action: Any) -> tuple[Any, ...]:
        mover = self.game.agent_selection
        self.game.step(action)
        observation, _, terminated, truncated, info = self.game.last()
        return observation["observation"], self.game.rewards[mover], terminated, truncated, info

    def action_masks(self) -> Any:
        return self.game.observe(self.game.agent_selection)["action_mask"]


def peer_rate(threads: int) -> float:
    torch.set_num_threads(threads)
    model = MaskablePPO("MlpPolicy", EveryMover(), seed=0)
    began = time.perf_counter()
    model.learn(4096)
    return model.num_timesteps / (time.perf_counter() - began)


def our_rate(game: str) -> float:
    """The default settings, with the time of the run's evaluations counted."""
    with tempfile.TemporaryDirectory() as out:
        progress = train(game, minutes=0.25, out=out, **GAMES[game])
    return progress["steps"] / progress["seconds"]


def main() -> None:
    trials = {f"connect_four_v3, {threads} of torch's threads": partial(peer_rate, threads) for threads in (1, 2)}
    with cores(2):
        rates = in_turns(trials | {game: partial(our_rate, game) for game in GAMES}, repeats=3)
    best_peer = [max(pair) for pair in zip(*(rates[name] for name in trials))]
    rows = [(name, spread(values), ratio(values, best_peer)) for name, values in rates.items()]
    show("Training", ["What", "Samples a second", "× the faster peer"], rows)
