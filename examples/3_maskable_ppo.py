# %% [markdown]
# # 3. MaskablePPO beats greedy by self-play
#
# `make_vec` makes the opponents part of the environment, so any single-agent algorithm can learn the game.
# MaskablePPO asks the environment for the masks, and never tries an illegal action. The `"margin"` reward is paid
# whenever someone wins points. That is easier to learn from than one result at the end of the game.
#
# `SelfPlayCallback` keeps replacing the opponent with a frozen copy of the model. So the opponent improves as the
# model does, and the model never meets `greedy` in training.

# %%
import os

import matplotlib.pyplot as plt
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback

from railgym import agents, arena, envs, training

STEPS = 65_536 if os.environ.get("RAILGYM_QUICK") else 500_000
torch.set_num_threads(1)
steps, scores = [], {"random": [], "greedy": []}


class Curve(BaseCallback):
    """Scores the model against each rival, after each tenth of the run. It plays no part in the learning."""

    def _on_step(self):
        if self.num_timesteps > len(steps) * STEPS / 10:
            steps.append(self.num_timesteps)
            for rival, curve in scores.items():
                curve.append(arena.evaluate("choo_choo", [self.model, rival], 1000).agents[0].score)
        return True


# %%
settings = {"n_steps": 16, "batch_size": 512, "n_epochs": 2, "gamma": 1, "gae_lambda": 0.8, "ent_coef": 0.02}
settings["learning_rate"] = lambda remaining: 0.003 * remaining
vec = envs.make_vec("choo_choo", 256, seed=0, mode="wishes", reward="margin")
model = MaskablePPO("MlpPolicy", vec, seed=0, **settings)
model.learn(STEPS, callback=[training.SelfPlayCallback(), Curve()])
results = arena.evaluate("choo_choo", [model, "greedy"], games=2000)
print(results)

# %%
agents.save(agents.from_sb3(model), "runs/lesson-3")
print("The agent and its learning curve are saved in runs/lesson-3.")

for rival, curve in scores.items():
    plt.plot(steps, curve, marker=".", label=f"against {rival}")
plt.xlabel("Steps")
plt.ylabel("Share of the wins")
plt.legend()
plt.savefig("runs/lesson-3/curve.png")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (20 minutes) Train on `reward="win"`. How does the score after the same number of steps change?
# 2. (15 minutes) Leave out `SelfPlayCallback`, so that the opponent plays at random. Which score suffers?
# 3. (20 minutes) Use plain `PPO` with `on_illegal="random"`. How much do the masks help?
# 4. (15 minutes) Store your best agent with `agents.save(agents.from_sb3(model), "mine")`, and check it with
#    `check("3.4", "mine")`. Then play against it: `railgym-play choo_choo human mine`.
#
# To check an answer, first run `from self_check import check`.
