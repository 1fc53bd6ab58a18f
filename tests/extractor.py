"""A features extractor as a user would write it."""

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 20)
        self.layer = torch.nn.Linear(space.shape[0], 20)

    def forward(self, observations):
        return self.layer(observations).relu()
