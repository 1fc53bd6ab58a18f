"""The observations that an SB3 model learned from: its normalisation, and signs that they were not the game's own."""

from dataclasses import dataclass
from typing import Any, Self

import gymnasium
import numpy as np

from railgym.envs.core.game import Game
from railgym.utils.arrays import Array

NO_STATISTICS = (
    "was trained under VecNormalize, but plays without its statistics, which is right only for norm_obs=False; "
    "keep vecnormalize.pkl beside the zip, or load the model with its VecNormalize"
)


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
    """Whether the game could have given these. In all of its observations the first seat is marked as in use."""
    low, high = game.layout.bounds()
    inside = np.all((low <= observations) & (observations <= high))
    return bool(inside and np.all(observations[:, game.layout.slices["seats"].start] == 1))


def is_closed(env: Any) -> bool:
    """Whether a VecEnv's processes have ended, so that it can be asked nothing."""
    return getattr(env.unwrapped, "closed", False) is True


def changing_wrappers(env: Any) -> list[str]:
    """The wrappers of a VecEnv that are made to change observations, apart from its outermost `VecNormalize`."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize

    normalising = []
    while isinstance(env, VecEnvWrapper):
        if isinstance(env, VecNormalize):
            normalising.append(env.norm_obs)
        env = env.venv
    names = ["an inner VecNormalize"] if any(normalising[1:]) else []
    if isinstance(env, DummyVecEnv):
        layer = env.envs[0]
        while isinstance(layer, gymnasium.Wrapper):
            is_harmless = type(layer) is gymnasium.wrappers.FlattenObservation
            if isinstance(layer, gymnasium.ObservationWrapper) and not is_harmless:
                names.append(type(layer).__name__)
            layer = layer.env
    elif not is_closed(env) and any(env.env_is_wrapped(gymnasium.ObservationWrapper)):
        names.append("an ObservationWrapper")
    return names


def doubts(model: Any, game: Game | None, wrapper: Any) -> list[str]:
    """Why a model may play worse than it did in training, if it plays with this `VecNormalize` or with None."""
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

    # Off-policy algorithms keep original observations even without VecNormalize.
    was_wrapped = model._last_original_obs is not None and not isinstance(model, OffPolicyAlgorithm)
    found = [NO_STATISTICS] if was_wrapped and wrapper is None else []
    signs = []
    if model.get_env() is not None:
        signs += [f"its environment is wrapped in {name}" for name in changing_wrappers(model.get_env())]
    if game is not None:
        space, (low, high) = model.observation_space, game.layout.bounds()
        if not (np.array_equal(getattr(space, "low", ()), low) and np.array_equal(space.high, high)):
            signs.append("its observation space has other bounds")
        last = model._last_original_obs if wrapper is not None and wrapper.norm_obs else model._last_obs
        if last is not None and not could_be_raw(last, game):
            signs.append("its last observations cannot come from the game, as after VecNormalize or another wrapper")
    if signs:
        found.append(f"seems to have learned from other observations than it gets in play: {'; '.join(signs)}")
    return found
