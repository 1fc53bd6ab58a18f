"""The parts of a learner that trains an SB3 model, takes SB3's callbacks and leaves a `model.zip`."""

from railgym.training.sb3.learner import EncodedSettings, SB3Learner, SelfPlayDQN, SelfPlayPPO, SelfPlaySettings
from railgym.training.sb3.parts import Muon, ReplayBuffer, Reservoir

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
