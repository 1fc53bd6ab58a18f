# %% [markdown]
# # Solutions to lesson 3
#
# One run is one sample. Repeat each experiment with a few seeds before you trust a small difference.

# %%
from lessons import QUICK, check, run_lesson
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

from railgym import agents, arena, envs

lesson = run_lesson(3)
STEPS = 8192 if QUICK else lesson.ROUNDS * lesson.STEPS


def experiment(title, algorithm=MaskablePPO, opponent="greedy", **changes):
    rules = {"mode": "wishes", "reward": "margin"} | changes
    vec = envs.make_vec("choo_choo", 256, opponents=opponent, seed=0, **rules)
    settings = {"n_steps": 16, "batch_size": 512, "n_epochs": 4, "learning_rate": 2e-3, "gae_lambda": 0.5}
    agent = agents.from_sb3(algorithm("MlpPolicy", vec, seed=0, **settings).learn(STEPS))
    scores = [
        arena.evaluate("choo_choo", [agent, rival], 1000, mode="wishes").agents[0].score for rival in lesson.scores
    ]
    print(f"{title}: {scores[0]:.3f} against random, and {scores[1]:.3f} against greedy.")
    return scores


# %% [markdown]
# ## Exercise 1
#
# The `"win"` reward comes once, after about 17 decisions, and luck decides much of it. So each decision gets a much
# weaker signal, and learning is slower.

# %%
by_win = experiment("With the win reward", reward="win")

# %% [markdown]
# ## Exercise 2
#
# The score against `greedy` suffers. A random opponent seldom takes the good tile that you leave open, so the agent
# does not learn to avoid that.

# %%
by_random = experiment("Trained against random", opponent="random")

# %% [markdown]
# ## Exercise 3
#
# Without masks, the agent must first learn which of the 11 actions do anything, and most of its early samples are
# random moves. The masks save that part of the training.

# %%
without_masks = experiment("Without masks", algorithm=PPO, on_illegal="random")

# %% [markdown]
# ## Exercise 4

# %%
agents.save(agents.from_sb3(lesson.model), "runs/solution-3")
assert check("3.4", "runs/solution-3")
print("To play against it, run: railgym-play choo_choo human runs/solution-3")
