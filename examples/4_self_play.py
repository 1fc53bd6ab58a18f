# %% [markdown]
# # 4. Self-play, and who gets the credit
#
# In self-play one network makes every move, so every move is a sample. But a single-agent algorithm assumes that
# one player made all those moves. We train the same policy gradient three times. The only difference is which result
# each move gets the credit for.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import torch

from railgym import agents, arena, envs

UPDATES = 40 if os.environ.get("RAILGYM_QUICK") else 300
GAMES, RULES = 256, {"mode": "wishes"}
torch.set_num_threads(1)


def logits(network, observations, masks):
    return network(torch.as_tensor(observations)).masked_fill(~torch.as_tensor(masks), -1e8)


def play_games(network, batch):
    """Play every game to its end. Returns arrays by step and game, and the results by game and seat."""
    batch.reset()
    steps, results, ended = [], np.zeros((GAMES, batch.num_players)), np.zeros(GAMES, bool)
    while not ended.all():
        observations, masks, movers = batch.observe()
        with torch.no_grad():
            actions = torch.distributions.Categorical(logits=logits(network, observations, masks)).sample().numpy()
        steps.append((observations, masks, movers, actions, ~ended))
        rewards, ended, _ = batch.step(actions)
        results += rewards
    return *map(np.array, zip(*steps)), results


# %% [markdown]
# Three ways to credit a move:
#
# - **One stream** gives every move the reward of the game's last step, as a single-agent algorithm would.
# - **Flipping signs** assumes that the players alternate. They do not, since a turn can have two steps.
# - **The right seat** gives each move the result of the player who made it.


# %%
def one_stream(movers, played, results):
    last_mover = movers[played.sum(axis=0) - 1, np.arange(GAMES)]
    return np.broadcast_to(results[np.arange(GAMES), last_mover], movers.shape)


def flipping_signs(movers, played, results):
    steps_to_the_end = played.sum(axis=0) - 1 - np.arange(len(movers))[:, None]
    return one_stream(movers, played, results) * (-1.0) ** steps_to_the_end


def right_seat(movers, played, results):
    return results[np.arange(GAMES), movers]


def learn(credit):
    torch.manual_seed(0)
    batch = envs.make_batch("choo_choo", GAMES, seed=0, autoreset=False, **RULES)
    inputs = batch.observation_space.shape[0]
    network = torch.nn.Sequential(torch.nn.Linear(inputs, 64), torch.nn.ReLU(), torch.nn.Linear(64, batch.num_actions))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    curve = {}
    for update in range(UPDATES + 1):
        if update % (UPDATES // 5) == 0:
            agent = agents.from_torch(network, "choo_choo", **RULES)
            curve[update] = arena.evaluate("choo_choo", [agent, "random"], 400, **RULES).agents[0].score
        observations, masks, movers, actions, played, results = play_games(network, batch)
        policy = torch.distributions.Categorical(logits=logits(network, observations[played], masks[played]))
        returns = torch.as_tensor(credit(movers, played, results)[played])
        loss = -(policy.log_prob(torch.as_tensor(actions[played])) * (returns - returns.mean())).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    agents.save(agent, f"runs/lesson-4/{credit.__name__}")
    print(f"With {credit.__name__}, the agent scores {curve[UPDATES]:.3f} against random play.")
    return curve


curves = {credit.__name__: learn(credit) for credit in (one_stream, flipping_signs, right_seat)}
print("The three agents and their learning curves are saved in runs/lesson-4.")
for name, curve in curves.items():
    plt.plot(list(curve), list(curve.values()), marker=".", label=name.replace("_", " "))
plt.xlabel("Updates")
plt.ylabel("Score against random play")
plt.legend()
plt.savefig("runs/lesson-4/curves.png")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. (20 minutes) When both players move at random, what share of the moves does `flipping_signs` give to the wrong
#    player? Are the early moves or the late moves affected more? Check the share with `check("4.1", share)`.
# 2. (25 minutes) Write a function like `flipping_signs` that flips the sign only when the mover changes. Show that it
#    equals `right_seat` on the moves that were played. Check it with `check("4.2", function)`.
# 3. (15 minutes) Go to three players. Why can no rule about signs work there?
#
# To check an answer, first run `from self_check import check`.
