"""Reinforcement-learning environments for two railway board games.

Importing this package gives their ids to Gymnasium and PettingZoo. The games are imported when one is made.
"""

import gymnasium
import pettingzoo

__version__ = "0.3.0"  # CITATION.cff repeats it
__all__ = ["__version__"]

if "railgym/DiceTurn-v0" not in gymnasium.registry:  # a clone's folder may be imported under its own name too
    gymnasium.register("railgym/DiceTurn-v0", "railgym.envs:make_dice_turn")
    for _game, _name in {"choo_choo": "ChooChoo", "wagon_dice": "WagonDice"}.items():
        gymnasium.register(f"railgym/{_name}-v0", "railgym.envs:make_single", kwargs={"game": _game})
        pettingzoo.register("aec", f"railgym/{_game}-v0", "railgym.envs:make", kwargs={"game": _game})
        pettingzoo.register("parallel", f"railgym/{_game}-v0", "railgym.envs:make_parallel", kwargs={"game": _game})
