"""Playing an SB3 policy or a user's module through torch, which is imported only then."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.networks.mlp import make_encoder
from railgym.agents.networks.observations import check_fits
from railgym.agents.networks.trained import TrainedAgent, check_game_and_tiles
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


class TorchAgent(TrainedAgent):
    """A network that we cannot copy into arrays, and so play through torch. `module` is the agent's own copy."""

    def __init__(self, module: Any, why_not_storable: str) -> None:
        super().__init__(0)
        self.module, self.why_not_storable = _copy_module(module).eval(), why_not_storable

    def run(self, function: Callable[[Any], Any], observations: Array) -> Array:
        """Call a part of the module, with the observations on its device and in its dtype."""
        import torch

        tensors = itertools.chain(self.module.parameters(), self.module.buffers())
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
        with torch.no_grad():
            result = function(torch.as_tensor(observations, dtype=like.dtype, device=like.device))
        return result.detach().cpu().double().numpy()

    def weights(self) -> bytes:
        """All the numbers that decide its play."""
        import torch

        tensors = [value for value in self.module.state_dict().values() if isinstance(value, torch.Tensor)]
        return b"".join(tensor.cpu().double().numpy().tobytes() for tensor in tensors)


class TorchModuleAgent(TorchAgent):
    """A user's module, from observations to one number an action."""

    name = "torch"
    trained_for: Game

    def __init__(self, module: Any, game: Game, encoder: str, why_not_storable: str) -> None:
        super().__init__(module, why_not_storable)
        self.trained_for, self.encoder = game, make_encoder(encoder, game)

    def check_rules(self, game: Game) -> None:
        check_game_and_tiles(self.name, self.trained_for, game)

    def outputs(self, observations: Array) -> Array:
        features, order = self.encoder.encode(observations)
        outputs = self.run(self.module, features)
        wanted = (len(observations), self.encoder.num_outputs)
        if outputs.shape != wanted:
            raise ValueError(f"the module's output has the shape {outputs.shape}, not {wanted}")
        return np.take_along_axis(outputs, order, axis=1)


class TorchPolicyAgent(TorchAgent):
    """An SB3 policy, perhaps with a copy of the statistics in a `VecNormalize`."""

    name = "sb3"

    def __init__(self, policy: Any, wrapper: Any, why_not_storable: str) -> None:
        super().__init__(policy, why_not_storable)
        self.outputs_are_q_values = hasattr(policy, "q_net") or hasattr(policy, "quantile_net")
        self.statistics: tuple[Array, ...] = ()
        if wrapper is not None:
            deviation = np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
            self.statistics = wrapper.obs_rms.mean.copy(), deviation, np.array(wrapper.clip_obs)

    def check_rules(self, game: Game) -> None:
        check_fits("the model's", self.module, game)

    def outputs(self, observations: Array) -> Array:
        return self.run(lambda inputs: _outputs(self.module, inputs), self._normalise(observations))

    def critic_values(self, observations: Array) -> Array | None:
        if not hasattr(self.module, "predict_values"):
            return None
        return self.run(self.module.predict_values, self._normalise(observations)).reshape(len(observations))

    def _normalise(self, observations: Array) -> Array:
        if not self.statistics:
            return observations
        mean, deviation, limit = self.statistics
        return np.clip((observations - mean) / deviation, -limit, limit).astype(np.float32)

    def weights(self) -> bytes:
        return super().weights() + b"".join(array.tobytes() for array in self.statistics)


def _outputs(policy: Any, observations: Any) -> Any:
    """A number for each action; the policy prefers the highest."""
    if hasattr(policy, "q_net"):
        # An agent masks by the rules that it plays, which may differ from those of a MaskedDQNPolicy.
        return getattr(policy.q_net, "unmasked", policy.q_net)(observations)
    if hasattr(policy, "quantile_net"):
        return policy.quantile_net(observations).mean(dim=1)
    if hasattr(policy, "get_distribution"):
        return policy.get_distribution(observations).distribution.logits
    return policy.action_net(policy.extract_features(observations, policy.features_extractor))  # ARS


def _copy_module(module: Any) -> Any:
    """A copy for playing: without an SB3 policy's optimiser, or its last distribution, which torch cannot copy."""
    import torch

    left_out = [getattr(module, "optimizer", None), getattr(getattr(module, "action_dist", None), "distribution", None)]
    replacements: dict[int, Any] = dict.fromkeys(map(id, left_out))
    for part in module.modules():
        for value in vars(part).values():
            if isinstance(value, torch.Tensor) and not value.is_leaf:  # a kept result, which torch refuses to copy
                replacements[id(value)] = value.detach().clone()
    try:
        return copy.deepcopy(module, replacements)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"an agent is a snapshot, but this network cannot be copied: {error}") from error
