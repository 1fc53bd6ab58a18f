"""The legal actions, for code that has nothing but observations, as SB3's DQN has."""

from railgym.envs.core.game import Game
from railgym.envs.core.state import LIVE
from railgym.envs.wagon_dice import rules
from railgym.utils.arrays import Array


def masks_from_observations(game: Game, observations: Array) -> Array:
    """The movers' action masks. The engine works them out from the parts of a position that they depend on."""
    seen = {name: observations[:, where] for name, where in game.layout.slices.items()}
    states = game.initial_state.repeat(len(observations))
    is_left = seen["pool"] > 0
    states["won"][:, : len(game.tiles)] = is_left.argsort(axis=1, kind="stable")  # the tiles that are gone come first
    states["num_won"], states["owner"] = (~is_left).sum(axis=1), 0
    states["dice"] = seen["dice"].reshape(-1, rules.DICE, rules.FACES).argmax(axis=2)
    states["rolls"] = seen["rolls"].argmax(axis=1)
    for state in states.reshape(-1, 1):
        game.engine.complete_state(game.params, state)
    states["status"] = LIVE  # with all those tiles in one train, the game may have seemed decided
    return game.observe(states)[1]
