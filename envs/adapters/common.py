"""What all views share: their spaces, their tiles, and warnings at the user's own line."""

import copy
import inspect
import warnings
import weakref
from typing import Any, ClassVar

import gymnasium
import numpy as np

from railgym.envs.core.game import Game

_MASK_TYPES = (np.dtype(np.int8), np.dtype(np.bool_))


def masked_observations(game: Game, num_actions: int) -> gymnasium.spaces.Dict:
    mask = gymnasium.spaces.Box(0, 1, (num_actions,), np.int8)
    return gymnasium.spaces.Dict({"observation": game.observation_box(), "action_mask": mask})


class Actions(gymnasium.spaces.Discrete):
    """A `Discrete` whose masked `sample` draws the same numbers, but costs no more than a step and takes bools too.

    It pickles as a plain `Discrete`, so that a model which was saved with it opens without railgym.
    """

    _np_random: Any
    _late_seed: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        state = vars(self).copy()
        if state.pop("_late_seed", None) is not None:
            state["_np_random"] = self.np_random
        return gymnasium.spaces.Discrete, (int(self.n),), state

    def __deepcopy__(self, memo: dict[int, Any]) -> "Actions":
        twin = Actions(int(self.n))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def seed_later(self, seed: int) -> None:
        """Like `seed`, but free unless a sample is drawn."""
        self._np_random, self._late_seed = None, seed

    @property
    def np_random(self) -> np.random.Generator:
        if self._np_random is None:
            self.seed(self._late_seed)
        return self._np_random

    def sample(self, mask: Any = None, *more: Any, **named: Any) -> Any:
        if not (more or named) and type(mask) is np.ndarray and mask.dtype in _MASK_TYPES and mask.ndim == 1:
            legal = mask.nonzero()[0]
            if len(mask) == self.n and 0 < len(legal) == mask.tobytes().count(1):
                return legal[self.np_random.integers(len(legal))]
        if isinstance(mask, np.ndarray) and mask.dtype == np.bool_:
            mask = mask.astype(np.int8)
        return super().sample(mask, *more, **named)


class KeepsActions:
    """A base for environments, which makes their action spaces `Actions` again when they are unpickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for space in (state.get("action_space"), *state.get("action_spaces", {}).values()):
            if type(space) is gymnasium.spaces.Discrete:
                space.__class__ = Actions  # in place, since wrappers may hold the same object


class ShowsTiles:
    game: Game

    @property
    def tiles(self) -> list[dict[str, Any]]:
        """A copy of the game's tiles, in the order of their numbers. Each has the fields of a tile file."""
        return copy.deepcopy(list(self.game.tiles))


_LIBRARIES = ("railgym.envs.", "gymnasium.", "pettingzoo.", "stable_baselines3.", "sb3_contrib.", "supersuit.")


def warn_user(message: str) -> None:
    """Warn at the nearest line that is neither in the environments nor in a library that steps them."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def warn_of_forfeit(reason: str) -> None:
    warn_user(f"game forfeited: {reason}")


class LearnerWarning:
    """A learner that knows no masks forfeits in all its environments, so one warning serves all that exist by then."""

    _unwarned: ClassVar[weakref.WeakSet["LearnerWarning"]] = weakref.WeakSet()

    def __init__(self) -> None:
        self._unwarned.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return LearnerWarning, ()

    def __call__(self, reason: str) -> None:
        if self in self._unwarned:
            advice = 'Use action_masks(), as MaskablePPO does, or make the environment with on_illegal="random".'
            warn_of_forfeit(f"{reason}. {advice} Later forfeits show only as info['illegal_action'].")
            self._unwarned.clear()


def warn_of_no_render_mode() -> None:
    """Gymnasium's own environments only warn when they are asked to render without a mode."""
    warn_user('render() draws nothing unless the environment is made with a render_mode, such as "rgb_array"')
