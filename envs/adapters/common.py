"""What all views share: their action space, their base classes, and the warning of a forfeit."""

import copy
import warnings
import weakref
from typing import Any, ClassVar

import gymnasium
import numpy as np

from railgym.envs.core.game import LIVE, Array, Game, Position
from railgym.envs.rendering.renderer import Renderer

_MASK_TYPES = (np.dtype(np.int8), np.dtype(np.bool_))


class NotReset(RuntimeError, AssertionError, AttributeError, gymnasium.error.ResetNeeded):
    """An environment was used before `reset`. It is each of the errors that other libraries raise for that."""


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


class View:
    """Any way to step a game."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.action_names = game.action_names
        self.observation_slices = dict(game.layout.slices)

    @property
    def tiles(self) -> list[dict[str, Any]]:
        """A copy of the game's tiles, in the order of their numbers. Each has the fields of a tile file."""
        return copy.deepcopy(list(self.game.tiles))


class OneGame(KeepsActions, View):
    """A view of one game at a time."""

    def __init__(self, game: Game, render_mode: str | None) -> None:
        super().__init__(game)
        self._renderer = Renderer(game, render_mode)
        self.render_mode = render_mode

    def current_state(self) -> Array:
        """A copy of the state, as a one-element array. Before the first `reset`, it raises `NotReset`."""
        raise NotImplementedError

    def live_state(self) -> Array:
        state = self.current_state()
        if state["status"][0] != LIVE:
            raise ValueError("the game is over, so nobody is to move; in an AEC game, a finished player steps None")
        return state

    def position(self) -> Position:
        """The position as a JSON-ready dict. Each game's page lists its keys."""
        return self.game.position(self.current_state()[0])

    def scores(self) -> list[int]:
        """Each seat's points."""
        return self.game.scores(self.current_state())[0].tolist()

    def render(self) -> Any:
        return self._renderer.render(self.current_state()[0])

    def close(self) -> None:
        self._renderer.close()


def warn_of_forfeit(reason: str) -> None:
    warnings.warn(f"game forfeited: {reason}", stacklevel=3)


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
