"""One turn of Wagon Dice with a full pool, as a small tabular problem in the style of FrozenLake."""

import functools
from collections import Counter
from itertools import combinations_with_replacement, permutations
from typing import Any

import gymnasium
import numpy as np

from railgym.envs.adapters.common import Actions, KeepsActions, NotReset
from railgym.envs.core.positions import list_outcomes
from railgym.envs.rendering.renderer import METADATA, Renderer
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.game import WagonDice, face_name
from railgym.envs.wagon_dice.rules import COLOURS, FACES, FIRST_TAKE, GIVE_UP, JOKER, MAX_ROLLS
from railgym.utils import check_action

Dice = tuple[int, ...]
Transitions = dict[int, dict[int, list[tuple[float, int, float, bool]]]]


@functools.cache
def _pattern(dice: Dice) -> Dice:
    """With a full pool the colours are alike, so one throw stands for all that differ only by their names."""
    renamed = ([(*names, JOKER)[face] for face in dice] for names in permutations(range(COLOURS)))
    return min((*sorted(faces[:3]), faces[3]) for faces in renamed)


def _state_of(game: WagonDice, rolls: int, dice: Dice) -> np.ndarray[Any, Any]:
    return game.state_at({"player": 0, "turn": 0, "rolls": rolls, "dice": dice, "trains": [[], []]})


@functools.cache
def _build_model() -> tuple[list[tuple[int, Dice]], Transitions]:
    game = WagonDice({})
    throws = [(*alike, last) for alike in combinations_with_replacement(range(FACES), 3) for last in range(COLOURS)]
    patterns = sorted(set(map(_pattern, throws)))
    states: list[tuple[int, Dice]] = [(0, ()), *((rolls, dice) for rolls in range(1, MAX_ROLLS) for dice in patterns)]
    end = len(states)

    @functools.cache
    def wagons(dice: Dice) -> float:
        takes = [action - FIRST_TAKE for action in game.legal_actions(_state_of(game, 1, dice))]
        return float(max((game.tiles[tile]["length"] for tile in takes if tile >= 0), default=0))

    @functools.cache
    def throw(dice: Dice, kept: int) -> list[tuple[float, Dice]]:
        return [(p, tuple(after["dice"])) for p, after in list_outcomes(game, _state_of(game, 1, dice), kept)]

    def transitions(rolls: int, dice: Dice, action: int) -> list[tuple[float, int, float, bool]]:
        if rolls and action == GIVE_UP:
            return [(1.0, end, wagons(dice), True)]
        odds: Any = Counter()
        for probability, after in throw(dice, action) if rolls and action else throw(patterns[0], rules.ROLL_ALL):
            if after and rolls + 1 < MAX_ROLLS:
                odds[states.index((rolls + 1, _pattern(after))), 0.0] += probability
            else:
                odds[end, wagons(_pattern(after)) if after else 0.0] += probability
        return [(probability, state, reward, state == end) for (state, reward), probability in sorted(odds.items())]

    model = {n: {action: transitions(*state, action) for action in range(FIRST_TAKE)} for n, state in enumerate(states)}
    return states, model | {end: {action: [(1.0, end, 0.0, True)] for action in range(FIRST_TAKE)}}


class DiceTurn(KeepsActions, gymnasium.Env[Any, Any]):
    """One turn of Wagon Dice with a full pool, as `envs.make_dice_turn` gives it.

    Its Gymnasium id is `railgym/DiceTurn-v0`. State 0 opens the turn, and any action there rolls all four dice. Then
    actions 0 to 14 keep dice as in the game, and 15 takes the longest tile that the dice allow; so does the third roll.
    The reward is that tile's wagons.

    Attributes:
        P: As in FrozenLake, `P[state][action]` lists (probability, next state, reward, terminated).
        state_names: The name of each state.
        action_names: The name of each action.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None) -> None:
        states, model = _build_model()
        game, self.render_mode = WagonDice({}), render_mode
        self._renderer = Renderer(game, render_mode)
        self._tables = [_state_of(game, *state)[0] for state in [*states, states[0]]]  # the end is drawn as the start
        self.P = {state: {action: list(row) for action, row in rows.items()} for state, rows in model.items()}
        self.observation_space = gymnasium.spaces.Discrete(len(model))
        self.action_space = Actions(FIRST_TAKE)
        self.action_names = (*game.action_names[:GIVE_UP], "take the longest tile")
        faces = [f"roll {rolls}: {' '.join(map(face_name, range(4), dice))}" for rolls, dice in states[1:]]
        self.state_names = ("start", *faces, "end")
        self._state: int | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._np_random = self.np_random  # it is made on first use, and a copy from now on must share it
        self._state = 0
        if self.render_mode == "human":
            self.render()
        return 0, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise NotReset("call reset() before step()")
        row, left = self.P[self._state][check_action(action, FIRST_TAKE)], self.np_random.random()
        for outcome in row:
            left -= outcome[0]
            if left < 0:
                break
        _, self._state, reward, terminated = outcome
        if self.render_mode == "human":
            self.render()
        return self._state, reward, terminated, False, {}

    def render(self) -> Any:
        state = self._state or 0
        return self.state_names[state] if self.render_mode == "ansi" else self._renderer.render(self._tables[state])

    def close(self) -> None:
        self._renderer.close()
