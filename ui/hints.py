"""How hints are shown: as labels on the board, and as a list."""

from railgym.agents.advice import Advice, advise
from railgym.envs.core.game import Game
from railgym.envs.core.rewards import win_share
from railgym.envs.rendering.canvas import ACCENT, INK, WHITE, Canvas
from railgym.utils.arrays import Array


class Hints:
    """Two players see a move's expected "win" reward. With more, a loss is not -1, so they see its chance to win."""

    def __init__(self, game: Game, state: Array) -> None:
        self._game, self._state = game, state
        self.advice: Advice = advise(game, state)

    def heading(self) -> str:
        scale = "from -1 (lost) to +1 (won)" if self._game.num_players == 2 else "as chances to win"
        return f"valued by {self.advice.source} {scale}"

    def figure(self, action: int) -> str:
        value, players = self.advice.values[action], self._game.num_players
        return f"{value:+.3f}" if players == 2 else f"{win_share(value, players):.1%}"

    def loss(self, action: int) -> float:
        return max(self.advice.values.values()) - self.advice.values[action]

    def describe_loss(self, action: int) -> str:
        loss, players = self.loss(action), self._game.num_players
        amount = f"{loss:.3f}" if players == 2 else f"{loss * (players - 1) / players:.1%} of the win"
        played, best = (self._game.describe_action(self._state[0], a) for a in (action, self.advice.best_action()))
        return f"'{played}' gave away {amount}; {self.advice.source} prefers '{best}'."

    def best_first(self) -> dict[str, int]:
        """The actions by their figure and their name. Those with the same effect are listed once."""
        ranked = sorted(self.advice.values, key=self.loss)
        names = {self._game.describe_action(self._state[0], action): action for action in ranked}
        return {f"{self.figure(action)} {name}": action for name, action in names.items()}

    def label_actions(self, canvas: Canvas) -> None:
        """Put each action's figure on the place where it is clicked."""
        for action, (left, top, width, _) in canvas.actions.items():
            canvas.box((left + width - 52, top - 15, 58, 20), INK if self.loss(action) else ACCENT, WHITE, 10, 1)
            canvas.text(self.figure(action), (left + width - 23, top - 5), 14, WHITE, "center")


def hints_for(game: Game, state: Array) -> Hints | None:
    return Hints(game, state) if game.has_choice(state) else None
