"""A tournament's progress on disk, so that an interrupted one can carry on.

The file is an .npz without pickles, named after a hash of everything that bears on the results. Its zip comment is the
SHA-256 of all the bytes before it. A journal without a comment is checked by the zip's own checksums.
"""

import hashlib
import io
import json
import time
import warnings
import zipfile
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

VERSION = 1
MAX_BYTES = 1024 * files.MEGABYTE
_DIGEST_SIZE = 64
_ZIP_END, _ZIP_END_SIZE = b"PK\x05\x06", 22  # a zip's last record, which closes with the length of its comment


class _Rest(Struct):
    """All of a tally but its sums. Entrants' numbers are text here, as keys in JSON are."""

    deals: Count
    steps: Count
    faults: dict[str, str]
    worst: list[Move]
    feedback: dict[str, Feedback] | None = None
    estimated_worst: list[Move] | None = None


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
        """The tally so far, whose sums must have these shapes. The games of a damaged journal are played again."""
        if not self.path.exists():
            return Tally()
        try:
            return _decode(files.read_bytes(self.path, MAX_BYTES), shapes)
        except Exception as error:  # zipfile and NumPy raise errors of many kinds for damaged bytes
            warnings.warn(f"{self.path} cannot be read ({error}), so its games are played again", stacklevel=1)
            return Tally()

    def write(self, tally: Tally, now: bool = False) -> None:
        """Save about twice a second, or less often where that would take more than a twentieth of the time."""
        began = time.monotonic()
        if began < self._next_save and not now:
            return
        try:
            with files.atomic_write(self.path) as file:
                file.write(_encode(tally))
            self._next_save = began + max(0.5, 20 * (time.monotonic() - began))
        except OSError as error:
            warnings.warn(f"progress cannot be saved in {self.path.parent}: {error}", stacklevel=1)
            self._next_save = float("inf")

    def remove(self) -> None:
        if self.path.exists():
            self.path.unlink(missing_ok=True)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _encode(tally: Tally) -> bytes:
    feedback = {str(entrant): own for entrant, own in tally.feedback.items()}
    faults = {entrant: own["fault"] for entrant, own in feedback.items() if "fault" in own}
    record = _Rest(tally.deals, tally.steps, faults, tally.worst, feedback or None, tally.estimated_worst or None)
    rest = files.format_header("journal", VERSION) | to_plain(record)
    arrays: dict[str, Any] = tally.sums | {"rest": np.frombuffer(json.dumps(rest).encode(), np.uint8)}
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    data = archive.getvalue()[:-2] + _DIGEST_SIZE.to_bytes(2, "little")
    return data + _digest(data)


def _decode(data: bytes, shapes: dict[str, tuple[int, ...]]) -> Tally:
    if data[-_ZIP_END_SIZE:].startswith(_ZIP_END):
        intact = zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    else:
        intact = data[-_DIGEST_SIZE:] == _digest(data[:-_DIGEST_SIZE])
    if not intact:
        raise ValueError("its checksum is wrong")
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        sums = dict(arrays)
    stored = json.loads(sums.pop("rest").tobytes())
    files.check_format(stored, "journal", VERSION)
    rest = from_plain(stored, _Rest)
    if {name: values.shape for name, values in sums.items()} != shapes:
        raise ValueError("its sums are not those of this tournament")
    if not all(values.dtype == float and np.isfinite(values).all() for values in sums.values()):
        raise ValueError("its sums are not all real numbers")
    if rest.deals != round(2 * sums["ahead"][:, 0, 0].sum()):  # in every deal, an entrant ties with itself
        raise ValueError("its sums do not match its count of deals")
    feedback = {int(entrant): Feedback(fault=fault) for entrant, fault in rest.faults.items()}
    feedback |= {int(entrant): own for entrant, own in (rest.feedback or {}).items()}
    return Tally(sums, 0, rest.deals, rest.steps, feedback, rest.worst, rest.estimated_worst or [])
