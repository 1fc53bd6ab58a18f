"""The networks that ship with railgym: an agent folder for each task, under the version that first had it."""

import functools
import json
import warnings
from pathlib import Path
from typing import Any

from railgym.agents.base import AgentWithOdds
from railgym.agents.networks.mlp import Network
from railgym.agents.runs import MANIFEST, storage
from railgym.agents.tasks import FIRST_TASKS, SECOND_TASKS, exact_task, nearest_task
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array

FOLDER = Path(__file__).parent


def find_shipped(name: str, folder: Path, tasks: tuple[str, ...], game: Game, newer: Path | None = None) -> Any:
    """The stored agent in `folder` for the nearest of `tasks`, or None if none fits these rules.

    One in `newer` comes first, but only for its very own task, since it has learned no other rules.
    """
    task = nearest_task(game, tasks)
    if task is None or game.options["components"] != "standard":
        return None
    if newer and exact_task(game) and (newer / task.name).exists():
        return _read(name, newer / task.name)
    return _read(name, folder / task.name)


@functools.cache
def shipped_checksums() -> dict[str, str]:
    """The folder of each shipped agent, by the checksum of its weights."""
    manifests = sorted(FOLDER.glob(f"*/*/{MANIFEST}"))
    return {json.loads(path.read_bytes())["sha256"]: f"network {path.parts[-3]}/{path.parts[-2]}" for path in manifests}


@functools.cache
def _read(name: str, folder: Path) -> Any:
    network = storage.read(folder)
    network.name = f"{name} for {folder.name}"
    return network


class Pretrained(AgentWithOdds):
    """Plays the network of the task that is nearest to the rules it meets."""

    folder: Path
    tasks: tuple[str, ...]
    newer: Path | None = None

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(seed)
        self._remarked: set[str | None] = {None}
        self._last: tuple[Game, Network] | None = None

    def network_for(self, game: Game) -> Network:
        network = find_shipped(self.name, self.folder, self.tasks, game, self.newer)
        if network is None:
            raise ValueError(f"pretrained fits only the standard tiles, not {game}; train an agent, or use 'search'")
        return network

    def check_rules(self, game: Game) -> None:
        self.network_for(game)

    def temperature_in(self, game: Game) -> float:
        return self.network_for(game).temperature

    def remark(self, game: Game) -> str | None:
        network = self.network_for(game)
        own = network.remark(game)
        remark = None if own is None else f"plays its nearest network, {network.record['task']}, which {own}"
        self._remarked.add(remark)
        return remark

    def decide(self, decisions: Decisions) -> Array:
        return self._network_in_play(decisions.game).decide(decisions)

    def odds(self, decisions: Decisions) -> Array:
        return self._network_in_play(decisions.game).odds(decisions)

    def action_values(self, env: Any) -> Any:
        """The network's logit for each legal action in `env`, an environment or a batch."""
        return self._network_in_play(self.rules_in(env)).action_values(env)

    def action_probabilities(self, env: Any) -> Array:
        """The policy's probability of each action in `env`, an environment or a batch."""
        return self._network_in_play(self.rules_in(env)).action_probabilities(env)

    def state_values(self, env: Any) -> Any:
        """The critic's value for the player to move in `env`, an environment or a batch."""
        return self._network_in_play(self.rules_in(env)).state_values(env)

    def _network_in_play(self, game: Game) -> Network:
        """`network_for`, with one warning if the rules are not the network's own."""
        last = self._last
        if last is None or last[0] is not game:
            last = self._last = game, self.network_for(game)
            told = set(self._remarked)
            if (remark := self.remark(game)) not in told:
                warnings.warn(f"pretrained {remark}", stacklevel=5)
        return last[1]


class PretrainedV0(Pretrained):
    name, folder, tasks = "pretrained-v0", FOLDER / "v0", FIRST_TASKS


class PretrainedV1(Pretrained):
    name, folder, tasks = "pretrained-v1", FOLDER / "v1", SECOND_TASKS


class PretrainedV2(PretrainedV1):
    name, newer = "pretrained-v2", FOLDER / "v2"
