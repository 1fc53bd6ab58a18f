"""Tries the entrants before a tournament. A submission that cannot play is left out, so that nobody gains from it."""

import contextlib
from typing import NamedTuple

import numpy as np

from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import Feedback
from railgym.arena.execution.global_seeds import seeded_globals
from railgym.arena.execution.local_agent import RunningAgent
from railgym.arena.execution.match import start_agent
from railgym.arena.execution.subprocess_agent import SubprocessAgent
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import RandomPlayer
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE

TRIAL_POSITIONS = 16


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
        printed = agent.printed_while_loading.text() if isinstance(agent, SubprocessAgent) else ""
        can_play = not agent.fault and (not entrant.submitted or _makes_a_move(agent, game))
    feedback: Feedback = {} if can_play else agent.feedback.copy()
    if printed:
        feedback["printed"] = printed + feedback.get("printed", "")
    return Admission(can_play, remark, feedback)


def _makes_a_move(agent: RunningAgent, game: Game) -> bool:
    """Whether it finds a legal action in any of a few positions, from the first steps of random games."""
    batch = Batch(game, TRIAL_POSITIONS, seed=0, autoreset=False)
    for row in range(TRIAL_POSITIONS):
        decisions = batch.decisions(np.arange(TRIAL_POSITIONS))
        trial = decisions.subset([row])
        if game.has_choice(trial.states) and agent.decide(trial)[0] != NONE:
            return True
        batch.step(RandomPlayer().decide(decisions).clip(0))
    return agent.fault is None
