"""Masked A2C by self-play, as a railgym learner. docs/algorithms.md explains the five methods.

    railgym-train --task wishes-2p --algorithm examples/a2c.py:A2C --minutes 2 --out runs/a2c

One network makes every move, for any number of players. Its critic predicts the return of every seat, so a move can
be judged from the very next decision, whoever makes it.
"""

import numpy as np
import torch
from torch import nn

from railgym import agents, envs
from railgym.training import by_seat, compute_gae


def network(inputs, width, outputs):
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    )


class A2C:
    defaults = {  # noqa: RUF012 - each can be changed with --set NAME=VALUE
        "num_envs": 256,
        "n_steps": 4,
        "width": 128,
        "learning_rate": 0.003,
        "gae_lambda": 0.7,
        "entropy": 0.05,
        "margin": 0.1,
    }

    def __init__(self, *, game, options, seed, settings, device):
        self.game, self.options, self.settings, self.device = game, options, settings, device
        self.batch = envs.make_batch(game, settings["num_envs"], seed=seed, **options)
        inputs = self.batch.observation_space.shape[0]
        self.actor = network(inputs, settings["width"], self.batch.num_actions).to(device)
        self.critic = network(inputs, settings["width"], self.batch.num_players).to(device)
        self.parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(self.parameters)

    def tensor(self, array):
        return torch.as_tensor(array, device=self.device)

    def policy(self, observations, masks):
        logits = self.actor(self.tensor(observations)).masked_fill(~self.tensor(masks), -1e8)
        return torch.distributions.Categorical(logits=logits)

    def step(self, actions):
        """Each seat gets the game's reward, plus a little for the points that it gains on the others."""
        before = self.batch.scores()
        rewards, terminated, truncated = self.batch.step(actions)
        ended = terminated | truncated
        gained = np.where(ended[:, None], self.batch.final_scores(), self.batch.scores()) - before
        return rewards + self.settings["margin"] * (gained - gained.mean(axis=1, keepdims=True)), ended

    @torch.no_grad()
    def rollout(self):
        """Returns arrays by step and game."""
        steps = []
        for _ in range(self.settings["n_steps"]):
            observations, masks, movers = self.batch.observe()
            actions = self.policy(observations, masks).sample().cpu().numpy()
            steps.append((observations, masks, movers, actions, *self.step(actions)))
        return [np.stack(column) for column in zip(*steps)]

    def update(self, fraction_done):
        observations, masks, movers, actions, rewards, ended = self.rollout()
        last_observations, _, last_movers = self.batch.observe()

        # Like an observation, the critic's values start with the mover. compute_gae wants them by seat.
        values = self.critic(self.tensor(np.concatenate([observations, last_observations[None]])))
        seat_values = by_seat(values.detach().cpu().numpy(), np.concatenate([movers, last_movers[None]]))
        advantages, targets = compute_gae(rewards, seat_values, movers, ended, self.settings["gae_lambda"])
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        policy = self.policy(observations, masks)
        policy_loss = -(policy.log_prob(self.tensor(actions)) * self.tensor(advantages.astype(np.float32))).mean()
        value_loss = (values[:-1] - self.tensor(targets.astype(np.float32))).square().mean()
        entropy = policy.entropy().mean()
        remaining = 1 - fraction_done
        loss = policy_loss + 0.5 * value_loss - self.settings["entropy"] * remaining * entropy

        self.optimizer.param_groups[0]["lr"] = self.settings["learning_rate"] * remaining
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters, 0.5)
        self.optimizer.step()
        return {
            "steps": actions.size,
            "simulator_calls": actions.size,
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
        }

    def agent(self):
        return agents.from_torch(self.actor, self.game, **self.options)

    def state_dict(self):
        return {
            "actor": self.actor.state_dict(),
            "critic": self.critic.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }

    def load_state_dict(self, state):
        self.actor.load_state_dict(state["actor"])
        self.critic.load_state_dict(state["critic"])
        self.optimizer.load_state_dict(state["optimizer"])
