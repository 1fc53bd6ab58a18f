# %% [markdown]
# # 2. One dice turn as an MDP
#
# A turn of Wagon Dice is a small Markov decision process: roll, keep some dice, roll again, and take the longest tile
# that the dice pay for. With a full pool the colours are alike, which leaves only a few dozen states. Like FrozenLake,
# the environment has a table `P[state][action]` of (probability, next state, reward, terminated).

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

from railgym import envs

EPISODES = 60_000 if os.environ.get("RAILGYM_QUICK") else 1_000_000

env = envs.make_dice_turn()
states, actions = env.observation_space.n, env.action_space.n
print(states, "states, such as", env.state_names[5])
print(env.action_names[3], "->", env.P[5][3])


# %% [markdown]
# ## Value iteration
#
# With the table in hand we can apply the Bellman equation. A turn has at most three steps, so three sweeps are enough.


# %%
def backup(values):
    """Each action's value in each state, given the values of the next states."""
    return np.array(
        [
            [sum(p * (reward + values[after] * (not done)) for p, after, reward, done in row) for row in rows.values()]
            for rows in env.P.values()
        ]
    )


def value_of(policy):
    values = np.zeros(states)
    for _ in range(3):
        values = backup(values)[np.arange(states), policy]
    return values[0]


exact = np.zeros((states, actions))
for _ in range(3):
    exact = backup(exact.max(axis=1))
best_value = exact[0].max()
print(f"Best play wins {best_value:.4f} wagons a turn.")
for state in range(1, 7):
    print(f"{env.state_names[state]:36}{env.action_names[exact[state].argmax()]}")

# %% [markdown]
# ## Q-learning
#
# Without the table we must learn from play. Q-learning is off-policy, so it may explore at random and still find the
# best policy. The step size shrinks with each visit, or the dice would keep the estimates jumping.

# %%
generator = np.random.default_rng(0)
q, visits = np.zeros((states, actions)), np.zeros((states, actions))
curve = {}
env.reset(seed=0)
for episode in range(1, EPISODES + 1):
    (state, _), done = env.reset(), False
    while not done:
        action = generator.integers(actions)
        after, reward, done, _, _ = env.step(action)
        visits[state, action] += 1
        target = reward if done else q[after].max()
        q[state, action] += (target - q[state, action]) / visits[state, action] ** 0.85
        state = after
    is_power_of_two = episode.bit_count() == 1
    if is_power_of_two or episode == EPISODES:
        curve[episode] = value_of(q.argmax(axis=1))

plt.semilogx(list(curve), list(curve.values()), marker=".", label="Q-learning's greedy policy")
plt.axhline(best_value, color="black", linestyle=":", label="value iteration")
plt.xlabel("Episodes")
plt.ylabel("Expected wagons a turn")
plt.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (15 minutes) In which states does best play roll the last die again, although it might show Stop? An action
#    below 15 keeps that die if `action & 8` is not 0. Leave out state 0, and check with `check("2.1", states)`.
# 2. (15 minutes) Use a constant step size of 0.1. Why does the curve stop below the line?
# 3. (30 minutes) Early in training, `q[0].max()` is often above `best_value`. Explain why, and cure it with double
#    Q-learning.
#
# To check an answer, first run `from self_check import check`.
