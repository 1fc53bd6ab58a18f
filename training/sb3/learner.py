"""What the built-in learners share: each trains an SB3 model, shows it to callbacks, and leaves it in `model.zip`.

A callback steers a run by changing the SB3 model, so the learners read their coefficients from it.
"""

import copy
import io
import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DQN
from stable_baselines3.common.utils import update_learning_rate
from torch import Tensor, nn

from railgym.agents.networks import PLAIN, SYMMETRIC, SYMMETRIC_V1, Network
from railgym.agents.policies import MaskedDQNPolicy, SymmetricPolicy, load_weights, policy_arguments
from railgym.agents.runs import MODEL, write_agent
from railgym.agents.sb3 import snapshot
from railgym.envs.adapters.sb3_vec import RailVecEnv
from railgym.envs.core.game import TRUNCATED, Array, Game, load_game
from railgym.training.config import OPPONENTS_MEANING, Settings, setting
from railgym.training.sb3.parts import Muon
from railgym.training.self_play import REWARDS, SelfPlayEnv
from railgym.utils import brief, check_choice, derive_seed, files
from railgym.utils.memory import check_memory

_UNUSED_METHODS = ("forward", "evaluate_actions", "get_distribution", "predict_values", "_get_action_dist_from_latent")


def choose_policy(
    game: Game, settings: Any, policy: Any, given: dict[str, Any], start: Network | None
) -> tuple[Any, dict[str, Any]]:
    """The policy class and its keywords, of which the user has `given` some."""
    if start is not None:
        stored_policy, keywords = policy_arguments(start, game, given)
        if policy not in (None, stored_policy):
            raise ValueError("start_from decides the network, so leave out policy")
        return stored_policy, keywords
    if policy is None:
        # A features extractor is made for the public observations, so it takes the place of our encoder.
        is_symmetric = settings.symmetry and "features_extractor_class" not in given
        policy = SymmetricPolicy if is_symmetric or "network_class" in given else "MlpPolicy"
        given = _layers(settings, given) | given
    if isinstance(policy, type) and issubclass(policy, MaskableActorCriticPolicy):
        for name in _UNUSED_METHODS:
            if getattr(policy, name) is not getattr(SymmetricPolicy, name):
                advice = "train this policy with MaskablePPO and SelfPlayCallback"
                raise ValueError(f"ppo trains a policy's modules, and would not call its {name}; {advice}")
        if issubclass(policy, SymmetricPolicy):
            return policy, _our_keywords(game, policy, {"encoder": settings.encoder}) | given
    return policy, given


def choose_q_policy(game: Game, settings: Any, policy: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The same for DQN. Its policy always masks, so "MlpPolicy" only turns the symmetry encoder off."""
    symmetry = settings.symmetry and policy != "MlpPolicy" and "features_extractor_class" not in given
    policy = MaskedDQNPolicy if policy in (None, "MlpPolicy") else policy
    if not (isinstance(policy, type) and issubclass(policy, MaskedDQNPolicy)):
        raise ValueError(f"the policy of dqn must be 'MlpPolicy' or a subclass of MaskedDQNPolicy, not {brief(policy)}")
    network = _layers(settings, given) | {"symmetry": symmetry, "encoder": settings.encoder}
    return policy, _our_keywords(game, policy, network) | given


def check_network(policy: Any, settings: Mapping[str, Any]) -> None:
    """Refuse those of the user's `settings` that the policy was not built with."""
    encoder, layers = getattr(policy, "encoder_name", PLAIN), policy.net_arch
    layers = layers.get("pi", []) if isinstance(layers, dict) else layers
    for name, built in {"layers": list(layers), "symmetry": encoder != PLAIN, "encoder": encoder}.items():
        if settings.get(name, built) != built:
            cause = f"the setting {name} is {settings[name]}, but start_from, policy or policy_kwargs make it {built}"
            raise ValueError(f"{cause}; leave one of them out")


def is_users_class(policy: Any) -> bool:
    """Whether the user wrote its constructor, which then decides the network and the optimiser."""
    constructors = [kind.__init__ for kind in (SymmetricPolicy, MaskedDQNPolicy, MaskableActorCriticPolicy)]
    return isinstance(policy, type) and policy.__init__ not in constructors  # type: ignore[misc]


def _layers(settings: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {} if "network_class" in given else {"net_arch": list(settings.layers), "activation_fn": nn.ReLU}


def _our_keywords(game: Game, policy: Any, network: dict[str, Any]) -> dict[str, Any]:
    return {"game": game.name, "options": game.options} | ({} if is_users_class(policy) else network)


class LearnersModel:
    """For an SB3 model whose games are played by its learner. Its own environment has only random opponents."""

    when_saved: dict[str, Any]  # the attributes that a zip gets in place of those of the training
    railgym_temperature = 0.0  # with which its agent plays. A zip keeps it

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """A callback's zip is like the run's own."""
        saved = copy.copy(self)
        vars(saved).update(vars(saved).pop("when_saved", {}))
        exclude = [*(exclude or ()), "lr_schedule", "_last_obs", "_last_episode_starts"]
        super(LearnersModel, saved).save(path, exclude, include)  # type: ignore[misc]


class SelfPlayPPO(LearnersModel, MaskablePPO):
    """MaskablePPO, for a learner that plays the games itself."""


class SelfPlayDQN(LearnersModel, DQN):
    """SB3's DQN, for a learner that plays the games itself."""

    def predict(self, *arguments: Any, **keywords: Any) -> Any:
        """The best legal action. SB3's own method would explore among the illegal actions too."""
        return self.policy.predict(*arguments, **keywords)


class EpisodeMonitor:
    """A step's reward is its mover's. An episode's return is that of the seat that made its last decision."""

    def __init__(self, env: SelfPlayEnv) -> None:
        self.env, self._began = env, time.time()
        self._returns = np.zeros((env.num_games, env.num_players), np.float32)
        self._lengths = np.zeros(env.num_games, np.int64)

    def record(self, movers: Array, rewards: Array) -> dict[str, Any]:
        """Count a step. Returns the figures of the games that it ended."""
        self._returns += rewards
        self._lengths += 1
        ended, finals = self.env.ended_rows, self.env.finals
        figures = {"ep_rew_mean": self._returns[ended, movers[ended]], "ep_len_mean": self._lengths[ended]}
        self._returns[ended] = self._lengths[ended] = 0
        return figures | {"turns_per_game": finals["turn"], "truncated_share": finals["status"] == TRUNCATED}

    def step_locals(self, movers: Array, rewards: Array, figures: dict[str, Array]) -> dict[str, Any]:
        """The `locals` of the step for which `record` gave these figures."""
        env, game, rows = self.env, self.env.batch.game, np.arange(len(movers))
        infos: list[dict[str, Any]] = [{} for _ in movers]
        last_observations = game.observe(env.finals, movers[env.ended_rows])[0]
        for index, row in enumerate(env.ended_rows):
            total, length = float(figures["ep_rew_mean"][index]), int(figures["ep_len_mean"][index])
            infos[row] = {
                "seat": int(movers[row]),
                "scores": game.scores(env.finals[index]).tolist(),
                "episode": {"r": total, "l": length, "t": time.time() - self._began},
                "terminal_observation": last_observations[index],
                "TimeLimit.truncated": bool(figures["truncated_share"][index]),
            }
        dones = np.isin(rows, env.ended_rows)
        return {"new_obs": env.batch.observe()[0], "rewards": rewards[rows, movers], "dones": dones, "infos": infos}


ADAM: dict[str, Any] = {"eps": 1e-5, "fused": True}


@dataclass(frozen=True)
class SelfPlaySettings(Settings):
    """The settings that `SB3Learner` reads. A subclass adds its own."""

    num_envs: int = setting(512, 1, 100_000, "The number of games that are played at once")
    win: float = setting(1.0, 0, 100, 'The weight of the "win" reward')
    margin: float = setting(0.0, 0, 100, 'The weight of the "margin" reward')
    points: float = setting(0.0, 0, 100, 'The weight of the "points" reward')
    turn_cost: float = setting(0.0, 0, 1, "What every seat pays for each turn, so that nobody wastes turns")
    opponents: tuple[str, ...] = setting((), meaning=OPPONENTS_MEANING)  # their number tells them from the pool
    opponent_share: float = setting(1.0, 0, 1, "The part of the games that is played against the opponents")
    pool_share: float = setting(0.25, 0, 1, "The part of the remaining games that is played against the pool")
    layers: tuple[int, ...] = setting((128, 128), 1, 2048, "The widths of the hidden ReLU layers")
    symmetry: bool = setting(True, meaning="Sort the colours or platforms, so that alike positions are learned once")
    encoder: str = setting(SYMMETRIC, meaning='With symmetry: "symmetric-v1" adds the gaps between scores in Choo Choo')
    batch_size: int = setting(1024, 1, 4_000_000, "The number of samples in a minibatch")
    learning_rate: float = setting(2e-3, 0, 1, "The learning rate at the start. It falls to 0")
    muon: float = setting(0.0, 0, 1000, "Above 0, Muon trains the hidden layers, at this many times the learning rate")
    temperature: float = setting(0.0, 0, 1000, "At 1 the trained agent samples from its policy. At 0 it plays its best")
    gamma: float = setting(1.0, 0, 1, "The discount for each step, whoever makes it")
    retries: int = setting(0, 0, 64, "How often each move is also tried with other dice, to average out luck")

    def __post_init__(self) -> None:
        check_choice("encoder", self.encoder, (SYMMETRIC, SYMMETRIC_V1))


@dataclass(frozen=True)
class EncodedSettings(SelfPlaySettings):
    """For a learner that calls `make_encoded_model`. Its defaults suit an agent that is to be hard to exploit."""

    n_steps: int = setting(4, 1, 100_000, "The number of steps in each game between two updates")
    temperature: float = setting(1.0, 0, 1000, "At 1 the trained agent samples from its policy. At 0 it plays its best")
    muon: float = setting(5.0, 0, 1000, "Above 0, Muon trains the hidden layers, at this many times the learning rate")
    encoder: str = setting(SYMMETRIC_V1, meaning='With symmetry: "symmetric-v0" lacks the gaps between scores')


class _StoppedByCallback(Exception):
    pass


class SB3Learner(ABC):
    """A subclass names its `settings_class`, calls `make_model`, and writes `play_and_learn`.

    Attributes:
        settings: The checked settings, as an instance of `settings_class`.
        model: The SB3 model.
        env: The games, a `SelfPlayEnv`. They are made when training starts.
        encoded: As for `SelfPlayEnv`. A subclass may set it before then.
        parts: By name, all that has a `state_dict` and must be restored to carry on.
        figures: By name, a list of numbers whose mean is logged after the update.

    Args:
        game: As for a `Learner`.
        options: As for a `Learner`.
        seed: As for a `Learner`.
        settings: As for a `Learner`.
        device: As for a `Learner`.
        callback: An SB3 callback, a list of them, or None.
    """

    settings_class: ClassVar[type[Settings]]
    model: Any
    encoded: bool | str = False

    def __init__(
        self, *, game: str, options: dict[str, Any], seed: int, settings: dict[str, Any], device: str, callback: Any
    ) -> None:
        self._rules = rules = load_game(game, **options)
        self.game, self.options, self.seed, self.device = game, rules.options, seed, device
        self.num_players, self.num_actions = rules.num_players, rules.num_actions
        self.observation_size, self.training_seed = rules.layout.size, derive_seed("training", seed, 1)
        self.settings: Any = self.settings_class().changed(settings)
        self.figures: dict[str, list[float]] = defaultdict(list)
        self._callbacks = callback
        self._opponents: list[Any] = []

    def make_model(
        self, kind: Any, policy: Any = None, policy_kwargs: Any = None, start_from: Any = None, **keywords: Any
    ) -> None:
        """Make `self.model` from the `SelfPlaySettings`. Its learning rate falls from the setting to 0.

        Args:
            kind: `SelfPlayPPO` or `SelfPlayDQN`.
            policy: As for `train`.
            policy_kwargs: As for `train`.
            start_from: A network whose weights it starts with, or None.
            **keywords: Further keywords for `kind`.
        """
        settings, given = self.settings, policy_kwargs or {}
        if given.get("network_class") and given.keys() & {"net_arch", "activation_fn"}:
            raise ValueError("network_class decides the layers, so leave out net_arch and activation_fn")
        if kind is SelfPlayDQN:
            policy, policy_kwargs = choose_q_policy(self._rules, settings, policy, given)
        else:
            policy, policy_kwargs = choose_policy(self._rules, settings, policy, given, start_from)
        if "optimizer_class" not in given and not is_users_class(policy):
            policy_kwargs = {"optimizer_kwargs": ADAM} | policy_kwargs
        keywords |= {name: getattr(settings, name) for name in ("learning_rate", "batch_size", "gamma")}
        spaces = RailVecEnv(self._rules, settings.num_envs, seat=0, seed=self.seed)  # no game is played in it
        self.model = model = kind(
            policy, spaces, policy_kwargs=policy_kwargs, seed=self.seed, device=self.device, **keywords
        )
        model.lr_schedule = lambda remaining: settings.learning_rate * remaining
        model.railgym_temperature = settings.temperature
        model.when_saved = {"learning_rate": settings.learning_rate / 10}  # which suits fine-tuning
        if start_from is not None:
            load_weights(start_from, model.policy)
        self._optimizers = [model.policy.optimizer]
        self.parts: dict[str, Any] = {"policy": model.policy, "optimizer": model.policy.optimizer}
        if settings.muon:
            body = model.q_net.body if kind is SelfPlayDQN else model.policy.mlp_extractor
            self.parts["muon"] = Muon(part for name, part in body.named_children() if name != "head")

    def make_encoded_model(self) -> tuple[Any, Any]:
        """Make a `SelfPlayPPO`, for games in the encoder's terms. Returns its actor, and its critic without a head."""
        self.encoded = self.settings.symmetry and self.settings.encoder
        self.make_model(SelfPlayPPO, n_steps=self.settings.n_steps)
        policy, body = self.model.policy, self.model.policy.mlp_extractor
        return nn.Sequential(body.policy_net, body.head if self.encoded else policy.action_net), body.value_net

    def add_network(self, name: str, network: nn.Module) -> Any:
        """Train and store a network that SB3's policy has no place for. Returns it, on the learner's device.

        Args:
            name: Its name among the `parts`.
            network: Any module.
        """
        self._optimizers.append(torch.optim.Adam(network.to(self.device).parameters(), **ADAM))
        self.parts |= {name: network, f"{name}_optimizer": self._optimizers[-1]}
        return network

    def seat_opponents(self, agents: list[Any]) -> None:
        """A subclass allows opponents and a pool with `set_opponents = SB3Learner.seat_opponents`.

        Args:
            agents: The fixed opponents, followed by the past selves.
        """
        fixed, self._opponents = len(self.settings.opponents), agents
        if hasattr(self, "env"):
            self.env.set_opponents(agents[:fixed], pool=agents[fixed:])

    def make_env(self) -> SelfPlayEnv:
        """The games that the `SelfPlaySettings` ask for."""
        settings, fixed = self.settings, len(self.settings.opponents)
        torch.manual_seed(self.training_seed)
        env = SelfPlayEnv(
            self.game,
            settings.num_envs,
            seed=self.training_seed,
            encoded=self.encoded,
            rewards={name: getattr(settings, name) for name in REWARDS},
            opponents=self._opponents[:fixed],
            opponent_share=settings.opponent_share,
            pool_share=settings.pool_share,
            **self.options,
        )
        env.set_opponents(self._opponents[:fixed], pool=self._opponents[fixed:])
        return env

    def on_training_start(self, logger: Any, steps: int, total_steps: int | None) -> None:
        model, total_steps, self.env = self.model, total_steps or 2**62, self.make_env()
        self._monitor = EpisodeMonitor(self.env)
        model.num_timesteps, self._known_learning_rate = steps, model.learning_rate
        model.set_logger(logger)
        _, self.callback = model._setup_learn(total_steps - steps, self._callbacks, reset_num_timesteps=False)
        model.predict(model._last_obs, deterministic=True)  # any compiling is not training time
        given = {"self": model, "total_timesteps": total_steps, "reset_num_timesteps": steps == 0}
        self.callback.on_training_start(given, {})

    def on_training_end(self) -> None:
        self.callback.on_training_end()

    def update(self, fraction_done: float) -> dict[str, Any]:
        self.figures.clear()
        self.model._current_progress_remaining = 1 - fraction_done
        try:
            self.play_and_learn(remaining=1 - fraction_done)
        except _StoppedByCallback:
            self.figures["finished"] = [True]
        return {name: sum(values) / len(values) for name, values in self.figures.items() if values}

    @abstractmethod
    def play_and_learn(self, remaining: float) -> None:
        """One update, which plays with `step` and learns with `gradient_step`.

        Args:
            remaining: The part of the run that is left.
        """

    def step(self, actions: Array) -> tuple[Array, Array, Array]:
        """Like `self.env.step`, but the logs and the callbacks see it.

        Args:
            actions: One legal action for each game.
        """
        before = None if self._callbacks is None else self.env.observe()
        movers = self.env.batch.states["player"].copy()
        rewards, terminated, truncated = self.env.step(actions)
        self.model.num_timesteps += len(actions)
        episodes = self._monitor.record(movers, rewards)
        for name, values in episodes.items():
            self.figures[f"rollout/{name}"] += values.tolist()
        if before is not None:
            seen = {"obs_tensor": self.tensor(before[0]), "action_masks": before[1], "actions": actions}
            after = self._monitor.step_locals(movers, rewards, episodes)
            self.callback.update_locals(seen | after)
            going_on = self.callback.on_step()
            self.model._update_info_buffer(after["infos"], after["dones"])
            if not going_on:
                raise _StoppedByCallback
        return rewards, terminated, truncated

    def step_with_retries(self, actions: Array, critic: Callable[..., Array]) -> tuple[Array, Array, Array]:
        """A `step` for `compute_gae`. Returns its `rewards`, `retried` and `ended`. A cut-off game keeps its value.

        Args:
            actions: One legal action for each game.
            critic: Maps features and movers to the values by game and seat.
        """
        retries, gamma = self.settings.retries, self.model.gamma
        retried = np.zeros(0, np.float32)
        if retries:
            branch = self.env.branch(retries)
            retried, terminated, _ = branch.step(np.tile(actions, retries))
            features, _, movers = branch.observe()
            retried += gamma * critic(features, movers) * ~terminated[:, None]
        rewards, terminated, truncated = self.step(actions)
        if truncated.any():
            features, _, movers = self.env.observe(final=True)
            rewards[truncated] += gamma * critic(features[truncated], movers[truncated])
        return rewards, retried.reshape(retries, *rewards.shape), terminated | truncated

    def minibatches(self, columns: Sequence[Tensor], epochs: int) -> Iterator[list[Tensor]]:
        """Shuffle the samples for each epoch, and split them by the model's `batch_size`.

        Args:
            columns: Tensors with a row for each sample.
            epochs: How often each sample is used.
        """
        size = len(columns[0])
        for _ in range(epochs):
            for rows in torch.randperm(size).to(self.device).tensor_split(max(size // self.model.batch_size, 1)):
                yield [column.index_select(0, rows) for column in columns]

    def learning_rate(self) -> float:
        """The rate from the model's `lr_schedule`. A `learning_rate` that a callback has set replaces that."""
        model = self.model
        if model.learning_rate is not self._known_learning_rate:
            rate = self._known_learning_rate = model.learning_rate
            model.lr_schedule = rate if callable(rate) else lambda _: rate
        return float(model.lr_schedule(model._current_progress_remaining))

    def gradient_step(self, total_loss: Tensor, **figures: Tensor) -> None:
        """Step all the optimisers, with the gradient clipped.

        Args:
            total_loss: The loss to lower.
            **figures: Single numbers for the log.
        """
        learning_rate = self.learning_rate()
        for optimizer in self._optimizers:
            update_learning_rate(optimizer, learning_rate)
            optimizer.zero_grad()
        total_loss.backward()
        groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
        weights = [weight for group in groups for weight in group["params"]]
        if not nn.utils.clip_grad_norm_(weights, self.model.max_grad_norm).isfinite():
            raise ValueError("training has diverged: the gradient is not finite; try a lower learning_rate")
        if self.settings.muon:
            self.parts["muon"].step_at(self.settings.muon * learning_rate)
        for optimizer in self._optimizers:
            optimizer.step()
        self.figures["learning_rate"] = [learning_rate]
        for name, value in figures.items():
            self.figures[name].append(value.item())

    def state_dict(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self.parts.items()}
        # A checkpoint cannot hold NumPy's numbers, which a user may give to an optimiser.
        state["optimizer"]["param_groups"] = json.loads(json.dumps(state["optimizer"]["param_groups"], default=float))
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])

    def agent_state_dict(self) -> dict[str, Any]:
        return self.model.policy.state_dict()

    def load_agent_state_dict(self, state: dict[str, Any]) -> None:
        self.model.policy.load_state_dict(state)

    def agent(self) -> Any:
        agent = snapshot(self.model.policy, self._rules)
        agent.trained_for, agent.temperature = self._rules, self.model.railgym_temperature
        return agent

    def save(self, folder: Path) -> None:
        archive = io.BytesIO()
        self.model.save(archive)
        with files.atomic_write(folder / MODEL) as file:
            file.write(archive.getvalue())

    def seed_for(self, purpose: str) -> int:
        """A seed of its own for each purpose, which follows from the run's.

        Args:
            purpose: Any name.
        """
        return derive_seed(purpose, self.seed)

    def check_memory(self, bytes_needed: float, advice: str) -> None:
        """Raise a ValueError if the machine has too little memory.

        Args:
            bytes_needed: An estimate for the whole run.
            advice: What the message tells the user to lower.
        """
        check_memory("training", bytes_needed, advice)

    def check_rollout_fits(self) -> None:
        """`check_memory` for rollouts of the setting `n_steps`. Samples are held twice while they are joined."""
        settings, inputs, outputs = self.settings, self.observation_size, self.num_actions
        samples = settings.num_envs * settings.n_steps
        kept = samples * 2 * (4 * inputs + 5 * outputs + 40 * self.num_players)
        at_once = max(1.5 * min(settings.batch_size, samples), settings.num_envs * (1 + settings.retries) / 2)
        activations = at_once * 4 * (3 * inputs + 8 * outputs + 3 * sum(settings.layers))
        self.check_memory(2**29 + kept + activations, "lower num_envs, n_steps, retries, batch_size or layers")

    def save_agent(self, agent: Any, folder: Path) -> None:
        """Like `agents.save`, but it replaces the agent that the folder has.

        Args:
            agent: A network or a planner.
            folder: Where to store it.
        """
        write_agent(agent, folder)

    def tensor(self, array: Array) -> Tensor:
        """An array as a tensor on the learner's device.

        Args:
            array: A NumPy array.
        """
        return torch.from_numpy(array).to(self.device)
