"""Tells the files of installed libraries from a user's own."""

import functools
import site
import sysconfig
from pathlib import Path

_FOLDERS = [Path(path) for path in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())]


@functools.lru_cache(maxsize=1024)
def is_in_a_library(path: str) -> bool:
    """Whether a path lies in the standard library, or where pip installs."""
    return any(Path(path).is_relative_to(folder) for folder in _FOLDERS)
