"""Play a game by hand or watch agents play, in a window or in the terminal; or step through a replay.

A player is human or any agent, with an optional NAME= in front. They sit in the order given.

examples:
  railgym-play choo_choo human pretrained --mode wishes --hints
  railgym-play wagon_dice Ada=human Bo=human search --terminal --save game.json
  railgym-play --replay game.json --hints
  railgym-play --replay game.json --html review.html --gif game.gif
"""

import contextlib
import functools
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from railgym.arena.replay.record import Replay, load_replay
from railgym.envs.rendering.renderer import in_notebook
from railgym.ui import cli, terminal
from railgym.ui.session import GameSession, Quit, start_session
from railgym.utils import check_bool, check_choice, check_float, check_list
from railgym.utils.cleanup import cleanup_on_signals

__all__ = ["main", "play"]

PLAYERS = ("human", "search")  # `search` plays under any rules
PAUSE = 0.8  # seconds


def play(
    game: str,
    players: Sequence[Any] = PLAYERS,
    *,
    hints: bool = False,
    seed: int | None = None,
    pause: float = PAUSE,
    trust_zip: bool = False,
    interface: str | None = None,
    **options: Any,
) -> Any:
    """Play a game by hand: on a board to click in a notebook, and elsewhere in a window or the terminal.

    In a notebook this returns the board at once, and the board's `replay` is the game so far. Elsewhere it returns the
    replay when the game ends or you quit.

    Args:
        game: "choo_choo" or "wagon_dice".
        players: For each seat, "human", an agent or its name. The last fills any seats that are left.
        hints: Show each move's chance to win. A notebook's board also has a button for that.
        seed: Repeats a game's dice. The default is new dice.
        pause: The seconds for which each step of an agent is shown.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        interface: "notebook", "window" or "terminal". The default is the first of these that is available. Spyder
            cannot show a board, so it gets a window.
        **options: The game's rule options.
    """
    players, pause = check_list("players", players, 1, 1000), check_float("pause", pause, 0, 60)
    session = start_session(game, players, seed, check_bool("hints", hints), trust_zip, options)
    if interface is None and in_notebook() and "spyder_kernels" not in sys.modules:
        interface = "notebook"
    if interface != "notebook":
        with cleanup_on_signals():
            return _play(session, _interface(interface), pause)
    if not in_notebook():
        raise ValueError("interface='notebook' works only in a notebook; use 'window' or 'terminal'")
    try:
        from railgym.ui.notebook import Board, display
    except ImportError as error:
        raise ValueError(f"a board needs anywidget ({error}); run %pip install anywidget, and reload") from None
    board = Board(session, pause)
    display(board)
    return board


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    add = parser.add_argument
    add("game", nargs="?", help="choo_choo or wagon_dice")
    meaning = f"the last fills any seats that are left (default: {' '.join(PLAYERS)})"
    add("players", nargs="*", default=PLAYERS, metavar="player", help=meaning)
    add("--hints", action="store_true", help="show each move's chance to win, and the worst moves after the game")
    add("--seed", type=int, help="repeat a game's dice (default: new ones)")
    add("--pause", type=float, default=PAUSE, metavar="S", help="seconds before each step of an agent, in a window")
    cli.add_output(parser, "save", "save the game as a replay, even if it is left unfinished")
    cli.add_output(parser, "gif", "export the game or the replay as a GIF")
    cli.add_output(parser, "html", "write a review of the game or the replay, as one page")
    add("--replay", metavar="FILE", help="step through a saved game")
    add("--trust-zip", action="store_true", help="open SB3 zips, which can run any code")
    add = functools.partial(parser.add_mutually_exclusive_group().add_argument, dest="interface", action="store_const")
    add("--terminal", const="terminal", help="play in the terminal (the default where there is no screen)")
    add("--window", const="window", help="play in a window")
    return parser


def _interface(name: str | None) -> Any:
    """The module that shows the game."""
    if name is not None and check_choice("interface", name, ("notebook", "window", "terminal")) == "terminal":
        return terminal
    from railgym.ui import window

    return window if name or window.is_available() else terminal


def _play(session: GameSession, interface: Any, pause: float) -> Replay:
    with contextlib.suppress(KeyboardInterrupt, Quit):
        interface.play(session, pause)
    if session.replay.is_over:
        terminal.show(session.replay)
    for line in session.worst_moves():
        cli.say(line)
    return session.replay


@cli.command
def main(words: list[str]) -> None:
    flags, options = _parser().read(words)
    pause, outputs = check_float("--pause", flags.pause, 0, 60), flags.outputs or []
    if (flags.replay is None) == (flags.game is None) or (flags.replay and options):
        raise ValueError("name a game and its players, or give only --replay FILE; see --help")
    cli.check_outputs(outputs, options, flags.players, flags.replay)
    if flags.replay is None:
        session = start_session(flags.game, flags.players, flags.seed, flags.hints, flags.trust_zip, options)
        replay = _play(session, _interface(flags.interface), pause)
    else:
        replay = load_replay(flags.replay)
        if all(output.name == "save" for output in outputs):
            with contextlib.suppress(KeyboardInterrupt, Quit):
                _interface(flags.interface).browse(replay, flags.hints)
    if cli.write_outputs(replay, outputs, {"save": Replay.save}):
        replay.save(rescued := Path(tempfile.mkdtemp(prefix="railgym-"), "game.json"))
        raise ValueError(f"the game is in {rescued}; to get the rest, pass that file as --replay")


if __name__ == "__main__":
    sys.exit(main())
