# %% [markdown]
# # 6. Search
#
# The environment is also a model of the game. `position()` says where the game stands, and `reset` can start from any
# position. `outcomes(action)` lists what an action can lead to, with the odds. That is all that expectimax needs.

# %%
import json
import os

import matplotlib.pyplot as plt

from railgym import arena, envs

QUICK = bool(os.environ.get("RAILGYM_QUICK"))
GAMES, DEPTHS = (30, [1, 3]) if QUICK else (100, [1, 2, 3, 4])
MINI, STANDARD = {"mode": "wishes", "components": "mini"}, {"mode": "wishes"}

env = envs.make("choo_choo", **MINI)
env.reset(seed=0)
print(env.position())
print("Tile 0 is", env.tiles[0])
for probability, position in env.outcomes(4):
    print(f"{probability:.2f}  tops become {position['tops']}")

# %% [markdown]
# We value a position by player_0's lead a few turns later. Player_0 takes the maximum over its actions, and player_1
# takes the minimum. Chance takes the mean. A finished position cannot be loaded, so we count the passengers ourselves,
# with `tiles`. Different orders of moves often reach the same position, so we remember the values.


# %%
class Expectimax:
    def __init__(self, depth, rules):
        self.depth, self.name = depth, f"depth {depth}"
        self.model = envs.make("choo_choo", **rules)
        self.passengers = [tile["passengers"] for tile in self.model.tiles]
        self.known = {}

    def estimate(self, position):
        """The lead of player_0."""
        own, rival = (sum(self.passengers[tile] for tile in station) for station in position["stations"][:2])
        return own - rival

    def outcomes(self, action):
        return self.model.outcomes(action)

    def action_values(self, position, last_turn):
        self.model.reset(options={"position": position})
        futures = {action: self.outcomes(action) for action in self.model.legal_actions()}
        return {a: sum(p * self.value(after, last_turn) for p, after in future) for a, future in futures.items()}

    def value(self, position, last_turn):
        is_over = sum(map(len, position["stations"])) == len(self.passengers)
        if is_over or position["turn"] >= last_turn:
            return self.estimate(position)
        key = json.dumps([position, last_turn])
        if key not in self.known:
            best = max if position["player"] == 0 else min
            self.known[key] = best(self.action_values(position, last_turn).values())
        return self.known[key]

    def choose(self, env):
        position = env.position()
        values = self.action_values(position, position["turn"] + self.depth)
        best = max if position["player"] == 0 else min
        return best(values, key=values.get)


# %% [markdown]
# The same code plays the standard tiles. There an action can turn up any of 20 tiles, so each further turn of search
# costs up to 80 times as much.

# %%
standard = arena.evaluate("choo_choo", [Expectimax(1 if QUICK else 2, STANDARD), "random"], 10, **STANDARD)
print(f"On the standard tiles it scores {standard.agents[0].score:.2f} against random play.")

# %% [markdown]
# The game with the mini tiles is solved in a moment, so there we can measure how far each depth is from perfect play.

# %%
matches = [arena.evaluate("choo_choo", [Expectimax(d, MINI), "optimal"], GAMES, regret=True, **MINI) for d in DEPTHS]
regrets = [match.agents[0].regret["mean"] for match in matches]
plt.plot(DEPTHS, regrets, marker="o")
plt.xticks(DEPTHS)
plt.ylim(bottom=0)
plt.xlabel("Turns looked ahead")
plt.ylabel("Regret in a game")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (25 minutes) Even a search to the end of the game would leave some regret. Why? Change `estimate` so that the
#    regret vanishes. `check("6.1", agent)` tries your agent on the standard tiles, with five tiles left.
# 2. (25 minutes) Count the positions that are valued at each depth. Then sample two outcomes of each action instead of
#    trying them all. How much work does that save on the standard tiles?
# 3. (20 minutes) Play your agent against `agents.load("search", nodes=...)` on the standard tiles. About how many nodes
#    does `search` need to be as strong?
#
# To check an answer, first run `from self_check import check`.
