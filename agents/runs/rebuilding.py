"""A run's checkpoint, and the agent of a run that could not store it as arrays. Opening that agent can run any code."""

import copy
import io
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

from railgym.agents.factories import Factory, describe_error
from railgym.agents.networks import TrainedAgent
from railgym.agents.runs import CHECKPOINT, MANIFEST, MODEL, RUN_VERSION, is_run, read_run_config
from railgym.agents.sb3 import open_zip
from railgym.envs.registry import stored_game
from railgym.utils import files
from railgym.utils.migrations import LearnerUnpickler
from railgym.utils.validation import brief, check_mapping, error_context

MAX_BYTES = 4096 * files.MEGABYTE


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    import torch

    data = io.BytesIO()  # torch would turn a full disk into an error that names no file
    torch.save(files.format_header("checkpoint", RUN_VERSION) | state, data)
    try:
        torch.load(io.BytesIO(data.getvalue()), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError("a learner's state_dict may hold only tensors and plain values") from error
    with files.atomic_write(path) as file:
        file.write(data.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Its tensors come back on the CPU, wherever they were saved."""
    import torch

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


LEARNER_FILE = "learner.pkl"


def write_learner(folder: Path, origin: type | Factory, arguments: dict[str, Any]) -> None:
    """Store a user's learner class, or the text of its file, with the arguments that make one."""
    import cloudpickle

    stored = {"class": origin} if isinstance(origin, type) else {"file": vars(origin)}
    with files.atomic_write(folder / LEARNER_FILE) as file:
        file.write(cloudpickle.dumps(files.format_header("learner", RUN_VERSION) | stored | {"arguments": arguments}))


def needs_trust(folder: Path) -> bool:
    has_pickle = any((folder / name).exists() for name in (LEARNER_FILE, MODEL))
    return is_run(folder) and has_pickle and not (folder / MANIFEST).exists()


def rebuild_agent(folder: Path) -> Any:
    agent = _from_learner(folder) if (folder / LEARNER_FILE).exists() else open_zip(folder / MODEL)
    config = read_run_config(folder)
    if isinstance(agent, TrainedAgent) and config is not None:
        agent.name, agent.trained_for = str(folder), stored_game(config)
    return agent


def _from_learner(folder: Path) -> Any:

    state = read_checkpoint(folder / CHECKPOINT)
    try:
        stored = LearnerUnpickler(io.BytesIO(files.read_bytes(folder / LEARNER_FILE, 64 * files.MEGABYTE))).load()
        files.check_format(stored, "learner", RUN_VERSION)
        kind = stored["class"] if "class" in stored else Factory(**stored["file"]).load()
        learner = kind(**stored["arguments"], device="cpu")
        if state["best"] is None:
            learner.load_state_dict(state["parts"])
        else:
            load_agent_weights(learner, state["best"])
        return learner.agent()
    except Exception as error:
        problem = f"{folder / LEARNER_FILE} gives no agent: {describe_error(error)}"
        if not (folder / MODEL).exists():
            raise ValueError(problem) from error
        warnings.warn(f"{problem}; the policy in its {MODEL} plays instead", stacklevel=1)
        return open_zip(folder / MODEL)


def agent_weights(learner: Any) -> Any:
    """A copy of all that `learner.agent()` depends on."""
    return copy.deepcopy(getattr(learner, "agent_state_dict", learner.state_dict)())


def load_agent_weights(learner: Any, weights: Any) -> None:
    getattr(learner, "load_agent_state_dict", learner.load_state_dict)(copy.deepcopy(weights))
