"""The agents of a tournament: from their names to their moves. An `Entrant` can be sent to another process."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from railgym.agents.base import Agent
from railgym.agents.factories import AgentFailed, Factory, describe_error, find_factory
from railgym.agents.networks import storage
from railgym.agents.networks.mlp import Network
from railgym.agents.networks.torch_agent import TorchAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.planning.planner import Planner
from railgym.agents.registry import OWN_CLASSES, exists, is_collection, load, resolve
from railgym.agents.runs import CHECKPOINT, is_run, read_run_config
from railgym.envs.adapters.players import BatchPlayer, ChooseAdapter, Decisions, as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
from railgym.envs.registry import stored_game
from railgym.utils.arrays import Array
from railgym.utils.validation import brief, check_str

SUBMISSION_FACTORY = "make_agent"
MAX_NAME = 200


@dataclass(frozen=True)
class Entrant:
    name: str
    agent: Any = None  # ready to play; or
    factory: Factory | None = None  # called afresh for each chunk of games; or
    defect: str | None = None  # why a submission could not even be read
    submitted: bool = False  # from a folder of submissions: if it fails to load, it forfeits
    folder: Path | None = None

    @property
    def is_built_in(self) -> bool:
        """Whether only railgym's own code runs when it plays."""
        return type(self.agent) in OWN_CLASSES

    @property
    def version(self) -> str:
        """What the name stood for."""
        if self.factory is not None:
            return f"{Path(self.factory.module).name}:{self.factory.function}"
        if isinstance(self.agent, Network | Planner):
            return f"network {storage.checksum(self.agent)[:12]}"
        if isinstance(self.agent, TorchAgent):
            return f"{self.agent.name} {self.agent.checksum()[:12]}"
        if self.folder and (self.folder / CHECKPOINT).exists():  # rebuilt from it
            return f"checkpoint {hashlib.sha256((self.folder / CHECKPOINT).read_bytes()).hexdigest()[:12]}"
        return self.agent.name if isinstance(self.agent, Agent) else type(self.agent).__name__

    @property
    def trained_for(self) -> Game | None:
        """The rules that its agent was trained for, if they are known."""
        if isinstance(self.agent, TrainedAgent | Planner):
            return self.agent.trained_for
        config = read_run_config(self.folder) if self.folder else None
        return None if config is None else stored_game(config)

    def check_rules(self, game: Game) -> str | None:
        """Refuse rules that the agent cannot play; return a remark if they are not its own."""
        if self.agent is None:
            return None
        as_batch_player(self.agent, game)
        return self.agent.remark(game) if isinstance(self.agent, Agent) else None


def load_entrants(agents: Any, trust_zip: bool = False) -> list[Entrant]:
    """Entrants from names (`NAME=` may go in front), agents, (name, agent) pairs, or a mapping of names."""
    if isinstance(agents, Mapping):
        agents = list(agents.items())
    if isinstance(agents, str) or not isinstance(agents, Sequence):
        raise ValueError(f"agents must be a list of agents or their names, not {brief(agents)}")
    return [entrant for agent in agents for entrant in _load_entrant(agent, trust_zip)]


def _load_entrant(agent: Any, trust_zip: bool) -> list[Entrant]:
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
    if is_collection(agent):
        return _submissions(Path(agent), f"{name}/" if name else "", trust_zip)
    source = resolve(agent)
    if isinstance(source, Factory):
        return [Entrant(name or str(agent), factory=source)]
    folder = source if isinstance(source, Path) else None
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


def _submissions(folder: Path, prefix: str, trust_zip: bool) -> list[Entrant]:
    """Each .py file, agent folder, folder with an agent.py, and zip in a folder."""
    entrants = []
    for path in sorted(folder.iterdir()):
        script = path / "agent.py" if path.is_dir() else path
        is_script = script.suffix == ".py" and script.exists()
        if path.name.startswith((".", "_")) or not (is_script or is_run(path) or path.suffix == ".zip"):
            continue
        name = prefix + (path.name if path.is_dir() else path.stem)
        try:
            if is_script:
                factory = find_factory(f"{script}:{SUBMISSION_FACTORY}")
                entrants.append(Entrant(name, factory=factory, submitted=True))
            else:
                entrants.append(Entrant(name, load(path, trust_zip=trust_zip), submitted=True, folder=path))
        except ValueError as error:
            entrants.append(Entrant(name, defect=str(error), submitted=True))
    if not entrants:
        raise ValueError(f"{folder} holds no agent: no {storage.MANIFEST}, and no submissions")
    return entrants


def shared_options(entrants: Sequence[Entrant], game: str) -> dict[str, Any]:
    """The options of play on which all the stored agents for this game agree, if their rules are known."""
    stored = [entrant.trained_for for entrant in entrants if entrant.folder]
    trained = [rules.play_options for rules in stored if rules is not None and rules.name == game]
    first = trained[0] if trained else {}
    return {name: value for name, value in first.items() if all(other[name] == value for other in trained)}


class RunningAgent(Protocol):
    fault: str | None  # the first thing that went wrong

    def decide(self, decisions: Decisions) -> Array:
        """An action for each position, or NONE where the entrant forfeits."""

    def close(self) -> None: ...


class LocalAgent:
    """An entrant that runs in this process. If `lenient`, an error in it forfeits the game instead of being raised."""

    def __init__(self, entrant: Entrant, game: Game, seed: int, lenient: bool) -> None:
        self.fault = entrant.defect
        self._lenient = lenient
        self._player: BatchPlayer | None = None
        if entrant.defect is None:
            try:
                self._player = as_batch_player(entrant.factory(seed) if entrant.factory else entrant.agent, game)
            except (AgentFailed, ValueError) as error:
                self.fault = str(error)

    def decide(self, decisions: Decisions) -> Array:
        size = len(decisions.states)
        if self._player is None:
            return np.full(size, NONE, np.int64)
        if not self._lenient:
            return self._player.decide(decisions)
        if size == 1 or not isinstance(self._player, ChooseAdapter):
            try:
                return self._ask(self._player, decisions)
            except (Exception, SystemExit) as error:
                if size == 1:
                    self.fault = self.fault or f"raised {describe_error(error)}"
                    return np.full(1, NONE, np.int64)
        # One at a time, so that only the games in which it fails are lost.
        return np.concatenate([self.decide(decisions.subset([row])) for row in range(size)])

    @staticmethod
    def _ask(player: BatchPlayer, decisions: Decisions) -> Array:
        actions: Any = player.decide(decisions)
        outside = (actions < 0) | (actions >= decisions.game.num_actions)
        if outside.any():
            raise ValueError(f"action {actions[outside][0]} is outside the action space")
        return actions

    def close(self) -> None:
        pass
