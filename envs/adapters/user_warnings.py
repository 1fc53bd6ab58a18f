"""The environments' warnings, given at the user's own line."""

import inspect
import warnings
import weakref
from typing import Any, ClassVar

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
