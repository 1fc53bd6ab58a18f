"""Draws the games' pictures in docs/images: `python recipes/figures.py`."""

import itertools
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

from railgym import arena, envs
from railgym.arena.replay.record import Replay
from railgym.envs.core.game import load_game

IMAGES = Path(__file__).parent.parent / "docs" / "images"
CHOO_CHOO_TURN = {
    **{"player": 0, "turn": 2, "idle": 0, "holes": [0, 1, 2], "switches": [0, 0, 0], "heights": [5, 5, 6, 6]},
    **{"tops": [2, 1, 13, 8], "carrying": None, "stations": [[16], [10], [], []]},
}
WAGON_DICE_TURN = {"player": 0, "turn": 2, "rolls": 1, "dice": [1, 1, 2, 3], "trains": [[0], [21]]}


def opening(game: str, steps: int, **options: object) -> None:
    """The first steps of a game between two built-in agents."""
    with tempfile.TemporaryDirectory() as folder:
        arena.evaluate(game, ["pretrained", "greedy"], 2, replays=folder, **options)
        whole = arena.load_replay(min(Path(folder).iterdir()))
    part = Replay(load_game(game, **options), whole.names, whole.seed)
    for action in whole.actions[:steps]:
        part.play(action)
    part.save_gif(IMAGES / f"{game}.gif", width=550, seconds=0.9)


def example_turn(game: str, position: dict[str, Any], actions: list[int], **options: Any) -> None:
    """A picture before each action and after the last, on the first dice that allow these actions."""
    env = envs.make(game, render_mode="rgb_array", **options)
    for seed in itertools.count():
        env.reset(seed=seed, options={"position": position})
        frames = [env.render()]
        for action in itertools.takewhile(lambda action: action in env.legal_actions(), actions):
            env.step(action)
            frames.append(env.render())
        if len(frames) > len(actions):
            break
    for number, frame in enumerate(frames, 1):
        small = Image.fromarray(frame).resize((770, 490), Image.Resampling.LANCZOS)
        small.quantize(128, Image.Quantize.FASTOCTREE).save(IMAGES / f"{game}_turn_{number}.png", optimize=True)


if __name__ == "__main__":
    opening("choo_choo", 20, mode="switcher")
    opening("wagon_dice", 36)
    example_turn("choo_choo", CHOO_CHOO_TURN, [1, 10], mode="switcher")
    example_turn("wagon_dice", WAGON_DICE_TURN, [0b1011, 16 + 9])
