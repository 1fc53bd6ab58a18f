# %% [markdown]
# # Solutions to lesson 6

# %%
import random

import numpy as np
from lessons import QUICK, check, run_lesson

from railgym import agents, arena, envs

lesson = run_lesson(6)

# %% [markdown]
# ## Exercise 1
#
# The lesson's agent seeks the largest mean lead, but the game pays only for winning. A sure win by 1 point is better
# than an even chance to win by 9 or to lose by 1. So we value a finished game by the sign of the lead. With five tiles
# left, a depth of 5 reaches the end.


# %%
class Winner(lesson.Expectimax):
    def estimate(self, position):
        return np.sign(super().estimate(position))


assert check("6.1", Winner(5, lesson.STANDARD))

# %% [markdown]
# ## Exercise 2
#
# The number of positions grows by the number of actions times the number of outcomes with each turn. Sampling replaces
# up to 20 outcomes by 2, so it saves up to ten times the work for each turn of depth.


# %%
class Counting(lesson.Expectimax):
    valued = 0

    def value(self, position, last_turn):
        self.valued += 1
        return super().value(position, last_turn)


class Sampling(Counting):
    generator = random.Random(0)

    def outcomes(self, action):
        odds, positions = zip(*self.model.outcomes(action))
        if len(positions) <= 2:
            return list(zip(odds, positions))
        return [(0.5, position) for position in self.generator.choices(positions, odds, k=2)]


env = envs.make("choo_choo", **lesson.STANDARD)
env.reset(seed=0)
counts = {}
for depth in (1, 2):
    for kind in (Counting, Sampling):
        agent = kind(depth, lesson.STANDARD)
        agent.choose(env)
        counts[kind.__name__, depth] = agent.valued
print(counts)

# %% [markdown]
# ## Exercise 3
#
# `search` samples the tiles too, and looks deeper as its budget grows. Find the budget at which the score passes 0.5.
# With few games the intervals are wide, so read them as well as the scores.

# %%
for nodes in (10, 10_000) if QUICK else (10, 100, 1000, 10_000):
    entrants = [Sampling(1 if QUICK else 2, lesson.STANDARD), agents.load("search", nodes=nodes)]
    own = arena.evaluate("choo_choo", entrants, 4 if QUICK else 100, **lesson.STANDARD).agents[0]
    print(f"Against search with {nodes:,} nodes it scores {own.score:.2f} ({own.low:.2f} to {own.high:.2f}).")
