"""The agent of a run that could not store it as arrays. Opening one can run any code, so it needs `trust_zip`."""

import copy
import io
from pathlib import Path
from typing import Any

from railgym.agents.factories import Factory, describe_error
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.runs import CHECKPOINT, MANIFEST, MODEL, RUN_VERSION, is_run, read_run_config
from railgym.agents.sb3 import zips
from railgym.envs.registry import stored_game
from railgym.utils import files
from railgym.utils.migrations import LearnerUnpickler

LEARNER_FILE = "learner.pkl"


def write_learner(folder: Path, origin: type | Factory, arguments: dict[str, Any]) -> None:
    """Store a user's learner class, or the text of its file, with the arguments that make one."""
    import cloudpickle

    stored = {"class": origin} if isinstance(origin, type) else {"file": vars(origin)}
    with files.atomic_write(folder / LEARNER_FILE) as file:
        file.write(cloudpickle.dumps(files.format_header("learner", RUN_VERSION) | stored | {"arguments": arguments}))


def needs_trust(folder: Path) -> bool:
    return (
        is_run(folder)
        and not (folder / MANIFEST).exists()
        and any((folder / name).exists() for name in (LEARNER_FILE, MODEL))
    )


def rebuild_agent(folder: Path) -> Any:
    agent = _from_learner(folder) if (folder / LEARNER_FILE).exists() else zips.open_zip(folder / MODEL)
    config = read_run_config(folder)
    if isinstance(agent, TrainedAgent) and config is not None:
        agent.name, agent.trained_for = str(folder), stored_game(config)
    return agent


def _from_learner(folder: Path) -> Any:
    from railgym.agents.runs.checkpoint import read_checkpoint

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
        raise ValueError(
            f"the agent cannot be rebuilt from {folder / LEARNER_FILE}: {describe_error(error)}"
        ) from error


def agent_weights(learner: Any) -> Any:
    """A copy of all that `learner.agent()` depends on."""
    return copy.deepcopy(getattr(learner, "agent_state_dict", learner.state_dict)())


def load_agent_weights(learner: Any, weights: Any) -> None:
    getattr(learner, "load_agent_state_dict", learner.load_state_dict)(copy.deepcopy(weights))
