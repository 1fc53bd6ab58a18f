# %% [markdown]
# # 3. MaskablePPO in fifteen lines
#
# `make_vec` folds the opponents into the environment, so that any single-agent algorithm can learn the game.
# MaskablePPO asks it for the masks, and never tries an illegal action. The `"margin"` reward pays as points are won,
# which is easier to learn from than one result at the end. One thread is plenty for so small a network.

# %%
import os

import matplotlib.pyplot as plt
import torch
from sb3_contrib import MaskablePPO

from railgym import agents, arena, envs

ROUNDS, STEPS = (3, 16_384) if os.environ.get("RAILGYM_QUICK") else (12, 131_072)
torch.set_num_threads(1)

# %%
vec = envs.make_vec("choo_choo", 256, opponents=agents.load("greedy"), seed=0, mode="wishes", reward="margin")
model = MaskablePPO(
    "MlpPolicy", vec, n_steps=16, batch_size=512, n_epochs=4, learning_rate=2e-3, gae_lambda=0.5, seed=0
)
scores = {"random": [], "greedy": []}
for finished in range(ROUNDS + 1):
    if finished:
        model.learn(STEPS, reset_num_timesteps=False)
    for rival, curve in scores.items():
        curve.append(arena.evaluate("choo_choo", [agents.from_sb3(model), rival], 1000, mode="wishes").agents[0].score)

for rival, curve in scores.items():
    plt.plot(range(0, (ROUNDS + 1) * STEPS, STEPS), curve, marker=".", label=f"against {rival}")
plt.xlabel("Steps")
plt.ylabel("Share of the wins")
plt.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Train on `reward="win"`. How many more steps does it take to reach the same score?
# 2. Train against `random` instead. Which of the two curves suffers?
# 3. Use plain `PPO` with `on_illegal="random"`. What are the masks worth?
# 4. Store your agent with `agents.save(agents.from_sb3(model), "mine")`, and play against it with `railgym-play`.
