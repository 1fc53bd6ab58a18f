"""How hints are shown: as labels on the board, and as a list."""

from railgym.agents.advice import Advice, advise
from railgym.envs.core.game import Game
from railgym.envs.rendering.canvas import ACCENT, INK, WHITE, Canvas
from railgym.utils.arrays import Array


def hints_for(game: Game, state: Array) -> Advice | None:
    return advise(game, state) if game.has_choice(state) else None


def heading(hints: Advice) -> str:
    return f"valued by {hints.source} from -1 (lost) to +1 (won)"


def best_first(game: Game, state: Array, hints: Advice) -> list[str]:
    """Each move after its value. Actions with the same effect are listed once."""
    ranked = sorted(hints.values.items(), key=lambda pair: -pair[1])
    values = {game.describe_action(state[0], action): value for action, value in ranked}
    return [f"{value:+.3f} {name}" for name, value in values.items()]


def label_actions(canvas: Canvas, hints: Advice) -> None:
    """Put each action's value on the place where it is clicked."""
    for action, (left, top, width, _) in canvas.actions.items():
        is_best = hints.values[action] == max(hints.values.values())
        canvas.box((left + width - 52, top - 15, 58, 20), ACCENT if is_best else INK, WHITE, 10, 1)
        canvas.text(f"{hints.values[action]:+.3f}", (left + width - 23, top - 5), 14, WHITE, "center")
