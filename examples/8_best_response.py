# %% [markdown]
# # 8. Best responses, and self-play with three players
#
# An agent that plays itself always scores a fair share, however badly it plays. So how can we tell whether self-play
# has worked? We let one seat try to beat it. The game here is Switch Wishes with only four tiles, so that everything
# can be worked out exactly. We picked these tiles because they show the trouble clearly.

# %%
import os
import random
import tempfile

import matplotlib.pyplot as plt
import numpy as np

from railgym import agents, arena, envs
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
# This is what self-play would learn if its values had no errors at all.


# %%
def essentials(position):
    """In Switch Wishes the switches do not matter."""
    return str([position[key] for key in ("player", "tops", "carrying", "stations")])


class Equilibrium:
    def __init__(self, rules):
        self.model, self.players, self.known = envs.make("choo_choo", **rules), rules["num_players"], {}

    def shares(self, position):
        """Each seat's expected share of the win."""
        if sum(map(len, position["stations"])) == len(TILES):
            points = np.array([sum(TILES[tile]["passengers"] for tile in own) for own in position["stations"]])
            winners = points[: self.players] == points[: self.players].max()
            return winners / winners.sum()
        after = self.shares_after(position)
        return np.mean([after[action] for action in self.expected_actions(position)], axis=0)

    def shares_after(self, position):
        """The same, after each legal action."""
        key = essentials(position)
        if key not in self.known:
            self.model.reset(options={"position": position})
            futures = {action: self.model.outcomes(action) for action in self.model.legal_actions()}
            self.known[key] = {a: sum(p * self.shares(after) for p, after in own) for a, own in futures.items()}
        return self.known[key]

    def best_actions(self, position):
        own = {action: shares[position["player"]] for action, shares in self.shares_after(position).items()}
        return [action for action in own if own[action] > max(own.values()) - 1e-9]

    def expected_actions(self, position):
        """The actions that the values expect the mover to pick from."""
        return self.best_actions(position)

    def played_actions(self, position):
        """The actions that it really picks from."""
        return self.best_actions(position)

    def choose(self, env):
        return random.choice(self.played_actions(env.position()))

    def choice_probabilities(self, env):
        """A best response must know the odds of an agent that draws lots."""
        odds, actions = np.zeros(len(env.action_names)), self.played_actions(env.position())
        odds[actions] = 1 / len(actions)
        return odds


# %% [markdown]
# ## Why self-play need not get there
#
# A network's values are never exact. Where two actions are equally good, a tiny error makes one of them look better,
# and an agent that takes the highest value then plays that one every time. It has a *habit*. The next agent has the
# same exact values as the last, and never plays an action that is worse for itself. It only breaks its ties by habit.


# %%
class Habit(Equilibrium):
    def played_actions(self, position):
        return [random.Random(essentials(position)).choice(self.best_actions(position))]


gains = {
    players: {kind.__name__: exploitability(kind(rules), rules) for kind in (Equilibrium, Habit)}
    for players, rules in ((2, TWO), (3, THREE))
}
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

for shift, (players, own) in zip((-0.2, 0.2), gains.items()):
    plt.bar_label(plt.bar(np.arange(len(own)) + shift, list(own.values()), 0.4, label=f"{players} players"), fmt="%.3f")
plt.xticks(range(len(gains[3])), list(gains[3]))
plt.ylabel("Exploitability")
plt.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (15 minutes) With three players, no agent can expect more than a certain score at a table of `random`. Work out
#    that score from the exploitability, and test it in the arena. Check it with `check("8.1", score)`.
# 2. (25 minutes) Mend `Habit` without drawing lots. Write an agent that always plays the same action in the same
#    position, and still has an exploitability of 0 with three players. Check it with `check("8.2", agent)`.
# 3. (20 minutes) Let `Equilibrium` play at a table of `greedy`, with two players and with three. Does it always get at
#    least its fair share? Explain what you find.
#
# To check an answer, first run `from self_check import check`.
