"""Masked A2C by self-play, as a railgym learner. docs/algorithms.md explains the five methods.

    railgym-train --task wishes-2p --algorithm examples/a2c.py:A2C --minutes 2 --out runs/a2c

One network makes every move, for any number of players. Its critic predicts the return of every seat, so a move can
be judged from the very next step, whoever makes it.
"""

import numpy as np
import torch
from torch import nn

from railgym import agents
from railgym.training import SelfPlayEnv, by_seat, compute_gae, setting


def network(inputs, width, outputs):
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    )


class A2C:
    defaults = {  # noqa: RUF012 - each can be changed with --set NAME=VALUE
        "num_envs": setting(256, 1, 100_000, "The number of games that are played at once"),
        "n_steps": setting(4, 1, 1000, "The number of steps in each game between two updates"),
        "width": setting(128, 1, 4096, "The width of the hidden layers"),
        "learning_rate": setting(0.003, 0, 1, "The learning rate at the start. It falls to 0"),
        "gae_lambda": setting(0.7, 0, 1, "How far an advantage looks past the next step"),
        "entropy": setting(0.2, 0, 10, "The weight of the entropy bonus at the start. It falls to 0"),
        "margin": setting(0.03, 0, 100, "The reward for the points that a seat gains on the others"),
    }

    def __init__(self, *, game, options, seed, settings, device):
        self.game, self.options, self.settings, self.device = game, options, settings, device
        rewards = {options["reward"]: 1} | {"margin": settings["margin"]}
        self.games = SelfPlayEnv(game, settings["num_envs"], seed=seed, encoded=True, rewards=rewards, **options)
        self.actor = network(self.games.num_features, settings["width"], self.games.num_actions)
        self.critic = network(self.games.num_features, settings["width"], self.games.num_players)
        self.networks = nn.ModuleDict({"actor": self.actor, "critic": self.critic}).to(device)
        self.optimizer = torch.optim.Adam(self.networks.parameters())

    def tensor(self, array):
        return torch.as_tensor(array, device=self.device)

    def policy(self, features, masks):
        logits = self.actor(self.tensor(features)).masked_fill(~self.tensor(masks), -1e8)
        return torch.distributions.Categorical(logits=logits)

    @torch.no_grad()
    def rollout(self):
        """Returns arrays by step and game."""
        steps = []
        for _ in range(self.settings["n_steps"]):
            features, masks, movers = self.games.observe()
            actions = self.policy(features, masks).sample().cpu().numpy()
            rewards, terminated, truncated = self.games.step(actions)
            steps.append((features, masks, movers, actions, rewards, terminated | truncated))
        return [np.stack(column) for column in zip(*steps)]

    def update(self, fraction_done):
        features, masks, movers, actions, rewards, ended = self.rollout()
        last_features, _, last_movers = self.games.observe()

        # Like the features, the critic's values start with the mover. compute_gae wants them by seat.
        values = self.critic(self.tensor(np.concatenate([features, last_features[None]])))
        seat_values = by_seat(values.detach().cpu().numpy(), np.concatenate([movers, last_movers[None]]))
        advantages, targets = compute_gae(rewards, seat_values, movers, ended, self.settings["gae_lambda"])
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        policy = self.policy(features, masks)
        policy_loss = -(policy.log_prob(self.tensor(actions)) * self.tensor(advantages.astype(np.float32))).mean()
        value_loss = (values[:-1] - self.tensor(targets.astype(np.float32))).square().mean()
        entropy = policy.entropy().mean()
        remaining = 1 - fraction_done
        loss = policy_loss + 0.5 * value_loss - self.settings["entropy"] * remaining * entropy

        self.optimizer.param_groups[0]["lr"] = self.settings["learning_rate"] * remaining
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.networks.parameters(), 0.5)
        self.optimizer.step()
        return {"policy_loss": policy_loss.item(), "value_loss": value_loss.item(), "entropy": entropy.item()}

    def agent(self):
        return agents.from_torch(self.actor, self.game, encoded=True, **self.options)

    def state_dict(self):
        return {"networks": self.networks.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state):
        self.networks.load_state_dict(state["networks"])
        self.optimizer.load_state_dict(state["optimizer"])
