"""The table of `--help-settings`."""

import json
import math
import textwrap
from collections.abc import Mapping
from dataclasses import Field
from typing import Any

from railgym.training.learner import Algorithm
from railgym.training.settings import TrainerSettings
from railgym.utils.text import printable

_WIDTH = 80


def describe_settings(algorithm: Algorithm, values: Mapping[str, Any]) -> str:
    """`values` are those that the command would train with. A default is shown only where it differs."""
    trainer, defaults = TrainerSettings(), algorithm.defaults()
    declared = trainer.declared() | algorithm.declared()
    of_every_run = {name: value for name, value in trainer.to_dict().items() if name not in (defaults or {})}
    lines = [] if defaults else [f"{algorithm.name} declares no settings, since it has no `defaults`.", ""]
    for title, settings in ((algorithm.name, defaults), ("every run", of_every_run)):
        if settings:
            lines += [f"Settings of {title}:", ""]
            for name, default in settings.items():
                lines += _describe(name, default, values.get(name, default), declared.get(name))
            lines.append("")
    return "\n".join(map(printable, [*lines, "Change one with --set NAME=VALUE, or sweep it with --grid NAME=A,B."]))


def _describe(name: str, default: Any, value: Any, field: Field[Any] | None) -> list[str]:
    metadata: Mapping[str, Any] = field.metadata if field else {}
    low, high = metadata.get("range", (-math.inf, math.inf))
    remarks = [] if value == default else [f"default {json.dumps(default, default=repr)}"]
    if math.isfinite(low) or math.isfinite(high):
        remarks.append(f"{'each ' if isinstance(default, list) else ''}from {low} to {high}")
    head = f"  {name} = {json.dumps(value, default=repr)}" + (f"  ({'; '.join(remarks)})" if remarks else "")
    return [
        head,
        *textwrap.wrap(metadata.get("meaning", ""), _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6),
    ]
