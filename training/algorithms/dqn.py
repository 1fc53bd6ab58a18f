"""Masked double DQN by self-play. The model is SB3's DQN, but the replay buffer and the update are our own.

The Q-network values the mover's actions. A second head, kept outside the policy, values the position for the other
seats. So a move's target is read from the very next decision, whoever makes it.
"""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.utils import polyak_update
from torch import Tensor, nn

from railgym.training import from_mover, setting
from railgym.training.sb3 import ReplayBuffer, SB3Learner, SelfPlayDQN, SelfPlaySettings

MASKED = -1e8  # the Q-value of an illegal action


@dataclass(frozen=True)
class DQNSettings(SelfPlaySettings):
    train_freq: int = setting(4, 1, 100_000, "The number of steps in each game between two updates")
    gradient_steps: int = setting(4, 1, 10_000, "The number of minibatches in each update")
    buffer_size: int = setting(100_000, 1, 10**9, "How many of the newest moves the replay buffer holds")
    tau: float = setting(0.5, 0.0001, 1, "How far the target network moves towards the Q-network in each update")
    exploration_initial_eps: float = setting(0.5, 0, 1, "The chance of a random legal move at the start")
    exploration_final_eps: float = setting(0.1, 0, 1, "The same at the end. The chance falls in a straight line")
    temperature: float = setting(0.0, 0, 1000, "Above 0, moves are drawn by softmax(Q / this), and Q foresees it")

    def __post_init__(self) -> None:
        if self.buffer_size < self.num_envs:
            raise ValueError("buffer_size must be at least num_envs, so that it holds one step of every game")
        super().__post_init__()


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


class DQN(SB3Learner):
    settings_class = DQNSettings
    set_opponents = SB3Learner.seat_opponents

    def __init__(self, *, policy: Any = None, policy_kwargs: Any = None, callback: Any = None, **run: Any) -> None:
        super().__init__(callback=callback, **run)
        settings, epsilons = self.settings, ("exploration_initial_eps", "exploration_final_eps")
        keywords = {name: getattr(settings, name) for name in ("tau", "train_freq", "gradient_steps", *epsilons)}
        keywords |= {"target_update_interval": settings.num_envs * settings.train_freq, "exploration_fraction": 1.0}
        self.make_model(SelfPlayDQN, policy, policy_kwargs, buffer_size=1, learning_starts=0, **keywords)
        self.check_memory(self.bytes_needed(), "lower buffer_size, retries, num_envs, batch_size or layers")
        self.model.replay_buffer, self.model.buffer_size = None, settings.buffer_size  # SB3's cannot hold our moves
        # A saved model does not explore, since SB3 would try illegal actions.
        self.model.when_saved |= dict.fromkeys(("exploration_rate", *epsilons), 0.0)
        self.rivals = self.add_network("rivals", nn.Linear(self.model.q_net.latent_dim, self.num_players - 1))
        for parameter in self.rivals.parameters():
            nn.init.zeros_(parameter)
        self.rivals_target = self.parts["rivals_target"] = copy.deepcopy(self.rivals)
        self.buffer = ReplayBuffer(settings.buffer_size)
        self._generator = np.random.default_rng(self.training_seed)

    def bytes_needed(self) -> float:
        """A transition holds the position before its move, and the one after each try."""
        settings, encoder = self.settings, self.model.q_net.encoder
        position = 4 * encoder.num_features + encoder.num_outputs + 8 * self.num_players + 16
        activations = position + 4 * (2 * self.observation_size + 8 * encoder.num_outputs + 3 * sum(settings.layers))
        at_once = max(settings.batch_size, settings.num_envs)
        return 2**29 + (2 + settings.retries) * (settings.buffer_size * position + at_once * activations)

    @torch.no_grad()
    def rollout(self) -> None:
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
                retried.append((*branch.step(np.tile(actions, retries)), *branch.observe()))
            real = (*self.step(actions), *env.observe(final=True))
            outputs = order.gather(1, self.tensor(actions)[:, None])
            self.remember((features, outputs, self.tensor(actions == greedy)), movers, [real, *retried])
        self.callback.on_rollout_end()

    def random_actions(self, masks: np.ndarray) -> np.ndarray:
        fractions = (self._generator.integers(2**64, size=len(masks), dtype="u8") >> 32) / 2**32
        legal_so_far = masks.cumsum(axis=1)
        return (legal_so_far > (fractions * legal_so_far[:, -1])[:, None]).argmax(axis=1)

    def remember(self, moves: tuple[Tensor, ...], movers: np.ndarray, tries: list[tuple[np.ndarray, ...]]) -> None:
        """Put moves into the buffer. A try is what `step` and then `observe` gave, for one or more copies of them."""
        games, players = len(movers), self.num_players

        def by_move(array: Any) -> Any:
            return array.reshape(-1, games, *array.shape[1:]).swapaxes(0, 1)

        rewards, terminated, truncated, observations, masks, next_movers = map(np.concatenate, zip(*tries))
        mean_rewards = self.tensor(from_mover(by_move(rewards).mean(axis=1), movers))
        next_features, next_masks, _ = map(by_move, self.encode(observations, masks))
        next_seats = self.tensor((np.arange(players) + (movers[:, None] - by_move(next_movers))[..., None]) % players)
        after = [mean_rewards, next_features, next_masks, next_seats, self.tensor(~by_move(terminated))]
        transitions = Transitions(*moves, *after)
        # A move that max_turns cuts off has no result. It is left out, so that being cut off can never pay.
        is_cut_off = by_move(truncated).any(axis=1)
        if is_cut_off.any():
            transitions = Transitions(*(column[self.tensor(~is_cut_off)] for column in transitions))
        self.buffer.add(transitions)

    def play_and_learn(self, remaining: float) -> None:
        """Play, make `gradient_steps` steps, and move the target network."""
        model, online = self.model, self.model.q_net
        model.exploration_rate = model.exploration_schedule(remaining)
        self.figures["rollout/exploration_rate"] = [model.exploration_rate]
        self.rollout()
        if not len(self.buffer):
            raise ValueError("there is nothing to learn from, because max_turns has cut off every move; raise it")
        for _ in range(model.gradient_steps):
            batch = Transitions(*self.buffer.sample(model.batch_size))
            model.policy.set_training_mode(False)
            targets = self.td_targets(batch)
            model.policy.set_training_mode(True)
            latent = online.body(batch.features)
            values = self.seat_values(self.rivals, latent, online.head(latent).gather(1, batch.actions))
            q_loss = (values[:, 0] - targets[:, 0]).square().mean()
            # The rivals' head values greedy play, so it does not learn from the moves that explored.
            rivals_loss = ((values[:, 1:] - targets[:, 1:]).square() * batch.were_greedy[:, None]).mean()
            self.gradient_step(q_loss + rivals_loss, loss=q_loss, rivals_loss=rivals_loss)
        polyak_update(online.parameters(), model.q_net_target.parameters(), model.tau)
        polyak_update(self.rivals.parameters(), self.rivals_target.parameters(), model.tau)
        polyak_update(model.batch_norm_stats, model.batch_norm_stats_target, 1.0)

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
