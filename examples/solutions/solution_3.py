# %% [markdown]
# # Solutions to lesson 3
#
# One run is one sample. Repeat each experiment with a few seeds before you trust a small difference.

# %%
from lessons import QUICK, check, run_lesson
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

from railgym import agents, arena, envs, training

lesson = run_lesson(3)
STEPS = 8192 if QUICK else lesson.STEPS


def experiment(title, algorithm=MaskablePPO, self_play=True, **changes):
    rules = {"mode": "wishes", "reward": "margin"} | changes
    model = algorithm("MlpPolicy", envs.make_vec("choo_choo", 256, seed=0, **rules), seed=0, **lesson.settings)
    model.learn(STEPS, callback=training.SelfPlayCallback() if self_play else None)
    scores = [arena.evaluate("choo_choo", [model, rival], 2000).agents[0].score for rival in lesson.scores]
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
by_random = experiment("Trained against random", self_play=False)

# %% [markdown]
# ## Exercise 3
#
# Here they hardly help. Without masks, the agent must first learn which of the 11 actions do anything, but in Switch
# Wishes it soon does. In Wagon Dice, which has 46 actions, the masks matter much more.

# %%
without_masks = experiment("Without masks", algorithm=PPO, on_illegal="random")

# %% [markdown]
# ## Exercise 4

# %%
agents.save(agents.from_sb3(lesson.model), "runs/solution-3")
assert check("3.4", "runs/solution-3") or QUICK  # a quick run is too short to beat greedy
print("To play against it, run: railgym-play choo_choo human runs/solution-3")
