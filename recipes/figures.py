"""Draws the pictures in docs/images: `python recipes/figures.py RUNS`, where RUNS is the sweep to plot."""

import json
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

from railgym import arena
from railgym.arena.replay import Replay
from railgym.envs.registry import load_game

IMAGES = Path(__file__).parent.parent / "docs" / "images"
TASKS = {"dice-2p": "optimal", "wishes-2p": "greedy", "switcher-2p": "greedy"}


def learning_curves(runs: Path) -> None:
    figure, panels = plt.subplots(1, len(TASKS), figsize=(10, 3), layout="constrained")
    for panel, (task, rival) in zip(panels, TASKS.items()):
        for seed in (1, 2, 3):
            curve = json.loads((runs / task / f"seed-{seed}" / "progress.json").read_text())["curve"]
            panel.plot([point["seconds"] / 60 for point in curve], [point["score"] for point in curve], marker=".")
        panel.set(title=task, xlabel="Minutes", ylabel=f"Score against {rival}")
        panel.axhline(0.5, color="black", linestyle=":")
        panel.grid(alpha=0.3)
    figure.savefig(IMAGES / "learning.png", dpi=90)


def opening(game: str, steps: int, **options: object) -> None:
    """The first steps of a game between two built-in agents."""
    with tempfile.TemporaryDirectory() as folder:
        arena.evaluate(game, ["pretrained", "greedy"], 2, replays=folder, **options)
        whole = arena.load_replay(min(Path(folder).iterdir()))
    part = Replay(load_game(game, **options), whole.names, whole.seed)
    for action in whole.actions[:steps]:
        part.play(action)
    part.save_gif(IMAGES / f"{game}.gif", width=550, seconds=0.9)


if __name__ == "__main__":
    opening("choo_choo", 20, mode="switcher")
    opening("wagon_dice", 36)
    learning_curves(Path(sys.argv[1]))
