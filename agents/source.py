"""The one door for agents: whatever a user names becomes an `AgentSource` here, and the rest of railgym takes that."""

import enum
import functools
import os
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from railgym.agents import runs
from railgym.agents.base import Agent, Greedy, Optimal, Random, Search
from railgym.agents.factories import Factory, find_factory
from railgym.agents.networks import Network, TorchAgent, TorchPolicyAgent, TrainedAgent
from railgym.agents.planning.planner import Planner
from railgym.agents.pretrained import VERSIONS, Pretrained, ShippedPlanner
from railgym.agents.sb3 import from_sb3, is_sb3_model, is_sb3_zip, open_zip
from railgym.envs.core.game import Game, stored_game, unused_options
from railgym.utils import brief, check_mapping, check_seed, check_str, files, number_repeats, unknown_name


class BuiltIn(NamedTuple):
    name: str  # with its version, if it has one
    make: Callable[..., Agent]  # from a seed
    settings: tuple[str, ...] = ()  # the keywords that `agents.load` passes on


_AGENTS = [
    BuiltIn("random", Random),
    BuiltIn("greedy-v0", Greedy),
    BuiltIn("search-v0", Search, ("nodes",)),
    BuiltIn("optimal", Optimal),
    *(BuiltIn(name, partial(ShippedPlanner if "planner" in name else Pretrained, name)) for name in VERSIONS),
]
# A bare name means the newest version, which is listed last. A numbered one never changes its play.
BUILT_IN = {name: agent for agent in _AGENTS for name in (agent.name.partition("-v")[0], agent.name)}
# Agents of exactly these classes run only our own code. A subclass may run any.
OWN_CLASSES = {Random, Greedy, Search, Optimal, Pretrained, ShippedPlanner, Network, Planner, TorchPolicyAgent}


MAX_NAME = 200

loaded_built_in: set[str] = set()  # in this process, so that marking can tell whose agent a student hands in


class Kind(enum.Enum):
    BUILT_IN = "a built-in agent"
    OBJECT = "an object with a choose method"
    FACTORY = "a function that makes an agent"
    ARRAYS = "a folder with a network"
    PICKLE = "an SB3 zip, or a run that could not store arrays"
    COLLECTION = "a folder or a zip of several agents"
    OTHER_FILE = "a file that is no agent"


@dataclass(eq=False)
class AgentSource:
    """Where an agent comes from. Making one runs no code of the user's, and reads no weights."""

    name: str
    kind: Kind
    origin: Any  # the `BuiltIn`, the object, the `Factory` or the `Path`
    trust_zip: bool = False
    has_own_name: bool = False  # the user chose `name`

    @property
    def path(self) -> Path | None:
        return self.origin if isinstance(self.origin, Path) else None

    @property
    def factory(self) -> Factory | None:
        return self.origin if self.kind is Kind.FACTORY else None

    def load(self, seed: int | None = None, **settings: Any) -> Any:
        known = self.origin.settings if self.kind is Kind.BUILT_IN else ()
        if settings and not known:
            raise ValueError(f"the agent {self.name!r} takes no options, but got {', '.join(settings)}")
        if self.kind is Kind.BUILT_IN:
            loaded_built_in.add(self.origin.name)
            return self.origin.make(seed, **check_mapping(f"agent {self.name!r}", settings, (), known))
        if self.factory:
            return self.factory(seed)
        path = self.path
        if path is None:
            return self.origin
        if self.kind is Kind.OTHER_FILE:
            raise ValueError(f"{path} is not an agent: give a run folder, or a function as in agent.py:make_agent")
        if path.is_dir() and self.kind is not Kind.PICKLE:
            stored = runs.read_agent(path)
            stored.reseed(seed if stored.temperature else 0)  # only lots are left to chance
            return stored
        if not self.trust_zip:
            advice = f"if you trust it, pass --trust-zip, or use agents.load({str(path)!r}, trust_zip=True)"
            raise ValueError(f"opening {path} can run any code in it; {advice}")
        opened = runs.rebuild_agent(path) if path.is_dir() else open_zip(path)
        if isinstance(opened, TrainedAgent):
            opened.reseed(seed)
        return opened

    @functools.cached_property
    def agent(self) -> Any:
        """The agent, loaded once. It is None for a factory, which is called only where its agent plays."""
        return None if self.factory else self.load(seed=0)

    @property
    def config(self) -> dict[str, Any] | None:
        """What its run was asked to do, if it is a run."""
        return runs.read_run_config(self.path) if self.path else None

    @functools.cached_property
    def progress(self) -> dict[str, Any]:
        """How far its run has come; empty if that is unknown. A damaged log is no reason to lose a tournament."""
        try:
            return (runs.read_progress(self.path) if self.path else None) or {}
        except ValueError:
            return {}

    @functools.cached_property
    def rules(self) -> dict[str, Any] | None:
        """As `rules_of` gives them. A factory is called for this, in this process."""
        found = rules_of(self.factory(0) if self.factory else self.agent)
        config = None if found else self.config
        return found if config is None else {"game": config["game"], "options": config["options"]}

    @property
    def trained_for(self) -> Game | None:
        """The rules that it was trained for, if they are known without calling a factory."""
        return stored_game(self.rules) if not self.factory and self.rules else None

    @property
    def checksum(self) -> str | None:
        """Of the numbers that decide its play, if it is a network or a run."""
        if isinstance(self.agent, Network | Planner | TorchAgent):
            temperature = repr(self.agent.temperature).encode() if self.agent.temperature else b""
            tastes = f"tastes {self.agent.tastes}" if isinstance(self.agent, Planner) and self.agent.tastes != 1 else ""
            return runs.checksum(self.agent.weights() + temperature + tastes.encode())
        if self.path and (self.path / runs.CHECKPOINT).exists():
            return runs.checksum((self.path / runs.CHECKPOINT).read_bytes())
        return None

    @property
    def version(self) -> str:
        """What the name stood for, as results and journals record it."""
        if self.factory:
            return f"{Path(self.factory.module).name}:{self.factory.function}"
        checksum = self.checksum
        if checksum is None:
            return self.agent.name if isinstance(self.agent, Agent) else type(self.agent).__name__
        if isinstance(self.agent, Network | Planner):
            return f"network {checksum[:12]}"
        return f"{self.agent.name if isinstance(self.agent, TrainedAgent) else 'checkpoint'} {checksum[:12]}"


def find_source(name: files.PathLike, trust_zip: bool = False) -> AgentSource:
    """A name stands for a built-in agent, else for an existing path, else for a user's factory."""
    if not isinstance(name, str | Path):
        raise ValueError(f"an agent's name must be text or a path, not {brief(name)}")
    if name in BUILT_IN:
        return AgentSource(str(name), Kind.BUILT_IN, BUILT_IN[str(name)])
    if os.path.exists(name):
        path = Path(name).parent if Path(name).name == runs.MANIFEST else Path(name)
        return AgentSource(str(name), kind_of(Path(name)), path, trust_zip)
    if factory := find_factory(str(name)):
        return AgentSource(str(name), Kind.FACTORY, factory)
    bare = [built_in for built_in in BUILT_IN if "-v" not in built_in]
    raise unknown_name("agent", str(name), [*bare, "a run folder", "module:factory"])


def kind_of(path: Path) -> Kind:
    if path.is_dir():
        if not runs.is_run(path):
            return Kind.COLLECTION
        return Kind.PICKLE if runs.needs_trust(path) else Kind.ARRAYS
    if path.suffix.lower() == ".zip":
        return Kind.COLLECTION if zipfile.is_zipfile(path) and not is_sb3_zip(path) else Kind.PICKLE
    return Kind.ARRAYS if path.name == runs.MANIFEST else Kind.OTHER_FILE


def split_name(given: Any) -> tuple[str | None, Any]:
    """The name and the agent in `NAME=agent` or in a pair. The name is None if there is none."""
    if isinstance(given, tuple) and len(given) == 2:
        return given
    if not isinstance(given, str) or not re.match(".*=.", given, re.DOTALL) or _names_a_file(given):
        return None, given
    # Names and paths may both hold `=`. So the cut is at the first one that leaves a file, and else at the last.
    cuts = [match.start() for match in re.finditer("=", given)]
    cut = next((cut for cut in cuts if _names_a_file(given[cut + 1 :])), cuts[-1])
    return given[:cut], given[cut + 1 :]


def _names_a_file(text: str) -> bool:
    return os.path.exists(text) or os.path.exists(text.rpartition(":")[0])


def parse_agent(given: Any, trust_zip: bool = False) -> AgentSource:
    """From an agent, its name or an SB3 model. Each may be in a (name, agent) pair, and a name may follow `NAME=`."""
    if isinstance(given, AgentSource):
        return given
    name, agent = split_name(given)
    if is_sb3_model(agent):
        agent = from_sb3(agent)
    if isinstance(agent, str | Path):
        source = find_source(agent, trust_zip)
    elif isinstance(agent, type) or not callable(getattr(agent, "choose", None)):
        raise ValueError(f"an agent is a name, an SB3 model or an object with choose(env), not {brief(agent)}")
    else:
        label = getattr(agent, "name", None)
        source = AgentSource(label if isinstance(label, str) else type(agent).__name__, Kind.OBJECT, agent)
    if name is not None and check_str("an agent's name", name, MAX_NAME):
        source.name, source.has_own_name = name, True
    return source


def parse_agents(given: Any, trust_zip: bool = False) -> list[AgentSource]:
    """From a list of what `parse_agent` takes, or from a mapping of names to agents."""
    if isinstance(given, Mapping):
        given = list(given.items())
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise ValueError(f"agents must be a list of agents or their names, not {brief(given)}")
    sources = [parse_agent(agent, trust_zip) for agent in given]
    unnamed = [source for source in sources if source.kind is Kind.OBJECT and not source.has_own_name]
    for source, name in zip(unnamed, number_repeats([source.name for source in unnamed])):
        source.name = name
    return sources


def rules_of(agent: Any) -> dict[str, Any] | None:
    """A network's "game" and "options". They are {} if it does not record them, and None for any other agent."""
    if not isinstance(agent, Agent) or not hasattr(agent, "trained_for"):
        return None
    rules = agent.trained_for
    return {} if rules is None else {"game": rules.name, "options": rules.options}


def choose_rules(kind: type[Game], sources: Sequence[AgentSource], options: dict[str, Any]) -> Game:
    """The rules with these options. Any other option has the value that all the networks were trained for."""
    trained = {}
    for source in sources:
        if source.rules == {} and options.keys().isdisjoint(kind.variant_options):
            wanted = " or ".join(map(_how_to_give, kind.variant_options))
            raise ValueError(f"{source.name} does not record the rules that it was trained for; give {wanted}")
        if source.rules and source.rules["game"] == kind.name:
            trained[source] = stored_game(source.rules).play_options
    if not trained:
        return kind(options)
    first, values = next(iter(trained.items()))
    chosen = values | options
    unused = unused_options(kind.known_options, chosen)
    for source, other in trained.items():
        differing = [name for name in values if other[name] != values[name] and name not in {*options, *unused}]
        if differing:
            both = f"{first.name} was trained for {kind(values)}, but {source.name} for {kind(other)}"
            raise ValueError(f"{both}; to choose the rules, give {' and '.join(map(_how_to_give, differing))}")
    return kind(chosen)


def _how_to_give(option: str) -> str:
    return f"--{option.replace('_', '-')} ({option}=)"


def load(name: files.PathLike, seed: int | None = None, *, trust_zip: bool = False, **settings: Any) -> Any:
    """An agent by name.

    It first looks for a built-in agent of that name, then for a file or folder, and then for a factory.

    A zip records the rules of the environment that its model was made with. It does not hold the statistics of
    `VecNormalize`, so save those as `vecnormalize.pkl` in the same folder. That file is a pickle too, and trusting the
    zip also trusts it. A zip that needs statistics and has none is refused.

    Args:
        name: A built-in agent such as "greedy", a run folder, an SB3 zip, `module:factory` or `file.py:factory`.
        seed: Breaks ties and draws lots in `choose`, and is passed to a factory.
        trust_zip: Allows an SB3 zip, or a run whose agent is not stored as arrays. Opening those can run any code.
        **settings: For a built-in agent. Only `search` has one: `nodes`, its budget.
    """
    return find_source(name, trust_zip).load(None if seed is None else check_seed(seed), **settings)
