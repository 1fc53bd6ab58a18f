"""PPO by self-play. The policy is MaskablePPO's, but the rollout and the update are our own: every seat is a sample.

The critic has a second head, kept outside the policy, which predicts the returns of the other seats.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import explained_variance
from torch import Tensor, nn

from railgym.training import by_seat, compute_gae, setting
from railgym.training.sb3 import SB3Learner, SelfPlayPPO, SelfPlaySettings

MASKED = -1e8  # the logit of an illegal action


@dataclass(frozen=True)
class PPOSettings(SelfPlaySettings):
    n_steps: int = setting(16, 1, 100_000, "The number of steps in each game between two updates")
    batch_size: int = setting(1024, 2, 4_000_000, "The number of samples in a minibatch")
    epochs: int = setting(1, 1, 100, "How often each rollout is used")
    entropy: float = setting(0.05, 0, 10, "The weight of the entropy bonus at the start")
    final_entropy: float = setting(0.0, 0, 10, "The same at the end. It changes in a straight line")
    gae_lambda: float = setting(0.1, 0, 1, "How far an advantage looks past the next step")
    vf_coef: float = setting(0.5, 0, 1000, "The weight of the critic's loss")
    clip_range: float = setting(0.2, 0, 10, "PPO's limit on a change of probability")

    def __post_init__(self) -> None:
        if self.num_envs * self.n_steps < 2:
            raise ValueError("num_envs * n_steps must be at least 2")
        super().__post_init__()


class PPO(SB3Learner):
    settings_class = PPOSettings
    set_opponents = SB3Learner.seat_opponents

    def __init__(
        self, *, policy: Any = None, policy_kwargs: Any = None, start_from: Any = None, callback: Any = None, **run: Any
    ) -> None:
        super().__init__(callback=callback, **run)
        settings = self.settings
        self.check_rollout_fits()
        keywords = {name: getattr(settings, name) for name in ("n_steps", "gae_lambda", "clip_range", "vf_coef")}
        keywords |= {"n_epochs": settings.epochs, "ent_coef": settings.entropy}
        self.make_model(SelfPlayPPO, policy, policy_kwargs, start_from, **keywords)
        self.model.when_saved["ent_coef"] = 0.0
        self.policy = self.model.policy
        self.rivals = self.add_network("rivals", nn.Linear(self.policy.value_net.in_features, self.num_players - 1))
        self.scheduled_ent_coef: float | None = settings.entropy  # None once a callback has set another

    def evaluate(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and each seat's value, the mover's first."""
        features, body = self.policy.extract_features(observations), self.policy.mlp_extractor
        if self.policy.share_features_extractor:
            actor, critic = body(features)
        else:
            actor, critic = body.forward_actor(features[0]), body.forward_critic(features[1])
        logits = torch.where(masks, self.policy.action_net(actor), MASKED)
        return logits.log_softmax(dim=1), self.values(critic)

    def values(self, latent: Tensor) -> Tensor:
        return torch.cat([self.policy.value_net(latent), self.rivals(latent)], dim=1)

    def seat_values(self, observations: np.ndarray, movers: np.ndarray) -> np.ndarray:
        """The values by seat, from the critic alone."""
        features = self.policy.vf_features_extractor(self.tensor(observations))
        return by_seat(self.values(self.policy.mlp_extractor.forward_critic(features)).cpu().numpy(), movers)

    @torch.no_grad()
    def rollout(self) -> list[Tensor]:
        """Play `n_steps` steps in every game. Returns the columns of the samples."""
        model, decisions, results = self.model, [], []
        self.policy.set_training_mode(False)
        self.callback.on_rollout_start()
        for _ in range(model.n_steps):
            *arrays, movers = self.env.observe()
            observations, masks = map(self.tensor, arrays)
            log_probs, predicted = self.evaluate(observations, masks)
            actions = sample(log_probs, masks)
            rewards, retried, ended = self.step_with_retries(actions.cpu().numpy(), self.seat_values)
            decisions.append((observations, masks, actions, log_probs.gather(1, actions[:, None])[:, 0]))
            results.append((rewards, by_seat(predicted.cpu().numpy(), movers), movers, ended, retried))
        rewards, values, movers, ended, retried = map(np.stack, zip(*results))
        last_observations, _, last_movers = self.env.observe()
        values = np.concatenate([values, self.seat_values(last_observations, last_movers)[None]])
        advantages, targets = compute_gae(rewards, values, movers, ended, model.gae_lambda, retried, gamma=model.gamma)
        returns = targets[..., 0].ravel()
        self.figures["explained_variance"] = [explained_variance(returns - advantages.ravel(), returns)]
        self.callback.on_rollout_end()
        learned = [self.tensor(array.astype(np.float32)).flatten(0, 1) for array in (advantages, targets)]
        return [*map(torch.cat, zip(*decisions)), *learned]

    def play_and_learn(self, remaining: float) -> None:
        model, settings, samples = self.model, self.settings, self.rollout()
        if model.target_kl is not None or model.clip_range_vf is not None or not model.normalize_advantage:
            raise ValueError("train() cannot use target_kl, clip_range_vf or normalize_advantage=False")
        if model.ent_coef == self.scheduled_ent_coef:
            ent_coef = settings.entropy * remaining + settings.final_entropy * (1 - remaining)
            model.ent_coef = self.scheduled_ent_coef = ent_coef
        else:
            self.scheduled_ent_coef = None
        clip_range = float(model.clip_range(remaining) if callable(model.clip_range) else model.clip_range)
        self.figures["clip_range"] = [clip_range]

        self.policy.set_training_mode(True)
        for batch in self.minibatches(samples, model.n_epochs):
            observations, masks, actions, old_log_probs, advantages, targets = batch
            log_probs, values = self.evaluate(observations, masks)
            log_ratio = log_probs.gather(1, actions[:, None])[:, 0] - old_log_probs
            ratio = log_ratio.exp()
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
            policy_loss = -torch.min(ratio * advantages, clipped * advantages).mean()
            entropy = -(log_probs.softmax(dim=1) * log_probs).sum(dim=1).mean()
            value_loss = (values - targets).square().mean()
            loss = float(model.vf_coef) * value_loss + policy_loss - float(model.ent_coef) * entropy

            figures = {"approx_kl": (ratio - 1 - log_ratio).mean(), "clip_fraction": (clipped != ratio).float().mean()}
            figures |= {"entropy": entropy, "entropy_loss": -entropy, "policy_gradient_loss": policy_loss}
            self.gradient_step(loss, loss=loss, value_loss=value_loss, **figures)


def sample(log_probs: Tensor, masks: Tensor) -> Tensor:
    cumulative = log_probs.softmax(dim=1).cumsum(dim=1)
    threshold = torch.rand(len(masks), 1).to(masks.device) * cumulative[:, -1:]
    return ((cumulative >= threshold) & masks).to(torch.int32).argmax(dim=1)
