"""Choo Choo, version 0: set the switches, pick up passengers, and bring them to your own station.

This is PettingZoo's customary spelling of `envs.make("choo_choo")`. docs/choo_choo.md has the rules.

Agents: player_0 and on, 2 to 4. A turn is one step, or two where there is a choice of station.
Actions: 0 rolls the die, 1-3 flip a switch, 4-7 pick a platform, 8-10 pick a station; see `env.action_names`.
Observations: a flat float32 "observation", whose parts `env.observation_slices` names, and an int8 "action_mask".
Rewards: by default one zero-sum payment at the end, +1 for a sole winner.
Options: num_players, mode, face_down, idle_limit, reward, end_when_decided, max_turns, on_illegal, components.
"""

from functools import partial

from railgym.envs import make, make_parallel

env = raw_env = partial(make, "choo_choo")
parallel_env = partial(make_parallel, "choo_choo")
