"""The outcome of a tournament: a plain, versioned JSON document with a few conveniences."""

import copy
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from railgym.arena import terminal
from railgym.envs import files

VERSION = 1


class Results(Mapping[str, Any]):
    """Reads like its JSON, as in `results["agents"][0]["score"]`; printing it gives the table."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    @property
    def agents(self) -> list[SimpleNamespace]:
        """In the order given, each with `name`, `games`, `score`, `low`, `high` and the rest as attributes."""
        return [SimpleNamespace(**agent) for agent in self._data["agents"]]

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._data)

    def save_json(self, path: files.PathLike) -> None:
        files.write_json(path, self._data)

    def __repr__(self) -> str:
        return terminal.report(self._data)
