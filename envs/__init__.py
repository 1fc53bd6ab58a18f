"""The games, and the ways to step them."""

from typing import TYPE_CHECKING, Any

from railgym.envs.adapters.aec import RailEnv, RailParallelEnv
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.single_agent import SingleEnv, rules_against
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.core.game import GAMES, load_game
from railgym.envs.core.positions import Positions
from railgym.envs.wagon_dice.game import WagonDice
from railgym.envs.wagon_dice.turn_env import DiceTurn

if TYPE_CHECKING:
    from railgym.envs.adapters.sb3_vec import RailVecEnv

__all__ = ["Positions", "make", "make_batch", "make_dice_turn", "make_parallel", "make_single", "make_vec"]


def make(game: str, *, render_mode: str | None = None, **options: Any) -> RailEnv:
    """One game as a PettingZoo AEC environment.

    Args:
        game: "choo_choo" or "wagon_dice".
        render_mode: None, "ansi" for text, "rgb_array" for pictures, or "human" for a window.
        **options: The game's rule options, such as `num_players`. docs/environments.md lists them.
    """
    return RailEnv(load_game(game, **options), render_mode)


def make_parallel(game: str, *, render_mode: str | None = None, **options: Any) -> RailParallelEnv:
    """One game as a PettingZoo Parallel environment, in which waiting players have one no-op action, the last.

    Args:
        game: "choo_choo" or "wagon_dice".
        render_mode: None, "ansi" for text, "rgb_array" for pictures, or "human" for a window.
        **options: The game's rule options, such as `num_players`. docs/environments.md lists them.
    """
    return RailParallelEnv(load_game(game, **options), render_mode)


def make_batch(
    game: str, num_games: int, *, seed: int | None = None, autoreset: bool = True, threads: int = 1, **options: Any
) -> Batch:
    """Many games with all their seats, as arrays, ready to step.

    Args:
        game: "choo_choo" or "wagon_dice".
        num_games: How many games to play side by side, at most 1,000,000.
        seed: Fixes all the dice. With None they are different each time.
        autoreset: Whether a game that ends starts again within the same step.
        threads: How many threads share the work. The games do not depend on it.
        **options: The game's rule options, such as `num_players`. docs/environments.md lists them.
    """
    return Batch(load_game(game, **options), num_games, seed, autoreset, threads)


def make_single(
    game: str, *, opponents: Any = None, seat: int | None = None, render_mode: str | None = None, **options: Any
) -> SingleEnv:
    """One learner against `opponents` as a Gymnasium environment.

    Args:
        game: "choo_choo" or "wagon_dice".
        opponents: An agent, its name or an SB3 model, or a list from which each other seat is drawn for each game.
            None plays at random. Options that you do not give are those that the opponents were trained for.
        seat: The learner's seat. With None it is drawn for each game.
        render_mode: None, "ansi" for text, "rgb_array" for pictures, or "human" for a window.
        **options: The game's rule options, such as `num_players`. docs/environments.md lists them.
    """
    return SingleEnv(rules_against(game, opponents, options), opponents, seat, render_mode)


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
    """Many copies of `make_single` as one Stable-Baselines3 `VecEnv`.

    Args:
        game: "choo_choo" or "wagon_dice".
        num_envs: How many games to play side by side, at most 1,000,000.
        opponents: An agent, its name or an SB3 model, or a list from which each other seat is drawn for each game.
            None plays at random. Options that you do not give are those that the opponents were trained for.
        seat: The learner's seat. With None it is drawn for each game.
        seed: Fixes all the dice. With None they are different each time.
        render_mode: None, "ansi" for text, "rgb_array" for pictures, or "human" for a window.
        **options: The game's rule options, such as `num_players`. docs/environments.md lists them.
    """
    from railgym.envs.adapters.sb3_vec import RailVecEnv

    return RailVecEnv(rules_against(game, opponents, options), num_envs, opponents, seat, seed, render_mode)


def make_dice_turn(*, render_mode: str | None = None) -> DiceTurn:
    """One turn of Wagon Dice as a Gymnasium environment with discrete states and a transition table `P`.

    Args:
        render_mode: None, "ansi" for text, "rgb_array" for pictures, or "human" for a window.
    """
    return DiceTurn(render_mode)


# `gymnasium.make` reads an entry point's metadata to offer further render modes, such as "rgb_array_list".
vars(make_single)["metadata"] = SingleEnv.metadata
vars(make_dice_turn)["metadata"] = DiceTurn.metadata

GAMES.update({game.name: game for game in (ChooChoo, WagonDice)})
