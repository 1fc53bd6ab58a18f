"""Tries the entrants before a tournament. A submission that cannot play is left out, so that nobody gains from it."""

import contextlib
from typing import NamedTuple

import numpy as np

from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import Feedback
from railgym.arena.execution.global_seeds import seeded_globals
from railgym.arena.execution.local_agent import RunningAgent
from railgym.arena.execution.match import start_agent
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import RandomPlayer
from railgym.envs.core.game import Game
from railgym.envs.core.state import LIVE, NONE

TRIAL_GAMES = 16


class Admission(NamedTuple):
    can_play: bool
    remark: str | None  # if the rules are not the agent's own
    feedback: Feedback  # why it cannot play; else what it printed while it was loaded


def admit(entrant: Entrant, game: Game, move_seconds: float | None) -> Admission:
    """An entrant that cannot play is refused, unless it is a submission."""
    if entrant.defect is not None:
        return Admission(False, None, {"fault": entrant.defect})
    try:
        remark = entrant.check_rules(game)
    except ValueError as error:
        if not entrant.submitted:
            raise
        return Admission(False, None, {"fault": str(error)})
    if entrant.factory is None:
        return Admission(True, remark, {})
    with seeded_globals(0), contextlib.closing(start_agent(entrant, game, 0, move_seconds)) as agent:
        if agent.fault and not entrant.submitted:
            raise ValueError(f"{entrant.name} cannot play: {agent.fault}")
        can_play = not agent.fault and (not entrant.submitted or _makes_a_move(agent, game))
    return Admission(can_play, remark, agent.add_loading_prints({} if can_play else agent.feedback))


def _makes_a_move(agent: RunningAgent, game: Game) -> bool:
    """Whether it finds a legal action at its first real choice in any of a few games, in changing seats."""
    batch = Batch(game, 1, seed=0, autoreset=False)
    for number in range(TRIAL_GAMES):
        agent.game_number = number
        while batch.states["status"][0] == LIVE:
            decisions = batch.decisions(np.arange(1))
            is_to_move = decisions.states["player"][0] == number % game.num_players
            actions = (agent if is_to_move else RandomPlayer()).decide(decisions)
            if actions[0] == NONE:
                break
            if is_to_move and game.has_choice(decisions.states):
                return True
            batch.step(actions)
        batch.reset()
    return agent.fault is None
