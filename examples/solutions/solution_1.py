# %% [markdown]
# # Solutions to lesson 1

# %%
import numpy as np
from lessons import check, run_lesson

from railgym import envs

lesson = run_lesson(1)

# %% [markdown]
# ## Exercise 1
#
# The game ends at once. The player who broke the rules gets -1, and the other gets 0. With `on_illegal="raise"` you get
# an error instead, and the game stays as it was.

# %%
env = envs.make("choo_choo", mode="wishes")
env.reset(seed=0)
env.step(0)
assert check("1.1", env.rewards["player_0"])

env = envs.make("choo_choo", mode="wishes", on_illegal="raise")
env.reset(seed=0)
try:
    env.step(0)
except ValueError as error:
    print(error)

# %% [markdown]
# ## Exercise 2
#
# A tile must go to the rival only if the rival's ticket is its only one. We count such a tile as a loss. There is
# only one such tile among the 24, so the gain is small.


# %%
class Careful:
    def choose(self, env):
        seen = env.observe(env.agent_selection)
        legal = np.flatnonzero(seen["action_mask"])
        if legal[0] >= 8:
            return legal[-1]
        tops = seen["observation"][env.observation_slices["tops"]].reshape(4, 5)

        def gain(action):
            mine, rivals, *unowned, passengers = tops[action - 4]
            if mine:
                return passengers
            return -passengers if rivals and not any(unowned) else 0

        return max(legal, key=gain)


assert check("1.2", Careful())

# %% [markdown]
# ## Exercise 3
#
# `play` uses the lesson's `env`, so we replace that.

# %%
lesson.env = envs.make("choo_choo", mode="wishes", reward="points")
totals = lesson.play(lesson.Collector(), lesson.Collector(), seed=0)
assert list(totals.values()) == lesson.env.scores()
assert check("1.3", sum(totals.values()))
