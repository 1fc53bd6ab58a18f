# %% [markdown]
# # Solutions to lesson 5

# %%
from lessons import check, run_lesson

from railgym import arena

lesson = run_lesson(5)
largest = lesson.own[-1]

# %% [markdown]
# ## Exercise 1
#
# A method shows the difference once half of its interval is smaller than the gap to 0.5. To make an interval k times
# narrower takes k² times the games.

# %%
gap = 0.5 - lesson.by_regret[-1]["mean"]
needed = [
    round(largest.games * ((score["high"] - score["low"]) / 2 / gap) ** 2)
    for score in (lesson.counted[-1], lesson.by_regret[-1])
]
print(f"Counting wins needs about {needed[0]:,} games, and regret about {needed[1]:,}.")
assert check("5.1", needed)

# %% [markdown]
# ## Exercise 2
#
# `greedy` wants the most wagons in this turn. It does not look at the scores, or at what it leaves for its rival. So it
# may take a tile that ends the game while it is behind, or one that leaves its rival an easy win.

# %%
for move in largest.regret["worst_moves"][:2]:
    print(*move["table"], f"It played '{move['played']}', and '{move['better']}' was better.", "", sep="\n")

# %% [markdown]
# ## Exercise 3
#
# A 95% interval should miss about 5 times in 100. We compare with our most exact figure, the score from regret.

# %%
truth = lesson.by_regret[-1]["mean"]
small = [arena.evaluate("wagon_dice", ["greedy", "optimal"], 100, seed=seed, **lesson.RULES) for seed in range(100)]
missed = sum(not match.agents[0].low <= truth <= match.agents[0].high for match in small) / len(small)
print(f"The interval missed in {missed:.0%} of the matches.")
assert check("5.3", missed)
