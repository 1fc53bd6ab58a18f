"""A tournament's progress on disk, so that an interrupted one can carry on.

The file is an .npz without pickles, named after a hash of everything that bears on the results.
"""

import json
import time
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from railgym.arena.stats.tally import Tally
from railgym.utils import files

VERSION = 1


class Journal:
    def __init__(self, folder: files.PathLike, fingerprint: str) -> None:
        self.path = Path(folder) / f"tournament-{fingerprint}.npz"
        self._next_save = 0.0

    def read(self) -> Tally:
        """The tally so far. A damaged journal only means that its games are played again."""
        if not self.path.exists():
            return Tally()
        try:
            with np.load(self.path, allow_pickle=False) as stored:
                sums = dict(stored)
            rest = json.loads(sums.pop("rest").tobytes())
            files.check_format(rest, "journal", VERSION)
            faults = {int(entrant): fault for entrant, fault in rest["faults"].items()}
            return Tally(sums, deals=rest["deals"], steps=rest["steps"], faults=faults, worst=rest["worst"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            warnings.warn(f"{self.path} cannot be read ({error}), so its games are played again", stacklevel=1)
            return Tally()

    def write(self, tally: Tally, now: bool = False) -> None:
        """Save about twice a second, or less often where that would take more than a twentieth of the time."""
        began = time.monotonic()
        if began < self._next_save and not now:
            return
        rest = files.format_header("journal", VERSION)
        rest |= {"deals": tally.deals, "steps": tally.steps, "faults": tally.faults, "worst": tally.worst}
        try:
            with files.atomic_write(self.path) as file:
                arrays: dict[str, Any] = tally.sums | {"rest": np.frombuffer(json.dumps(rest).encode(), np.uint8)}
                np.savez(file, **arrays)
            self._next_save = began + max(0.5, 20 * (time.monotonic() - began))
        except OSError as error:
            warnings.warn(f"progress cannot be saved in {self.path.parent}: {error}", stacklevel=1)
            self._next_save = float("inf")

    def remove(self) -> None:
        if self.path.exists():
            self.path.unlink(missing_ok=True)
