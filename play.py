"""Play a game by hand or watch agents play, in a window or in the terminal; or step through a replay.

A player is human or any agent, with an optional NAME= in front. They sit in the order given.

examples:
  railgym-play choo_choo human pretrained --mode wishes --hints
  railgym-play wagon_dice Ada=human Bo=human search --terminal --save game.json
  railgym-play --replay game.json --gif game.gif
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from railgym.arena.replay import Replay, load_replay
from railgym.ui import cli, terminal
from railgym.ui.outputs import Output, check_outputs, named_outputs, write_outputs
from railgym.ui.seating import start_session
from railgym.utils.validation import check_float


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    add = parser.add_argument
    add("game", nargs="?", help="choo_choo or wagon_dice")
    add("players", nargs="*", metavar="player", help="the last fills any seats that are left (default: human search)")
    add("--hints", action="store_true", help="show the value of each move, and the worst moves after the game")
    add("--seed", type=int, help="repeat a game's dice (default: new ones)")
    add("--pause", type=float, default=0.8, metavar="S", help="seconds before each step of an agent, in a window")
    add("--save", action="append", metavar="FILE", help="save the game as a replay, even if it is left unfinished")
    add("--gif", action="append", metavar="FILE", help="export the game or the replay as a GIF")
    add("--replay", action=cli.Once, metavar="FILE", help="step through a saved game")
    add("--trust-zip", action="store_true", help="open SB3 zips, which can run any code")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--terminal", action="store_true", help="play in the terminal (the default where there is no screen)")
    add("--window", action="store_true", help="play in a window")
    return parser


def _window(flags: argparse.Namespace) -> Any:
    """The window's module, or None for the terminal."""
    if flags.terminal:
        return None
    from railgym.ui import window

    return window if flags.window or window.is_available() else None


def _save(replay: Replay, outputs: Sequence[Output], source: str | None) -> None:
    """`source` is the file that the replay came from. If no file holds the game, it goes to a temporary folder."""
    failed = write_outputs(outputs, {"save": replay.save, "gif": replay.save_gif})
    for output in outputs:
        if output not in failed:
            cli.say(f"Saved {output.path}")
            if output.name == "save" and Path(output.path).is_file():
                source = output.path
    if failed:
        if source is None:
            source = str(Path(tempfile.mkdtemp(prefix="railgym-"), "game.json"))
            replay.save(source)
        again = " ".join(dict.fromkeys(f"--{output.name} FILE" for output in failed))
        raise ValueError(f"the game is in {source}; to get the rest, pass that file as --replay, with {again}")


def _command(arguments: Sequence[str] | None) -> None:
    parser = _parser()
    flags, options = parser.read(arguments)
    pause = check_float("--pause", flags.pause, 0, 60)
    outputs = named_outputs(flags, ("save", "gif"))
    check_outputs(outputs, {name: parser.given.get(name, []) for name in ("replay", "components")}, flags.players)
    if (flags.replay is None) == (flags.game is None) or (flags.replay and (options or flags.hints)):
        raise ValueError("name a game and its players, or give only --replay FILE; see --help")
    if flags.replay is not None:
        replay = load_replay(flags.replay)
        parser.warn_unused(flags, ["seed", "pause", "trust_zip"], "with --replay")
        if flags.gif:
            parser.warn_unused(flags, ["terminal", "window"], "with --replay and --gif, which only export")
        with contextlib.suppress(KeyboardInterrupt):
            if not flags.gif:
                (_window(flags) or terminal).browse(replay)
    else:
        session = start_session(flags.game, flags.players, flags.seed, flags.hints, flags.trust_zip, options)
        window = _window(flags)
        if window is None:
            parser.warn_unused(flags, ["pause"], "in the terminal")
        if all(seat is not None for seat in session.seats):
            parser.warn_unused(flags, ["hints"], "without a human player")
        replay = session.replay
        with contextlib.suppress(KeyboardInterrupt):
            if window:
                window.play(session, pause)
            else:
                terminal.play(session)
        if replay.is_over:
            terminal.show(replay)
        for line in session.review():
            cli.say(line)
    _save(replay, outputs, flags.replay)


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run(lambda: _command(arguments))


if __name__ == "__main__":
    sys.exit(main())
