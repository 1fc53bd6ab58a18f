"""Distillation: an SB3 policy learns a teacher's action values, on positions from the policy's own games."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from railgym import envs
from railgym.agents.policies import SymmetricPolicy
from railgym.training import SelfPlayEnv
from railgym.training.sb3 import Muon, ReplayBuffer, SelfPlayPPO

BATCH_SIZE = 512
MEMORY = 200_000  # labelled positions
REGRET_UNIT = 0.002  # a loss of this much "win" reward weighs as much as one nat
SHARPNESS = 40  # the soft target's temperature is a position's mean gap to the best action, divided by this
LARGEST_GAP = 30  # in units of the temperature
CRITIC_LAYERS, CRITIC_BATCH_SIZE = [32], 64
_MASKED = -1e4


def warm_up_and_decay(fraction_done: float) -> float:
    """The factor for the learning rate."""
    return min(20 * fraction_done + 0.1, 1 - fraction_done)


class Distiller:
    """`teacher` gives the action values of a batch, with -inf for the illegal actions.

    `games` has BATCH_SIZE games. With a `temperature`, the policy learns to sample as the teacher does.
    Without, it learns the teacher's best move.
    """

    def __init__(
        self, games: SelfPlayEnv, teacher: Any, layers: Sequence[int], seed: int, device: str, temperature: float
    ) -> None:
        self.games, self.teacher, self.device, self.temperature = games, teacher, device, temperature
        keywords: dict[str, Any] = {"game": games.game, "options": games.options}
        keywords["net_arch"] = {"pi": [*layers], "vf": CRITIC_LAYERS}
        keywords |= {"ortho_init": False, "optimizer_kwargs": {"eps": 1e-8, "fused": True}}
        if temperature:
            keywords["encoder"] = "symmetric-v1"
        spaces = envs.make_vec(games.game, BATCH_SIZE, seat=0, seed=seed, **games.options)  # no game is played in it
        self.model = SelfPlayPPO(SymmetricPolicy, spaces, gamma=1.0, policy_kwargs=keywords, seed=seed, device=device)
        self.model.railgym_temperature = 1.0 if temperature else 0.0
        policy: Any = self.model.policy
        self.encoder = policy.mlp_extractor.encoder
        self.actor = nn.Sequential(*policy.mlp_extractor.policy_net, policy.mlp_extractor.head)
        self.critic = nn.Sequential(*policy.mlp_extractor.value_net, policy.value_net)
        self.muon, self.memory = Muon([policy.mlp_extractor.policy_net]), ReplayBuffer(MEMORY)
        self._generator = np.random.default_rng(seed)

    def label(self) -> tuple[np.ndarray, np.ndarray]:
        """Remember one position of each game. Returns the teacher's action values, and the policy's logits."""
        q_values = self.teacher(self.games.batch)
        features, order = self.encoder.encode(self.games.observe()[0])
        by_output = np.full((BATCH_SIZE, self.encoder.num_outputs), -np.inf, np.float32)
        np.put_along_axis(by_output, order, q_values, axis=1)
        inputs = torch.from_numpy(features).to(self.device)
        self.memory.add([inputs, *self.labels(torch.from_numpy(by_output).to(self.device))])
        with torch.no_grad():
            return q_values, np.take_along_axis(self.actor(inputs).cpu().numpy(), order, axis=1)

    def labels(self, q_values: Tensor) -> list[Tensor]:
        """What to add to each logit, each action's gap to the best, the odds to imitate, and the position's value."""
        legal, best = q_values > -np.inf, q_values.amax(dim=1, keepdim=True)
        masking, gaps = torch.where(legal, 0.0, _MASKED), torch.where(legal, best - q_values, 0).clamp(max=2)
        mean_gap = gaps.sum(dim=1, keepdim=True) / legal.sum(dim=1, keepdim=True)
        scaled_gaps = (gaps / (self.temperature or mean_gap / SHARPNESS + 1e-7)).clamp(max=LARGEST_GAP)
        return [masking, gaps, (masking - scaled_gaps).softmax(dim=1), best.clamp(-1, 1)]

    def label_and_choose(self, follow_teacher: float, exploration: float) -> np.ndarray:
        """An action for each game. These shares are the teacher's and random, and the policy chooses the rest."""
        (q_values, logits), generator = self.label(), self._generator
        noise, (teaches, explores) = generator.gumbel(size=logits.shape), generator.random((2, BATCH_SIZE, 1))
        preferences = np.where(teaches < follow_teacher, q_values + self.temperature * noise, logits + noise)
        preferences = np.where(explores < exploration, noise, preferences)
        return np.where(np.isfinite(q_values), preferences, -np.inf).argmax(axis=1)

    def learn(self, learning_rate: float, muon: float, fraction_done: float) -> dict[str, float]:
        """One gradient step on the policy's expected regret, and on imitating the teacher."""
        features, masking, gaps, targets, values = self.memory.sample(BATCH_SIZE)
        log_probs = (self.actor(features) + masking).log_softmax(dim=1)
        probs = log_probs.softmax(dim=1)
        regret, imitation = (probs * gaps).sum() / BATCH_SIZE, -(targets * log_probs).sum() / BATCH_SIZE
        if self.temperature:  # the KL divergence both ways, since rare blunders count for little in imitation
            scaled_gaps = (gaps / self.temperature).clamp(max=LARGEST_GAP)
            loss = imitation + (probs * (scaled_gaps + log_probs)).sum() / BATCH_SIZE / 2
        else:  # imitation only helps at first
            loss = regret / REGRET_UNIT + (1.1 - fraction_done) * imitation
        loss = loss + (self.critic(features[:CRITIC_BATCH_SIZE]) - values[:CRITIC_BATCH_SIZE]).square().mean()
        optimizer = self.model.policy.optimizer
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.actor.parameters(), 1.0)
        if muon:
            self.muon.step_at(muon * learning_rate)
        optimizer.step()
        figures = {"loss": loss.item(), "policy_regret": regret.item(), "imitation_loss": imitation.item()}
        return figures | {"learning_rate": learning_rate}
