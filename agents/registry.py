"""From a name to an agent."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from railgym.agents.baselines import Greedy, Random
from railgym.agents.factories import find_factory
from railgym.agents.networks import sb3, storage
from railgym.agents.planning.optimal import Optimal
from railgym.agents.planning.search import Search
from railgym.agents.pretrained import Pretrained
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import brief, check_mapping, unknown_name

# A bare name means the newest version. A numbered one never changes its play.
BUILT_IN: dict[str, Callable[..., Any]] = {
    "random": Random,
    "greedy": Greedy,
    "greedy-v0": Greedy,
    "search": Search,
    "search-v0": Search,
    "optimal": Optimal,
    "pretrained": Pretrained,
    "pretrained-v0": Pretrained,
}


def exists(name: str) -> bool:
    try:
        return bool(name) and Path(name).exists()
    except (OSError, ValueError):
        return False


def load(name: files.PathLike, seed: int | None = None, *, trust_zip: bool = False, **settings: Any) -> Any:
    """An agent by name: a built-in, else an existing run folder, else `module:factory` or `file.py:factory`.

    `settings` go to a built-in. An SB3 zip can run any code, so it is opened only with `trust_zip`.
    """
    if not isinstance(name, str | Path):
        raise ValueError(f"an agent's name must be text or a path, not {brief(name)}")
    if seed is not None:
        seed = check_seed(seed)
    if name in BUILT_IN:
        kind = BUILT_IN[str(name)]
        check_mapping(f"agent {name!r}", settings, (), getattr(kind, "settings", ()))
        return kind(seed, **settings)
    if settings:
        raise ValueError(f"only built-in agents take settings such as {next(iter(settings))!r}")
    name = str(name)
    if exists(name):
        return _load_path(Path(name), trust_zip)
    factory = find_factory(name)
    if factory is None:
        bare = [built_in for built_in in BUILT_IN if "-v" not in built_in]
        raise unknown_name("agent", name, [*bare, "a run folder", "module:factory"])
    return factory(seed)


def _load_path(path: Path, trust_zip: bool) -> Any:
    if path.is_dir() or path.name == storage.MANIFEST:
        return storage.read(path if path.is_dir() else path.parent)
    if path.suffix == ".py":
        raise ValueError(f"name the function that makes the agent, as in {path}:make_agent")
    if path.suffix != ".zip":
        raise ValueError(f"{path} is not an agent: give a run folder or module:factory")
    if not trust_zip:
        raise ValueError(f"opening {path} can run any code in it; if you trust it, pass --trust-zip (trust_zip=True)")
    return sb3.open_zip(path)
