"""From what a user names, an agent or a folder of them, to entrants."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from railgym.agents.factories import Factory
from railgym.agents.registry import exists, is_collection, load, resolve
from railgym.arena.entrant import Entrant
from railgym.arena.submissions import Skipped, is_zip_of_submissions, read_submissions
from railgym.utils.validation import brief, check_str

MAX_NAME = 200


def load_entrants(agents: Any, trust_zip: bool = False, skipped: list[Skipped] | None = None) -> list[Entrant]:
    """Entrants from names (`NAME=` may go in front), agents, (name, agent) pairs, or a mapping of names.

    What a folder of submissions holds besides agents is added to `skipped`. Without that list, it gets a warning.
    """
    if isinstance(agents, Mapping):
        agents = list(agents.items())
    if isinstance(agents, str) or not isinstance(agents, Sequence):
        raise ValueError(f"agents must be a list of agents or their names, not {brief(agents)}")
    found = [item for agent in agents for item in _load(agent, trust_zip)]
    for item in found:
        if isinstance(item, Skipped) and skipped is not None:
            skipped.append(item)
        elif isinstance(item, Skipped):
            warnings.warn(f"{item.name} is skipped: {item.reason}", stacklevel=2)
    return [item for item in found if isinstance(item, Entrant)]


def _load(agent: Any, trust_zip: bool) -> Sequence[Entrant | Skipped]:
    if isinstance(agent, Entrant):
        return [agent]
    name = None
    if isinstance(agent, tuple) and len(agent) == 2:
        name, agent = agent
    elif isinstance(agent, str) and re.match(".+=.", agent, re.DOTALL) and not exists(agent):
        name, agent = _split_name(agent)
    if name is not None:
        check_str("an agent's name", name, MAX_NAME)
    if not isinstance(agent, str | Path):
        own_name = getattr(agent, "name", None)
        return [Entrant(name or (own_name if isinstance(own_name, str) else type(agent).__name__), _checked(agent))]
    source = resolve(agent)
    if isinstance(source, Factory):
        return [Entrant(name or str(agent), factory=source)]
    folder = source if isinstance(source, Path) else None
    if folder and (is_collection(agent) or is_zip_of_submissions(folder)):
        return read_submissions(folder, f"{name}/" if name else "", trust_zip)
    return [Entrant(name or str(agent), load(agent, seed=0, trust_zip=trust_zip), folder=folder)]


def _split_name(text: str) -> tuple[str | None, str]:
    """Names and paths may both hold `=`: split at the first one that leaves an agent, else at the last."""
    if exists(text.rpartition(":")[0]):
        return None, text
    for cut in (match.start() for match in re.finditer("=", text)):
        rest = text[cut + 1 :]
        if cut and (exists(rest) or exists(rest.rpartition(":")[0])):
            break
    return text[:cut], rest


def _checked(agent: Any) -> Any:
    if isinstance(agent, type) or not callable(getattr(agent, "choose", None)):
        raise ValueError(f"an agent is a name, or an object with a choose(env) method, not {brief(agent)}")
    return agent
