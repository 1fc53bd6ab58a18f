"""SB3's models as a learner shows them to callbacks and saves them."""

import copy
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN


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
