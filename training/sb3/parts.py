"""Parts for learners: the optimiser Muon, a replay buffer and a reservoir."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ITERATIONS = 3
_A, _B, _C = 3.4445, -4.775, 2.0315  # of a polynomial that pushes every singular value towards 1


class Muon(torch.optim.Optimizer):
    """Steps along the momentum, with its singular values made nearly equal. So rare features are learned sooner.

    Torch's own Muon works in bfloat16, which many CPUs are slow at.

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


class ReplayBuffer:
    """Keeps the newest rows, in a ring.

    Args:
        capacity: How many rows it holds.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self._columns: list[Tensor] = []

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, columns: Sequence[Tensor]) -> None:
        """Add rows.

        Args:
            columns: Tensors of equal length, which is at most the capacity.
        """
        self._write((self.added + torch.arange(len(columns[0]))) % self.capacity, columns)
        self.added += len(columns[0])

    def _write(self, rows: Tensor, columns: Sequence[Tensor]) -> None:
        if not self._columns:
            self._columns = [column.new_empty((self.capacity, *column.shape[1:])) for column in columns]
        for stored, column in zip(self._columns, columns):
            stored.index_copy_(0, rows.to(stored.device), column)

    def sample(self, size: int) -> list[Tensor]:
        """Random rows, with replacement, as a list of columns.

        Args:
            size: How many rows.
        """
        rows = torch.randint(len(self), (size,)).to(self._columns[0].device)
        return [column.index_select(0, rows) for column in self._columns]


class Reservoir(ReplayBuffer):
    """Keeps a fair sample of all the rows that it was ever given. It can be one of a learner's `parts`.

    Args:
        capacity: How many rows it holds.
        device: Where a restored reservoir keeps them.
    """

    def __init__(self, capacity: int, device: str = "cpu") -> None:
        super().__init__(capacity)
        self._device = device

    def add(self, columns: Sequence[Tensor]) -> None:
        numbers = self.added + torch.arange(len(columns[0]))
        drawn = (torch.rand(len(numbers), dtype=torch.float64) * (numbers + 1)).long()
        rows, chosen = np.unique(torch.where(numbers < self.capacity, numbers, drawn), return_index=True)
        is_kept = rows < self.capacity
        self._write(torch.from_numpy(rows[is_kept]), [column[chosen[is_kept]] for column in columns])
        self.added += len(numbers)

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, "columns": [column[: len(self)].clone() for column in self._columns]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        self._write(torch.arange(len(self)), [column.to(self._device) for column in state["columns"]])
