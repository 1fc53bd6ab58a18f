"""KLENT by self-play (arXiv 2602.10894), with a value for each seat. It is made to be hard to exploit.

The actor gives logits, and the critic gives Q-values. The games are played by the *improved policy*,

    softmax((Q + kl * logits) / (entropy + kl)),

which the actor then learns to copy. This settles at softmax(Q / entropy), so moves of equal value get equal odds.
The critic learns the returns of that same play. So its values foresee how the agent breaks ties.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from railgym.training import by_seat, from_mover, setting
from railgym.training.sb3 import SelfPlayLearner, SelfPlayPPO, SelfPlaySettings

MAX_ROLLOUT = 4_000_000  # num_envs * n_steps
MASKED = -1e4  # the logit of an illegal action
ADVANTAGE_UNIT = 0.3  # of the critic's outputs. Advantages are small, and would else drown in the noise of Adam's steps


@dataclass(frozen=True)
class KLENTSettings(SelfPlaySettings):
    n_steps: int = setting(8, 1, 100_000, "The number of steps in each game between two updates")
    batch_size: int = setting(1024, 1, MAX_ROLLOUT, "The number of samples in a minibatch")
    epochs: int = setting(1, 1, 100, "How often each rollout is used")
    entropy: float = setting(0.03, 1e-6, 10, "The weight of the entropy at the end, in units of the reward")
    first_entropy: float = setting(0.2, 1e-6, 10, "The same at the start. It changes by a constant factor")
    kl: float = setting(0.1, 0, 10, "The weight that holds the improved policy near the actor's")
    td_lambda: float = setting(0.8, 0, 1, "How far a return looks past the next step")
    exploration: float = setting(0.1, 0, 1, "The chance of a random legal move in training")
    temperature: float = setting(1.0, 0, 1000, "At 1 the trained agent samples from its policy. At 0 it plays its best")
    muon: float = setting(5.0, 0, 1000, "Above 0, Muon trains the hidden layers, at this many times the learning rate")
    encoder: str = setting(
        "symmetric-v1", meaning='With symmetry: "symmetric-v0" lacks the gaps between scores in Choo Choo'
    )

    def __post_init__(self) -> None:
        if self.num_envs * self.n_steps > MAX_ROLLOUT:
            raise ValueError(f"num_envs * n_steps must be at most {MAX_ROLLOUT:,}")
        super().__post_init__()


class Samples(NamedTuple):
    features: Tensor
    masks: Tensor
    improved: Tensor  # the improved policy
    actions: Tensor
    returns: Tensor  # of each seat, the mover's first


class KLENT(SelfPlayLearner):
    settings_class = KLENTSettings
    defaults = KLENTSettings().to_dict()

    def __init__(
        self,
        *,
        game: str,
        options: dict[str, Any],
        seed: int,
        settings: dict[str, Any],
        device: str,
        callback: Any = None,
    ) -> None:
        super().__init__(game, options, seed, settings, device, callback)
        own = self.settings
        per_sample = 8 * self.observation_size + 40 * self.num_actions * self.num_players + 12 * sum(own.layers)
        self.check_memory(2**29 + own.num_envs * (own.n_steps + own.retries) * per_sample, "lower num_envs or n_steps")
        self.encoded = own.symmetry and own.encoder
        self.make_model(SelfPlayPPO, None, None, n_steps=own.n_steps)
        policy, body = self.model.policy, self.model.policy.mlp_extractor
        head = body.head if own.symmetry else policy.action_net
        self.actor, self.critic = nn.Sequential(body.policy_net, head), body.value_net
        # SB3's value head has the mover's value. This one has the other seats', and each action's advantage for all.
        self.make_rivals(own.layers[-1], (1 + head.out_features) * self.num_players - 1)
        for parameter in [*self.rivals.parameters(), *policy.value_net.parameters()]:
            nn.init.zeros_(parameter)
        self._generator = np.random.default_rng(self.training_seed)

    def play_and_learn(self, remaining: float) -> dict[str, Any]:
        own = self.settings
        entropy = own.entropy * (own.first_entropy / own.entropy) ** (remaining**2)
        return self.train(self.collect_rollout(entropy), remaining)

    def on_training_start(self, logger: Any, steps: int, total_steps: int | None) -> None:
        super().on_training_start(logger, steps, total_steps)
        self.env.observe()  # any compiling is not training time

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

    def seat_values(self, features: np.ndarray, masks: np.ndarray, movers: np.ndarray) -> np.ndarray:
        return by_seat(self.values(self.tensor(features))[0].cpu().numpy(), movers)

    @torch.no_grad()
    def collect_rollout(self, entropy: float) -> Samples:
        """Play `n_steps` steps in every game."""
        own, env, gamma = self.settings, self.env, self.model.gamma
        self.callback.on_rollout_start()
        decisions, results, games = [], [], np.arange(env.num_games)
        for _ in range(own.n_steps):
            features, masks, movers = env.observe()
            improved, values, q_values = self.improve(self.tensor(features), self.tensor(masks), entropy)
            odds = improved.cpu().numpy()
            if np.isnan(odds).any():
                raise ValueError("training has diverged: the policy gives NaN; try a lower learning_rate")
            played = (1 - own.exploration) * odds + own.exploration * masks / masks.sum(axis=1, keepdims=True)
            actions = (played / self._generator.exponential(size=played.shape)).argmax(axis=1)  # a sample
            retried = self.retry(actions)
            rewards, terminated, truncated = self.step(self.tensor(features), masks, movers, actions)
            if truncated.any():
                rewards[truncated] += gamma * self.seat_values(*env.observe(final=True))[truncated]
            trace = own.td_lambda * np.minimum(odds[games, actions] / played[games, actions], 1)
            foreseen = (by_seat(array.cpu().numpy(), movers) for array in (values, q_values[games, actions]))
            decisions.append((self.tensor(features), self.tensor(masks), improved, self.tensor(actions)))
            results.append((rewards, retried, *foreseen, trace, movers, terminated | truncated))
        rewards, retried, seat_values, taken_q_values, traces, movers, ended = map(np.stack, zip(*results))
        self.callback.on_rollout_end()

        following = np.concatenate([seat_values[1:], self.seat_values(*env.observe())[None]])
        returns = (rewards + gamma * following * ~ended[..., None] + retried) / (1 + own.retries)
        for step in reversed(range(own.n_steps - 1)):  # Retrace: later surprises count, unless the play explored
            weights = gamma * traces[step + 1] * ~ended[step]
            returns[step] += weights[:, None] * (returns[step + 1] - taken_q_values[step + 1])
        targets = from_mover(returns, movers).reshape(-1, self.num_players).astype(np.float32)
        seen, legal, improved, chosen = map(torch.cat, zip(*decisions))
        return Samples(seen, legal, improved, chosen, self.tensor(targets))

    def retry(self, actions: np.ndarray) -> np.ndarray:
        """The sum of the one-step returns that these actions get on other dice."""
        if not self.settings.retries:
            return np.zeros((len(actions), self.num_players), np.float32)
        branch = self.env.branch(self.settings.retries)
        rewards, terminated, _ = branch.step(np.tile(actions, self.settings.retries))
        returns = rewards + self.model.gamma * self.seat_values(*branch.observe()) * ~terminated[:, None]
        return returns.reshape(-1, len(actions), self.num_players).sum(axis=0)

    def train(self, samples: Samples, remaining: float) -> dict[str, float]:
        """The actor copies the improved policy, and the critic learns the returns. Returns figures for the log."""
        own, learning_rate, size, logged = self.settings, self.set_learning_rate(remaining), len(samples.actions), []
        for _ in range(own.epochs):
            for rows in torch.randperm(size).to(self.device).tensor_split(max(size // own.batch_size, 1)):
                batch = Samples(*(column.index_select(0, rows) for column in samples))
                log_probs = torch.where(batch.masks, self.actor(batch.features), MASKED).log_softmax(dim=1)
                policy_loss = -(batch.improved * log_probs).sum(dim=1).mean()
                values, advantages = self.values(batch.features)
                taken = nn.functional.one_hot(batch.actions, batch.masks.shape[1])
                q_loss = (values + _mean(taken - batch.improved, advantages) - batch.returns).square().mean()
                self.gradient_step(policy_loss + q_loss)
                logged.append(torch.stack([policy_loss, q_loss]).detach())
        self.count_updates(own.epochs)
        figures = dict(zip(("policy_loss", "q_loss"), torch.stack(logged).mean(dim=0).tolist()))
        return figures | {"learning_rate": learning_rate}


def _mean(odds: Tensor, advantages: Tensor) -> Tensor:
    return torch.bmm(odds[:, None], advantages)[:, 0]
