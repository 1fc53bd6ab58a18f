"""The observations that an SB3 model learned from, and whether they were the game's own."""

from typing import Any

import gymnasium
import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import Game
from railgym.envs.core.layout import POINTS_PER_UNIT
from railgym.utils.arrays import Array


def fits(owner: Any, game: Game) -> bool:
    """Whether the spaces of a policy or an environment have the sizes of the game's."""
    same_shape = getattr(owner.observation_space, "shape", None) == (game.layout.size,)
    return same_shape and getattr(owner.action_space, "n", None) == game.num_actions


def check_fits(whose: str, owner: Any, game: Game) -> None:
    if not fits(owner, game):
        found = f"{owner.observation_space.shape} and {owner.action_space}"
        raise ValueError(
            f"{whose} spaces are not those of {game}: they are {found}, not ({game.layout.size},) and "
            f"Discrete({game.num_actions}). An agent sees only the present position, so it cannot stack frames"
        )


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
