"""Training by self-play: the trainer, its run folders, and the algorithms. Torch is imported only when a run starts."""

from typing import Any

from railgym.training.config import Learner, Settings, setting
from railgym.training.gae import by_seat, compute_gae, from_mover
from railgym.training.self_play import AfterstateEnv, SelfPlayEnv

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
