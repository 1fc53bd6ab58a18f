"""The files of agents and of runs. Only a checkpoint needs torch, and only `rebuild_agent` can run a folder's code.

An agent's file of weights is named after its checksum and the manifest is replaced last, so a folder always holds a
whole agent.
"""

import contextlib
import copy
import functools
import hashlib
import importlib.metadata
import io
import pickle
import platform
import re
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents.base import check_temperature
from railgym.agents.factories import Factory, describe_error
from railgym.agents.networks import Layers, Network, TorchAgent, TrainedAgent
from railgym.agents.planning.planner import AFTERSTATE_ENCODERS, Planner
from railgym.agents.sb3 import open_zip
from railgym.envs.core.game import stored_game
from railgym.utils import brief, check_bool, check_int, check_list, check_mapping, check_str, error_context, files
from railgym.utils.migrations import LearnerUnpickler, migrate_run

RUN_VERSION = 1
MANIFEST = "manifest.json"
SETTINGS = "settings.json"
PROGRESS = "progress.json"
CHECKPOINT = "checkpoint.pt"
MODEL = "model.zip"


def is_run(folder: Path) -> bool:
    """Whether a folder holds an agent, or a run that will have one."""
    return _may_be_ours(folder / MANIFEST) or _may_be_ours(folder / SETTINGS)


def _may_be_ours(path: Path) -> bool:
    """Other programs use these file names too. A file that cannot be read may be a damaged one of ours."""
    if not path.exists():
        return False
    try:
        data = files.read_json(path, files.MEGABYTE)
    except (ValueError, OSError):
        return True
    return isinstance(data, dict) and (str(data.get("format")).startswith("railgym") or "game" in data)


def outermost(folders: Iterable[Path]) -> list[Path]:
    """Those that lie in none of the others, sorted. A run's checkpoints and its planner are agent folders too."""
    found = set(folders)
    return sorted(folder for folder in found if found.isdisjoint(folder.parents))


def read_run_config(folder: Path) -> dict[str, Any] | None:
    """What the run was asked to do, or None if no run has started in this folder."""
    path = folder / SETTINGS
    if not path.exists():
        return None
    with error_context(path):
        data = files.read_json(path, files.MEGABYTE)
        files.check_format(data, "run", RUN_VERSION)
        check_mapping("the run", data, ("game", "options", "settings", "seed"), optional=list(data))
        if not isinstance(data["settings"], dict):
            raise ValueError(f"the run's settings must be a mapping, not {brief(data['settings'])}")
        return migrate_run(data)


def read_progress(folder: Path) -> dict[str, Any] | None:
    """How far the run has come, or None if it has written no checkpoint yet."""
    path = folder / PROGRESS
    if not path.exists():
        return None
    with error_context(path):
        data = files.read_json(path, 16 * files.MEGABYTE)
        files.check_format(data, "progress", RUN_VERSION)
        check_mapping("the progress", data, ("steps", "seconds", "finished", "curve"), optional=list(data))
        for point in check_list("curve", data["curve"], 0, 100_000):
            numbers = files.from_plain(point, dict[str, files.Real])
            check_mapping("a point of the curve", numbers, ("steps", "seconds", "score"), optional=list(numbers))
        return data


VERSION = 2
MAX_WEIGHTS = 256 * files.MEGABYTE
MAX_LAYERS = 64

_KEYS = ("format", "version", "game", "options", "view", "activation", "actor", "critic", "sha256")
_OPTIONAL_KEYS = ("rules_known", "trained_options", "outputs_are_q_values", "temperature", "tastes")
_LIBRARIES = ("railgym", "numpy", "numba", "pettingzoo", "gymnasium", "torch", "stable-baselines3", "sb3-contrib")


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[library] = importlib.metadata.version(library)
    return versions


def _weights_name(digest: str) -> str:
    return f"policy-{digest[:12]}.f32"


def _widths(layers: Layers) -> list[int]:
    return [*(weight.shape[1] for weight, _ in layers[:1]), *(len(bias) for _, bias in layers)]


def checksum(data: bytes) -> str:
    """`checksum(agent.weights())` identifies a trained agent."""
    return hashlib.sha256(data).hexdigest()


def write_agent(agent: Network | Planner, folder: Path) -> None:
    """Store an agent, in place of any that the folder holds."""
    data = agent.weights()
    if len(data) > MAX_WEIGHTS or max(len(agent.actor), len(agent.critic)) > MAX_LAYERS:
        raise ValueError(f"a stored network has at most {MAX_LAYERS} layers and {MAX_WEIGHTS >> 20} MB of weights")
    digest = checksum(data)
    manifest = files.format_header("agent", VERSION) | {
        "game": agent.game.name,
        "options": agent.game.options,
        "view": agent.encoder_name,
        "activation": agent.activation,
        "actor": _widths(agent.actor),
        "critic": _widths(agent.critic),
        "sha256": digest,
        "versions": library_versions(),
    }
    if agent.temperature:
        manifest["temperature"] = agent.temperature
    if isinstance(agent, Planner) and agent.tastes != 1:
        manifest["tastes"] = agent.tastes
    if agent.trained_for is None:
        manifest["rules_known"] = False
    elif agent.trained_for.play_options != agent.game.play_options:
        manifest["trained_options"] = agent.trained_for.options
    if isinstance(agent, Network) and agent.outputs_are_q_values:
        manifest["outputs_are_q_values"] = True
    with files.atomic_write(folder / _weights_name(digest)) as file:
        file.write(data)
    files.write_json(folder / MANIFEST, manifest | agent.record)
    for stale in folder.glob(_weights_name("?" * 12)):
        if stale.name != _weights_name(digest):
            stale.unlink()


def read_agent(folder: Path) -> Any:
    """A `Network` or a `Planner`."""
    if not (folder / MANIFEST).exists():
        raise ValueError(f"{folder} holds no agent: it has no {MANIFEST}")
    with error_context(folder / MANIFEST):
        manifest = files.read_json(folder / MANIFEST, files.MEGABYTE)
        files.check_format(manifest, "agent", VERSION)
        check_mapping("the manifest", manifest, _KEYS, optional=list(manifest))
        game = stored_game(manifest)
        digest = check_str("sha256", manifest["sha256"])
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise ValueError("sha256 must be 64 hexadecimal digits")
    with error_context(folder / _weights_name(digest)):
        data = files.read_bytes(folder / _weights_name(digest), MAX_WEIGHTS)
        if checksum(data) != digest:
            raise ValueError("cut off or damaged: its checksum is not the manifest's")
    with error_context(folder / MANIFEST):
        actor, critic = _split(np.frombuffer(data, "<f4"), manifest)
        record = {key: value for key, value in manifest.items() if key not in _KEYS + _OPTIONAL_KEYS}
        temperature = check_temperature(manifest.get("temperature", 0.0))
        if manifest["view"] in AFTERSTATE_ENCODERS:
            planner = Planner(game, critic, temperature, manifest.get("tastes", 1.0))
            planner.record, planner.name = record, str(folder)
            return planner
        agent = Network(game, manifest["view"], manifest["activation"], actor, critic)
        agent.record, agent.name, agent.temperature = record, str(folder), temperature
        agent.outputs_are_q_values = check_bool("outputs_are_q_values", manifest.get("outputs_are_q_values", False))
        if not check_bool("rules_known", manifest.get("rules_known", True)):
            agent.trained_for = None
        elif "trained_options" in manifest:
            agent.trained_for = stored_game({"game": game.name, "options": manifest["trained_options"]})
        agent.notes = files.from_plain(record.get("observation_notes", []), tuple[str, ...])
        return agent


def _split(numbers: np.ndarray[Any, Any], manifest: dict[str, Any]) -> list[Layers]:
    networks: list[Layers] = []
    for key in ("actor", "critic"):
        widths = [check_int(f"each of {key}", w, 1, 10**6) for w in check_list(key, manifest[key], 0, MAX_LAYERS + 1)]
        networks.append([])
        for inputs, outputs in zip(widths, widths[1:]):
            weight, bias, numbers = np.split(numbers, [outputs * inputs, outputs * (inputs + 1)])
            networks[-1].append((weight.reshape(outputs, inputs).astype(np.float32), bias.astype(np.float32)))
    if len(numbers):
        raise ValueError("actor and critic need fewer weights than the file has")
    return networks


def save(agent: object, folder: files.PathLike) -> None:
    """Store a trained agent without pickle, so that `load(folder)` gives it back.

    It stores plain stacks of linear layers, and railgym's own policies. It refuses, with the reason, any other policy
    class (as in QRDQN and ARS), a features extractor, a `network_class` and normalised observations.

    Args:
        agent: A network from training, `from_sb3` or `from_torch`.
        folder: A folder that is new or empty.
    """
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} already exists; an agent is saved only to a new or empty folder")
    if isinstance(agent, TorchAgent):
        raise ValueError(f"this model cannot be saved without pickle: {agent.why_not_storable}")
    if not isinstance(agent, Network | Planner):
        raise ValueError(f"only a network, from training, from_sb3 or from_torch, can be saved, not {brief(agent)}")
    write_agent(agent, folder)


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
