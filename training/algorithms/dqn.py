"""Masked double DQN by self-play. The model is SB3's DQN, but the replay buffer and the update are our own.

The Q-network values the mover's actions. A second head, kept outside the policy, values the position for the other
seats. So a move's target is read from the very next decision, whoever makes it.
"""

import copy
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.utils import polyak_update
from torch import Tensor, nn

from railgym.training import from_mover, setting
from railgym.training.sb3 import ReplayBuffer, SelfPlayDQN, SelfPlayLearner, SelfPlaySettings

MASKED = -1e8  # the Q-value of an illegal action


@dataclass(frozen=True)
class DQNSettings(SelfPlaySettings):
    train_freq: int = setting(4, 1, 100_000, "The number of steps in each game between two updates")
    gradient_steps: int = setting(4, 1, 10_000, "The number of minibatches in each update")
    batch_size: int = setting(1024, 1, 4_000_000, "The number of samples in a minibatch")
    buffer_size: int = setting(100_000, 1, 10**9, "How many of the newest moves the replay buffer holds")
    tau: float = setting(0.5, 0.0001, 1, "How far the target network moves towards the Q-network in each update")
    exploration_initial_eps: float = setting(0.5, 0, 1, "The chance of a random legal move at the start")
    exploration_final_eps: float = setting(0.1, 0, 1, "The same at the end. The chance falls in a straight line")
    temperature: float = setting(
        0.0, 0, 1000, "Above 0, moves are sampled from softmax(Q / temperature), and Q foresees it"
    )

    def __post_init__(self) -> None:
        if self.buffer_size < self.num_envs:
            raise ValueError("buffer_size must be at least num_envs, so that it holds one step of every game")
        super().__post_init__()


class Try(NamedTuple):
    """What a step gave, and the position that it reached."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    observations: np.ndarray
    masks: np.ndarray
    movers: np.ndarray


class Transitions(NamedTuple):
    """In the encoder's terms. A move has one try on the real dice, and one for each of the `retries`."""

    features: Tensor
    actions: Tensor
    were_greedy: Tensor
    rewards: Tensor  # (moves, players): the mean of the tries, the mover's first
    next_features: Tensor  # (moves, tries, features)
    next_masks: Tensor
    next_seats: Tensor  # (moves, tries, players): how many seats after the next mover each of those players sits
    going_on: Tensor  # (moves, tries)


class DQN(SelfPlayLearner):
    settings_class = DQNSettings
    defaults = DQNSettings().to_dict()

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
    ) -> None:
        super().__init__(game, options, seed, settings, device, callback)
        own = self.settings
        self.make_model(
            SelfPlayDQN,
            policy,
            policy_kwargs,
            buffer_size=1,  # SB3's buffer stays empty
            learning_starts=0,
            tau=own.tau,
            train_freq=own.train_freq,
            gradient_steps=own.gradient_steps,
            target_update_interval=own.num_envs * own.train_freq,
            exploration_fraction=1.0,
            exploration_initial_eps=own.exploration_initial_eps,
            exploration_final_eps=own.exploration_final_eps,
        )
        self.check_memory(self.bytes_needed(), "lower buffer_size, retries, num_envs, batch_size or layers")
        # A saved model does not explore, since SB3 would try illegal actions.
        no_exploration = {"exploration_rate": 0.0, "exploration_initial_eps": 0.0, "exploration_final_eps": 0.0}
        self.model.when_saved |= no_exploration | {"buffer_size": own.buffer_size}
        self.make_rivals(self.model.q_net.latent_dim)
        for parameter in self.rivals.parameters():
            nn.init.zeros_(parameter)
        self.rivals_target = copy.deepcopy(self.rivals)
        self.buffer = ReplayBuffer(own.buffer_size)
        self._generator = np.random.default_rng(self.training_seed)

    def bytes_needed(self) -> float:
        """A transition holds the position before its move, and the one after each try."""
        own, encoder = self.settings, self.model.q_net.encoder
        position = 4 * encoder.num_features + encoder.num_outputs + 8 * self.num_players + 16
        activations = position + 4 * (2 * self.observation_size + 8 * encoder.num_outputs + 3 * sum(own.layers))
        at_once = max(own.batch_size, own.num_envs)
        return 2**29 + (2 + own.retries) * (own.buffer_size * position + at_once * activations)

    def on_training_start(self, logger: Any, steps: int, total_steps: int | None) -> None:
        super().on_training_start(logger, steps, total_steps)
        self.encode(*self.env.observe()[:2])  # any compiling is not training time

    def play_and_learn(self, remaining: float) -> dict[str, Any]:
        self.model.exploration_rate = self.model.exploration_schedule(remaining)
        figures = {"rollout/exploration_rate": self.model.exploration_rate}
        self.collect_rollout()
        if len(self.buffer):
            return figures | self.train(remaining)
        warnings.warn("there is nothing to learn from yet, because max_turns has cut off every move", stacklevel=1)
        return figures

    @torch.no_grad()
    def collect_rollout(self) -> None:
        """Play `train_freq` ε-greedy steps in every game."""
        model, env, retries = self.model, self.env, self.settings.retries
        model.policy.set_training_mode(False)
        self.callback.on_rollout_start()
        for _ in range(model.train_freq.frequency):
            observations, masks, movers = env.observe()
            features, _, order = self.encode(observations, masks)
            q_values = model.q_net.head(model.q_net.body(features)).gather(1, order)
            preferences = q_values.cpu().numpy()
            if self.settings.temperature:
                preferences = preferences + self.settings.temperature * self._generator.gumbel(size=masks.shape)
            greedy = np.where(masks, preferences, -np.inf).argmax(axis=1)
            at_random = self.random_actions(masks)
            actions = np.where(self._generator.random(len(masks)) < model.exploration_rate, at_random, greedy)
            retried = []
            if retries:
                branch = env.branch(retries)
                retried.append(Try(*branch.step(np.tile(actions, retries)), *branch.observe()))
            real = Try(*self.step(self.tensor(observations), masks, movers, actions), *env.observe(final=True))
            outputs = order.gather(1, self.tensor(actions)[:, None])
            self.remember((features, outputs, self.tensor(actions == greedy)), movers, [real, *retried])
        self.callback.on_rollout_end()

    def random_actions(self, masks: np.ndarray) -> np.ndarray:
        fractions = (self._generator.integers(2**64, size=len(masks), dtype="u8") >> 32) / 2**32
        legal_so_far = masks.cumsum(axis=1)
        return (legal_so_far > (fractions * legal_so_far[:, -1])[:, None]).argmax(axis=1)

    def remember(self, moves: tuple[Tensor, ...], movers: np.ndarray, tries: list[Try]) -> None:
        """Put moves into the buffer. A try may hold several copies of the games."""
        games, players = len(movers), self.num_players

        def by_move(arrays: Any) -> np.ndarray:
            return np.concatenate([array.reshape(-1, games, *array.shape[1:]) for array in arrays]).swapaxes(0, 1)

        rewards = from_mover(by_move(own.rewards for own in tries).mean(axis=1), movers)
        going_on = ~by_move(own.terminated for own in tries)
        next_movers = by_move(own.movers for own in tries)
        next_seats = (np.arange(players) + (movers[:, None] - next_movers)[..., None]) % players
        encoded = [self.encode(own.observations, own.masks)[:2] for own in tries]
        next_features, next_masks = (
            torch.cat(parts).unflatten(0, (-1, games)).transpose(0, 1) for parts in zip(*encoded)
        )
        after = (self.tensor(rewards), next_features, next_masks, *map(self.tensor, (next_seats, going_on)))
        transitions = Transitions(*moves, *after)
        # A move that max_turns cuts off has no result. It is left out, so that being cut off can never pay.
        is_cut_off: Any = by_move(own.truncated for own in tries).any(axis=1)
        if is_cut_off.any():
            transitions = Transitions(*(column[self.tensor(~is_cut_off)] for column in transitions))
        self.buffer.add(transitions)

    def train(self, remaining: float) -> dict[str, float]:
        """Make `gradient_steps` steps and move the target network. Returns figures for the log."""
        model, online, learning_rate = self.model, self.model.q_net, self.set_learning_rate(remaining)
        logged = []
        for _ in range(model.gradient_steps):
            batch = self.buffer.sample(model.batch_size)
            model.policy.set_training_mode(False)
            targets = self.td_targets(batch)
            model.policy.set_training_mode(True)
            latent = online.body(batch.features)
            values = self.seat_values(self.rivals, latent, online.head(latent).gather(1, batch.actions))
            q_loss = (values[:, 0] - targets[:, 0]).square().mean()
            # The rivals' head values greedy play, so it does not learn from the moves that explored.
            rivals_loss = ((values[:, 1:] - targets[:, 1:]).square() * batch.were_greedy[:, None]).mean()
            self.gradient_step(q_loss + rivals_loss)
            logged.append(torch.stack([q_loss, rivals_loss]).detach())
        polyak_update(online.parameters(), model.q_net_target.parameters(), model.tau)
        polyak_update(self.rivals.parameters(), self.rivals_target.parameters(), model.tau)
        polyak_update(model.batch_norm_stats, model.batch_norm_stats_target, 1.0)
        self.count_updates(model.gradient_steps)
        figures = dict(zip(("loss", "rivals_loss"), torch.stack(logged).mean(dim=0).tolist()))
        return figures | {"learning_rate": learning_rate}

    def seat_values(self, rivals: nn.Module, latent: Tensor, q_values: Tensor) -> Tensor:
        """Each seat's value, the mover's first, given the Q-value of the mover's action.

        The rivals lose in equal parts what the mover wins, and their head learns only how they differ from that.
        """
        others = rivals(latent) - q_values.detach() / (self.num_players - 1)
        return torch.cat([q_values, others], dim=1)

    @torch.no_grad()
    def td_targets(self, batch: Transitions) -> Tensor:
        """Double DQN's target for each seat: the online network picks the next action, and the target values it."""
        online, target = self.model.q_net, self.model.q_net_target
        features, masks = batch.next_features.flatten(0, 1), batch.next_masks.flatten(0, 1)
        q_values, latent = torch.where(masks, online.head(online.body(features)), MASKED), target.body(features)
        if self.settings.temperature:
            odds = (q_values / self.settings.temperature).softmax(dim=1)
            following = (odds * target.head(latent)).sum(dim=1, keepdim=True)
        else:
            following = target.head(latent).gather(1, q_values.max(dim=1, keepdim=True).indices)
        values = self.seat_values(self.rivals_target, latent, following)
        values = values.view(batch.next_seats.shape).gather(2, batch.next_seats)
        return batch.rewards + self.model.gamma * (values * batch.going_on[..., None]).mean(dim=1)

    def encode(self, observations: np.ndarray, masks: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The network's inputs, which of its outputs are legal, and the output that stands for each action."""
        encoder = self.model.q_net.encoder
        features, order = map(self.tensor, encoder.encode(observations))
        legal = torch.zeros((len(masks), encoder.num_outputs), dtype=torch.bool, device=self.device)
        return features, legal.scatter_(1, order, self.tensor(masks)), order

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"rivals_target": self.rivals_target}
