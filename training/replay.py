"""A replay buffer for any columns of tensors."""

from collections.abc import Sequence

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
        if not self._columns:
            self._columns = [column.new_empty((self.capacity, *column.shape[1:])) for column in columns]
        rows = (self.added + torch.arange(len(columns[0]), device=columns[0].device)) % self.capacity
        for stored, column in zip(self._columns, columns):
            stored.index_copy_(0, rows, column)
        self.added += len(rows)

    def sample(self, size: int) -> list[Tensor]:
        """Random rows, with replacement, as a list of columns.

        Args:
            size: How many rows.
        """
        rows = torch.randint(len(self), (size,)).to(self._columns[0].device)
        return [column.index_select(0, rows) for column in self._columns]
