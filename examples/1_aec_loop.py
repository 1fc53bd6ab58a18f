# %% [markdown]
# # 1. The AEC loop, masks, and your first agent
#
# In PettingZoo's Agent Environment Cycle one player acts at a time. We play Switch Wishes: on your turn you pick one
# of four platforms, and its top tile boards the train. If the tile has a ticket for your station, its passengers are
# your points. If not, you must take them to another station, maybe your rival's.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

from railgym import agents, envs

GAMES = 60 if os.environ.get("RAILGYM_QUICK") else 1000

env = envs.make("choo_choo", mode="wishes", render_mode="rgb_array")
env.reset(seed=0)
plt.imshow(env.render())
plt.axis("off")
plt.show()

# %% [markdown]
# `last()` tells the player to move what it sees and what it has earned since its previous step. The mask has a 1 for
# each legal action.

# %%
observation, reward, terminated, truncated, info = env.last()
for action in np.flatnonzero(observation["action_mask"]):
    print(action, env.action_names[action])


# %% [markdown]
# Here is the loop. Players need not alternate: choosing a station is a second step in the same turn. When the game
# ends, each player comes up once more, reads its final reward and steps `None`.


# %%
def play(first, second, seed):
    """One game. Returns each player's total reward."""
    players, totals = {"player_0": first, "player_1": second}, {"player_0": 0.0, "player_1": 0.0}
    env.reset(seed=seed)
    for name in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last()
        totals[name] += reward
        env.step(None if terminated or truncated else players[name].choose(env))
    return totals


# %% [markdown]
# An agent is any object with `choose(env)`. Ours reads the top tiles from the observation. Each has four ticket flags,
# with the observer's own station first, and then its passengers.


# %%
class Collector:
    def choose(self, env):
        seen = env.observe(env.agent_selection)
        legal = np.flatnonzero(seen["action_mask"])
        if legal[0] >= 8:  # a choice of station; the last ones belong to nobody
            return legal[-1]
        tops = seen["observation"][env.observation_slices["tops"]].reshape(4, 5)
        for_me = tops[:, 0] * tops[:, 4]
        return max(legal, key=lambda action: for_me[action - 4])


def mean_reward(agent, rival):
    """Over both seats, since moving first matters."""
    pairs = [(play(agent, rival, seed)["player_0"], play(rival, agent, seed)["player_1"]) for seed in range(GAMES // 2)]
    return np.mean(pairs)


contenders = {
    "random": agents.load("random", seed=1),
    "Collector": Collector(),
    "greedy": agents.load("greedy", seed=1),
}
rewards = {name: mean_reward(agent, agents.load("random", seed=2)) for name, agent in contenders.items()}

plt.bar(list(rewards), list(rewards.values()))
plt.ylabel("Mean reward against random play")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (5 minutes) Step an action that the mask forbids. What reward does that player get? Then try it again with
#    `on_illegal="raise"`. Check the reward with `check("1.1", reward)`.
# 2. (25 minutes) When no tile has a ticket for its own station, `Collector` takes any tile. Make it avoid the tiles
#    that it would have to give to its rival. Check your agent with `check("1.2", agent)`.
# 3. (10 minutes) Make the environment with `reward="points"`, and confirm that each player's total reward equals its
#    entry in `env.scores()`. How many points do the two players get together when `Collector` plays itself with seed
#    0? Check that with `check("1.3", points)`.
#
# To check an answer, first run `from self_check import check`.
