# %% [markdown]
# # Solutions to lesson 4

# %%
import numpy as np
import torch
from lessons import check, run_lesson

from railgym import envs

lesson = run_lesson(4)


def random_games(num_players):
    """A network whose logits are all 0 plays at random."""
    batch = envs.make_batch("choo_choo", lesson.GAMES, seed=0, autoreset=False, mode="wishes", num_players=num_players)
    _, _, movers, _, played, results = lesson.play_games(lambda seen: torch.zeros(len(seen), batch.num_actions), batch)
    return movers, played, results


# %% [markdown]
# ## Exercise 1
#
# To see which player each rule credits, we pretend that player_0 won every game. Each turn with two steps swaps the
# players for all the moves before it. So the last moves are mostly right, and for the early ones it is a coin toss.

# %%
movers, played, results = random_games(2)
first_wins = np.tile([1.0, -1.0], (lesson.GAMES, 1))
wrong = lesson.flipping_signs(movers, played, first_wins) != lesson.right_seat(movers, played, first_wins)
is_late = played & (played.sum(axis=0) - np.arange(len(movers))[:, None] <= 3)
print(f"Wrong: {wrong[played].mean():.2f} of all, {wrong[:3].mean():.2f} early, and {wrong[is_late].mean():.2f} late.")
assert check("4.1", wrong[played].mean())

# %% [markdown]
# ## Exercise 2
#
# With two players, one result is minus the other. So a move gets the last mover's result if that player made it, and
# minus that result if not.


# %%
def flipping_when_the_mover_changes(movers, played, results):
    credit = np.array(lesson.one_stream(movers, played, results))
    for step in reversed(range(len(movers) - 1)):
        changes = played[step + 1] & (movers[step] != movers[step + 1])
        credit[step] = np.where(changes, -credit[step + 1], credit[step + 1])
    return credit


assert check("4.2", flipping_when_the_mover_changes)

# %% [markdown]
# ## Exercise 3
#
# With three players, the winner gets 1 and each loser gets -0.5. If the last mover lost, its result does not say which
# of the other two won. No sign can bring that back, so a learner must keep a result for every seat.

# %%
three_results = random_games(3)[2]
print("The results that occur:", np.unique(three_results, axis=0).tolist())
