"""The networks that ship with railgym: an agent folder for each task, under the version that first had it."""

import functools
import json
from pathlib import Path
from typing import Any

from railgym.agents.base import Agent
from railgym.agents.networks import Network
from railgym.agents.planning.planner import Planner, PlanningAgent
from railgym.agents.runs import MANIFEST, read_agent
from railgym.agents.tasks import exact_task, nearest_task
from railgym.envs.core.game import Array, Decisions, Game

FOLDER = Path(__file__).parent
# The folders of each version. It plays the network of the nearest task in the first. One in a later folder has learned
# no other rules, so it plays only its very own task.
VERSIONS = {
    "pretrained-v0": ["v0"],
    "pretrained-v1": ["v1"],
    "pretrained-v2": ["v1", "v2"],
    "planner-v0": ["planner-v0"],
    "planner-v1": ["planner-v0", "planner-v1"],
}


@functools.lru_cache(maxsize=64)
def _find(version: str, game: Game) -> Any:
    """The stored agent that a version plays under these rules, or None if it has none."""
    first, *later = (FOLDER / name for name in VERSIONS[version])
    task = nearest_task(game, among=[path.name for path in first.iterdir()])
    if game.options["components"] != "standard":
        return None
    newer = [folder for folder in later if exact_task(game) and (folder / task.name).exists()]
    return _read(version, [first, *newer][-1] / task.name)


@functools.cache
def _read(version: str, folder: Path) -> Any:
    network = read_agent(folder)
    network.name = f"{version} for {folder.name}"
    return network


def find_planner(game: Game) -> Planner | None:
    """The network of `planner-v0` for these rules, or None if it has none."""
    return _find("planner-v0", game)


@functools.cache
def shipped_checksums() -> dict[str, str]:
    """The folder of each shipped agent, by the checksum of its weights."""
    manifests = sorted(FOLDER.glob(f"*/*/{MANIFEST}"))
    return {json.loads(path.read_bytes())["sha256"]: f"network {path.parts[-3]}/{path.parts[-2]}" for path in manifests}


class Shipped(Agent):
    """A version of a shipped agent. It passes each position on to its network for those rules."""

    def __init__(self, version: str, seed: int | None = None) -> None:
        super().__init__(seed)
        self.name = version

    def stored_for(self, game: Game) -> Any:
        network = _find(self.name, game)
        if network is None:
            raise ValueError(f"{self.name} fits only the standard tiles, not {game}; train an agent, or use 'search'")
        return network

    def check_rules(self, game: Game) -> None:
        self.stored_for(game)

    def temperature_in(self, game: Game) -> float:
        return self.stored_for(game).temperature

    def decide(self, decisions: Decisions) -> Array:
        return self.stored_for(decisions.game).decide(decisions)

    def odds(self, decisions: Decisions) -> Array:
        return self.stored_for(decisions.game).odds(decisions)


class Pretrained(Shipped):
    """Plays the network of the task that is nearest to the rules it meets."""

    def network_for(self, game: Game) -> Network:
        """Training can start from this network, which it cannot from a planner's."""
        return self.stored_for(game)

    def remark(self, game: Game) -> str | None:
        network = self.network_for(game)
        remark = network.remark(game)
        return remark and f"plays its nearest network, {network.record['task']}, which {remark}"

    def action_values(self, env: Any) -> Any:
        """The network's logit for each legal action in `env`, an environment or a batch."""
        return self.network_for(self.rules_in(env)).action_values(env)

    def action_probabilities(self, env: Any) -> Array:
        """The policy's probability of each action in `env`, an environment or a batch."""
        return self.network_for(self.rules_in(env)).action_probabilities(env)

    def state_values(self, env: Any) -> Any:
        """The critic's value for the player to move in `env`, an environment or a batch."""
        return self.network_for(self.rules_in(env)).state_values(env)


class ShippedPlanner(Shipped, PlanningAgent):
    """Uses the network of the nearest task, which has also learned the modes and player counts around that task."""

    def plan(self, decisions: Decisions) -> tuple[Array, Array]:
        return self.stored_for(decisions.game).plan(decisions)

    def q_values(self, decisions: Decisions) -> Array:
        return self.stored_for(decisions.game).q_values(decisions)
