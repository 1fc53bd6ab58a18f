"""From a name to an agent."""

from pathlib import Path
from typing import Any

from railgym.agents.base import Agent
from railgym.agents.baselines import Greedy, Random
from railgym.agents.factories import Factory, find_factory
from railgym.agents.networks.mlp import Network
from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.planning.optimal import Optimal
from railgym.agents.planning.planner import Planner
from railgym.agents.planning.search import Search
from railgym.agents.pretrained import PretrainedV0, PretrainedV1
from railgym.agents.pretrained.planner import ShippedPlanner
from railgym.agents.runs import is_run, storage
from railgym.agents.runs.rebuilding import needs_trust, rebuild_agent
from railgym.agents.sb3 import zips
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import brief, check_mapping, unknown_name

# A bare name means the newest version. A numbered one never changes its play.
BUILT_IN: dict[str, type[Agent]] = {
    "random": Random,
    "greedy": Greedy,
    "greedy-v0": Greedy,
    "search": Search,
    "search-v0": Search,
    "optimal": Optimal,
    "planner": ShippedPlanner,
    "planner-v0": ShippedPlanner,
    "pretrained": PretrainedV1,
    "pretrained-v0": PretrainedV0,
    "pretrained-v1": PretrainedV1,
}

# Agents of exactly these classes run only our own code. A subclass may run any.
OWN_CLASSES = {*BUILT_IN.values(), Network, Planner, TorchPolicyAgent}


def exists(name: str) -> bool:
    try:
        return bool(name) and Path(name).exists()
    except (OSError, ValueError):
        return False


def resolve(name: files.PathLike) -> type[Agent] | Path | Factory:
    """What a name stands for: a built-in agent, else an existing path, else a user's factory."""
    if not isinstance(name, str | Path):
        raise ValueError(f"an agent's name must be text or a path, not {brief(name)}")
    if name in BUILT_IN:
        return BUILT_IN[str(name)]
    if exists(str(name)):
        return Path(name)
    factory = find_factory(str(name))
    if factory is None:
        bare = [built_in for built_in in BUILT_IN if "-v" not in built_in]
        raise unknown_name("agent", str(name), [*bare, "a run folder", "module:factory"])
    return factory


def is_collection(name: object) -> bool:
    """Whether a name stands for a folder of several agents, such as a sweep or a class's submissions."""
    if not isinstance(name, str | Path) or name in BUILT_IN or not exists(str(name)):
        return False
    return Path(name).is_dir() and not is_run(Path(name))


def load(name: files.PathLike, seed: int | None = None, *, trust_zip: bool = False, **settings: Any) -> Any:
    """An agent by name.

    Args:
        name: A built-in agent such as "greedy", a run folder, an SB3 zip, `module:factory` or `file.py:factory`.
        seed: Breaks ties in `choose`, and is passed to a factory.
        trust_zip: Allows an SB3 zip, or a run whose agent is not stored as arrays. Opening those can run any code.
        **settings: For a built-in agent. Only `search` has one: `nodes`, its budget.
    """
    source = resolve(name)
    seed = None if seed is None else check_seed(seed)
    if isinstance(source, type):
        return source(seed, **check_mapping(f"agent {name!r}", settings, (), source.settings))
    if settings:
        raise ValueError(f"only built-in agents take settings such as {next(iter(settings))!r}")
    return _load_path(source, trust_zip) if isinstance(source, Path) else source(seed)


def _load_path(path: Path, trust_zip: bool) -> Any:
    if (path.is_dir() and not needs_trust(path)) or path.name == storage.MANIFEST:
        return storage.read(path if path.is_dir() else path.parent)
    if path.suffix == ".py":
        raise ValueError(f"name the function that makes the agent, as in {path}:make_agent")
    if path.suffix != ".zip" and not path.is_dir():
        raise ValueError(f"{path} is not an agent: give a run folder or module:factory")
    if not trust_zip:
        raise ValueError(f"opening {path} can run any code in it; if you trust it, pass --trust-zip (trust_zip=True)")
    return rebuild_agent(path) if path.is_dir() else zips.open_zip(path)
