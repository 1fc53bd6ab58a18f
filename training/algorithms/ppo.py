"""MaskablePPO that learns from every seat of `SelfPlayEnv`."""

import copy
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.utils import update_learning_rate
from torch import Tensor, nn

from railgym.envs.adapters.sb3_vec import RailVecEnv
from railgym.envs.core.game import Game
from railgym.envs.core.state import FINISHED, TRUNCATED
from railgym.training.algorithms.episodes import EpisodeMonitor
from railgym.training.gae import by_seat, compute_gae
from railgym.training.self_play import SelfPlayEnv
from railgym.training.settings import Settings
from railgym.utils.arrays import Array

_MASKED = -1e8
_ADAM: dict[str, Any] = {"eps": 1e-5, "fused": True}


class SelfPlayPPO(MaskablePPO):
    """The policy is an ordinary one. A second head on its critic, kept outside it, predicts the other seats' returns.

    The update reads its coefficients from SB3's usual attributes, so that callbacks can change them.
    """

    def __init__(self, game: Game, settings: Settings, seed: int, policy: Any, policy_kwargs: dict[str, Any]) -> None:
        self.settings = settings
        # SB3 wants an environment for its spaces and its callbacks. The games are played on `SelfPlayEnv`.
        spaces = RailVecEnv(game, settings.num_envs, seat=0, seed=seed)
        super().__init__(
            policy,
            spaces,
            learning_rate=settings.learning_rate,
            ent_coef=settings.entropy,
            n_steps=settings.n_steps,
            batch_size=settings.batch_size,
            n_epochs=settings.epochs,
            gamma=1.0,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip_range,
            policy_kwargs={"optimizer_kwargs": _ADAM} | policy_kwargs,
            seed=seed % 2**32,
            device="cpu",
        )
        self.rivals = nn.Linear(self.policy.value_net.in_features, game.num_players - 1)
        self.rivals_optimizer = torch.optim.Adam(self.rivals.parameters(), **_ADAM)
        self.samples: list[Tensor] = []
        self.batch_size: int = settings.batch_size
        self.lr_schedule = lambda remaining: settings.learning_rate * remaining
        self._known_learning_rate: Any = self.learning_rate
        self._scheduled_ent_coef: float | None = self.ent_coef  # None once a callback has set its own

    def _excluded_save_params(self) -> list[str]:
        ours = ["settings", "rivals", "rivals_optimizer", "samples", "_last_obs", "_last_episode_starts"]
        ours += ["callback", "_episodes", "lr_schedule", "_known_learning_rate", "_scheduled_ent_coef"]
        return [*super()._excluded_save_params(), *ours]

    def save_for_fine_tuning(self, file: Any) -> None:
        """It loads as a plain MaskablePPO, with a tenth of the first learning rate and no entropy bonus."""
        saved = copy.copy(self)
        saved.learning_rate, saved.ent_coef = self.settings.learning_rate / 10, 0.0
        saved.save(file)

    def start_callbacks(self, callbacks: Any, total_timesteps: int) -> None:
        _, self.callback = self._setup_learn(total_timesteps - self.num_timesteps, callbacks, False)
        self._episodes = None if callbacks is None else EpisodeMonitor()
        given = {"self": self, "total_timesteps": total_timesteps, "reset_num_timesteps": self.num_timesteps == 0}
        self.callback.on_training_start(given, {})

    def parts(self) -> dict[str, Any]:
        """All that has a `state_dict` and must be restored to carry on."""
        policy = self.policy
        return {
            "policy": policy,
            "optimizer": policy.optimizer,
            "rivals": self.rivals,
            "rivals_optimizer": self.rivals_optimizer,
        }

    def predict_all(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and each seat's value, the observer's first."""
        policy = self.policy
        features = policy.extract_features(observations)
        if policy.share_features_extractor:
            actor, critic = policy.mlp_extractor(features)
        else:
            actor, critic = (
                policy.mlp_extractor.forward_actor(features[0]),
                policy.mlp_extractor.forward_critic(features[1]),
            )
        logits = torch.where(masks, policy.action_net(actor), _MASKED)
        return logits.log_softmax(dim=1), self._values(critic)

    def _values(self, critic: Tensor) -> Tensor:
        return torch.cat([self.policy.value_net(critic), self.rivals(critic)], dim=1)

    @torch.no_grad()
    def evaluate_states(self, game: Game, states: Array) -> tuple[Tensor, Tensor, Tensor, Array]:
        observations, masks = map(torch.from_numpy, game.observe(states))
        log_probs, values = self.predict_all(observations, masks)
        return observations, masks, log_probs, by_seat(values.numpy(), states["player"].astype(np.int64))

    def predict_values(self, game: Game, states: Array) -> Array:
        """Each seat's value of these states, by the critic alone; 0 once a game is finished."""
        policy = self.policy
        features: Any = policy.extract_features(torch.from_numpy(game.observe(states)[0]))
        critic = policy.mlp_extractor.forward_critic(features if policy.share_features_extractor else features[1])
        values = by_seat(self._values(critic).numpy(), states["player"].astype(np.int64))
        return values * (states["status"] != FINISHED)[:, None]

    @torch.no_grad()
    def collect_rollout(self, env: SelfPlayEnv, retry_env: SelfPlayEnv | None) -> bool:
        """Collect one rollout, and play each move again in `retry_env`. Returns False if a callback stops it."""
        game, states = env.game, env.batch.states
        self.policy.set_training_mode(False)
        self.callback.on_rollout_start()
        steps, turns, retried = [], [], []
        for _ in range(self.n_steps):
            movers = states["player"].astype(np.int64)
            observations, masks, log_probs, values = self.evaluate_states(game, states)
            chosen = _sample(log_probs, masks)
            if retry_env is not None:
                returns = retry_env.retry(env, chosen.numpy()) + self.predict_values(game, retry_env.batch.states)
                retried.append(returns.reshape(-1, *values.shape))
            outcome = env.step(chosen.numpy())
            self.num_timesteps += len(states)
            if self._episodes is not None:
                seen: dict[str, Any] = {
                    "obs_tensor": observations,
                    "action_masks": masks.numpy(),
                    "actions": chosen.numpy(),
                }
                seen |= self._episodes.step_locals(env, movers, outcome)
                self.callback.update_locals(seen)
                if not self.callback.on_step():
                    return False
                self._update_info_buffer(seen["infos"], outcome.ended)
            if len(outcome.truncated):
                cut_off = outcome.finals[outcome.finals["status"] == TRUNCATED]
                outcome.rewards[outcome.truncated] += self.predict_values(game, cut_off)
            taken = log_probs.gather(1, chosen[:, None])[:, 0]
            steps.append((observations, masks, chosen, taken, outcome.rewards, values, movers, outcome.ended))
            turns += outcome.finals["turn"].tolist()
        columns = list(zip(*steps))
        rewards, values, movers, ended = map(np.stack, columns[4:])
        values = np.concatenate([values, self.predict_values(game, states)[None]])
        advantages, targets = compute_gae(
            rewards, values, movers, ended, self.gae_lambda, np.stack(retried) if retried else None
        )
        learned = (advantages.reshape(-1), targets.reshape(-1, game.num_players))
        self.samples = [*map(torch.cat, columns[:4]), *(torch.from_numpy(array).float() for array in learned)]
        if turns:
            self.logger.record_mean("rollout/turns_per_game", float(np.mean(turns)))
        self.callback.on_rollout_end()
        return True

    def _follow_schedules(self, remaining: float) -> float:
        """Set `ent_coef` and return the learning rate. A value that a callback has set replaces its schedule."""
        if self.ent_coef == self._scheduled_ent_coef:
            self.ent_coef = self._scheduled_ent_coef = self.settings.entropy * remaining
        else:
            self._scheduled_ent_coef = None
        if self.learning_rate is not self._known_learning_rate:
            self._known_learning_rate = self.learning_rate
            self._setup_lr_schedule()
        return self.lr_schedule(remaining)

    def update(self, progress: float) -> None:
        """PPO's clipped update on the last rollout, with the schedules at `progress`, from 0 to 1."""
        remaining = max(1 - progress, 0.0)
        self._current_progress_remaining = remaining
        learning_rate = self._follow_schedules(remaining)
        clip_range = self.clip_range(remaining) if callable(self.clip_range) else self.clip_range
        optimizers = [self.policy.optimizer, self.rivals_optimizer]
        for optimizer in optimizers:
            update_learning_rate(optimizer, learning_rate)
        parameters = [*self.policy.parameters(), *self.rivals.parameters()]
        self.policy.set_training_mode(True)
        size = len(self.samples[0])
        for _ in range(self.n_epochs):
            for rows in torch.randperm(size).tensor_split(max(size // self.batch_size, 1)):
                observations, masks, chosen, before, advantages, targets = (
                    x.index_select(0, rows) for x in self.samples
                )
                log_probs, values = self.predict_all(observations, masks)
                ratio = (log_probs.gather(1, chosen[:, None])[:, 0] - before).exp()
                advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
                clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
                gain = torch.min(ratio * advantages, clipped * advantages).mean()
                entropy = -(log_probs.softmax(dim=1) * log_probs).sum(dim=1).mean()
                value_loss = (values - targets).square().mean()
                loss = self.vf_coef * value_loss - gain - self.ent_coef * entropy
                for optimizer in optimizers:
                    optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(parameters, self.max_grad_norm, error_if_nonfinite=True, foreach=True)
                for optimizer in optimizers:
                    optimizer.step()
        self._n_updates += self.n_epochs
        self.logger.record_mean("train/value_loss", value_loss.item())
        self.logger.record_mean("train/entropy", entropy.item())
        self.logger.record("train/learning_rate", learning_rate)


def _sample(log_probs: Tensor, masks: Tensor) -> Tensor:
    if log_probs.isnan().any():
        raise ValueError("training has diverged: the policy gives NaN; try a lower learning_rate")
    cumulative = log_probs.softmax(dim=1).cumsum(dim=1)
    threshold = torch.rand(len(masks), 1) * cumulative[:, -1:]
    return ((cumulative >= threshold) & masks).to(torch.uint8).argmax(dim=1)
