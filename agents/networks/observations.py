"""The observations that an SB3 model learned from: its normalisation, and whether they were the game's own."""

from dataclasses import dataclass
from typing import Any, Self

import gymnasium
import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import Game
from railgym.envs.core.layout import POINTS_PER_UNIT
from railgym.utils.arrays import Array


@dataclass(frozen=True)
class Normaliser:
    """A snapshot of the statistics in a `VecNormalize`, which itself cannot be pickled without its environment."""

    mean: Array
    deviation: Array
    limit: float

    @classmethod
    def copy_of(cls, wrapper: Any) -> Self:
        statistics = wrapper.obs_rms
        return cls(statistics.mean.copy(), np.sqrt(statistics.var + wrapper.epsilon), wrapper.clip_obs)

    def normalize_obs(self, observations: Array) -> Array:
        return np.clip((observations - self.mean) / self.deviation, -self.limit, self.limit).astype(np.float32)


def fits(owner: Any, game: Game) -> bool:
    """Whether the spaces of a policy or an environment have the sizes of the game's."""
    same_shape = getattr(owner.observation_space, "shape", None) == (game.layout.size,)
    return same_shape and getattr(owner.action_space, "n", None) == game.num_actions


def check_fits(whose: str, owner: Any, game: Game) -> None:
    if fits(owner, game):
        return
    shape, size = getattr(owner.observation_space, "shape", None), game.layout.size
    if shape == (size,):
        cause = f"its actions are {owner.action_space}, not Discrete({game.num_actions})"
    elif shape is None:
        cause = f"its observations are a {type(owner.observation_space).__name__}, not a Box"
    else:
        cause = f"its observations have the shape {shape}, not ({size},)"
        frames, rest = divmod(int(np.prod(shape)), size)
        if frames > 1 and rest == 0:
            cause += f"; it seems to stack {frames} frames, and an agent sees only the present position"
    raise ValueError(f"{whose} spaces are not those of {game}: {cause}")


def could_be_raw(observations: Array, game: Game) -> bool:
    """Whether the game could have given these, under any options: the first seat is in use, and points are whole."""
    fields = {name: observations[:, where] for name, where in game.layout.slices.items()}
    points = np.hstack([fields["leads"], fields["points_left"]]) * POINTS_PER_UNIT
    has_one_mover = (fields["mover"].sum(axis=1) == 1).all()
    return bool(has_one_mover and (fields["seats"][:, 0] == 1).all() and (points == points.round()).all())


def show_rules(observations: Array, game: Game) -> bool:
    """Whether these have the seats of the game, and its value of each option that an observation shows."""
    opening = game.observe(Batch(game, 1, seed=0).states)[0]
    shown = [where for name, where in game.layout.slices.items() if name == "seats" or name in game.options]
    return all((observations[:, where] == opening[:, where]).all() for where in shown)


def check_no_wrapper(env: Any) -> None:
    """Refuse a `DummyVecEnv` whose observations go through a wrapper of Gymnasium's."""
    layer = getattr(getattr(env, "unwrapped", None), "envs", [None])[0]
    while isinstance(layer, gymnasium.Wrapper):
        if isinstance(layer, gymnasium.ObservationWrapper) and type(layer) is not gymnasium.wrappers.FlattenObservation:
            raise ValueError(f"its environment has a {type(layer).__name__}, but an agent sees the game's observations")
        layer = layer.env
