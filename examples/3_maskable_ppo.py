# %% [markdown]
# # 3. MaskablePPO in fifteen lines
#
# `make_vec` makes the opponents part of the environment, so any single-agent algorithm can learn the game.
# MaskablePPO asks the environment for the masks, and never tries an illegal action. The `"margin"` reward is paid
# whenever someone wins points. That is easier to learn from than one result at the end of the game.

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

agents.save(agents.from_sb3(model), "runs/lesson-3")
print(f"The agent scores {scores['random'][-1]:.3f} against random and {scores['greedy'][-1]:.3f} against greedy.")
print("The agent and its learning curve are saved in runs/lesson-3.")

for rival, curve in scores.items():
    plt.plot(range(0, (ROUNDS + 1) * STEPS, STEPS), curve, marker=".", label=f"against {rival}")
plt.xlabel("Steps")
plt.ylabel("Share of the wins")
plt.legend()
plt.savefig("runs/lesson-3/curve.png")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (20 minutes) Train on `reward="win"`. How does the score after the same number of steps change?
# 2. (15 minutes) Train against `random` instead. Which of the two scores suffers?
# 3. (20 minutes) Use plain `PPO` with `on_illegal="random"`. How much do the masks help?
# 4. (15 minutes) Store your best agent with `agents.save(agents.from_sb3(model), "mine")`, and check it with
#    `check("3.4", "mine")`. Then play against it: `railgym-play choo_choo human mine`.
#
# To check an answer, first run `from self_check import check`.
