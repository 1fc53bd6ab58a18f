"""The planner that ships with railgym: a value network for each task."""

from pathlib import Path
from typing import Any

from railgym.agents.planning.planner import Planner, PlanningAgent
from railgym.agents.pretrained import find_shipped
from railgym.agents.tasks import SECOND_TASKS
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array

FOLDER = Path(__file__).parent / "planner-v0"


class ShippedPlanner(PlanningAgent):
    """Uses the network of the nearest task, which has also learned the modes and player counts around that task."""

    name = "planner-v0"
    newer: Path | None = None

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(seed)
        self._last: tuple[Game, Planner] | None = None

    def check_rules(self, game: Game) -> None:
        self.planner_for(game)

    def planner_for(self, game: Game) -> Planner:
        last = self._last
        if last is None or last[0] is not game:
            planner = find_shipped(self.name, FOLDER, SECOND_TASKS, game, self.newer)
            if planner is None:
                raise ValueError(f"planner fits only the standard tiles, not {game}; train one, or use 'search'")
            last = self._last = game, planner
        return last[1]

    def temperature_in(self, game: Game) -> float:
        return self.planner_for(game).temperature

    def decision_in(self, env: Any) -> Decisions:
        self.check_rules(self.rules_in(env))  # also where the move is forced
        return super().decision_in(env)

    def plan(self, decisions: Decisions) -> tuple[Array, Array]:
        return self.planner_for(decisions.game).plan(decisions)

    def q_values(self, decisions: Decisions) -> Array:
        return self.planner_for(decisions.game).q_values(decisions)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}  # a worker has its own copy of the networks


class ShippedPlannerV1(ShippedPlanner):
    name, newer = "planner-v1", FOLDER.with_name("planner-v1")


def find_planner(game: Game) -> Planner | None:
    """The network of `planner-v0` for these rules, or None if it has none."""
    return find_shipped(ShippedPlanner.name, FOLDER, SECOND_TASKS, game)
