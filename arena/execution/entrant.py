"""One agent of a tournament. An `Entrant` can be sent to another process."""

from dataclasses import dataclass
from typing import Self

from railgym.agents.base import Agent
from railgym.agents.registry import OWN_CLASSES
from railgym.agents.source import AgentSource, Kind
from railgym.envs.adapters.players import as_batch_player
from railgym.envs.core.game import Game


@dataclass(eq=False)
class Entrant(AgentSource):
    submitted: bool = False  # from a folder of submissions: if it fails to load, it forfeits
    defect: str | None = None  # why a submission could not even be read
    memory_gb: float | None = None  # the limit of its process

    @classmethod
    def of(cls, source: AgentSource, submitted: bool = False) -> Self:
        """Its agent is loaded now, so that any error comes at once and workers need no file."""
        entrant = cls(source.name, source.kind, source.origin, source.trust_zip, submitted=submitted)
        entrant.agent = source.agent
        return entrant

    @property
    def is_built_in(self) -> bool:
        """Whether only railgym's own code runs when it plays."""
        return not (self.submitted and self.kind is Kind.PICKLE) and type(self.agent) in OWN_CLASSES

    @property
    def needs_torch(self) -> bool:
        text = (self.factory and self.factory.source) or ""
        return self.kind is Kind.PICKLE or any(name in text for name in ("torch", "stable_baselines3", "sb3_contrib"))

    def check_rules(self, game: Game) -> str | None:
        """Refuse rules that the agent cannot play; return a remark if they are not its own."""
        if self.agent is None:
            return None
        as_batch_player(self.agent, game)
        return self.agent.remark(game) if isinstance(self.agent, Agent) else None
