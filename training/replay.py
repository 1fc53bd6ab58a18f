"""A replay buffer and a reservoir, for any columns of tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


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
