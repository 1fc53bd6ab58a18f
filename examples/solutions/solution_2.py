# %% [markdown]
# # Solutions to lesson 2

# %%
import numpy as np
from lessons import QUICK, check, run_lesson

lesson = run_lesson(2)
env, states, actions = lesson.env, lesson.states, lesson.actions

# %% [markdown]
# ## Exercise 1
#
# In none. Rolling the last die risks the whole turn, and one more wagon is never worth that. If the last die does not
# match the others, it is better to keep it and to roll the others.

# %%
risky = [state for state in range(1, states) if lesson.exact[state].argmax() < 8]
print("The states in which it is rolled:", risky)
assert check("2.1", risky)

# %% [markdown]
# ## Exercise 2
#
# With a constant step size of 0.1, each estimate is a mean of only about the last twenty samples. So it never stops
# jumping. Actions whose true values are close keep changing places, and the policy often picks the worse one.


# %%
def q_learning(episodes, step_size, num_tables=1, seed=0):
    """With two tables this is double Q-learning: one table picks the next action, and the other values it."""
    generator = np.random.default_rng(seed)
    q, visits = np.zeros((2, num_tables, states, actions))
    env.reset(seed=seed)
    for _ in range(episodes):
        (state, _), done = env.reset(), False
        while not done:
            action, own = generator.integers(actions), generator.integers(num_tables)
            other = (own + 1) % num_tables
            after, reward, done, _, _ = env.step(action)
            target = reward if done else q[other, after, q[own, after].argmax()]
            visits[own, state, action] += 1
            q[own, state, action] += step_size(visits[own, state, action]) * (target - q[own, state, action])
            state = after
    return q.mean(axis=0)


EPISODES = 20_000 if QUICK else 200_000
constant = lesson.value_of(q_learning(EPISODES, lambda visits: 0.1).argmax(axis=1))
print(f"With a constant step size the policy wins {constant:.3f} wagons a turn, and best play {lesson.best_value:.3f}.")

# %% [markdown]
# ## Exercise 3
#
# The target takes the maximum of 16 noisy estimates. The largest of them is more often one with a lucky error than one
# with an unlucky error, so the target is too high. Double Q-learning lets a second table, with errors of its own, value
# the action that the first table picks.

# %%
single, double = (q_learning(5000, lambda visits: 1 / visits**0.6, num_tables)[0].max() for num_tables in (1, 2))
print(f"The true value is {lesson.best_value:.3f}. Q-learning says {single:.3f}, and double Q-learning {double:.3f}.")
