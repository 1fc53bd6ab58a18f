"""Importing this module registers each game with OpenSpiel, as "railgym_<name>", with explicit chance nodes.

The parameters are the rule options that bear on play, with 0 for an `idle_limit` of None. The reward is "win".
"""

import json
from typing import Any

import numpy as np
import pyspiel

from railgym.envs.core.game import FINISHED, GAMES, LIVE, NONE, Array, Game

_STEPS_A_TURN = 4
_MOST_OUTCOMES = 6**4
_CLASSES: dict[str, type["SpielGame"]] = {}


class SpielGame(pyspiel.Game):
    kind: type[Game]
    spiel_type: Any

    def __init__(self, parameters: dict[str, Any] | None = None, rules: Game | None = None) -> None:
        parameters = parameters or {}
        may_be_none = [option.name for option in self.kind.known_options if option.may_be_none]
        options = {name: None if name in may_be_none and value == 0 else value for name, value in parameters.items()}
        self.rules = rules = rules or self.kind(options)
        info = pyspiel.GameInfo(
            num_distinct_actions=rules.num_actions,
            max_chance_outcomes=_MOST_OUTCOMES,
            num_players=rules.num_players,
            min_utility=-1 / (rules.num_players - 1),
            max_utility=1.0,
            utility_sum=0.0,
            max_game_length=min(_STEPS_A_TURN * (rules.options["max_turns"] + 2), 2**29),
        )
        super().__init__(self.spiel_type, info, parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.get_parameters(), self.rules)

    def new_initial_state(self) -> "SpielState":
        return SpielState(self, self.rules.initial_state)

    def make_py_observer(self, kind: Any = None, parameters: Any = None) -> "_Observer":
        return _Observer(self.rules, recalls=bool(getattr(kind, "perfect_recall", False)))


class SpielState(pyspiel.State):
    def __init__(self, game: SpielGame, state: Array) -> None:
        super().__init__(game)
        self.rules, self.state = game.rules, state.copy()
        self._outcomes = self.rules.engine.apply(self.rules.params, self.state, NONE, NONE)
        self._start = None if state is game.rules.initial_state else state.copy()  # where the history begins

    def __reduce__(self) -> tuple[Any, ...]:
        """OpenSpiel's own way names the game by its parameters, which cannot hold a list of tiles."""
        return _replay, (self.get_game(), self._start, self.history())

    def recall(self) -> str:
        """All that has happened: the history, after the position where it began if that was no new game."""
        if self._start is None:
            return self.history_str()
        return f"{json.dumps(self.rules.position(self._start[0]))} {self.history_str()}".rstrip()

    def current_player(self) -> int:
        if self._outcomes:
            return pyspiel.PlayerId.CHANCE
        return pyspiel.PlayerId.TERMINAL if self.is_terminal() else int(self.state["player"][0])

    def is_terminal(self) -> bool:
        return bool(self.state["status"][0] != LIVE)

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return [(outcome, 1 / self._outcomes) for outcome in range(self._outcomes)]

    def _legal_actions(self, player: int) -> list[int]:
        return self.rules.legal_actions(self.state)

    def _apply_action(self, action: int) -> None:
        if action not in (range(self._outcomes) if self._outcomes else self.rules.legal_actions(self.state)):
            raise ValueError(f"{action} is neither a legal action nor a possible outcome here")
        move = (NONE, action) if self._outcomes else (action, NONE)
        self._outcomes = self.rules.engine.apply(self.rules.params, self.state, *move)

    def _action_to_string(self, player: int, action: int) -> str:
        return f"outcome {action}" if player == pyspiel.PlayerId.CHANCE else self.rules.action_names[action]

    def returns(self) -> list[float]:
        if self.state["status"][0] != FINISHED:
            return [0.0] * self.rules.num_players
        return self.rules.win_rewards(self.state)[0].tolist()

    def __str__(self) -> str:
        position = json.dumps(self.rules.position(self.state[0]))
        return f"{position}, awaiting 1 of {self._outcomes}" if self._outcomes else position


def _replay(game: SpielGame, start: Array | None, history: list[int]) -> SpielState:
    state = game.new_initial_state() if start is None else SpielState(game, start)
    for action in history:
        state.apply_action(action)
    return state


class _Observer:
    def __init__(self, rules: Game, recalls: bool) -> None:
        self.recalls = recalls
        self.tensor = np.zeros(rules.layout.size, np.float32)
        self.dict = {"observation": self.tensor}

    def set_from(self, state: SpielState, player: int) -> None:
        self.tensor[:] = state.rules.observe(state.state, np.array([player]))[0][0]

    def string_from(self, state: SpielState, player: int) -> str:
        return state.recall() if self.recalls else str(state)


def spiel_state(env: Any) -> SpielState:
    """The position of a railgym environment as an OpenSpiel state, whose `get_game()` has the same rules.

    Games and states can be pickled and deep-copied. The information state string lists the moves so far, after the
    position that the state started from. OpenSpiel's parameters are the rule options, with 0 for an `idle_limit` of
    None.

    Args:
        env: An environment with a game in progress.
    """
    rules = env.unwrapped.game
    return SpielState(_CLASSES[rules.name](_parameters(rules.options), rules), env.unwrapped.live_state())


def _parameters(options: dict[str, Any]) -> dict[str, Any]:
    """A list of tiles cannot be a parameter, so it shows as "own"."""
    kept = {name: value for name, value in options.items() if name not in ("reward", "on_illegal")}
    kept |= {name: 0 for name, value in kept.items() if value is None}
    return kept | {name: "own" for name, value in kept.items() if isinstance(value, list)}


def _register(kind: type[Game]) -> None:
    spiel_type = pyspiel.GameType(
        short_name=f"railgym_{kind.name}",
        long_name=f"railgym {kind.title}",
        dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
        chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
        information=pyspiel.GameType.Information.PERFECT_INFORMATION,
        utility=pyspiel.GameType.Utility.ZERO_SUM,
        reward_model=pyspiel.GameType.RewardModel.TERMINAL,
        max_num_players=kind.max_players,
        min_num_players=2,
        provides_information_state_string=True,
        provides_information_state_tensor=False,
        provides_observation_string=True,
        provides_observation_tensor=True,
        parameter_specification=_parameters({option.name: option.default for option in kind.known_options}),
    )
    registered = type(kind.__name__, (SpielGame,), {"kind": kind, "spiel_type": spiel_type, "__module__": __name__})
    globals()[kind.__name__] = registered  # where pickle looks for it
    pyspiel.register_game(spiel_type, registered)
    _CLASSES[kind.name] = registered


for _kind in GAMES.values():
    _register(_kind)
