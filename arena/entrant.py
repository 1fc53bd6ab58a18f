"""One agent of a tournament. An `Entrant` can be sent to another process."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.agents.base import Agent
from railgym.agents.factories import Factory
from railgym.agents.networks.mlp import Network
from railgym.agents.networks.torch_agent import TorchAgent
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.planning.planner import Planner
from railgym.agents.registry import OWN_CLASSES
from railgym.agents.runs import CHECKPOINT, read_run_config, storage
from railgym.envs.adapters.players import as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.registry import stored_game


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


def shared_options(entrants: Sequence[Entrant], game: str) -> dict[str, Any]:
    """The options of play on which all the stored agents for this game agree, if their rules are known."""
    stored = [entrant.trained_for for entrant in entrants if entrant.folder]
    trained = [rules.play_options for rules in stored if rules is not None and rules.name == game]
    first = trained[0] if trained else {}
    return {name: value for name, value in first.items() if all(other[name] == value for other in trained)}
