# %% [markdown]
# # 5. Comparing agents: seats, intervals and regret
#
# Lucky dice can make a bad player look good. This lesson shows three ways to see through luck. It uses Wagon Dice with
# the mini tiles, because that game can be solved in a moment.

# %%
import os

import matplotlib.pyplot as plt

from railgym import arena

SIZES = [200, 2000] if os.environ.get("RAILGYM_QUICK") else [100, 300, 1000, 3000, 10_000, 30_000, 100_000]
RULES = {"components": "mini"}

# %% [markdown]
# ## Seats
#
# Let an agent play itself. Whoever moves first seems the better player. Only the mean over the seats says anything
# about the agent, so the arena plays each set of dice once in every rotation.

# %%
mirror = arena.evaluate("wagon_dice", ["greedy", "greedy"], games=2000, **RULES)
print(mirror)

# %% [markdown]
# ## Intervals
#
# `greedy` is not perfect, but a short match cannot show it. An interval shrinks with the root of the number of games:
# ten times the precision costs a hundred times the games.
#
# ## Regret
#
# Where the game is solved we know what each decision gave away against best play. The sum over a game, R, is the
# agent's regret. Against `optimal` its expected score is ½ - R/2, and the luck of the dice hardly enters R.

# %%
matches = [arena.evaluate("wagon_dice", ["greedy", "optimal"], games, regret=True, **RULES) for games in SIZES]
print(matches[-1])

own = [match.agents[0] for match in matches]
counted = [{"mean": agent.score, "low": agent.low, "high": agent.high} for agent in own]
by_regret = [agent.regret["score"] for agent in own]
for label, scores in {"counting wins": counted, "from regret": by_regret}.items():
    plt.semilogx(SIZES, [score["mean"] for score in scores], marker=".", label=label)
    plt.fill_between(SIZES, [score["low"] for score in scores], [score["high"] for score in scores], alpha=0.25)
plt.axhline(0.5, color="black", linestyle=":")
plt.xlabel("Games")
plt.ylabel("greedy's score against optimal, with its 95% interval")
plt.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (20 minutes) About how many games does each method need to show that `greedy` is worse than `optimal`? Use the
#    width of the intervals in the largest match. Check with `check("5.1", (by_counting, by_regret))`.
# 2. (15 minutes) Read the worst moves above. What does `greedy` fail to take into account?
# 3. (15 minutes) Repeat the 100-game match with 100 seeds. How often does the interval of the counted score miss the
#    score from regret in the largest match? Check that share with `check("5.3", share)`.
#
# To check an answer, first run `from self_check import check`.
