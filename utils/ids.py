"""A game's ids in Gymnasium and PettingZoo, which are given without importing the game."""

import gymnasium
import pettingzoo


def register_ids(name: str, class_name: str) -> None:
    """Give a game its ids, unless it has them."""
    kwargs = {"game": name}
    if f"railgym/{class_name}-v0" in gymnasium.registry:
        return
    gymnasium.register(f"railgym/{class_name}-v0", "railgym.envs:make_single", kwargs=kwargs)
    pettingzoo.register("aec", f"railgym/{name}-v0", "railgym.envs:make", kwargs=kwargs)
    pettingzoo.register("parallel", f"railgym/{name}-v0", "railgym.envs:make_parallel", kwargs=kwargs)
