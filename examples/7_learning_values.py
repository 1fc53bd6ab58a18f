# %% [markdown]
# # 7. Learning values, from TD(0) to the planner
#
# Lessons 3 and 4 learned a policy. Here we learn how good a *position* is, and find the moves by looking one step
# ahead. We play Switch Wishes with the `"margin"` reward. The value of a position is how much player_0's lead will
# still grow. What is good for player_0 is bad for player_1, so one number is enough.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import torch

from railgym import agents, envs

UPDATES, MATCH = (150, 300) if os.environ.get("RAILGYM_QUICK") else (4000, 2000)
GAMES, RULES = 64, {"mode": "wishes", "reward": "margin"}
torch.set_num_threads(1)
greedy = agents.load("greedy", seed=0)


def values(network, batch):
    """The network's value of each game. `state()` is what player_0 sees."""
    return network(torch.as_tensor(batch.state()))[:, 0]


def learn(play_and_target):
    """`play_and_target` plays one step in each game, and returns a better estimate of the value before that step."""
    torch.manual_seed(0)
    batch = envs.make_batch("choo_choo", GAMES, seed=0, **RULES)
    inputs = batch.observation_space.shape[0]
    network = torch.nn.Sequential(torch.nn.Linear(inputs, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
    optimiser = torch.optim.Adam(network.parameters())
    for update in range(UPDATES):
        predicted = values(network, batch)
        with torch.no_grad():
            target = torch.as_tensor(play_and_target(network, batch), dtype=torch.float32)
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - update / UPDATES)
        optimiser.zero_grad()
        ((predicted - target) ** 2).mean().backward()
        optimiser.step()
    return network


# %% [markdown]
# ## TD(0)
#
# Suppose that player_0 gains 3 points with a move, and the network values the next position at -1. Then the position
# before the move was worth about 3 - 1 = 2. TD(0) moves the network's value towards that target. Here both players are
# `greedy`, so the network learns what positions are worth under greedy play.


# %%
def td_zero(network, batch):
    rewards, ended, _ = batch.step(greedy.choose(batch))
    return rewards[:, 0] + np.where(ended, 0, values(network, batch).numpy())


# %% [markdown]
# ## From values to moves
#
# `outcomes` lists all that an action can lead to, with the odds. An action's value is the mean, over those outcomes, of
# the reward plus the value of the next position. To play, we take the action with the best value for the mover.


# %%
def action_values(network, batch):
    """Each action's value for the player to move, and -inf for the illegal actions."""
    _, masks, movers = batch.observe()
    table = np.zeros(masks.shape)
    for action in np.flatnonzero(masks.any(axis=0)):
        found = batch.outcomes(np.full(batch.num_games, action), active=masks[:, action])
        scratch = envs.make_batch("choo_choo", len(found), seed=0, **RULES)
        scratch.set_positions(found.positions)
        later = np.where(found.terminated, 0, values(network, scratch).detach().numpy())
        weighted = found.probabilities * (found.rewards[:, 0] + later)
        table[:, action] = np.bincount(found.rows, weighted, minlength=batch.num_games)
    return np.where(masks, np.where(movers[:, None] == 0, table, -table), -np.inf)


def look_ahead(network):
    return lambda batch: action_values(network, batch).argmax(axis=1)


# %% [markdown]
# ## Planning the target too
#
# TD(0) has two weaknesses. Its target depends on the one tile that happened to be turned up, and it learns only about
# `greedy`. Looking ahead cures both. The best action's value is a mean over all the tiles, and it assumes good play.
# This is *fitted value iteration*. One move in ten is random, so that the network also sees what bad moves lead to.

# %%
generator = np.random.default_rng(0)


def value_iteration(network, batch):
    table, movers = action_values(network, batch), batch.observe()[2]
    random_actions = np.where(np.isfinite(table), generator.random(table.shape), -1).argmax(axis=1)
    batch.step(np.where(generator.random(batch.num_games) < 0.1, random_actions, table.argmax(axis=1)))
    return np.where(movers == 0, table.max(axis=1), -table.max(axis=1))


# %% [markdown]
# ## The planner
#
# The built-in `planner` learned in this way too, with three improvements. It values the chance to win, and not the
# lead. Its network sees the platforms in a sorted order, so it need not learn the same thing four times. And in play it
# looks two turns ahead. You can train one yourself with `railgym-train --task wishes-2p --algorithm value`.


# %%
def score_against_greedy(choose):
    """`choose` gives an action for each game of a batch. It has the first seat in half of the games."""
    batch = envs.make_batch("choo_choo", MATCH, seed=1, autoreset=False, **RULES)
    seats, leads, ended = np.arange(MATCH) % 2, np.zeros(MATCH), np.zeros(MATCH, bool)
    while not ended.all():
        rewards, ended, _ = batch.step(np.where(batch.observe()[2] == seats, choose(batch), greedy.choose(batch)))
        leads += rewards[np.arange(MATCH), seats]
    return np.mean((np.sign(leads) + 1) / 2)


networks = {"TD(0)": learn(td_zero), "value iteration": learn(value_iteration)}
scores = {name: score_against_greedy(look_ahead(network)) for name, network in networks.items()}
scores["planner"] = score_against_greedy(agents.load("planner").choose)
for name, score in scores.items():
    print(f"{name} scores {score:.3f} against greedy.")

plt.bar(list(scores), list(scores.values()))
plt.axhline(0.5, color="black", linestyle=":")
plt.ylabel("Score against greedy")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (10 minutes) Look ahead with a network that always says 0. Which built-in agent does that resemble? Check its score
#    against `greedy` with `check("7.1", score)`.
# 2. (25 minutes) Write a target that follows `greedy` as TD(0) does, but takes the mean over all the outcomes of
#    greedy's action. Compare how far the two kinds of target lie from the network's values.
# 3. (20 minutes) Learn from `reward="win"` instead. What must the network now know that it could ignore before?
#
# To check an answer, first run `from self_check import check`.
