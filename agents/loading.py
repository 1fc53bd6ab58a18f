"""From a name to an agent."""

import importlib
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.agents import sb3, storage
from railgym.agents.baselines import Greedy, Random
from railgym.agents.optimal import Optimal
from railgym.agents.pretrained import Pretrained
from railgym.agents.search import Search
from railgym.envs import chance, checks, files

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


class AgentFailed(ValueError):
    """A user's own code raised while it was imported or made its agent."""


@dataclass(frozen=True)
class Factory:
    """A user's `module:factory` or `file.py:factory`. It carries a file's text, so it can go to other machines."""

    module: str
    function: str
    source: str | None = None

    def __call__(self, seed: int | None) -> Any:
        label = f"{self.module}:{self.function}"
        try:
            module = self._import()
            if not callable(getattr(module, self.function, None)):
                raise AgentFailed(f"{self.module} has no function {self.function!r}")
            agent = getattr(module, self.function)(seed=seed)
        except AgentFailed:
            raise
        except (Exception, SystemExit) as error:
            raise AgentFailed(f"{label} failed to load: {describe_error(error)}") from error
        if not callable(getattr(agent, "choose", None)):
            raise AgentFailed(f"{label} returned {checks.brief(agent)}, which has no choose(env) method")
        return agent

    def _import(self) -> types.ModuleType:
        if self.source is None:
            return importlib.import_module(self.module)
        name = f"railgym_entrant_{chance.derive(self.module, self.source):x}"
        if name not in sys.modules:
            module = sys.modules[name] = types.ModuleType(name)
            module.__file__ = self.module
            folder = str(Path(self.module).parent)
            sys.path.append(folder)  # so that it can import its neighbours
            try:
                exec(compile(self.source, self.module, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
            finally:
                sys.path.remove(folder)
        return sys.modules[name]


def describe_error(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def find_factory(name: str) -> Factory | None:
    """The factory that `name` stands for, if it has that form."""
    module, _, function = name.rpartition(":")
    if not module or not function.isidentifier():
        return None
    dotted = all(part.isidentifier() for part in module.split("."))
    if not module.endswith(".py"):
        if not dotted:
            return None
        if module in sys.modules or not Path(*module.split(".")).with_suffix(".py").is_file():
            return Factory(module, function)
        module = f"{Path(*module.split('.'))}.py"  # an installed command does not import from the current folder
    with files.blaming(module):
        source = files.decode(files.read_bytes(module, 16 * files.MEGABYTE))
    return Factory(str(Path(module).absolute()), function, source)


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
        raise ValueError(f"an agent's name must be text or a path, not {checks.brief(name)}")
    if seed is not None:
        seed = chance.check_seed(seed)
    if name in BUILT_IN:
        kind = BUILT_IN[str(name)]
        checks.table(f"agent {name!r}", settings, (), getattr(kind, "settings", ()))
        return kind(seed, **settings)
    if settings:
        raise ValueError(f"only built-in agents take settings such as {next(iter(settings))!r}")
    name = str(name)
    if exists(name):
        return _load_path(Path(name), trust_zip)
    factory = find_factory(name)
    if factory is None:
        bare = [built_in for built_in in BUILT_IN if "-v" not in built_in]
        raise checks.unknown("agent", name, [*bare, "a run folder", "module:factory"])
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
