"""The games, and the ways to step them. Importing this package registers them with PettingZoo and Gymnasium."""

import functools
from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.parallel import RailParallelEnv
from railgym.envs.adapters.single_agent import SingleEnv
from railgym.envs.registry import GAMES, load_game
from railgym.envs.wagon_dice.turn_env import DiceTurn

if TYPE_CHECKING:
    from railgym.envs.adapters.sb3_vec import RailVecEnv

__all__ = ["make", "make_batch", "make_dice_turn", "make_parallel", "make_single", "make_vec"]


def make(game: str, *, render_mode: str | None = None, **options: Any) -> RailEnv:
    """One game as a PettingZoo AEC environment."""
    return RailEnv(load_game(game, **options), render_mode)


def make_parallel(game: str, *, render_mode: str | None = None, **options: Any) -> RailParallelEnv:
    """One game as a PettingZoo Parallel environment, in which waiting players have one no-op action, the last."""
    return RailParallelEnv(load_game(game, **options), render_mode)


def make_batch(
    game: str, num_games: int, *, seed: int | None = None, autoreset: bool = True, threads: int = 1, **options: Any
) -> Batch:
    """Many games with all their seats, as arrays, ready to step."""
    return Batch(load_game(game, **options), num_games, seed, autoreset, threads)


def make_single(
    game: str, *, opponents: Any = None, seat: int | None = None, render_mode: str | None = None, **options: Any
) -> SingleEnv:
    """One learner against `opponents` (an agent, or a list to draw from) as a Gymnasium environment."""
    return SingleEnv(load_game(game, **options), opponents, seat, render_mode)


def make_vec(
    game: str,
    num_envs: int,
    *,
    opponents: Any = None,
    seat: int | None = None,
    seed: int | None = None,
    render_mode: str | None = None,
    **options: Any,
) -> "RailVecEnv":
    """Many copies of `make_single` as one Stable-Baselines3 `VecEnv`."""
    from railgym.envs.adapters.sb3_vec import RailVecEnv

    return RailVecEnv(load_game(game, **options), num_envs, opponents, seat, seed, render_mode)


def make_dice_turn(*, render_mode: str | None = None) -> DiceTurn:
    """One turn of Wagon Dice as a Gymnasium environment with discrete states and a transition table `P`."""
    return DiceTurn(render_mode)


def _register() -> None:
    gymnasium.register("railgym/DiceTurn-v0", "railgym.envs:make_dice_turn")
    for name, game in GAMES.items():
        gymnasium.register(f"railgym/{game.__name__}-v0", "railgym.envs:make_single", kwargs={"game": name})
        if hasattr(pettingzoo, "register"):  # older releases have no registry
            pettingzoo.register("aec", f"railgym/{name}-v0", functools.partial(make, name))
            pettingzoo.register("parallel", f"railgym/{name}-v0", functools.partial(make_parallel, name))


_register()
