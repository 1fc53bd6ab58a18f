"""Neural fictitious self-play (NFSP), as in the benchmark of arXiv 2502.08938.

A Q-network learns a best response to the play that it meets, by double DQN. Each seat follows it in a tenth of its
games. In the others it follows the *average policy*, a network that imitates a reservoir of all the best response's
moves so far. The average policy is the agent.

A seat treats the others as a part of the game. So a transition leads from one of its decisions to its next.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import polyak_update
from torch import Tensor, nn

from railgym.training import setting
from railgym.training.sb3 import EncodedSettings, ReplayBuffer, Reservoir, SB3Learner

MASKED = -1e4  # the logit or the advantage of an illegal action


@dataclass(frozen=True)
class NFSPSettings(EncodedSettings):
    anticipatory: float = setting(0.1, 0.001, 1, "The part of its games in which a seat plays the best response")
    exploration: float = setting(0.1, 0, 1, "The best response's chance of a random legal move")
    gradient_steps: int = setting(4, 1, 10_000, "The number of minibatches in each update")
    batch_size: int = setting(512, 1, 4_000_000, "The number of samples in a minibatch")
    buffer_size: int = setting(100_000, 1, 10**9, "How many of the newest transitions the replay buffer holds")
    reservoir_size: int = setting(100_000, 1, 10**9, "How many moves the reservoir holds. A checkpoint has them too")
    tau: float = setting(0.5, 0.0001, 1, "How far the target network moves towards the Q-network in each update")

    def __post_init__(self) -> None:
        if self.retries:
            raise ValueError("nfsp cannot use retries, since a transition spans the other seats' moves")
        if self.buffer_size < 6 * self.num_envs:
            raise ValueError("buffer_size must be at least 6 * num_envs, so that it holds a move of every seat")
        super().__post_init__()


class QNetwork(nn.Module):
    """The value head has the value of the best legal action. The advantages say how far each falls short of it."""

    def __init__(self, body: nn.Module, value: nn.Module, advantages: nn.Module) -> None:
        super().__init__()
        self.body, self.value, self.advantages = body, value, advantages

    def forward(self, features: Tensor, masks: Tensor) -> Tensor:
        latent = self.body(features)
        advantages = torch.where(masks, self.advantages(latent), MASKED)
        return self.value(latent) + advantages - advantages.amax(dim=1, keepdim=True)


class NFSP(SB3Learner):
    settings_class = NFSPSettings
    set_opponents = SB3Learner.seat_opponents

    def __init__(self, *, callback: Any = None, **run: Any) -> None:
        super().__init__(callback=callback, **run)
        settings, self.generator = self.settings, np.random.default_rng(self.training_seed)
        self.check_rollout_fits()
        self.average, critic = self.make_encoded_model()
        num_features, num_actions = critic[0].in_features, self.average[-1].out_features
        positions = 2 * settings.buffer_size + 2 * settings.reservoir_size
        self.check_memory(2**29 + positions * (4 * num_features + num_actions), "lower buffer_size or reservoir_size")
        advantages = self.add_network("advantages", nn.Linear(settings.layers[-1], num_actions))
        for parameter in advantages.parameters():
            nn.init.zeros_(parameter)
        self.q_network = QNetwork(critic, self.model.policy.value_net, advantages)
        self.target = self.parts["target"] = copy.deepcopy(self.q_network)
        self.buffer = ReplayBuffer(settings.buffer_size)
        self.reservoir = self.parts["reservoir"] = Reservoir(settings.reservoir_size, self.device)

        # By game and seat: whom it follows, its last decision, and what it has gained since.
        seats = (settings.num_envs, self.num_players)
        self.responds: np.ndarray = self.generator.random(seats) < settings.anticipatory
        self.features = np.zeros((*seats, num_features), np.float32)
        self.masks = np.zeros((*seats, num_actions), bool)
        self.actions, self.has_moved = np.zeros(seats, np.int64), np.zeros(seats, bool)
        self.returns, self.discounts = np.zeros(seats, np.float32), np.zeros(seats, np.float32)

    def logits(self, features: Tensor, masks: Tensor) -> Tensor:
        return torch.where(masks, self.average(features), MASKED)

    def choose(self, features: Tensor, masks: Tensor, responds: Tensor) -> np.ndarray:
        """An action for each game. The reservoir gets the best response's moves, without its exploration."""
        actions = torch.multinomial(self.logits(features, masks).softmax(dim=1), 1)[:, 0]
        features, masks = features[responds], masks[responds]
        best = self.q_network(features, masks).argmax(dim=1)
        self.reservoir.add([features, masks, best])
        explores = self.tensor(self.generator.random(len(best)) < self.settings.exploration)
        actions[responds] = torch.where(explores, torch.multinomial(masks.float(), 1)[:, 0], best)
        return actions.cpu().numpy()

    def remember(self, games: np.ndarray, seats: np.ndarray, features: np.ndarray, masks: np.ndarray) -> None:
        """These seats' last decisions have led to the positions that their games now show."""
        decided = [array[games, seats] for array in (self.features, self.masks, self.actions)]
        followed = [self.returns[games, seats], self.discounts[games, seats], features[games], masks[games]]
        self.buffer.add([self.tensor(array) for array in (*decided, *followed)])

    @torch.no_grad()
    def play_step(self) -> None:
        features, masks, movers = self.env.observe()
        moving = np.arange(len(movers)), movers
        games = np.flatnonzero(self.has_moved[moving])
        self.remember(games, movers[games], features, masks)
        actions = self.choose(self.tensor(features), self.tensor(masks), self.tensor(self.responds[moving]))
        self.features[moving], self.masks[moving], self.actions[moving] = features, masks, actions
        self.has_moved[moving], self.returns[moving], self.discounts[moving] = True, 0, 1

        rewards, terminated, truncated = self.step(actions)
        self.returns += self.discounts * rewards
        self.discounts *= self.model.gamma * ~terminated[:, None]
        # A game that max_turns cuts off has no result, so its last decisions are left out.
        games, seats = np.nonzero(self.has_moved & terminated[:, None])
        self.remember(games, seats, features, masks)
        ended = terminated | truncated
        self.has_moved[ended] = False
        self.responds[ended] = self.generator.random((ended.sum(), self.num_players)) < self.settings.anticipatory

    def q_loss(self) -> Tensor:
        features, masks, actions, returns, discounts, *following = self.buffer.sample(self.model.batch_size)
        with torch.no_grad():
            best = self.q_network(*following).argmax(dim=1, keepdim=True)
            targets = returns + discounts * self.target(*following).gather(1, best)[:, 0]
        return (self.q_network(features, masks).gather(1, actions[:, None])[:, 0] - targets).square().mean()

    def play_and_learn(self, remaining: float) -> None:
        self.callback.on_rollout_start()
        for _ in range(self.settings.n_steps):
            self.play_step()
        self.callback.on_rollout_end()
        if not len(self.buffer) or not len(self.reservoir):
            return
        for _ in range(self.settings.gradient_steps):
            features, masks, actions = self.reservoir.sample(self.model.batch_size)
            imitation_loss, q_loss = nn.functional.cross_entropy(self.logits(features, masks), actions), self.q_loss()
            self.gradient_step(q_loss + imitation_loss, q_loss=q_loss, imitation_loss=imitation_loss)
        polyak_update(self.q_network.parameters(), self.target.parameters(), self.settings.tau)
