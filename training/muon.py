"""Muon, an optimiser for the weights of hidden layers. Torch's own works in bfloat16, which many CPUs are slow at."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ITERATIONS = 3
_A, _B, _C = 3.4445, -4.775, 2.0315  # of a polynomial that pushes every singular value towards 1


class Muon(torch.optim.Optimizer):
    """Steps along the momentum, with its singular values made nearly equal. So rare features are learned sooner.

    It clears the gradients that it has used. An Adam that steps after it therefore moves only the other parameters.

    Args:
        modules: It trains the weights of the linear layers among these and inside them.
    """

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        weights = [part.weight for module in modules for part in module.modules() if isinstance(part, nn.Linear)]
        super().__init__([{"params": list(dict.fromkeys(weights))}], {"lr": 0.0})

    @torch.no_grad()
    def step_at(self, learning_rate: float) -> None:
        """Make one step.

        Args:
            learning_rate: The size of this step.
        """
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None:
                state: dict[str, Any] = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                weight.sub_(_orthogonalised(weight.grad.lerp_(momentum, _MOMENTUM)), alpha=learning_rate)
                weight.grad = None


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By the Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        square = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(square, square, square, beta=_B, alpha=_C), matrix, beta=_A)
    return matrix
