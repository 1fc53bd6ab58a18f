"""Reinforcement-learning environments for two railway board games.

Importing this package gives their ids to Gymnasium and PettingZoo. The games are imported when one is made.
"""

import warnings

import gymnasium
import pettingzoo

from railgym.utils.version import __version__

__all__ = ["__version__"]


def register_ids(name: str, class_name: str) -> None:
    """Give a game its ids, unless it has them."""
    kwargs = {"game": name}
    if f"railgym/{class_name}-v0" in gymnasium.registry:
        return
    gymnasium.register(f"railgym/{class_name}-v0", "railgym.envs:make_single", kwargs=kwargs)
    if hasattr(pettingzoo, "register"):  # older releases have no registry
        pettingzoo.register("aec", f"railgym/{name}-v0", "railgym.envs:make", kwargs=kwargs)
        pettingzoo.register("parallel", f"railgym/{name}-v0", "railgym.envs:make_parallel", kwargs=kwargs)


register_ids("choo_choo", "ChooChoo")
register_ids("wagon_dice", "WagonDice")
if "railgym/DiceTurn-v0" not in gymnasium.registry:
    gymnasium.register("railgym/DiceTurn-v0", "railgym.envs:make_dice_turn")
warnings.filterwarnings("ignore", ".*Overriding environment railgym/DiceTurn-v0")  # railgym.envs registers it too
