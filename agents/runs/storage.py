"""Agent folders: `manifest.json` and the weights that it names, as raw little-endian float32.

The weights' file is named after its checksum and the manifest is replaced last, so a folder always holds a
whole agent. Reading one runs no code from it.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any

import numpy as np

from railgym.agents.base import check_temperature
from railgym.agents.networks import Layers, Network
from railgym.agents.planning.planner import AFTERSTATE_ENCODERS, Planner
from railgym.agents.runs import MANIFEST
from railgym.agents.torch_networks import TorchAgent
from railgym.envs.registry import stored_game
from railgym.utils import files
from railgym.utils.validation import brief, check_bool, check_int, check_list, check_mapping, check_str, error_context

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


def write(agent: Network | Planner, folder: Path) -> None:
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


def read(folder: Path) -> Any:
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
    write(agent, folder)
