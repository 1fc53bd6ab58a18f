"""Reinforcement-learning environments for two railway board games.

Importing this package gives their ids to Gymnasium and PettingZoo. The games are imported when one is made.
"""

import gymnasium

from railgym.utils.ids import register_ids

__version__ = "0.2.0"  # CITATION.cff repeats it
__all__ = ["__version__"]


register_ids("choo_choo", "ChooChoo")
register_ids("wagon_dice", "WagonDice")
if "railgym/DiceTurn-v0" not in gymnasium.registry:
    gymnasium.register("railgym/DiceTurn-v0", "railgym.envs:make_dice_turn")
