# %% [markdown]
# # 6. Search
#
# The environment is also a model. `position()` says where the game stands, `reset` can start from any position, and
# `outcomes(action)` lists what an action can lead to, with the odds. That is all that expectimax needs.

# %%
import functools
import json
import os

import matplotlib.pyplot as plt

from railgym import arena, envs

GAMES, DEPTHS = (60, [1, 3]) if os.environ.get("RAILGYM_QUICK") else (100, [1, 2, 3, 4])
RULES = {"mode": "wishes", "components": "mini"}

model = envs.make("choo_choo", **RULES)
model.reset(seed=0)
print(model.position())
for probability, position in model.outcomes(4):
    print(f"{probability:.2f}  tops become {position['tops']}")

# %% [markdown]
# We value a position by player_0's lead a few turns later. Player_0 takes the maximum over its actions, player_1 the
# minimum, and chance the mean. A finished position cannot be loaded, so we count the passengers ourselves.

# %%
PASSENGERS = [1, 3, 1, 3, 1, 3, 2, 4]  # on each of the mini tiles


def lead(position):
    own, rival = (sum(PASSENGERS[tile] for tile in station) for station in position["stations"][:2])
    return own - rival


def action_values(position, horizon):
    model.reset(options={"position": position})
    futures = {action: model.outcomes(action) for action in model.legal_actions()}
    return {a: sum(p * value(json.dumps(after), horizon) for p, after in future) for a, future in futures.items()}


@functools.lru_cache(maxsize=500_000)
def value(text, horizon):
    position = json.loads(text)
    if position["turn"] >= horizon or sum(map(len, position["stations"])) == len(PASSENGERS):
        return lead(position)
    return (max, min)[position["player"]](action_values(position, horizon).values())


class Expectimax:
    def __init__(self, depth):
        self.depth, self.name = depth, f"depth {depth}"

    def choose(self, env):
        position = env.position()
        values = action_values(position, position["turn"] + self.depth)
        return (max, min)[position["player"]](values, key=values.get)


# %% [markdown]
# Mini Choo Choo is solved, so we can measure how far each depth is from perfect play.

# %%
regrets = [
    arena.evaluate("choo_choo", [Expectimax(depth), "optimal"], GAMES, regret=True, **RULES).agents[0].regret["mean"]
    for depth in DEPTHS
]
plt.plot(DEPTHS, regrets, marker="o")
plt.xticks(DEPTHS)
plt.ylim(bottom=0)
plt.xlabel("Turns looked ahead")
plt.ylabel("Regret in a game")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Even a search to the end of the game would leave some regret. Why? Change `value` so that it vanishes.
# 2. Count the positions visited at each depth. Then sample two outcomes of each action instead of trying all.
# 3. Compare your agent with `agents.load("search", nodes=...)` on the standard tiles.
