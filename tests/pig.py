"""Pig, a whole game in one file. docs/architecture.md walks through it.

On your turn you roll a die as often as you dare, and add up the rolls. If you hold, the sum goes to your score. If you
roll a 1, it is lost. The first to reach the goal wins.
"""

import numpy as np

from railgym.agents.base import GAME_AGENTS, GameAgents
from railgym.envs.core.game import Game, Option, Rules, common_options
from railgym.envs.core.jit import rule
from railgym.envs.core.state import PARAMS_FIELDS, STATE_FIELDS, Field, award, end_turn, observe_scores, offsets_dtype
from railgym.envs.registry import GAMES
from railgym.utils.arrays import record
from railgym.utils.validation import check_int, check_ints

ROLL, HOLD = 0, 1
FACES = 6
MAX_GOAL = 100

PARAMS = record(**PARAMS_FIELDS, goal=np.int32, at=offsets_dtype(["turn_total"]))
STATE = record(**STATE_FIELDS, turn_total=np.int16, rolling=np.int8)


@rule
def legal_actions(params, state):
    if state.turn_total == 0:
        return 1 << ROLL, 0
    return 1 << ROLL | 1 << HOLD, 0


@rule
def count_points_left(params, state):
    """The most that anyone can still score. The engine ends the game when this is 0."""
    state.points_left = 0
    for seat in range(params.num_players):
        if state.scores[seat] == params.goal:
            state.points_left = 0
            return
        state.points_left = max(state.points_left, params.goal - state.scores[seat])


@rule
def bank(params, state):
    """End the turn, and score its total, though never past the goal."""
    award(state, state.player, min(state.turn_total, params.goal - state.scores[state.player]))
    state.turn_total = 0
    count_points_left(params, state)
    end_turn(params, state)


@rule
def apply_action(params, state, action):
    if action == ROLL:
        state.rolling = 1
    else:
        bank(params, state)


@rule
def num_chance_outcomes(params, state):
    return FACES if state.rolling else 0


@rule
def apply_chance(params, state, outcome):
    face = outcome + 1
    state.rolling = 0
    state.turn_total = 0 if face == 1 else state.turn_total + face
    if face == 1 or state.scores[state.player] + state.turn_total >= params.goal:
        bank(params, state)


@rule
def observe(params, state, seat, out):
    out[params.at.turn_total] = state.turn_total / params.goal
    observe_scores(params, state, seat, out)


class Pig(Game):
    name = "pig"
    title = "Pig"
    max_players = 4
    known_options = (*common_options(max_players), Option("goal", 50, "the score that wins", within=(10, MAX_GOAL)))
    position_keys = ("turn_total", "scores")
    compiled_rules = Rules(
        PARAMS, STATE, legal_actions, apply_action, num_chance_outcomes, apply_chance, observe, count_points_left
    )

    def set_up(self, params, initial_state):
        params["total_points"] = self.options["goal"]

    def observed_fields(self):
        return [Field("turn_total", 1, "the points at stake in this turn ÷ the goal")]

    def most_points(self):
        return MAX_GOAL

    def name_actions(self):
        return ["roll", "hold"]

    def write_position(self, state):
        return {"turn_total": int(state["turn_total"]), "scores": self.scores(state).tolist()}

    def read_position(self, position, state):
        goal, players = self.options["goal"], self.num_players
        state["turn_total"] = check_int("turn_total", position["turn_total"], 0, goal - 1)
        state["scores"][:players] = check_ints("scores", position["scores"], players, 0, goal)


def hold_at_20(game, states):
    """The value of each action, by a well-known rule of thumb."""
    values = np.stack([np.full(len(states), 19.5), states["turn_total"]], axis=1)
    return np.where(game.observe(states)[1], values, -np.inf)


GAMES[Pig.name] = Pig
GAME_AGENTS[Pig] = GameAgents(hold_at_20, search=lambda decisions, nodes: hold_at_20(decisions.game, decisions.states))
