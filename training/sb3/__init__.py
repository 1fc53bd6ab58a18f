"""The parts of a learner that trains an SB3 model, takes SB3's callbacks and leaves a `model.zip`."""

from railgym.training.muon import Muon
from railgym.training.replay import ReplayBuffer, Reservoir
from railgym.training.sb3.learner import EncodedSettings, SB3Learner, SelfPlaySettings
from railgym.training.sb3.models import SelfPlayDQN, SelfPlayPPO

__all__ = [
    "EncodedSettings",
    "Muon",
    "ReplayBuffer",
    "Reservoir",
    "SB3Learner",
    "SelfPlayDQN",
    "SelfPlayPPO",
    "SelfPlaySettings",
]
