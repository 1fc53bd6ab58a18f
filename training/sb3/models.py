"""SB3's models as a learner shows them to callbacks and saves them."""

import copy
import warnings
from typing import Any

import stable_baselines3
import stable_baselines3.common.buffers
from sb3_contrib import MaskablePPO
from stable_baselines3.common.save_util import save_to_pkl


class LearnersModel:
    """For an SB3 model whose games are played by its learner. Its own environment has only random opponents."""

    when_saved: dict[str, Any]  # the attributes that a zip gets in place of those of the training
    railgym_temperature = 0.0  # with which its agent plays. A zip keeps it

    def learn(self, *arguments: Any, **keywords: Any) -> Any:
        raise ValueError(
            "this model learns by self-play inside train(), and its learn() would train against random play; "
            "to go on in SB3, load the run's model.zip with an environment from make_vec"
        )

    def save(self, *arguments: Any, **keywords: Any) -> None:
        """A callback's zip is like the run's own."""
        saved = copy.copy(self)
        vars(saved).update(vars(saved).pop("when_saved", {}))
        super(LearnersModel, saved).save(*arguments, **keywords)  # type: ignore[misc]

    def _excluded_save_params(self) -> list[str]:
        inherited = super()._excluded_save_params()  # type: ignore[misc]
        return [*inherited, "lr_schedule", "_last_obs", "_last_episode_starts"]


class SelfPlayPPO(LearnersModel, MaskablePPO):
    """MaskablePPO, for a learner that plays the games itself."""


class _EmptyBuffer:
    """It takes no room in a pickle, and is read back as SB3's replay buffer with these arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return stable_baselines3.common.buffers.ReplayBuffer, self.arguments


class SelfPlayDQN(LearnersModel, stable_baselines3.DQN):
    """SB3's DQN, for a learner that plays the games itself."""

    q_net: Any

    def save_replay_buffer(self, path: Any) -> None:
        warnings.warn("the saved replay buffer is empty, since SB3 cannot learn from every seat's moves", stacklevel=2)
        size = self.when_saved["buffer_size"]
        save_to_pkl(path, _EmptyBuffer(size, self.observation_space, self.action_space, "cpu", self.n_envs))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> Any:
        """The best legal action. SB3's own method would explore among the illegal actions too."""
        return self.policy.predict(observation, state, episode_start, deterministic, action_masks)  # type: ignore[call-arg]
