"""Users' own agents, named as `module:factory` or `file.py:factory`."""

import contextlib
import functools
import importlib
import itertools
import os
import secrets
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from numba.core import bytecode, caching

from railgym.agents.sb3 import from_sb3, is_sb3_model
from railgym.utils import brief, derive_seed, error_context, files

_FOLDERS = [Path(path) for path in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())]


@functools.lru_cache(maxsize=1024)
def is_in_a_library(path: str) -> bool:
    """Whether a path lies in the standard library, or where pip installs."""
    return any(Path(path).is_relative_to(folder) for folder in _FOLDERS)


MAX_SCRIPT_BYTES = 16 * files.MEGABYTE

_neighbours: dict[Path, dict[str, types.ModuleType]] = {}  # what scripts have imported from their own folders
_scripts: dict[str, types.ModuleType] = {}  # by a private name that no other module has


class AgentFailed(ValueError):
    """A user's own code raised while it was imported or made its agent."""


@dataclass(frozen=True)
class Factory:
    """A user's `module:factory` or `file.py:factory`. It carries a file's text, so it can go to other machines."""

    module: str
    function: str
    source: str | None = None

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"

    def __call__(self, seed: int | None) -> Any:
        with self._loading():
            agent = self._function()(seed=seed)
            agent = from_sb3(agent) if is_sb3_model(agent) else agent
        if not callable(getattr(agent, "choose", None)):
            raise AgentFailed(f"{self} returned {brief(agent)}, which has no choose(env) method")
        return agent

    def load(self) -> Any:
        """The function or class itself."""
        with self._loading():
            return self._function()

    def file(self) -> Path | None:
        """The script, or the file that the module would be imported from."""
        if self.source is not None:
            return Path(self.module)
        stem = self.module.replace(".", os.sep)
        places = (Path(folder, stem + end) for folder in sys.path for end in (".py", "/__init__.py"))
        return next(filter(os.path.exists, places), None)

    def own_modules(self) -> contextlib.AbstractContextManager[None]:
        """Inside this block, a script can import the files beside it."""
        return contextlib.nullcontext() if self.source is None else _importing_from(Path(self.module).parent)

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            with _hiding_scripts(), self.own_modules():
                yield
        except AgentFailed:
            raise
        except (Exception, SystemExit) as error:
            raise AgentFailed(f"{self} failed to load: {describe_error(error)}") from error

    def _function(self) -> Any:
        function = getattr(self._import(), self.function, None)
        if not callable(function):
            raise AgentFailed(f"{self.module} has no function or class {self.function!r}")
        return function

    def _import(self) -> types.ModuleType:
        if self.source is None:
            return importlib.import_module(self.module)
        key, path = f"railgym_entrant_{derive_seed(self.module, self.source):x}", Path(self.module)
        if key not in sys.modules:
            # The script's pickles hold its name, so it gets the one that `import` would give it.
            module = types.ModuleType(path.stem if _name_is_free(path) else key)
            module.__file__ = self.module
            _ScriptCache.install()
            _scripts[key] = sys.modules[key] = sys.modules[module.__name__] = module
            try:
                exec(compile(self.source, self.module, "exec"), vars(module))
            except BaseException:
                for name in {key, module.__name__}:
                    del sys.modules[name]
                raise
        _give_name(key)
        return _scripts[key]


def _name_is_free(script: Path) -> bool:
    """Whether no other module has the script's name, or could be imported by it."""
    name = script.stem
    if "." in name or name in sys.modules or name in sys.stdlib_module_names:
        return False
    found = (PathFinder.find_spec(name, [folder]) for folder in sys.path)
    return all(Path(spec.origin).resolve() == script.resolve() for spec in found if spec and spec.origin)


@contextlib.contextmanager
def _hiding_scripts() -> Iterator[None]:
    """While one agent loads, the name of another script must not stand for that script."""
    hidden = [key for key, script in _scripts.items() if sys.modules.get(script.__name__) is script]
    for name in {_scripts[key].__name__ for key in hidden} - _scripts.keys():
        del sys.modules[name]
    try:
        yield
    finally:
        for key in hidden:
            _give_name(key)


def _give_name(key: str) -> None:
    """Let pickle find a script's classes and functions: by its name, or by `key` while another module has that."""
    script = _scripts[key]
    name = script.__name__ if sys.modules.setdefault(script.__name__, script) is script else key
    for value in vars(script).values():
        if isinstance(value, type | types.FunctionType) and value.__module__ in (script.__name__, key):
            value.__module__ = name


class _ScriptCache:
    """Numba knows compiled code by its module, its name and a serial number, and mixes up two that agree in all.

    So a script that we load has a cache apart from that of `python script.py`, and numbers that no other process has.
    """

    @classmethod
    def install(cls) -> None:
        bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))
        if cls not in caching.CacheImpl._locator_classes:
            caching.CacheImpl._locator_classes.insert(0, cls)

    @classmethod
    def from_function(cls, function: types.FunctionType, file: str) -> Any:
        """Numba asks this where to cache a function. None leaves the choice to Numba."""
        if any(function.__globals__ is vars(script) for script in _scripts.values()):
            for kind in caching.CacheImpl._locator_classes:
                if kind is not cls and (locator := kind.from_function(function, file)):
                    locator._cache_path = os.path.join(locator._cache_path, "railgym")
                    return locator
        return None


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a script import its neighbours, and not another script's of the same name."""
    for other, modules in _neighbours.items():
        for name, module in modules.items():
            if other != folder and sys.modules.get(name) is module:
                del sys.modules[name]
    imported = _neighbours.setdefault(folder, {})
    sys.modules.update(imported)
    before = set(sys.modules)
    path_before = list(sys.path)
    sys.path[:] = _with_folder(path_before, folder)
    try:
        yield
    finally:
        imported |= {name: sys.modules[name] for name in sys.modules.keys() - before if _lies_in(folder, name)}
        sys.path[:] = path_before + [entry for entry in sys.path if entry not in (*path_before, str(folder))]


def _with_folder(search_path: list[str], folder: Path) -> list[str]:
    """A student's random.py must not hide the library, and the teacher's utils.py must not hide the student's."""
    chosen_by_user = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    first = [entry for entry in search_path if is_in_a_library(entry) or entry in chosen_by_user]
    return [*first, str(folder), *(entry for entry in search_path if entry not in first)]


def _lies_in(folder: Path, name: str) -> bool:
    """Whether a module that has been imported was found in this folder."""
    found = getattr(sys.modules.get(name.partition(".")[0]), "__spec__", None)
    places = [] if found is None else found.submodule_search_locations or [found.origin or ""]
    return any(Path(place).parent == folder for place in places)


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
        is_imported = module in sys.modules and sys.modules[module] not in _scripts.values()
        if is_imported or not Path(*module.split(".")).with_suffix(".py").is_file():
            return Factory(module, function)
        module = f"{Path(*module.split('.'))}.py"  # an installed command does not import from the current folder
    return script_factory(module, function)


def script_factory(script: files.PathLike, function: str) -> Factory:
    with error_context(script):
        source = files.decode(files.read_bytes(script, MAX_SCRIPT_BYTES), "replace")  # compile takes no stray byte
    return Factory(str(Path(script).absolute()), function, source)
