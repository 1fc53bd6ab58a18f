"""The file `checkpoint.pt`: a zip of tensors and plain values, which is read without running code from it."""

import io
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from railgym.agents.runs import RUN_VERSION
from railgym.utils import files
from railgym.utils.validation import brief, check_mapping, error_context

MAX_BYTES = 4096 * files.MEGABYTE


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    data = io.BytesIO()  # torch would turn a full disk into an error that names no file
    torch.save(files.format_header("checkpoint", RUN_VERSION) | state, data)
    try:
        torch.load(io.BytesIO(data.getvalue()), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        found = re.search(r"GLOBAL (\S+)", str(error))
        held = f"something from {found[1]}" if found else "another kind of object"
        raise ValueError(
            f"a learner's state_dict may hold only tensors and plain values, but it holds {held}"
        ) from None
    with files.atomic_write(path) as file:
        file.write(data.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Its tensors come back on the CPU, wherever they were saved."""
    with error_context(path):
        data = files.read_bytes(path, MAX_BYTES)
    try:
        if damaged := zipfile.ZipFile(io.BytesIO(data)).testzip():  # torch ignores a zip's checksums
            raise ValueError(f"the checksum of {damaged} is wrong")
        state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:
        advice = "train on from the run's agent with --start-from, into a new folder"
        raise ValueError(f"{path} is damaged ({brief(str(error))}); {advice}") from error
    with error_context(path):
        files.check_format(state, "checkpoint", RUN_VERSION)
        return check_mapping("the checkpoint", state, ("progress", "parts", "pool", "best"), optional=list(state))
