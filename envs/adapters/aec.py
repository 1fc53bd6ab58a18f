"""One game as a PettingZoo environment: AEC, or Parallel."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from railgym.envs.adapters.common import Actions, NotReset, OneGame, warn_of_forfeit
from railgym.envs.core.engine import REFUSED
from railgym.envs.core.game import FORFEITED, LIVE, TRUNCATED, Array, Game, Position
from railgym.envs.core.positions import list_outcomes
from railgym.envs.core.rng import new_rngs
from railgym.envs.rendering.renderer import METADATA
from railgym.utils import check_action, check_mapping, check_seed, unknown_name

_FIRST_SLOT = np.zeros(1, np.int64)


class _AllSeats(OneGame):
    """What the two PettingZoo views share."""

    def __init__(self, game: Game, render_mode: str | None, num_actions: int) -> None:
        super().__init__(game, render_mode)
        self.metadata = {**METADATA, "name": f"{game.name}_v0", "is_parallelizable": False}
        self.possible_agents = [f"player_{seat}" for seat in range(game.num_players)]
        self.state_space = game.observation_box()
        self.action_spaces: dict[str, Any] = {agent: Actions(num_actions) for agent in self.possible_agents}
        self.observation_spaces = {agent: _masked_observations(game, num_actions) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> gymnasium.spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.spaces.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> Array:
        """The whole position, which is player_0's observation: nothing is hidden in these games."""
        return self.game.observe(self.current_state(), np.array([0]))[0][0]


def _masked_observations(game: Game, num_actions: int) -> gymnasium.spaces.Dict:
    mask = gymnasium.spaces.Box(0, 1, (num_actions,), np.int8)
    return gymnasium.spaces.Dict({"observation": game.observation_box(), "action_mask": mask})


class RailEnv(_AllSeats, AECEnv):
    """One game as a PettingZoo AEC environment, as `envs.make` gives it.

    It checks the order of calls itself, since PettingZoo's wrappers would cost more than a step. `copy.deepcopy` and
    `pickle` keep a game in progress, and the copy will roll the same dice. But if an environment was never seeded or
    used, its copies play different games. That holds in every view.

    Attributes:
        action_names: The name of each action.
        observation_slices: By name, where each part of an observation lies.
    """

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        super().__init__(game, render_mode, game.num_actions)
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self._state = game.initial_state.copy()
        self._rngs = new_rngs(0, _FIRST_SLOT)  # the first reset seeds it, so copies made before that differ
        self._paid = np.zeros(game.num_players)
        self._rewards_are_zero = True
        self._started = False
        self._live = False
        self._steps = 0

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a game.

        Args:
            seed: A whole number from 0 to 2**128. Without one, it goes on to the next game of the last seed.
            options: With the key `position`, the game starts from that position, even if it could never arise in play.
                One that is malformed, contradicts itself or is over raises a ValueError, and nothing changes. Other
                keys are ignored.
        """
        game = self.game
        given = game.state_at(options["position"]) if options and "position" in options else None
        if seed is not None or not self._started:
            self._rngs = new_rngs(check_seed(seed), _FIRST_SLOT)
        if given is None:
            game.engine.reset_games(game.params, game.initial_state, self._state, self._rngs, _FIRST_SLOT)
            self._begin(0)
        else:
            self._set_state(given)
        if self.render_mode == "human":
            self.render()

    def set_scratch_state(self, state: Array, seed: int) -> None:
        """Serve as a scratch environment: take on a live state, with dice and samples that follow `seed`."""
        self._rngs["seed"], self._rngs["game"] = seed, 0
        self._set_state(state)
        self.action_spaces[self.agent_selection].seed_later(seed)

    def _set_state(self, state: Array) -> None:
        finals = self._state  # a live state is never written there
        self.game.engine.set_games(state, _FIRST_SLOT, self._state, finals, self._rngs)
        self._begin(int(state["player"][0]))

    def _begin(self, player: int) -> None:
        agents = self.agents = self.possible_agents.copy()
        self.rewards = dict.fromkeys(agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(agents, 0.0)
        self.terminations = dict.fromkeys(agents, False)
        self.truncations = dict.fromkeys(agents, False)
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in agents}
        self.agent_selection = agents[player]
        self._skip_agent_selection = None
        self._started = self._live = self._rewards_are_zero = True
        self._steps += 1

    def step(self, action: Any) -> None:
        """Play an action for the player to move.

        Args:
            action: A Python or NumPy integer inside the action space, or None for a player whose game has ended.
                Anything else raises an error and changes nothing.
        """
        if not self._live:
            self._step_finished(action)
            return
        game = self.game
        if type(action) is not int or not 0 <= action < game.num_actions:
            action = check_action(action, game.num_actions)
        status, player, paid = game.engine.step_one(game.params, self._state, self._rngs, action, self._paid)
        if status == REFUSED:
            raise ValueError(game.explain_illegal(self._state, action))
        self._steps += 1
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.agent_selection = self.possible_agents[player]
        if paid or not self._rewards_are_zero:
            self.rewards = dict(zip(self.agents, self._paid.tolist()))
            self._rewards_are_zero = not paid
            self._accumulate_rewards()
        if status != LIVE:
            self._end(status, action)
        if self.render_mode == "human":
            self.render()

    def _end(self, status: int, action: int) -> None:
        self._live = False
        self.terminations = dict.fromkeys(self.agents, status != TRUNCATED)
        self.truncations = dict.fromkeys(self.agents, status == TRUNCATED)
        if status == FORFEITED:
            self.infos[self.agent_selection] = {"illegal_action": action}
            warn_of_forfeit(self.game.explain_illegal(self._state, action))

    def _step_finished(self, action: Any) -> None:
        self._need_players("step")
        self.rewards = dict(self.rewards)  # the caller may have kept the final rewards
        self._was_dead_step(action)
        self._steps += 1

    def observe(self, agent: str) -> dict[str, Array]:
        if not self._started:
            self._need_reset("observe")
        game = self.game
        seat = self._seats.get(agent)
        if seat is None:
            raise unknown_name("agent", agent, self.possible_agents)
        observation = np.empty(game.layout.size, np.float32)
        mask = np.empty(game.num_actions, np.int8)
        game.engine.observe_one(game.params, self._state, seat, observation, mask)
        return {"observation": observation, "action_mask": mask}

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._live:
            self._need_players("last")
        return AECEnv.last(self, observe)

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        self._need_reset("agent_iter")
        return self._agents_in_turn(max_iter)

    def _agents_in_turn(self, max_iter: int) -> Iterator[str]:
        steps = None
        while self.agents and max_iter > 0:
            if steps == self._steps:
                raise RuntimeError("call step() or reset() in every pass of a loop over agent_iter()")
            steps, max_iter = self._steps, max_iter - 1
            yield self.agent_selection

    def legal_actions(self) -> list[int]:
        """The legal actions of the player to move. There are none once the game has ended."""
        self._need_reset("legal_actions")
        return self.game.legal_actions(self._state) if self._live else []

    def outcomes(self, action: Any) -> list[tuple[float, Position]]:
        """All that an action can lead to, as pairs of a probability and a position. Equal positions are merged.

        Args:
            action: A legal action.
        """
        state = self.live_state()
        action = check_action(action, self.game.num_actions)
        if action not in self.legal_actions():
            raise ValueError(self.game.explain_illegal(state, action))
        return list_outcomes(self.game, state, action)

    def current_state(self) -> Array:
        """A copy of the state, as a one-element array."""
        self._need_reset("asking for the position")
        return self._state.copy()

    def _need_reset(self, call: str) -> None:
        if not self._started:
            raise NotReset(f"call reset() before {call}")

    def _need_players(self, call: str) -> None:
        if not self._started or not self.agents:
            raise NotReset(f"no player is in a game; call reset() before {call}()")


class RailParallelEnv(_AllSeats, ParallelEnv):
    """One game as a PettingZoo Parallel environment, as `envs.make_parallel` gives it.

    There is one more action, the last: "wait". It is the only one that a waiting player's mask allows, and is played
    for them whatever they pass. For the mover it is an illegal action.
    """

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        super().__init__(game, render_mode, game.num_actions + 1)
        self._aec = RailEnv(game, render_mode)
        self._renderer = self._aec._renderer
        self.agents: list[str] = []
        self.action_names = (*game.action_names, "wait")
        self._wait = game.num_actions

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

    def current_state(self) -> Array:
        return self._aec.current_state()
