"""The agent that looks ahead on the compiled rules, in every game and rule set."""

from railgym.agents.base import ValueAgent
from railgym.agents.games import game_agents
from railgym.agents.planning import rollouts
from railgym.envs.adapters.players import Decisions
from railgym.utils.arrays import Array
from railgym.utils.validation import check_int

DEFAULT_NODES = 100_000
MAX_NODES = 100_000_000


class Search(ValueAgent):
    """Looks as far ahead as a budget of `nodes` allows, so its play does not depend on the machine.

    Its values estimate the "win" reward, with a slight taste for margin so that it plays on briskly once the
    result is certain. It is given only the position, and draws what samples it needs from its own noise.
    """

    name = "search-v0"
    settings = ("nodes",)
    slow = True

    def __init__(self, seed: int | None = None, nodes: int = DEFAULT_NODES) -> None:
        super().__init__(seed)
        self.nodes = check_int("nodes", nodes, 1, MAX_NODES)
        if nodes != DEFAULT_NODES:
            self.name = f"{self.name} with {self.nodes:,} nodes"

    def q_values(self, decisions: Decisions) -> Array:
        search = game_agents(decisions.game).search or rollouts.game_values
        return search(decisions, self.nodes)
