"""OpenSpiel's MCTS bot as an arena entrant: railgym-evaluate choo_choo examples/openspiel_mcts.py:Bot greedy"""

import numpy as np
from open_spiel.python.algorithms import mcts

from railgym.envs.openspiel import spiel_state


class Bot:
    def __init__(self, seed, simulations=100):
        self.generator, self.simulations = np.random.RandomState(seed), simulations

    def choose(self, env):
        state = spiel_state(env)
        if len(state.legal_actions()) == 1:
            return state.legal_actions()[0]
        rollouts = mcts.RandomRolloutEvaluator(1, self.generator)
        return mcts.MCTSBot(state.get_game(), 2, self.simulations, rollouts, random_state=self.generator).step(state)
