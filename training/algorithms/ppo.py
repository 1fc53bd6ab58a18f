"""PPO by self-play. The policy is MaskablePPO's, but the rollout and the update are our own: every seat is a sample.

The critic has a second head, kept outside the policy, which predicts the returns of the other seats.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.utils import explained_variance
from torch import Tensor

from railgym.training import by_seat, compute_gae, setting
from railgym.training.sb3 import SelfPlayLearner, SelfPlayPPO, SelfPlaySettings

MAX_ROLLOUT = 4_000_000  # num_envs * n_steps
MASKED = -1e8  # the logit of an illegal action


@dataclass(frozen=True)
class PPOSettings(SelfPlaySettings):
    n_steps: int = setting(16, 1, 100_000, "The number of steps in each game between two updates")
    batch_size: int = setting(1024, 2, MAX_ROLLOUT, "The number of samples in a minibatch")
    epochs: int = setting(1, 1, 100, "How often each rollout is used")
    entropy: float = setting(0.05, 0, 10, "The weight of the entropy bonus at the start")
    final_entropy: float = setting(0.0, 0, 10, "The same at the end. It changes in a straight line")
    gae_lambda: float = setting(0.1, 0, 1, "How far an advantage looks past the next step")
    vf_coef: float = setting(0.5, 0, 1000, "The weight of the critic's loss")
    clip_range: float = setting(0.2, 0, 10, "PPO's limit on a change of probability")

    def __post_init__(self) -> None:
        if not 2 <= self.num_envs * self.n_steps <= MAX_ROLLOUT:
            raise ValueError(f"num_envs * n_steps must be from 2 to {MAX_ROLLOUT:,}")
        super().__post_init__()


class Samples(NamedTuple):
    observations: Tensor
    masks: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    targets: Tensor


class PPO(SelfPlayLearner):
    settings_class = PPOSettings
    defaults = PPOSettings().to_dict()

    def __init__(
        self,
        *,
        game: str,
        options: dict[str, Any],
        seed: int,
        settings: dict[str, Any],
        device: str,
        policy: Any = None,
        policy_kwargs: dict[str, Any] | None = None,
        callback: Any = None,
        start_from: Any = None,
    ) -> None:
        super().__init__(game, options, seed, settings, device, callback)
        own = self.settings
        self.check_memory(self.bytes_needed(), "lower num_envs, batch_size or layers")
        self.make_model(
            SelfPlayPPO,
            policy,
            policy_kwargs,
            start_from,
            n_steps=own.n_steps,
            n_epochs=own.epochs,
            gae_lambda=own.gae_lambda,
            clip_range=own.clip_range,
            ent_coef=own.entropy,
            vf_coef=own.vf_coef,
        )
        self.model.when_saved["ent_coef"] = 0.0
        self.make_rivals(self.model.policy.value_net.in_features)
        self._scheduled_ent_coef: float | None = own.entropy  # None once a callback has set its own

    def bytes_needed(self) -> float:
        """The samples are held twice while they are joined. The actor and the critic each keep their activations."""
        own, inputs, outputs = self.settings, self.observation_size, self.num_actions
        samples = own.num_envs * own.n_steps
        rollout = samples * 2 * (4 * inputs + outputs + 40 * self.num_players)
        activations = 4 * (3 * inputs + 8 * outputs + 2 * sum(own.layers) + max(own.layers))
        minibatch = samples // max(samples // own.batch_size, 1)
        return 2**29 + rollout + activations * max(1.5 * minibatch, own.num_envs * (1 + own.retries) / 2)

    def on_training_start(self, logger: Any, steps: int, total_steps: int | None) -> None:
        super().on_training_start(logger, steps, total_steps)
        self.model.policy.set_training_mode(False)
        self.predict_values(*self.env.observe())  # any compiling is not training time

    def play_and_learn(self, remaining: float) -> dict[str, Any]:
        samples = self.collect_rollout()
        returns, advantages = samples.targets[:, 0].cpu().numpy(), samples.advantages.cpu().numpy()
        figures = {"explained_variance": explained_variance(returns - advantages, returns)}
        return figures | self.train(samples, remaining)

    @torch.no_grad()
    def collect_rollout(self) -> Samples:
        """Play `n_steps` steps in every game."""
        model, env, retries = self.model, self.env, self.settings.retries
        model.policy.set_training_mode(False)
        self.callback.on_rollout_start()
        decisions, results, retried = [], [], []
        for _ in range(model.n_steps):
            *arrays, movers = env.observe()
            observations, masks = map(self.tensor, arrays)
            log_probs, critic_values = self.evaluate(observations, masks)
            values = by_seat(critic_values.cpu().numpy(), movers)
            chosen = _sample(log_probs, masks)
            actions = chosen.cpu().numpy()
            if retries:
                branch = env.branch(retries)
                returns, terminated, _ = branch.step(np.tile(actions, retries))
                returns += model.gamma * self.predict_values(*branch.observe()) * ~terminated[:, None]
                retried.append(returns.reshape(-1, *values.shape))
            rewards, terminated, truncated = self.step(observations, masks.cpu().numpy(), movers, actions)
            if truncated.any():
                cut_off = (array[truncated] for array in env.observe(final=True))
                rewards[truncated] += model.gamma * self.predict_values(*cut_off)
            decisions.append((observations, masks, chosen, log_probs.gather(1, chosen[:, None])[:, 0]))
            results.append((rewards, values, movers, terminated | truncated))
        rewards, values, movers, ended = map(np.stack, zip(*results))
        values = np.concatenate([values, self.predict_values(*env.observe())[None]])
        tries = np.stack(retried) if retried else None
        advantages, targets = compute_gae(rewards, values, movers, ended, model.gae_lambda, tries, gamma=model.gamma)
        advantages, targets = advantages.reshape(-1), targets.reshape(-1, self.num_players)
        self.callback.on_rollout_end()
        observations, masks, chosen, log_probs = map(torch.cat, zip(*decisions))
        learned = (self.tensor(array.astype(np.float32)) for array in (advantages, targets))
        return Samples(observations, masks, chosen, log_probs, *learned)

    def train(self, samples: Samples, remaining: float) -> dict[str, float]:
        """PPO's clipped update. Returns figures for the log."""
        model, learning_rate = self.model, self.set_learning_rate(remaining)
        if model.ent_coef == self._scheduled_ent_coef:
            model.ent_coef = self._scheduled_ent_coef = (
                self.settings.entropy * remaining + self.settings.final_entropy * (1 - remaining)
            )
        else:
            self._scheduled_ent_coef = None
        if model.target_kl is not None or model.clip_range_vf is not None or not model.normalize_advantage:
            raise ValueError("train() cannot use target_kl, clip_range_vf or normalize_advantage=False")
        clip_range = float(model.clip_range(remaining) if callable(model.clip_range) else model.clip_range)
        model.policy.set_training_mode(True)
        size, logged = len(samples.actions), []
        for _ in range(model.n_epochs):
            for rows in torch.randperm(size).to(self.device).tensor_split(max(size // model.batch_size, 1)):
                batch = Samples(*(column.index_select(0, rows) for column in samples))
                log_probs, values = self.evaluate(batch.observations, batch.masks)
                log_ratio = log_probs.gather(1, batch.actions[:, None])[:, 0] - batch.log_probs
                ratio = log_ratio.exp()
                advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
                clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
                policy_loss = -torch.min(ratio * advantages, clipped * advantages).mean()
                entropy = -(log_probs.softmax(dim=1) * log_probs).sum(dim=1).mean()
                value_loss = (values - batch.targets).square().mean()
                loss = float(model.vf_coef) * value_loss + policy_loss - float(model.ent_coef) * entropy
                self.gradient_step(loss)
                with torch.no_grad():
                    approx_kl, clip_fraction = (ratio - 1 - log_ratio).mean(), (clipped != ratio).float().mean()
                    logged.append(torch.stack([loss, policy_loss, value_loss, entropy, approx_kl, clip_fraction]))
        self.count_updates(model.n_epochs)
        names = ("loss", "policy_gradient_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
        figures = dict(zip(names, torch.stack(logged).mean(dim=0).tolist()))
        return figures | {"entropy_loss": -figures["entropy"], "clip_range": clip_range, "learning_rate": learning_rate}

    def evaluate(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and each seat's value, the observer's first."""
        policy = self.model.policy
        features = policy.extract_features(observations)
        if policy.share_features_extractor:
            actor, critic = policy.mlp_extractor(features)
        else:
            actor = policy.mlp_extractor.forward_actor(features[0])
            critic = policy.mlp_extractor.forward_critic(features[1])
        logits = torch.where(masks, policy.action_net(actor), MASKED)
        return logits.log_softmax(dim=1), self._values(critic)

    def _values(self, critic: Tensor) -> Tensor:
        return torch.cat([self.model.policy.value_net(critic), self.rivals(critic)], dim=1)

    @torch.no_grad()
    def predict_values(self, observations: np.ndarray, masks: np.ndarray, movers: np.ndarray) -> np.ndarray:
        """Each seat's value, by the critic alone."""
        policy = self.model.policy
        features = policy.extract_features(self.tensor(observations))
        critic = policy.mlp_extractor.forward_critic(features if policy.share_features_extractor else features[1])
        return by_seat(self._values(critic).cpu().numpy(), movers)


def _sample(log_probs: Tensor, masks: Tensor) -> Tensor:
    if log_probs.isnan().any():
        raise ValueError("training has diverged: the policy gives NaN; try a lower learning_rate")
    cumulative = log_probs.softmax(dim=1).cumsum(dim=1)
    threshold = torch.rand(len(masks), 1).to(masks.device) * cumulative[:, -1:]
    return ((cumulative >= threshold) & masks).to(torch.int32).argmax(dim=1)
