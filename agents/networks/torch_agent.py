"""Playing an SB3 policy through torch, which is imported only then."""

import copy
import hashlib
from typing import Any

import numpy as np

from railgym.agents.networks.observations import Normaliser, check_fits
from railgym.agents.networks.trained import TrainedAgent
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


class TorchPolicyAgent(TrainedAgent):
    """A model whose network we cannot copy into arrays, and so play through a copy of its policy."""

    name = "sb3"

    def __init__(self, policy: Any, normaliser: Any, why_not_storable: str) -> None:
        super().__init__(0)
        self.policy, self.why_not_storable = copy_policy(policy), why_not_storable
        self.normaliser = Normaliser.copy_of(normaliser) if normaliser is not None and normaliser.norm_obs else None

    def check_rules(self, game: Game) -> None:
        check_fits("the model's", self.policy, game)

    def decide(self, decisions: Decisions) -> Array:
        import torch

        self.check_rules(decisions.game)
        observations, masks = decisions.game.observe(decisions.states)
        if self.normaliser is not None:
            observations = self.normaliser.normalize_obs(observations)
        self.policy.set_training_mode(False)
        with torch.no_grad():
            outputs = _outputs(self.policy, self.policy.obs_to_tensor(observations)[0])
        return np.where(masks, np.nan_to_num(outputs.cpu().numpy()), -np.inf).argmax(axis=1)

    def checksum(self) -> str:
        """Of the weights and the statistics."""
        import torch

        tensors = [value for value in self.policy.state_dict().values() if isinstance(value, torch.Tensor)]
        arrays = [tensor.cpu().double().numpy() for tensor in tensors]
        if self.normaliser is not None:
            arrays += [self.normaliser.mean, self.normaliser.deviation, np.array(self.normaliser.limit)]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def _outputs(policy: Any, observations: Any) -> Any:
    """A number for each action; the policy prefers the highest."""
    if hasattr(policy, "q_net"):
        return policy.q_net(observations)
    if hasattr(policy, "quantile_net"):
        return policy.quantile_net(observations).mean(dim=1)
    if hasattr(policy, "get_distribution"):
        return policy.get_distribution(observations).distribution.logits
    return policy.action_net(policy.extract_features(observations, policy.features_extractor))  # ARS


def copy_policy(policy: Any) -> Any:
    """A copy for playing: without the optimiser, or the last distribution, whose graph torch cannot copy."""
    left_out = [getattr(policy, "optimizer", None), getattr(getattr(policy, "action_dist", None), "distribution", None)]
    return copy.deepcopy(policy, dict.fromkeys(map(id, left_out)))
