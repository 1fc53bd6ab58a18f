"""Training by self-play: the trainer, its run folders, and the algorithms. Torch is imported only when a run starts."""

from typing import Any

from railgym.envs.core.seats import by_seat, from_mover
from railgym.training.afterstates import AfterstateEnv
from railgym.training.gae import compute_gae
from railgym.training.learner import Learner
from railgym.training.self_play import SelfPlayEnv
from railgym.training.settings import Settings, setting

__all__ = [
    "AfterstateEnv",
    "Learner",
    "SelfPlayCallback",
    "SelfPlayEnv",
    "Settings",
    "by_seat",
    "compute_gae",
    "from_mover",
    "setting",
]


def __getattr__(name: str) -> Any:
    if name == "SelfPlayCallback":  # it needs torch
        from railgym.training.self_play_callback import SelfPlayCallback

        return SelfPlayCallback
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
