"""The built-in agents by name."""

from railgym.agents.base import Agent
from railgym.agents.baselines import Greedy, Random
from railgym.agents.networks.mlp import Network
from railgym.agents.networks.torch_agent import TorchPolicyAgent
from railgym.agents.planning.optimal import Optimal
from railgym.agents.planning.planner import Planner
from railgym.agents.planning.search import Search
from railgym.agents.pretrained import PretrainedV0, PretrainedV1, PretrainedV2
from railgym.agents.pretrained.planner import ShippedPlanner, ShippedPlannerV1

# A bare name means the newest version. A numbered one never changes its play.
BUILT_IN: dict[str, type[Agent]] = {
    "random": Random,
    "greedy": Greedy,
    "greedy-v0": Greedy,
    "search": Search,
    "search-v0": Search,
    "optimal": Optimal,
    "planner": ShippedPlannerV1,
    "planner-v0": ShippedPlanner,
    "planner-v1": ShippedPlannerV1,
    "pretrained": PretrainedV2,
    "pretrained-v0": PretrainedV0,
    "pretrained-v1": PretrainedV1,
    "pretrained-v2": PretrainedV2,
}

# Agents of exactly these classes run only our own code. A subclass may run any.
OWN_CLASSES = {*BUILT_IN.values(), Network, Planner, TorchPolicyAgent}
