"""The one door for agents: whatever a user names becomes an `AgentSource` here, and the rest of railgym takes that."""

import enum
import functools
import os
import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.agents.base import Agent
from railgym.agents.factories import Factory, find_factory
from railgym.agents.networks.mlp import Network
from railgym.agents.networks.torch_agent import TorchAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.planning.planner import Planner
from railgym.agents.registry import BUILT_IN
from railgym.agents.runs import CHECKPOINT, MANIFEST, is_run, read_progress, read_run_config, storage
from railgym.agents.runs.rebuilding import needs_trust, rebuild_agent
from railgym.agents.sb3 import zips
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.envs.registry import stored_game
from railgym.utils import files
from railgym.utils.validation import brief, check_mapping, check_str, unknown_name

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
    origin: Any  # the built-in class, the object, the `Factory` or the `Path`
    trust_zip: bool = False
    has_own_name: bool = False  # the user chose `name`

    @property
    def path(self) -> Path | None:
        return self.origin if isinstance(self.origin, Path) else None

    @property
    def factory(self) -> Factory | None:
        return self.origin if self.kind is Kind.FACTORY else None

    def load(self, seed: int | None = None, **settings: Any) -> Any:
        if self.kind is Kind.BUILT_IN:
            loaded_built_in.add(self.origin.name)
            return self.origin(seed, **check_mapping(f"agent {self.name!r}", settings, (), self.origin.settings))
        if settings:
            raise ValueError(f"only built-in agents take settings such as {next(iter(settings))!r}")
        if self.factory:
            return self.factory(seed)
        path = self.path
        if path is None:
            return self.origin
        if self.kind is Kind.OTHER_FILE and path.suffix == ".py":
            raise ValueError(f"name the function that makes the agent, as in {path}:make_agent")
        if self.kind is Kind.OTHER_FILE:
            raise ValueError(f"{path} is not an agent: give a run folder or module:factory")
        if path.is_dir() and self.kind is not Kind.PICKLE:
            stored = storage.read(path)
            stored.reseed(seed if stored.temperature else 0)  # only lots are left to chance
            return stored
        if not self.trust_zip:
            advice = "if you trust it, pass --trust-zip (trust_zip=True)"
            raise ValueError(f"opening {path} can run any code in it; {advice}")
        opened = rebuild_agent(path) if path.is_dir() else zips.open_zip(path)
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
        return read_run_config(self.path) if self.path else None

    @property
    def progress(self) -> dict[str, Any]:
        """How far its run has come; empty if that is unknown. A damaged log is no reason to lose a tournament."""
        try:
            return (read_progress(self.path) if self.path else None) or {}
        except ValueError:
            return {}

    @property
    def trained_for(self) -> Game | None:
        """The rules that it was trained for, if they are known."""
        if isinstance(self.agent, TrainedAgent | Planner):
            return self.agent.trained_for
        config = self.config
        return None if config is None else stored_game(config)

    @property
    def checksum(self) -> str | None:
        """Of the numbers that decide its play, if it is a network or a run."""
        if isinstance(self.agent, Network | Planner | TorchAgent):
            temperature = repr(self.agent.temperature).encode() if self.agent.temperature else b""
            return storage.checksum(self.agent.weights() + temperature)
        if self.path and (self.path / CHECKPOINT).exists():
            return storage.checksum((self.path / CHECKPOINT).read_bytes())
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
        path = Path(name).parent if Path(name).name == MANIFEST else Path(name)
        return AgentSource(str(name), kind_of(Path(name)), path, trust_zip)
    if factory := find_factory(str(name)):
        return AgentSource(str(name), Kind.FACTORY, factory)
    bare = [built_in for built_in in BUILT_IN if "-v" not in built_in]
    raise unknown_name("agent", str(name), [*bare, "a run folder", "module:factory"])


def kind_of(path: Path) -> Kind:
    if path.is_dir():
        if not is_run(path):
            return Kind.COLLECTION
        return Kind.PICKLE if needs_trust(path) else Kind.ARRAYS
    if path.suffix.lower() == ".zip":
        return Kind.COLLECTION if zipfile.is_zipfile(path) and not zips.is_sb3_zip(path) else Kind.PICKLE
    return Kind.ARRAYS if path.name == MANIFEST else Kind.OTHER_FILE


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
    """From an agent or its name. `NAME=` may go in front of a name, and either may be in a (name, agent) pair."""
    if isinstance(given, AgentSource):
        return given
    name, agent = split_name(given)
    if isinstance(agent, str | Path):
        source = find_source(agent, trust_zip)
    elif isinstance(agent, type) or not callable(getattr(agent, "choose", None)):
        raise ValueError(f"an agent is a name, or an object with a choose(env) method, not {brief(agent)}")
    else:
        own_name = getattr(agent, "name", None)
        source = AgentSource(own_name if isinstance(own_name, str) else type(agent).__name__, Kind.OBJECT, agent)
    if name is not None and check_str("an agent's name", name, MAX_NAME):
        source.name, source.has_own_name = name, True
    return source


def parse_agents(given: Any, trust_zip: bool = False) -> list[AgentSource]:
    """From a list of what `parse_agent` takes, or from a mapping of names to agents."""
    if isinstance(given, Mapping):
        given = list(given.items())
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise ValueError(f"agents must be a list of agents or their names, not {brief(given)}")
    return [parse_agent(agent, trust_zip) for agent in given]


def choose_rules(kind: type[Game], sources: Sequence[AgentSource], options: dict[str, Any]) -> Game:
    """The rules with these options. Any other option has the value on which all the stored agents agree."""
    stored = [source.trained_for for source in sources if source.path]
    trained = [rules.play_options for rules in stored if rules is not None and rules.name == kind.name]
    first = trained[0] if trained else {}
    agreed = {name: value for name, value in first.items() if all(other[name] == value for other in trained)}
    return kind(agreed | options)


def warn_of_other_rules(source: AgentSource, game: Game, options: dict[str, Any]) -> None:
    """Warn if an agent plays other rules than its own, and the user's `options` did not ask for that."""
    own = source.trained_for
    if own is None or own.name != game.name:
        return
    unasked = [name for name, value in own.play_options.items() if name not in options and game.options[name] != value]
    if unasked:
        advice = f"to choose the rules, pass {' and '.join(unasked)}"
        warnings.warn(f"{source.name} was trained for {own}, but plays {game}; {advice}", stacklevel=4)


def load(name: files.PathLike, seed: int | None = None, *, trust_zip: bool = False, **settings: Any) -> Any:
    """An agent by name.

    It first looks for a built-in agent of that name, then for a file or folder, and then for a factory.

    A zip knows its rules only if it uses railgym's own policy. For any other zip the results say "rules unknown", and
    the arena plays the rules that you give it, or else those of the other stored agents, or the defaults.

    A zip does not hold the statistics of `VecNormalize`, so save them beside it. That file is a pickle too, and
    trusting the zip also trusts it. The first of these files that exists is used, and the results name it:

    - For `NAME_1000_steps.zip`, `NAME_vecnormalize_1000_steps.pkl`, as `CheckpointCallback` writes it.
    - For `NAME.zip`, `NAME_vecnormalize.pkl`, and then `NAME/vecnormalize.pkl`.
    - `vecnormalize.pkl` in the same folder.
    - `vecnormalize.pkl` in the one subfolder that also has a `config.yml`, as RL Zoo writes it.

    In the second and third cases, `vec_normalize.pkl` works too. Statistics that are missing, or that are clearly
    another model's, get a warning.

    Args:
        name: A built-in agent such as "greedy", a run folder, an SB3 zip, `module:factory` or `file.py:factory`.
        seed: Breaks ties and draws lots in `choose`, and is passed to a factory.
        trust_zip: Allows an SB3 zip, or a run whose agent is not stored as arrays. Opening those can run any code.
        **settings: For a built-in agent. Only `search` has one: `nodes`, its budget.
    """
    return find_source(name, trust_zip).load(None if seed is None else check_seed(seed), **settings)
