# %% [markdown]
# # Solutions to lesson 7

# %%
import numpy as np
import torch
from lessons import check, run_lesson

from railgym import envs

lesson = run_lesson(7)

# %% [markdown]
# ## Exercise 1
#
# With values of 0, the agent wants only the best reward in the next step. That is nearly `greedy`, so it scores about
# 0.5 against `greedy`. All that the learned agents gain beyond that comes from their values.

# %%
blind = lesson.score_against_greedy(lesson.look_ahead(lambda seen: torch.zeros(len(seen), 1)))
print(f"With values of 0 it scores {blind:.3f}.")
assert check("7.1", blind)

# %% [markdown]
# ## Exercise 2
#
# Both targets have the same mean. The one that averages over the outcomes has no luck in it, so it lies nearer to
# the network's value, and each update is less noisy.


# %%
def expected_td(network, batch):
    actions, movers = lesson.greedy.choose(batch), batch.observe()[2]
    for_mover = lesson.action_values(network, batch)[np.arange(batch.num_games), actions]
    batch.step(actions)
    return np.where(movers == 0, for_mover, -for_mover)


errors = {}
for target in (lesson.td_zero, expected_td):
    batch, network = envs.make_batch("choo_choo", 100, seed=2, **lesson.RULES), lesson.networks["TD(0)"]
    with torch.no_grad():
        differences = [lesson.values(network, batch).numpy() - target(network, batch) for _ in range(25)]
    errors[target.__name__] = float(np.mean(np.square(differences)))
print("The mean squared distance between target and value:", errors)

# %% [markdown]
# ## Exercise 3
#
# The lead that is still to come does not depend on the points so far, but the chance to win does. The network must now
# weigh the present lead against the tiles that are left. Until it has learned that, its look-ahead sees no reason to
# take passengers at all. So it learns more slowly, although it learns what the game really pays for.

# %%
lesson.RULES["reward"] = "win"
by_win = lesson.score_against_greedy(lesson.look_ahead(lesson.learn(lesson.value_iteration)))
print(f"With the win reward it scores {by_win:.3f}, and with the margin {lesson.scores['value iteration']:.3f}.")
