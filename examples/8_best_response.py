# %% [markdown]
# # 8. Best responses, and self-play with three players
#
# An agent that plays itself always scores a fair share, however badly it plays. So how can we tell whether self-play
# has worked? We let one seat try to beat it. The game here is Switch Wishes with only four tiles, so that everything
# can be worked out exactly. We picked these tiles because they show the trouble clearly.

# %%
import os
import tempfile

import matplotlib.pyplot as plt
import numpy as np

from railgym import agents, arena
from railgym.train import train

QUICK = bool(os.environ.get("RAILGYM_QUICK"))
STEPS, GAMES = (1000, 300) if QUICK else (200_000, 3000)
TILES = [
    {"passengers": 1, "tickets": [0, 2]},
    {"passengers": 2, "tickets": [0, 1]},
    {"passengers": 2, "tickets": [0, 2]},
    {"passengers": 3, "tickets": [1, 2]},
]
TWO, THREE = ({"mode": "wishes", "components": TILES, "num_players": players} for players in (2, 3))

# %% [markdown]
# ## The best response
#
# Suppose that `greedy` plays all the other seats. Its habits are then simply a part of the environment, and our own
# seat faces an MDP, as in lesson 2. The optimal policy of that MDP is the *best response* to `greedy`.
#
# What the best response gains over a fair share is the *exploitability* of `greedy`. We can estimate it by playing, but
# `arena.exploitability` computes it exactly.


# %%
def exploitability(agent, rules):
    return arena.exploitability("choo_choo", agent, **rules)["exploitability"]["mean"]


responder = arena.evaluate("choo_choo", [agents.best_response("greedy", seed=0), "greedy"], GAMES, **THREE).agents[0]
print(f"The best response scores {responder.score:.3f} ({responder.low:.3f} to {responder.high:.3f}) against greedy.")
print(f"Exactly, it scores 1/3 + {exploitability('greedy', THREE):.3f}.")

# %% [markdown]
# ## An equilibrium
#
# An agent with an exploitability of 0 plays an *equilibrium*: no seat can gain by playing differently. We can find one
# by working backwards from the end. A position has a value for each seat, which is that seat's share of the win. The
# mover picks the action that is best for itself. If several are equally good, it picks one of them at random.
#
# This is what self-play would learn if its values had no errors at all. `agents.tabular_game` does it for us. There a
# *policy* is an array, with a row of probabilities for each position.

# %%
games = {rules["num_players"]: agents.tabular_game("choo_choo", **rules) for rules in (TWO, THREE)}
print(f"With three players, the seats' shares are {games[3].values(games[3].equilibrium()).round(3)}.")

# %% [markdown]
# ## Why self-play need not get there
#
# A network's values are never exact. Where two actions are equally good, a tiny error makes one of them look better,
# and an agent that takes the highest value then plays that one every time. It has a *habit*. The next policy has the
# exact values of the equilibrium, and never plays an action that is worse for itself. It only breaks its ties by habit.


# %%
def habit(values):
    """The policy that always plays the best action, after the same tiny errors are added to the values."""
    errors = 1e-6 * np.random.default_rng(0).random(values.shape)
    return np.eye(values.shape[1])[(values + errors).argmax(axis=1)]


gains = {}
for players, game in games.items():
    policy = game.equilibrium()
    gains[players] = {"Equilibrium": game.exploitability(policy)}
    gains[players]["Habit"] = game.exploitability(habit(game.action_values(policy)))
print(gains)

# %% [markdown]
# With two players the habit does no harm. What one player wins the other loses, so two actions that are equal for the
# mover are equal for its rival too.
#
# With three players that is no longer so. A mover that cannot win is indifferent, and yet its move may decide which of
# the others wins. The values expect it to draw lots. A best response knows its habit, and steers towards the positions
# in which that habit helps. So very good values are not enough: an agent must also *play what its values expect*.
#
# ## Measuring a real learner
#
# Now we train PPO by self-play, and measure it in the same way. Four tiles are so few that it soon learns them by
# heart. So it gets the eight tiles of the set `"small"`.

# %%
for players, rules in ((2, TWO), (3, THREE)):
    rules = rules if QUICK else rules | {"components": "small"}
    with tempfile.TemporaryDirectory() as folder:
        train("choo_choo", steps=STEPS, seed=0, settings={"evaluations": 0}, out=folder, **rules)
        gains[players]["PPO"] = exploitability(folder, rules)

for shift, (players, gain) in zip((-0.2, 0.2), gains.items()):
    bars = plt.bar(np.arange(len(gain)) + shift, list(gain.values()), 0.4, label=f"{players} players")
    plt.bar_label(bars, fmt="%.3f")
plt.xticks(range(len(gains[3])), list(gains[3]))
plt.ylabel("Exploitability")
plt.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (15 minutes) With three players, no agent can expect more than a certain score at a table of `random`. Work out
#    that score from the exploitability, and test it in the arena. Check it with `check("8.1", score)`.
# 2. (25 minutes) Mend the habit without drawing lots. Find a policy that has only zeros and ones, and still has an
#    exploitability of 0 with three players. Check it with `check("8.2", games[3].agent(policy))`.
# 3. (20 minutes) Let `equilibrium` play at a table of `greedy`, with two players and with three. Does it always get at
#    least its fair share? Explain what you find.
#
# To check an answer, first run `from self_check import check`.
