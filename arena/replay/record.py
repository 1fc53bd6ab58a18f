"""A recorded game: saved as JSON, stepped through, or exported as a GIF or a review."""

import html
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from railgym.agents.advice import Advice, advise
from railgym.arena.replay.review import review_page
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import Game, Position, turn_number
from railgym.envs.core.rng import check_seed
from railgym.envs.core.state import FORFEITED, LIVE, TRUNCATED
from railgym.envs.registry import stored_game
from railgym.envs.rendering.renderer import paint
from railgym.utils import files, validation
from railgym.utils.arrays import Array
from railgym.utils.text import printable
from railgym.utils.validation import brief, check_int, check_list, check_mapping, check_str, error_context

VERSION = 1
MAX_BYTES = 32 * files.MEGABYTE
MAX_STEPS = 50_000
MAX_FRAMES = 3000
MAX_NAME = 1000
_KEYS = ("format", "version", "game", "options", "names", "seed", "slot", "start", "steps")


class Replay:
    """A game, step by step. The seed and the slot decide every roll, so the actions decide the rest.

    Attributes:
        names: The name of the player in each seat.
        actions: The actions in order. A forfeit is None.

    Args:
        game: The rules.
        names: The name of the player in each seat.
        seed: The seed of the batch in which the game is played.
        slot: The number of the game's random stream under that seed.
    """

    def __init__(self, game: Game, names: Sequence[str], seed: int, slot: int = 0) -> None:
        self.game, self.names, self.seed, self.slot = game, list(names), seed, slot
        self.actions: list[int | None] = []
        self._advice: dict[bytes, Advice] = {}  # by state
        self.rewind(0)

    def rewind(self, steps: int) -> None:
        """Keep only the first actions. The same actions after them will meet the same dice again.

        Args:
            steps: How many to keep.
        """
        kept, self.actions = self.actions[:steps], []
        self.batch = Batch(self.game, 1, seed=0, autoreset=False)
        self.batch.reseed_slots(self.seed, np.array([self.slot]))
        self.states = [self.batch.states.copy()]  # before the first action and after each
        for action in kept:
            self.play(action)

    @property
    def is_over(self) -> bool:
        """Whether the last recorded action ended the game."""
        return bool(self.states[-1]["status"][0] != LIVE)

    @property
    def positions(self) -> list[Position]:
        """The position before the first action, and the position after each action."""
        return [self.game.position(state[0]) for state in self.states]

    @property
    def turns(self) -> list[int]:
        """The turn that each position belongs to, counted from 1 as on the board. A turn may have several moves."""
        return [turn_number(state[0]) for state in self.states]

    @property
    def scores(self) -> list[int]:
        """Each seat's points after the last action."""
        return self.game.scores(self.states[-1])[0].tolist()

    def __repr__(self) -> str:
        points = ", ".join(f"{name} {score}" for name, score in zip(self.names, self.scores))
        ending = {LIVE: "unfinished", FORFEITED: "forfeited", TRUNCATED: "cut off"}.get(self.states[-1]["status"][0])
        return printable(f"<replay of {self.game}, {ending or 'finished'} in turn {self.turns[-1]:,}: {points}>")

    def play(self, action: int | None) -> None:
        """Play one more action and record it.

        Args:
            action: The action of the player to move, or None if that player forfeits.
        """
        if self.is_over:
            raise ValueError("the game is already over")
        if action is None:
            self.batch.states["status"] = FORFEITED
        elif self.game.options["on_illegal"] == "random" or self.game.are_legal(self.states[-1], np.array([action]))[0]:
            self.batch.step([action])
        else:
            raise ValueError(self.game.explain_illegal(self.states[-1], action))
        self.actions.append(action)
        self.states.append(self.batch.states.copy())

    def frame(self, index: int) -> Array:
        """The picture of a position, as rows of RGB pixels.

        Args:
            index: An index into `positions`. The start is 0, and the last position is -1.
        """
        return paint(self.game, self.states[index][0], self.names).pixels()

    def advice(self, index: int) -> Advice:
        """The chances to win in a live position. They are kept, so that hints and the review give the same figures.

        Args:
            index: An index into `positions`.
        """
        key = self.states[index].tobytes()
        if key not in self._advice:
            self._advice[key] = advise(self.game, self.states[index])
        return self._advice[key]

    def save(self, path: files.PathLike) -> None:
        """Save the game as JSON, which `load_replay` reads.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        if len(self.actions) > MAX_STEPS:
            warnings.warn(f"only the first {MAX_STEPS:,} steps of this game are saved", stacklevel=2)
        start, *later = self.positions[: MAX_STEPS + 1]
        data = files.format_header("replay", VERSION) | {"game": self.game.name, "options": self.game.options}
        data |= {"names": [name[:MAX_NAME] for name in self.names], "seed": str(self.seed), "slot": self.slot}
        steps = [{"action": action, "position": position} for action, position in zip(self.actions, later)]
        files.write_json(path, data | {"start": start, "steps": steps}, indent=None)

    def save_html(self, path: files.PathLike) -> None:
        """Save a review of the game, as one page: the board, the players' chances, graded moves, and luck and skill.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        files.write_text(path, review_page(self))

    def _repr_html_(self) -> str:
        """At the end of a notebook's cell, a replay shows as its review."""
        try:
            page = html.escape(review_page(self))
        except ValueError as error:
            return f"<p>{html.escape(str(error))}</p>"
        style = "width: 100%; height: 760px; border: 0"
        return f'<iframe title="Review" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def save_gif(self, path: files.PathLike, width: int = 660, seconds: float = 0.7) -> None:
        """Save the game as a GIF with one frame for each position.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
            width: The width of the picture in pixels, from 100 to 1,100.
            seconds: How long each frame is shown, from 0.02 to 15. The last frame stays four times as long.
        """
        from PIL import Image

        width = check_int("width", width, 100, 1100)
        delay = round(1000 * validation.check_float("seconds", seconds, 0.02, 15))
        if len(self.states) > MAX_FRAMES:
            raise ValueError(f"a GIF has at most {MAX_FRAMES:,} frames, but this game has {len(self.states):,}")

        def frames(indices: Any) -> Iterator[Image.Image]:
            for index in indices:
                image = Image.fromarray(self.frame(index))
                yield image.resize((width, round(width * image.height / image.width)), Image.Resampling.BOX)

        # One palette for all frames keeps the colours steady and the file small.
        samples = frames(np.linspace(0, len(self.states) - 1, 6).astype(int))
        palette = Image.fromarray(np.vstack([*map(np.asarray, samples)])).quantize(96, Image.Quantize.FASTOCTREE)
        images = frames(range(len(self.states)))
        first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
        durations = [delay] * len(rest) + [4 * delay]
        with files.atomic_write(path) as file:
            first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def load_replay(path: files.PathLike) -> Replay:
    """Read a saved game, and check every step against the rules. A damaged file raises a ValueError.

    Args:
        path: A replay file, such as `Replay.save` writes.
    """
    with error_context(path):
        data = files.read_json(path, MAX_BYTES)
        files.check_format(data, "replay", VERSION)
        check_mapping("the replay", data, _KEYS)
        game = stored_game(data)
        seed = check_str("seed", data["seed"], 40)  # text, since other tools round long numbers
        if not (seed.isascii() and seed.isdigit()):
            raise ValueError(f"seed must be digits, not {brief(seed)}")
        listed = check_list("names", data["names"], game.num_players, game.num_players)
        names = [check_str("each of names", name, MAX_NAME) for name in listed]
        replay = Replay(game, names, check_seed(int(seed)), check_int("slot", data["slot"], 0, 2**62))
        _check_position("start", data["start"], replay)
        for number, step in enumerate(check_list("steps", data["steps"], 0, MAX_STEPS), 1):
            with error_context(f"step {number}"):
                action = check_mapping("it", step, ("action", "position"))["action"]
                replay.play(None if action is None else validation.check_action(action, game.num_actions))
                _check_position("position", step["position"], replay)
        return replay


def _check_position(name: str, stored: object, replay: Replay) -> None:
    reached = replay.game.position(replay.states[-1][0])
    for key, value in check_mapping(name, stored, reached).items():
        if value != reached[key]:
            raise ValueError(f"{name} has {key} {brief(value)}, but the seed and the actions give {reached[key]}")
