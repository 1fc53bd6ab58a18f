"""Magnetic mirror descent (MMD) by self-play, as in the benchmark of arXiv 2502.08938.

It is PPO with two pulls on the policy. A KL divergence holds it near the policy that played the rollout. An entropy
bonus, which does not fade, draws it towards the *magnet*: the policy that plays every legal move equally often.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from railgym.training import by_seat, compute_gae, setting
from railgym.training.sb3 import EncodedSettings, SB3Learner

MASKED = -1e4  # the logit of an illegal action


@dataclass(frozen=True)
class MMDSettings(EncodedSettings):
    epochs: int = setting(2, 1, 100, "How often each rollout is used")
    kl: float = setting(0.05, 0, 10, "The weight of the KL divergence from the policy that played the rollout")
    entropy: float = setting(0.2, 0, 10, "The weight of the entropy bonus")
    gae_lambda: float = setting(0.5, 0, 1, "How far an advantage looks past the next step")
    vf_coef: float = setting(0.5, 0, 1000, "The weight of the critic's loss")
    clip_range: float = setting(0.2, 0, 10, "PPO's limit on a change of probability")


class MMD(SB3Learner):
    settings_class = MMDSettings
    set_opponents = SB3Learner.seat_opponents

    def __init__(self, *, callback: Any = None, **run: Any) -> None:
        super().__init__(callback=callback, **run)
        self.check_rollout_fits()
        self.actor, self.critic = self.make_encoded_model()
        # SB3's value head has the mover's value. This one has the other seats'.
        self.rivals = self.add_network("rivals", nn.Linear(self.settings.layers[-1], self.num_players - 1))

    def log_probs(self, features: Tensor, masks: Tensor) -> Tensor:
        return torch.where(masks, self.actor(features), MASKED).log_softmax(dim=1)

    def values(self, features: Tensor) -> Tensor:
        """Each seat's value, the mover's first."""
        latent = self.critic(features)
        return torch.cat([self.model.policy.value_net(latent), self.rivals(latent)], dim=1)

    def seat_values(self, features: np.ndarray, movers: np.ndarray) -> np.ndarray:
        return by_seat(self.values(self.tensor(features)).cpu().numpy(), movers)

    @torch.no_grad()
    def rollout(self) -> list[Tensor]:
        """Play `n_steps` steps in every game. Returns the columns of the samples."""
        decisions, results = [], []
        self.callback.on_rollout_start()
        for _ in range(self.settings.n_steps):
            features, masks, movers = self.env.observe()
            log_probs = self.log_probs(self.tensor(features), self.tensor(masks))
            actions = torch.multinomial(log_probs.softmax(dim=1), 1)
            rewards, retried, ended = self.step_with_retries(actions[:, 0].cpu().numpy(), self.seat_values)
            decisions.append((self.tensor(features), self.tensor(masks), actions, log_probs))
            results.append((rewards, self.seat_values(features, movers), movers, ended, retried))
        self.callback.on_rollout_end()

        rewards, values, movers, ended, retried = map(np.stack, zip(*results))
        last_features, _, last_movers = self.env.observe()
        values = np.concatenate([values, self.seat_values(last_features, last_movers)[None]])
        gae_lambda, gamma = self.settings.gae_lambda, self.model.gamma
        advantages, targets = compute_gae(rewards, values, movers, ended, gae_lambda, retried, gamma=gamma)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        learned = [self.tensor(array.astype(np.float32)).flatten(0, 1) for array in (advantages, targets)]
        return [*map(torch.cat, zip(*decisions)), *learned]

    def play_and_learn(self, remaining: float) -> None:
        settings = self.settings
        for batch in self.minibatches(self.rollout(), settings.epochs):
            features, masks, actions, old_log_probs, advantages, targets = batch
            log_probs = self.log_probs(features, masks)
            probs, log_ratios = log_probs.softmax(dim=1), log_probs - old_log_probs
            ratio = log_ratios.gather(1, actions)[:, 0].exp()
            clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
            policy_loss = -torch.min(ratio * advantages, clipped * advantages).mean()
            kl = (probs * log_ratios).sum(dim=1).mean()
            entropy = -(probs * log_probs).sum(dim=1).mean()
            value_loss = (self.values(features) - targets).square().mean()
            loss = policy_loss + settings.kl * kl - settings.entropy * entropy + settings.vf_coef * value_loss
            self.gradient_step(loss, policy_loss=policy_loss, kl=kl, entropy=entropy, value_loss=value_loss)
