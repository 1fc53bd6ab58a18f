"""AlphaZero for games with chance and any number of players, with one search tree for each of many games.

    railgym-train --task wishes-3p --algorithm examples/alphazero.py:AlphaZero --minutes 5 --out runs/alphazero

Each simulation rolls fresh dice, so an action has one child for each position that it has led to. A value has one
number for each seat, and each mover maximises their own. Visit counts say little after so few simulations. So, as in
Gumbel AlphaZero, the policy target is the prior, moved towards the actions with high values.
"""

import numpy as np
import torch
from torch import nn

from railgym import agents
from railgym.training import SelfPlayEnv


class AlphaZero:
    defaults = {  # noqa: RUF012 - each can be changed with --set NAME=VALUE
        "games": 256,  # played side by side
        "moves": 8,  # in each game, for one update
        "simulations": 16,  # for each move
        "c_puct": 2.0,
        "temperature": 0.1,  # an action that is this much better becomes e times as likely in the policy target
        "td_lambda": 0.6,  # 1 learns values from the results of games, and 0 from the search alone
        "width": 128,
        "learning_rate": 2e-3,
        "batch_size": 256,
        "epochs": 2,
    }

    def __init__(self, *, game, options, seed, settings, device):
        self.game, self.options, self.settings, self.device = game, options, settings, device
        self.games = SelfPlayEnv(game, settings["games"], seed=seed, encoded=True, **options)
        torch.manual_seed(seed)
        self.rng, width = np.random.default_rng(seed), settings["width"]
        body = nn.Sequential(nn.Linear(self.games.num_features, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        policy, value = nn.Linear(width, self.games.num_actions), nn.Linear(width, self.games.num_players)
        self.network = nn.ModuleDict({"body": body, "policy": policy, "value": value}).to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters())

    def forward(self, features, masks, movers):
        """Logits, and a value for each seat. The network counts seats from the mover, as the features do."""
        features, masks, movers = (torch.as_tensor(x, device=self.device) for x in (features, masks, movers))
        hidden, players = self.network["body"](features), self.games.num_players
        from_mover = (torch.arange(players, device=self.device) - movers[:, None]) % players
        logits = self.network["policy"](hidden).masked_fill(~masks, -1e9)
        return logits, self.network["value"](hidden).gather(1, from_mover)

    @torch.no_grad()
    def search(self):
        """An improved policy and the seats' values for each game. Node `s * size + g` is simulation s of game g."""
        size, simulations = self.games.num_games, self.settings["simulations"]
        shape = ((simulations + 1) * size, self.games.num_actions)
        priors, visits, movers = np.zeros(shape), np.zeros(shape), np.zeros(shape[0], int)
        q = np.zeros((*shape, self.games.num_players))  # the mean return of each action, for each seat
        children, games = {}, np.arange(size)

        def expand(nodes, features, masks, players):
            logits, values = (x.cpu() for x in self.forward(features, masks, players))
            priors[nodes] = 0.9 * logits.softmax(1).numpy() + 0.1 * masks / masks.sum(1, keepdims=True)
            movers[nodes], q[nodes] = players, values.numpy()[:, None]
            return logits.numpy(), values.numpy()

        root_logits, _ = expand(games, *self.games.observe())
        for simulation in range(1, simulations + 1):
            branch = self.games.branch()  # its moves count as simulator calls
            nodes, new_nodes, active, path = games.copy(), simulation * size + games, np.ones(size, bool), []
            while active.any():  # walk down by the PUCT rule, until the game ends or the position is new
                rows, actions = np.flatnonzero(active), np.zeros(size, int)
                at = nodes[rows]
                bonus = priors[at] * np.sqrt(1 + visits[at].sum(1, keepdims=True)) / (1 + visits[at])
                scores = q[at, :, movers[at]] + self.settings["c_puct"] * bonus
                actions[rows] = np.where(priors[at] > 0, scores, -np.inf).argmax(1)
                rewards, _, _ = branch.step(actions, active)
                features, masks, players = branch.observe()
                path.append((rows, at, actions[rows], rewards[rows]))
                seen = np.hstack([features[rows], masks[rows]])  # alike features may come with other legal actions
                keys = zip(at.tolist(), actions[rows].tolist(), map(np.ndarray.tobytes, seen))
                nodes[rows] = list(map(children.setdefault, keys, new_nodes[rows].tolist()))
                live = masks.any(1)  # a game that has ended, in this step or an earlier one, has no legal action
                active = live & (nodes != new_nodes)
            returns = np.zeros((size, self.games.num_players))
            _, returns[live] = expand(new_nodes[live], features[live], masks[live], players[live])
            for rows, at, actions, rewards in reversed(path):
                returns[rows] += rewards
                visits[at, actions] += 1
                q[at, actions] += (returns[rows] - q[at, actions]) / visits[at, actions, None]
        improved = root_logits + q[games, :, movers[games]] / self.settings["temperature"]
        policy = torch.as_tensor(improved).softmax(1).numpy()
        return policy, (policy[:, :, None] * q[games]).sum(1)

    def self_play(self):
        """Features, masks, movers, policy targets and value targets."""
        samples, steps, td_lambda = [], [], self.settings["td_lambda"]
        for _ in range(self.settings["moves"]):
            policy, values = self.search()
            samples.append((*self.games.observe(), policy, values))
            draws = policy / self.rng.exponential(size=policy.shape)  # the largest is a sample from the policy
            steps.append(self.games.step(draws.argmax(1)))
        *others, targets = (np.stack(column) for column in zip(*samples))
        for move in reversed(range(len(steps) - 1)):
            rewards, terminated, truncated = steps[move]
            future = np.where((terminated | truncated)[:, None], 0, targets[move + 1])
            targets[move] += td_lambda * (rewards + future - targets[move])
        return [np.concatenate(column) for column in (*others, targets)]

    def update(self, fraction_done):
        features, masks, movers, *targets = self.self_play()
        policies, values = (torch.as_tensor(x, dtype=torch.float32, device=self.device) for x in targets)
        self.optimizer.param_groups[0]["lr"] = self.settings["learning_rate"] * (1 - fraction_done)
        steps, losses = len(movers), []
        for _ in range(self.settings["epochs"]):
            for rows in np.array_split(self.rng.permutation(steps), max(1, steps // self.settings["batch_size"])):
                logits, predicted = self.forward(features[rows], masks[rows], movers[rows])
                policy_loss = nn.functional.cross_entropy(logits, policies[rows])
                loss = policy_loss + 4 * nn.functional.mse_loss(predicted, values[rows])
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                losses.append(loss.item())
        return {"loss": float(np.mean(losses))}

    def agent(self):
        """The policy network alone, which plays without search."""
        policy = nn.Sequential(*self.network["body"], self.network["policy"])
        return agents.from_torch(policy, self.game, encoded=True, **self.options)

    def state_dict(self):
        return {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state):
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
