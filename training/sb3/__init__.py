"""Base classes for a learner that trains an SB3 model, takes SB3's callbacks and leaves a `model.zip`."""

from railgym.training.muon import Muon
from railgym.training.replay import ReplayBuffer
from railgym.training.sb3.learner import SB3Learner
from railgym.training.sb3.models import SelfPlayDQN, SelfPlayPPO
from railgym.training.sb3.self_play_learner import SelfPlayLearner, SelfPlaySettings

__all__ = ["Muon", "ReplayBuffer", "SB3Learner", "SelfPlayDQN", "SelfPlayLearner", "SelfPlayPPO", "SelfPlaySettings"]
