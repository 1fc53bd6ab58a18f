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
from collections.abc import Sequence
from typing import Any

from railgym.arena.replay import load_replay
from railgym.ui import cli, terminal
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
    add("--save", metavar="FILE", help="save the game as a replay, even if it is left unfinished")
    add("--gif", metavar="FILE", help="export the game or the replay as a GIF")
    add("--replay", metavar="FILE", help="step through a saved game")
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


def _command(arguments: Sequence[str] | None) -> None:
    flags, options = _parser().read(arguments)
    pause = check_float("--pause", flags.pause, 0, 60)
    cli.check_outputs(flags, ("save", "gif"), inputs=("replay",))
    if (flags.replay is None) == (flags.game is None) or (flags.replay and (options or flags.hints)):
        raise ValueError("name a game and its players, or give only --replay FILE; see --help")
    if flags.replay is not None:
        replay = load_replay(flags.replay)
        with contextlib.suppress(KeyboardInterrupt):
            if not flags.gif:
                (_window(flags) or terminal).browse(replay)
    else:
        session = start_session(flags.game, flags.players, flags.seed, flags.hints, flags.trust_zip, options)
        window = _window(flags)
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
    for path, save in ((flags.save, replay.save), (flags.gif, replay.save_gif)):
        if path:
            save(path)
            cli.say(f"Saved {path}")


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run(lambda: _command(arguments))


if __name__ == "__main__":
    sys.exit(main())
