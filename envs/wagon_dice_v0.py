"""PettingZoo's customary spelling of `envs.make("wagon_dice")`. docs/wagon_dice.md describes the game."""

from functools import partial

from railgym.envs import make, make_parallel

env = raw_env = partial(make, "wagon_dice")
parallel_env = partial(make_parallel, "wagon_dice")
