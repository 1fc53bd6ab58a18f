"""A template for the Switcher competition. Rename it after yourself, improve `choose`, and hand in this one file."""

import random


class Agent:
    def __init__(self, seed):
        self.random = random.Random(seed)  # draw any random numbers from here, so that games can be repeated

    def choose(self, env):
        """Return one of `env.legal_actions()`. The environment is a scratch copy: step it or reset it as you like."""
        me = env.position()["player"]
        tiles = env.tiles

        def my_points(position):
            return sum(tiles[tile]["passengers"] for tile in position["stations"][me])

        def expected_points(action):
            return sum(probability * my_points(after) for probability, after in env.outcomes(action))

        actions = env.legal_actions()
        self.random.shuffle(actions)
        return max(actions, key=expected_points)


def make_agent(seed):
    return Agent(seed)
