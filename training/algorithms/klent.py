"""KLENT by self-play (arXiv 2602.10894), with a value for each seat. It is made to be hard to exploit.

The actor gives logits, and the critic gives Q-values. The games are played by the *improved policy*,

    softmax((Q + kl * logits) / (entropy + kl)),

which the actor then learns to copy. This settles at softmax(Q / entropy), so moves of equal value get equal odds.
The critic learns the returns of that same play. So its values foresee how the agent breaks ties.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from railgym.training import by_seat, from_mover, setting
from railgym.training.sb3 import EncodedSettings, SB3Learner

MASKED = -1e4  # the logit of an illegal action
ADVANTAGE_UNIT = 0.3  # of the critic's outputs. Advantages are small, and would else drown in the noise of Adam's steps


@dataclass(frozen=True)
class KLENTSettings(EncodedSettings):
    n_steps: int = setting(8, 1, 100_000, "The number of steps in each game between two updates")
    epochs: int = setting(1, 1, 100, "How often each rollout is used")
    entropy: float = setting(0.03, 1e-6, 10, "The weight of the entropy at the end, in units of the reward")
    first_entropy: float = setting(0.2, 1e-6, 10, "The same at the start. It changes by a constant factor")
    kl: float = setting(0.1, 0, 10, "The weight that holds the improved policy near the actor's")
    td_lambda: float = setting(0.8, 0, 1, "How far a return looks past the next step")
    exploration: float = setting(0.1, 0, 1, "The chance of a random legal move in training")


class KLENT(SB3Learner):
    settings_class = KLENTSettings
    set_opponents = SB3Learner.seat_opponents

    def __init__(self, *, callback: Any = None, **run: Any) -> None:
        super().__init__(callback=callback, **run)
        settings = self.settings
        self.check_rollout_fits()
        self.actor, self.critic = self.make_encoded_model()
        # SB3's value head has the mover's value. This one has the other seats', and each action's advantage for all.
        outputs = (1 + self.actor[-1].out_features) * self.num_players - 1
        self.rivals = self.add_network("rivals", nn.Linear(settings.layers[-1], outputs))
        for parameter in [*self.rivals.parameters(), *self.model.policy.value_net.parameters()]:
            nn.init.zeros_(parameter)
        self._generator = np.random.default_rng(self.training_seed)

    def values(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The values, (games, players), and the raw advantages, (games, actions, players). The mover comes first."""
        latent, others = self.critic(features), self.num_players - 1
        outputs = self.rivals(latent)
        values = torch.cat([self.model.policy.value_net(latent), outputs[:, :others]], dim=1)
        return values, ADVANTAGE_UNIT * outputs[:, others:].unflatten(1, (-1, self.num_players))

    def improve(self, features: Tensor, masks: Tensor, entropy: float) -> tuple[Tensor, Tensor, Tensor]:
        """The improved policy, each seat's value under it, and the Q-values."""
        values, advantages = self.values(features)
        logits = (advantages[..., 0] + self.settings.kl * self.actor(features)) / (entropy + self.settings.kl)
        improved = torch.where(masks, logits, -torch.inf).softmax(dim=1)
        return improved, values, values[:, None] + advantages - _mean(improved, advantages)[:, None]

    def seat_values(self, features: np.ndarray, movers: np.ndarray) -> np.ndarray:
        return by_seat(self.values(self.tensor(features))[0].cpu().numpy(), movers)

    @torch.no_grad()
    def rollout(self, entropy: float) -> list[Tensor]:
        """Play `n_steps` steps in every game. Returns the columns of the samples."""
        settings, env, gamma = self.settings, self.env, self.model.gamma
        self.callback.on_rollout_start()
        decisions, results, games = [], [], np.arange(env.num_games)
        for _ in range(settings.n_steps):
            features, masks, movers = env.observe()
            improved, values, q_values = self.improve(self.tensor(features), self.tensor(masks), entropy)
            odds = improved.cpu().numpy()
            played = (1 - settings.exploration) * odds + settings.exploration * masks / masks.sum(axis=1, keepdims=True)
            actions = (played / self._generator.exponential(size=played.shape)).argmax(axis=1)  # a sample
            rewards, retried, ended = self.step_with_retries(actions, self.seat_values)
            trace = settings.td_lambda * np.minimum(odds[games, actions] / played[games, actions], 1)
            foreseen = (by_seat(array.cpu().numpy(), movers) for array in (values, q_values[games, actions]))
            decisions.append((self.tensor(features), self.tensor(masks), improved, self.tensor(actions)))
            results.append((rewards, retried.sum(axis=0), *foreseen, trace, movers, ended))
        rewards, retried, seat_values, taken_q_values, traces, movers, ended = map(np.stack, zip(*results))
        self.callback.on_rollout_end()

        last_features, _, last_movers = env.observe()
        following = np.concatenate([seat_values[1:], self.seat_values(last_features, last_movers)[None]])
        returns = (rewards + gamma * following * ~ended[..., None] + retried) / (1 + settings.retries)
        for step in reversed(range(settings.n_steps - 1)):  # Retrace: later surprises count, unless the play explored
            weights = gamma * traces[step + 1] * ~ended[step]
            returns[step] += weights[:, None] * (returns[step + 1] - taken_q_values[step + 1])
        targets = from_mover(returns, movers).reshape(-1, self.num_players).astype(np.float32)
        return [*map(torch.cat, zip(*decisions)), self.tensor(targets)]

    def play_and_learn(self, remaining: float) -> None:
        """The actor copies the improved policy, and the critic learns the returns."""
        settings = self.settings
        entropy = settings.entropy * (settings.first_entropy / settings.entropy) ** (remaining**2)
        for features, masks, improved, actions, returns in self.minibatches(self.rollout(entropy), settings.epochs):
            log_probs = torch.where(masks, self.actor(features), MASKED).log_softmax(dim=1)
            policy_loss = -(improved * log_probs).sum(dim=1).mean()
            values, advantages = self.values(features)
            taken = nn.functional.one_hot(actions, masks.shape[1])
            q_loss = (values + _mean(taken - improved, advantages) - returns).square().mean()
            self.gradient_step(policy_loss + q_loss, policy_loss=policy_loss, q_loss=q_loss)


def _mean(odds: Tensor, advantages: Tensor) -> Tensor:
    return torch.bmm(odds[:, None], advantages)[:, 0]
