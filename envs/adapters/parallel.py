"""One game as a PettingZoo Parallel environment, for code in which all agents act at every step."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from railgym.envs.adapters.aec import NotReset, RailEnv
from railgym.envs.adapters.spaces import Actions, KeepsActions, masked_observations
from railgym.envs.adapters.tiles import ShowsTiles
from railgym.envs.core.game import Game, Position
from railgym.utils.arrays import Array
from railgym.utils.validation import check_action, check_mapping


class RailParallelEnv(KeepsActions, ShowsTiles, ParallelEnv):
    """One game as a PettingZoo Parallel environment, as `envs.make_parallel` gives it.

    There is one more action, the last: "wait". It is the only one that a waiting player's mask allows, and is played
    for them whatever they pass. For the mover it is an illegal action.
    """

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        self.game, self._aec = game, RailEnv(game, render_mode)
        self.metadata, self.render_mode, self.state_space = self._aec.metadata, render_mode, self._aec.state_space
        self.possible_agents: list[str] = self._aec.possible_agents.copy()
        self.agents: list[str] = []
        self.action_names = (*game.action_names, "wait")
        self.observation_slices = self._aec.observation_slices
        self._wait = game.num_actions
        self.action_spaces = {agent: Actions(self._wait + 1) for agent in self.possible_agents}
        self.observation_spaces = {agent: masked_observations(game, self._wait + 1) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> gymnasium.spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self._aec.reset(seed, options)
        self.agents = self.possible_agents.copy()
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        game = self._aec
        if not self.agents:
            raise NotReset("no game is in progress; call reset() before step()")
        mover = game.agent_selection
        given = check_mapping("actions", actions, [mover], self.agents)
        asked = action = {agent: check_action(action, self._wait + 1) for agent, action in given.items()}[mover]
        if action == self._wait:
            if self.game.options["on_illegal"] == "raise":
                raise ValueError(f"{mover} is to move and cannot wait; the legal actions are {game.legal_actions()}")
            action = int(game.observe(mover)["action_mask"].argmin())
        game.step(action)
        if game.terminations[mover] or game.truncations[mover]:
            self.agents = []
        infos = {agent: dict.fromkeys(info, asked) for agent, info in game.infos.items()}
        return self._observe(), dict(game.rewards), dict(game.terminations), dict(game.truncations), infos

    def _observe(self) -> dict[str, dict[str, Array]]:
        observations = {agent: self._aec.observe(agent) for agent in self.possible_agents}
        for seen in observations.values():
            seen["action_mask"] = np.append(seen["action_mask"], np.int8(not seen["action_mask"].any()))
        return observations

    def state(self) -> Array:
        return self._aec.state()

    def live_state(self) -> Array:
        return self._aec.live_state()

    def position(self) -> Position:
        """The position as a JSON-ready dict."""
        return self._aec.position()

    def scores(self) -> list[int]:
        """Each seat's points."""
        return self._aec.scores()

    def render(self) -> Any:
        return self._aec.render()

    def close(self) -> None:
        self._aec.close()
