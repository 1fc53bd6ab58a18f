"""A Stable-Baselines3 callback that logs the distance from perfect play. Importing it imports torch."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from railgym.agents.base import Agent
from railgym.agents.sb3 import from_sb3
from railgym.arena.tournament.tournament import distance_from_perfect
from railgym.envs.core.game import load_game
from railgym.utils import check_int, check_seed


class RegretCallback(BaseCallback):
    """Plays the model against `optimal` during training and at its end, and logs the regret under `eval/`.

    The list `history` keeps the same figures, each with its "steps".

    Args:
        game: The name of the game. By default, the game and its options are those of the training environment.
        every: The number of training steps between two measurements.
        games: The number of games in each measurement.
        seed: The seed of those games. Every measurement uses the same one.
        **options: Options of the game. Without `game`, they override those of the training environment.
    """

    def __init__(
        self, game: str | None = None, *, every: int = 100_000, games: int = 500, seed: int = 0, **options: Any
    ) -> None:
        super().__init__()
        self.game, self.options = game, options
        self.every, self.games = check_int("every", every, 1, 2**62), check_int("games", games, 1, 10**9)
        self.seed = check_seed(seed)
        self.history: list[dict[str, float]] = []

    def _on_training_start(self) -> None:
        if self.game is not None:
            self.rules = load_game(self.game, **self.options)
        elif self.training_env.has_attr("game"):
            self.rules = self.training_env.get_attr("game", 0)[0].with_options(**self.options)
        else:
            raise ValueError(
                "the training environment is not railgym's; name the game, as in RegretCallback('wagon_dice')"
            )
        self._agent()  # a model that cannot play is refused now, and not at the first measurement
        distance_from_perfect("greedy", self.rules, 2, self.seed)  # any solving, or its refusal, comes before training
        self._next_step = self.model.num_timesteps + self.every

    def _on_step(self) -> bool:
        if self.model.num_timesteps >= self._next_step:
            self._next_step = self.model.num_timesteps + self.every
            self._measure()
        return True

    def _on_training_end(self) -> None:
        if self.history and self.history[-1]["steps"] == self.model.num_timesteps:
            self.history.pop()  # there has been an update since
        self._measure()

    def _agent(self) -> Agent:
        return from_sb3(self.model, self.rules.name, **self.rules.options)

    def _measure(self) -> None:
        figures = distance_from_perfect(self._agent(), self.rules, self.games, self.seed)
        for name, value in figures.items():
            self.logger.record(f"eval/{name}", value)
        self.logger.dump(self.model.num_timesteps)
        self.history.append({"steps": self.model.num_timesteps, **figures})
