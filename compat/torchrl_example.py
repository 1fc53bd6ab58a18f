"""TorchRL: self-play by policy gradient on the AEC environment, with masks, checking each seat's rewards."""

import torch
import torchrl
from tensordict import TensorDict
from torchrl.envs.libs.pettingzoo import PettingZooWrapper
from torchrl.modules import MaskedCategorical

from railgym import envs

game = envs.make("choo_choo", mode="wishes", num_players=3, reward="points", on_illegal="raise")
env = PettingZooWrapper(game, use_mask=True, categorical_actions=True, seed=0)  # one group for each player
torch.manual_seed(0)
network = torch.nn.Linear(game.state_space.shape[0], len(game.action_names))
optimiser = torch.optim.Adam(network.parameters(), lr=0.05)


def choices(seen: TensorDict) -> MaskedCategorical:
    return MaskedCategorical(logits=network(seen["observation", "observation"]), mask=seen["action_mask"])


def policy(step: TensorDict) -> TensorDict:
    for player in game.possible_agents:  # TorchRL asks everyone, and passes on the mover's action
        step[player, "action"] = choices(step[player]).sample()
    return step


for _ in range(12):
    with torch.no_grad():
        rollout = env.rollout(200, policy)
    loss, totals = torch.zeros(()), []
    for player in game.possible_agents:
        moved, rewards = rollout[player, "mask"], rollout["next", player, "reward"].squeeze(-1)
        totals.append(rewards.sum().item())
        loss = loss - (choices(rollout[player]).log_prob(rollout[player, "action"]) * rewards)[moved].mean()
    assert totals == game.scores() and sum(totals) > 0, "each seat must be paid its own points"
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(f"TorchRL {torchrl.__version__}: trained on 12 games, with no illegal move and every reward at its seat.")
