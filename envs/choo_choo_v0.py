"""PettingZoo's customary spelling of `envs.make("choo_choo")`. docs/choo_choo.md describes the game."""

from functools import partial

from railgym.envs import make

env = raw_env = partial(make, "choo_choo")
