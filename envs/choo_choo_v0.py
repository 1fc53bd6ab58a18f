"""PettingZoo's customary spelling of `envs.make("choo_choo")`. docs/choo_choo.md describes the game."""

from functools import partial

from railgym.envs import make, make_parallel

env = raw_env = partial(make, "choo_choo")
parallel_env = partial(make_parallel, "choo_choo")
