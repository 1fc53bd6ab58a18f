"""A tournament's progress on disk, so that an interrupted one can carry on.

The file is an .npz without pickles, named after a hash of everything that bears on the results. It is a cache: if it
does not fit, its games are played again.
"""

import contextlib
import json
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents.networks.mlp import Network
from railgym.agents.networks.torch_agent import TorchAgent
from railgym.agents.planning.planner import Planner
from railgym.agents.responses.odds import is_batched
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import Feedback
from railgym.arena.execution.tally import Move, Tally
from railgym.utils import files
from railgym.utils.records import Count, Struct, from_plain, to_plain


class _Rest(Struct):
    """All of a tally but its sums."""

    deals: Count
    steps: Count
    feedback: list[tuple[int, Feedback]]
    worst: list[Move]
    estimated_worst: list[Move]


def identity(entrant: Entrant) -> str | None:
    """A text that changes whenever the entrant's play does. A user's code has none, since it may read any file."""
    agent = entrant.agent
    if not entrant.is_built_in or isinstance(agent, TorchAgent) or not is_batched(agent):
        return None
    if isinstance(agent, Network | Planner):
        activation = agent.activation if isinstance(agent, Network) else None
        shapes = [weight.shape for weight, _ in agent.actor + agent.critic]
        return repr((entrant.version, agent.encoder_name, activation, shapes, agent.game.options))
    return entrant.version


class Journal:
    def __init__(self, folder: files.PathLike, fingerprint: str) -> None:
        self.path = Path(folder) / f"tournament-{fingerprint}.npz"
        self._next_save = 0.0

    def read(self, shapes: dict[str, tuple[int, ...]]) -> Tally:
        """The tally so far, whose sums must have these shapes."""
        with contextlib.suppress(Exception), self.path.open("rb") as file:  # damage raises errors of many kinds
            stored = np.load(file)
            sums = {name: stored[name] for name in shapes}
            rest = from_plain(json.loads(stored["rest"].item()), _Rest)
            if stored.zip.testzip() is None and all(sums[name].shape == shapes[name] for name in shapes):
                return Tally(sums, 0, rest.deals, rest.steps, dict(rest.feedback), rest.worst, rest.estimated_worst)
        return Tally()

    def write(self, tally: Tally, now: bool = False) -> None:
        """Save about twice a second, or less often where that would take more than a twentieth of the time."""
        began = time.monotonic()
        if began < self._next_save and not now:
            return
        rest = _Rest(tally.deals, tally.steps, list(tally.feedback.items()), tally.worst, tally.estimated_worst)
        arrays: dict[str, Any] = tally.sums | {"rest": json.dumps(to_plain(rest)).encode()}
        try:
            with files.atomic_write(self.path) as file:
                np.savez(file, **arrays)
            self._next_save = began + max(0.5, 20 * (time.monotonic() - began))
        except OSError as error:
            warnings.warn(f"progress cannot be saved in {self.path.parent}: {error}", stacklevel=1)
            self._next_save = float("inf")

    def remove(self) -> None:
        if self.path.exists():
            self.path.unlink(missing_ok=True)
