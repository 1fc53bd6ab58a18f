"""The built-in agents by name."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from railgym.agents.base import Agent
from railgym.agents.baselines import Greedy, Random
from railgym.agents.networks.mlp import Network
from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.planning.optimal import Optimal
from railgym.agents.planning.planner import Planner
from railgym.agents.planning.search import Search
from railgym.agents.pretrained import VERSIONS, Pretrained, ShippedPlanner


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
