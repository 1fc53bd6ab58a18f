# %% [markdown]
# # Solutions to lesson 8

# %%
from lessons import check, run_lesson

from railgym import agents, arena

lesson = run_lesson(8)
RULES = lesson.THREE

# %% [markdown]
# ## Exercise 1
#
# No agent can do better than the best response. It gets the fair share, plus what it gains.

# %%
ceiling = 1 / 3 + lesson.exploitability("random", RULES)
played = arena.evaluate("choo_choo", [agents.best_response("random", seed=0), "random"], lesson.GAMES, **RULES)
print(f"The ceiling is {ceiling:.3f}, and the best response scored {played.agents[0].score:.3f}.")
assert check("8.1", ceiling)

# %% [markdown]
# ## Exercise 2
#
# The habit was not the fault. The fault was that the values expected something else. So we keep the habit, and let the
# values expect it: we work out the values of the habit itself, and pick again. Each round settles one more move from
# the end. The result is another equilibrium of the same game, and it may give the seats other shares.

# %%
game = lesson.games[3]
policy = game.equilibrium()
for _ in range(2 * len(lesson.TILES)):  # a game has at most two moves for each tile
    policy = lesson.habit(game.action_values(policy))
assert check("8.2", game.agent(policy))

# %% [markdown]
# ## Exercise 3
#
# With two players, an equilibrium gets at least its fair share against anyone, because every mistake of its rival is
# its own gain. With three, one rival's mistake may help the other rival. An equilibrium promises only that no single
# seat gains by leaving it, and here two seats have left it. So an agent that is hard to exploit need not be strong
# against others. That is why the benchmark also has cross-play.

# %%
scores = {}
for players, rules in ((2, lesson.TWO), (3, lesson.THREE)):
    result = scores[players] = arena.evaluate("choo_choo", ["equilibrium", "greedy"], lesson.GAMES, **rules).agents[0]
    print(f"With {players} players it scores {result.score:.3f} ({result.low:.3f} to {result.high:.3f}).")
