"""Tells users of an argument that has no effect. Commands do the same for their flags, in `ui/cli.py`."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Unused = Mapping[str, str]  # by an argument's name, the end of the sentence "it has no effect ..."


def warn_unused(unused: Unused, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """Warn of each unused argument that was given another value than its default."""
    for name, reason in unused.items():
        if name in given and name in defaults and given[name] != defaults[name]:
            warnings.warn(f"{name} has no effect {reason}", stacklevel=3)


def defaults_of(function: Callable[..., Any], options: Iterable[Any] = ()) -> dict[str, Any]:
    """The defaults of a function's arguments, and of the rule options that it takes."""
    return {own.name: own.default for own in (*inspect.signature(function).parameters.values(), *options)}
