"""Fitted value iteration by self-play, with planning, and the planner distilled into an SB3 policy.

A network values afterstates for every seat. Planning the next turn against it, with the exact odds, gives both the
moves to play and a target with hardly any noise in it. No solved table is used.

Where ties between moves decide among the other players, every mover samples, in the plans as in play. So the values
foresee how ties are broken.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from railgym import envs
from railgym.agents.policies import SymmetricPolicy
from railgym.training import AfterstateEnv, SelfPlayEnv, Settings, setting
from railgym.training.sb3 import Muon, ReplayBuffer, SB3Learner, SelfPlayPPO

PLANNER = "planner"  # the subfolder of a run that holds the value network
KEPT_TURNS = 32  # of each planned game, in the replay buffer
BATCH_SIZE = 512
MEMORY = 200_000  # labelled positions
REGRET_UNIT = 0.002  # a loss of this much "win" reward weighs as much as one nat
SHARPNESS = 40  # the soft target's temperature is a position's mean gap to the best action, divided by this
LARGEST_GAP = 30  # in units of the temperature
CRITIC_LAYERS, CRITIC_BATCH_SIZE = [32], 64
_MASKED = -1e4


@dataclass(frozen=True)
class ValueSettings(Settings):
    num_envs: int = setting(256, 1, 100_000, "The number of planned games. Each gives one sample to a gradient step")
    layers: tuple[int, ...] = setting((128, 128), 1, 2048, "The widths of the value network's hidden ReLU layers")
    learning_rate: float = setting(3e-3, 0, 1, "The value network's learning rate at the start. It falls to 0")
    exploration: float = setting(0.15, 0, 1, "The chance of a random move, or of a random ending of a planned turn")
    temperature: float = setting(0.03, 0, 1000, "Where ties matter, moves are drawn by softmax(value / this)")
    tastes: float = setting(1.0, 0, 1, "There, the weight of the tastes for points and against empty trips")
    sharpen: float = setting(1.0, 1, 100, "There, the trained policy plays with its logits multiplied by this")
    samples: int = setting(3, 1, 64, "How many hidden tiles are tried for each target in Choo Choo")
    value_updates: int = setting(2, 1, 10_000, "The planned turns of each game for every 512 steps")
    reuse: int = setting(3, 1, 100, "The gradient steps of the value network for each of those turns")
    muon: float = setting(8.0, 0, 1000, "Above 0, Muon trains the hidden layers, at this many times the learning rates")
    policy_updates: int = setting(3, 0, 10_000, "The gradient steps of the policy for every 512 steps")
    policy_layers: tuple[int, ...] = setting((128, 128), 1, 2048, "The widths of the policy's hidden layers")
    policy_learning_rate: float = setting(4e-3, 0, 1, "The policy's highest learning rate")


class ValueLearner(SB3Learner):
    settings_class = ValueSettings

    def __init__(self, *, callback: Any = None, **run: Any) -> None:
        super().__init__(callback=callback, **run)
        game, options, seed, device, settings = self.game, self.options, self.seed, self.device, self.settings
        if self.options["reward"] != "win":
            raise ValueError(f"the algorithm value learns only the 'win' reward, not {self.options['reward']!r}")
        students_games = SelfPlayEnv(game, BATCH_SIZE, seed=self.seed_for("student"), **options)
        draws = min(settings.samples, len(students_games.batch.tiles))
        per_game = 32 * draws * 256 + KEPT_TURNS * 1300 + 12 * sum(settings.layers)  # afterstates, memory, activations
        self.check_memory(2**30 + settings.num_envs * per_game, "lower num_envs, samples or layers")
        planning = {name: getattr(settings, name) for name in ("samples", "exploration", "temperature", "tastes")}
        self.games = AfterstateEnv(game, settings.num_envs, seed=self.seed_for("values"), **planning, **options)
        self.memory, layers = ReplayBuffer(KEPT_TURNS * settings.num_envs), settings.policy_layers
        self.distiller = Distiller(students_games, self._teach, layers, seed, device, self.games.temperature)
        self.model = self.distiller.model
        self.model.railgym_temperature /= settings.sharpen
        self.model.lr_schedule = lambda remaining: settings.policy_learning_rate * warm_up_and_decay(1 - remaining)
        widths = [self.games.num_features, *settings.layers, self.games.num_outputs]
        self.linears = [nn.Linear(inputs, outputs) for inputs, outputs in zip(widths, widths[1:])]
        nn.init.zeros_(self.linears[-1].weight)  # so that it starts at the prior
        self.network = nn.Sequential(*[part for linear in self.linears for part in (linear, nn.ReLU())][:-1]).to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.muon = Muon(self.linears[:-1])
        self.parts = {"policy": self.model.policy, "optimizer": self.model.policy.optimizer}
        self.parts |= {"values": self.network, "values_optimizer": self.optimizer}
        if settings.muon:
            self.parts |= {"muon": self.distiller.muon, "values_muon": self.muon}
        self.games.step(self.layers())  # any compiling is not training time
        self.distiller.label()

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """On the CPU these arrays are the network's own memory, so they cost nothing."""
        return [(part.weight.detach().cpu().numpy(), part.bias.detach().cpu().numpy()) for part in self.linears]

    def _teach(self, batch: Any) -> np.ndarray:
        return self.games.action_values(self.layers(), batch)

    def make_env(self) -> SelfPlayEnv:
        return self.distiller.games

    def play_and_learn(self, remaining: float) -> None:
        """The steps are the policy's own moves. All the planning is simulator calls."""
        settings = self.settings
        self.callback.on_rollout_start()
        for _ in range(settings.value_updates):
            self.learn_values(settings.learning_rate * remaining)
        self.step(self.distiller.label_and_choose(remaining, settings.exploration))
        self.callback.on_rollout_end()
        for _ in range(settings.policy_updates):
            for name, value in self.distiller.learn(self.learning_rate(), settings.muon, 1 - remaining).items():
                self.figures[name] = [value]

    def learn_values(self, learning_rate: float) -> None:
        """Plan a turn in each game. Then learn from the latest plans, by a cross-entropy between shares of the win."""
        settings = self.settings
        self.memory.add([self.tensor(array) for array in (*self.games.observe(), self.games.step(self.layers()))])
        self.optimizer.param_groups[0]["lr"] = learning_rate
        for _ in range(settings.reuse):
            features, priors, targets = self.memory.sample(settings.num_envs)
            log_shares = (priors + self.network(features))[:, : self.num_players].log_softmax(dim=1)
            self.optimizer.zero_grad()
            (-(targets * log_shares).sum(dim=1).mean()).backward()
            if settings.muon:
                self.muon.step_at(settings.muon * learning_rate)
            self.optimizer.step()
        self.figures["value_loss"] = [(log_shares.detach().clamp(min=-30).exp() - targets).square().mean().item()]

    def agent_state_dict(self) -> dict[str, Any]:
        return {name: self.parts[name].state_dict() for name in ("policy", "values")}

    def load_agent_state_dict(self, state: dict[str, Any]) -> None:
        for name, weights in state.items():
            self.parts[name].load_state_dict(weights)

    def save(self, folder: Path) -> None:
        super().save(folder)
        planner = self.games.planner(self.layers())
        planner.record = {"algorithm": "value", "method": "self-play"}
        self.save_agent(planner, folder / PLANNER)


def warm_up_and_decay(fraction_done: float) -> float:
    """The factor for the learning rate."""
    return min(20 * fraction_done + 0.1, 1 - fraction_done)


class Distiller:
    """An SB3 policy learns a teacher's action values, on positions from the policy's own games.

    `teacher` gives the action values of a batch, with -inf for the illegal actions.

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
