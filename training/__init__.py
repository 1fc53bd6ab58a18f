"""Training by self-play: the trainer, its run folders, and the algorithms. Torch is imported only when a run starts."""

from railgym.envs.core.seats import by_seat
from railgym.training.gae import compute_gae
from railgym.training.learner import Learner

__all__ = ["Learner", "by_seat", "compute_gae"]
