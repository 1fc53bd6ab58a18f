"""One seat of one game as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from railgym.envs.adapters.aec import NotReset
from railgym.envs.adapters.single_agent_batch import SingleAgentBatch
from railgym.envs.adapters.spaces import Actions, KeepsActions
from railgym.envs.adapters.tiles import ShowsTiles
from railgym.envs.adapters.user_warnings import warn_of_no_render_mode
from railgym.envs.core.game import Game, Position
from railgym.envs.rendering.renderer import METADATA, Renderer
from railgym.utils.arrays import Array
from railgym.utils.validation import check_action


class SingleEnv(KeepsActions, ShowsTiles, gymnasium.Env[Array, Any]):
    """One seat of a game as a Gymnasium environment, as `envs.make_single` gives it.

    - When the learner has only one legal action, the environment plays it. The one exception is its first step of each
      game, which it always makes itself.
    - Points that the opponents give the learner before its first step are added to the reward of that step.
    - If you reset to a position, the learner gets the seat that is to move.
    - At the end of a game, the info has the keys `seat` and `scores`.
    - You get a warning when the learner first forfeits a game. If an opponent plays an illegal action, you get an
      error, unless `on_illegal="random"`.
    - Options under which a game could end before the learner has moved, such as `max_turns=1`, are refused.
    """

    metadata = METADATA

    def __init__(
        self, game: Game, opponents: Any = None, seat: int | None = None, render_mode: str | None = None
    ) -> None:
        self.game = game
        self._renderer = Renderer(game, render_mode)
        self.render_mode = render_mode
        self._games = SingleAgentBatch(game, 1, opponents, seat, seed=None)
        self.observation_space = game.observation_box()
        self.action_space = Actions(game.num_actions)
        self.action_names = game.action_names
        self.observation_slices = dict(game.layout.slices)
        self._mask: Array | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        self._games.reset(seed, {0: options["position"]} if options and "position" in options else {})
        super().reset(seed=None if seed is None else int(seed))
        return self._observe(), {"seat": self.seat}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self.action_masks().any():
            raise NotReset("the game is over; call reset() before step()")
        action = check_action(action, self.game.num_actions)
        rewards, terminated, truncated = self._games.step([action])
        info = self._games.final_infos(np.array([0]), [action])[0] if terminated[0] or truncated[0] else {}
        return self._observe(), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def _observe(self) -> Array:
        observations, masks = self._games.observe()
        self._mask = masks[0]
        if self.render_mode == "human":
            self.render()
        return observations[0]

    def action_masks(self) -> Array:
        """True for each legal action; what MaskablePPO asks for."""
        if self._mask is None:
            raise NotReset("call reset() first")
        return self._mask.copy()

    @property
    def seat(self) -> int:
        """The learner's seat in this game."""
        return int(self._games.seats[0])

    @property
    def opponents(self) -> Any:
        """The opponents as they were given. Assigning to this calls `set_opponents`."""
        return self._games.opponents(0)

    @opponents.setter
    def opponents(self, opponents: Any) -> None:
        self.set_opponents(opponents)

    def set_opponents(self, opponents: Any) -> None:
        """Play against other opponents from the next step on, also in a game that is under way.

        In SB3, call `vec.env_method("set_opponents", ...)`, which works through all wrappers. `set_attr` reaches only
        the outermost wrapper, so it does nothing through a `Monitor` or through the wrappers of `gymnasium.make`.

        Args:
            opponents: An agent, its name, an SB3 model, a list of those, or None for random play. The rules stay.
        """
        self._games.set_opponents(opponents)

    def current_state(self) -> Array:
        self.action_masks()
        return self._games.batch.states.copy()

    def live_state(self) -> Array:
        if not np.any(self.action_masks()):
            raise ValueError("the game is over, so nobody is to move")
        return self.current_state()

    def position(self) -> Position:
        """The position as a JSON-ready dict."""
        return self.game.position(self.current_state()[0])

    def scores(self) -> list[int]:
        """Each seat's points."""
        return self.game.scores(self.current_state())[0].tolist()

    def render(self) -> Any:
        if self.render_mode is None:
            warn_of_no_render_mode()
            return None
        return self._renderer.render(self.current_state()[0])

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the environment as its picture."""
        return self._renderer.png(self.current_state()[0]) if self._mask is not None else None

    def close(self) -> None:
        self._renderer.close()
