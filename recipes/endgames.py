"""Ties, and so exploitation, arise late in a game. The recipes therefore play each endgame several times."""

import numpy as np

TILES = 9


class Endgames:
    """After the end of a game, this share of the slots goes back to its last tiles, and not to a new game."""

    def __init__(self, game, states, share, seed):
        self.game, self.share, self.generator = game, share, np.random.default_rng(seed)
        self.saved, self.tiles = states.copy(), game.tiles_left(states)

    def revisit(self, states):
        """Call it after every step, with the games' own array of states."""
        tiles = self.game.tiles_left(states)
        goes_back = (tiles > self.tiles) & (self.generator.random(len(states)) < self.share)
        states[goes_back] = self.saved[goes_back]
        self.tiles = self.game.tiles_left(states)
        self.saved[self.tiles >= TILES] = states[self.tiles >= TILES]
