"""Wagon Dice, version 0: roll four dice up to three times to win wagons for the longest train.

This is PettingZoo's customary spelling of `envs.make("wagon_dice")`. docs/wagon_dice.md has the rules.

Agents: player_0 and on, 2 to 6. A turn is one to four steps by the same player.
Actions: 0 rolls all dice, 1-14 keep some, 15 gives up, 16 and on take a tile; see `env.action_names`.
Observations: a flat float32 "observation", whose parts `env.observation_slices` names, and an int8 "action_mask".
Rewards: by default one zero-sum payment at the end, +1 for a sole winner.
Options: num_players, letters, letter_bonus, reward, end_when_decided, max_turns, on_illegal, components.
"""

from functools import partial

from railgym.envs import make, make_parallel

env = raw_env = partial(make, "wagon_dice")
parallel_env = partial(make_parallel, "wagon_dice")
