"""A recorded game: saved as JSON, stepped through, and exported as a GIF or as a review.

A player's *chance* is the share of the win that it can expect. A move lowers the mover's chance by what it loses
against the best move, and the others gain that. Whatever else changes the chances in that step is luck.
"""

import base64
import functools
import gzip
import hashlib
import html
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from railgym import utils
from railgym.agents.advice import Advice, advise
from railgym.arena.reports.report import fill
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.game import FORFEITED, LIVE, TRUNCATED, Array, Game, Position, stored_game, turn_number
from railgym.envs.rendering.canvas import COLOURS, INK, hex_colour, pack
from railgym.envs.rendering.renderer import draw_moves, paint
from railgym.utils import brief, error_context, files, listing, number_repeats, printable, short_names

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

        width = utils.check_int("width", width, 100, 1100)
        delay = round(1000 * utils.check_float("seconds", seconds, 0.02, 15))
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
        utils.check_mapping("the replay", data, _KEYS)
        game = stored_game(data)
        seed = utils.check_str("seed", data["seed"], 40)  # text, since other tools round long numbers
        if not (seed.isascii() and seed.isdigit()):
            raise ValueError(f"seed must be digits, not {brief(seed)}")
        listed = utils.check_list("names", data["names"], game.num_players, game.num_players)
        names = [utils.check_str("each of names", name, MAX_NAME) for name in listed]
        replay = Replay(game, names, utils.check_seed(int(seed)), utils.check_int("slot", data["slot"], 0, 2**62))
        _check_position("start", data["start"], replay)
        for number, step in enumerate(utils.check_list("steps", data["steps"], 0, MAX_STEPS), 1):
            with error_context(f"step {number}"):
                action = utils.check_mapping("it", step, ("action", "position"))["action"]
                replay.play(None if action is None else utils.check_action(action, game.num_actions))
                _check_position("position", step["position"], replay)
        return replay


def _check_position(name: str, stored: object, replay: Replay) -> None:
    reached = replay.game.position(replay.states[-1][0])
    for key, value in utils.check_mapping(name, stored, reached).items():
        if value != reached[key]:
            raise ValueError(f"{name} has {key} {brief(value)}, but the seed and the actions give {reached[key]}")


# The most that a move of each grade loses of the mover's chance. recipes/grades.py measures these limits.
GRADES = {"best": 0.0001, "good": 0.008, "inaccuracy": 0.06, "mistake": 0.15, "blunder": 1.0}
CERTAIN = 0.005  # a game is decided for the mover if every move leaves its chance this near to 0, or to 1


class Move(NamedTuple):
    step: int
    turn: int
    player: int
    played: str
    grade: str  # one of GRADES, or "forced", "decided", "forfeit" or "illegal"
    loss: float = 0.0
    better: str | None = None

    @property
    def cost(self) -> str:
        return f"It cost {self.loss:.1%}." if self.loss >= 0.001 else "It cost under 0.1%."

    def describe(self, names: Sequence[str]) -> str:
        return f"Turn {self.turn}, {names[self.player]}: {self.played}. {self.cost}"


def grade_move(replay: "Replay", step: int) -> Move:
    game, state, action, advice = replay.game, replay.states[step][0], replay.actions[step], replay.advice(step)
    move = functools.partial(Move, step, turn_number(state), int(state["player"]))
    best_chance, better = advice.chances[advice.best], game.describe_action(state, advice.best)
    if action is None:
        return move("forfeits", "forfeit", best_chance, better)
    if action not in advice.chances:
        return move("an illegal action, replaced at random", "illegal")
    played, loss = game.describe_action(state, action), advice.loss(action)
    if len(advice.chances) == 1:
        return move(played, "forced")
    if best_chance < CERTAIN or min(advice.chances.values()) > 1 - CERTAIN:
        return move(played, "decided", loss)
    grade = next(name for name, limit in GRADES.items() if loss <= limit)
    return move(played, grade, loss, None if grade == "best" else better)


def worst_first(moves: Iterable[Move]) -> list[Move]:
    """The moves that are worse than good."""
    return sorted((move for move in moves if move.loss > GRADES["good"]), key=lambda move: -move.loss)


class Review:
    """Each array has a column for each player. `chances` has a row for each position, and the others for each move."""

    def __init__(self, replay: "Replay") -> None:
        game, players = replay.game, replay.game.num_players
        self.moves = [grade_move(replay, step) for step in range(len(replay.actions))]
        advice = [replay.advice(index) for index in range(len(replay.states) - replay.is_over)]
        self.sources = list(dict.fromkeys(hints.source for hints in advice))
        chances = [np.full(players, 1 / players)]
        for state, hints in zip(replay.states, advice):
            chances.append(_chances(hints, int(state["player"][0]), chances[-1]))
        self.chances = np.array(chances[1:] + ([game.shares(replay.states[-1])[0]] if replay.is_over else []))
        self.losses, self.gifts = np.zeros((2, len(self.moves), players))  # the mover's, and the others' gain from it
        for move in self.moves:
            self.losses[move.step, move.player] = move.loss
            self.gifts[move.step] = move.loss * _among_the_others(self.chances[move.step], move.player)
        self.luck = np.diff(self.chances, axis=0) + self.losses - self.gifts


def _chances(advice: Advice, mover: int, earlier: Array) -> Array:
    """Where only the mover's chance is known, the others share the rest as they did before."""
    if advice.seat_chances is not None:
        return advice.seat_chances
    chances = (1 - advice.chances[advice.best]) * _among_the_others(earlier, mover)
    chances[mover] = advice.chances[advice.best]
    return chances


def _among_the_others(chances: Array, mover: int) -> Array:
    """Shares that add up to 1, in proportion to the chances, with none for the mover."""
    weights = chances + 1e-9
    weights[mover] = 0
    return weights / weights.sum()


SHOWN_MOVES = 3


def verdict(replay: "Replay", review: Review, names: Sequence[str]) -> tuple[str, list[Move]]:
    """A headline, and the moves to look at. Of several losers, it tells of the one that came nearest to winning."""
    worst = worst_first(review.moves)
    moments, losers = worst[:SHOWN_MOVES], np.flatnonzero(review.chances[-1] == 0).tolist()
    if not replay.is_over or replay.states[-1]["status"][0] == TRUNCATED:
        return "The game was not played to its end.", moments
    if not losers:
        return "The game ended in a tie.", moments
    won = f"{listing([name for name, share in zip(names, review.chances[-1]) if share], 2)} won."
    loser = max(losers, key=lambda seat: review.chances[:, seat].max())
    slip = next((move for move in worst if move.player == loser), None)
    luck, reason = review.luck[:, loser], "had hardly a chance"
    if slip and slip not in moments:
        moments[-1] = slip
    if luck.min() < -CERTAIN:
        moments.append(review.moves[luck.argmin()]._replace(player=loser, played="bad luck", loss=-luck.min()))
        reason = f"lost mainly by bad luck, the worst in turn {moments[-1].turn}"
    if slip and review.losses[:, loser].sum() >= -luck.sum():
        reason = f"lost by mistakes, the worst in turn {slip.turn}"
    return f"{won} {names[loser]} {reason}.", moments


MAX_REVIEWED_STEPS = 2000


def review_page(replay: "Replay") -> str:
    """Without scripts, the page still shows the first position, the graph, the table and the moves."""
    if len(replay.actions) > MAX_REVIEWED_STEPS:
        raise ValueError(
            f"a review has at most {MAX_REVIEWED_STEPS:,} steps, but this game has {len(replay.actions):,}"
        )
    review, names = Review(replay), number_repeats(replay.names)
    boards = []
    for move, state, action in zip(review.moves, replay.states, replay.actions):
        advice = replay.advice(move.step)
        better = advice.best if move.better else None
        boards.append(draw_moves(replay.game, state, action, better, advice.chances, names))
    boards.append(draw_moves(replay.game, replay.states[-1], None, None, names=names))
    elements, frames = pack(boards)
    steps = {"elements": elements, "frames": frames, "chances": review.chances.tolist(), "turns": replay.turns}
    script = Path(__file__).with_name("review.js").read_text(encoding="utf-8")
    return fill(
        "replay/review.html",
        replay=replay,
        review=review,
        verdict=verdict(replay, review, short_names(names, 24)),
        names=short_names(names, 40),
        short_names=short_names(names, 24),
        colours=[hex_colour(colour) for colour in (*COLOURS, INK)],
        grades=GRADES,
        first_board=boards[0].svg(),
        frames=base64.b64encode(gzip.compress(json.dumps(steps).encode(), mtime=0)).decode(),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
