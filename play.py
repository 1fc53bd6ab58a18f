"""Play a game by hand or watch agents play, in a window or in the terminal; or step through a replay.

A player is human or any agent, with an optional NAME= in front. They sit in the order given.

examples:
  railgym-play choo_choo human pretrained --mode wishes --hints
  railgym-play wagon_dice Ada=human Bo=human search --terminal --save game.json
  railgym-play --replay game.json --hints
  railgym-play --replay game.json --html review.html --gif game.gif
"""

import contextlib
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from railgym.arena.replay.record import Replay, load_replay
from railgym.envs.rendering.renderer import in_notebook
from railgym.ui import cli, terminal
from railgym.ui.console import in_console
from railgym.ui.outputs import Output, check_outputs, named_outputs, write_outputs
from railgym.ui.seating import parse_players, start_session
from railgym.ui.session import GameSession
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import check_bool, check_choice, check_float, check_list

__all__ = ["main", "play"]

PAUSE = 0.8  # seconds


def play(
    game: str,
    players: Sequence[Any] = ("human", "pretrained"),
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
        hints: Show the value of each move. A notebook's board also has a button for that.
        seed: Repeats a game's dice. The default is new dice.
        pause: The seconds for which each step of an agent is shown.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        interface: "notebook", "window" or "terminal". The default is the first of these that is available. The consoles
            of Spyder and qtconsole cannot show a board, so they get a window.
        **options: The game's rule options.
    """
    players, pause = check_list("players", players, 1, 1000), check_float("pause", pause, 0, 60)
    wanted, hints = parse_players(players, trust_zip), check_bool("hints", hints)
    session = start_session(game, wanted, seed, hints, options)
    if interface is not None:
        check_choice("interface", interface, ("notebook", "window", "terminal"))
    if interface == "notebook" and not in_notebook():
        raise ValueError("interface='notebook' works only in a notebook; use 'window' or 'terminal'")
    is_board = interface == "notebook" or (interface is None and in_notebook() and not in_console())
    window = None if is_board else _window(interface == "terminal", interface == "window")
    if not is_board:
        with cleanup_on_signals():
            return _play(session, window, pause)
    try:
        from railgym.ui.notebook import Board, display
    except ImportError as error:
        raise ValueError(
            f"a board in a notebook needs anywidget ({error}); run %pip install anywidget, and then reload the page"
        ) from None
    board = Board(session, pause)
    display(board)
    return board


def _parser() -> cli.Parser:
    parser = cli.Parser(__doc__)
    add = parser.add_argument
    add("game", nargs="?", help="choo_choo or wagon_dice")
    add("players", nargs="*", metavar="player", help="the last fills any seats that are left (default: human search)")
    add("--hints", action="store_true", help="show the value of each move, and the worst moves after the game")
    add("--seed", type=int, help="repeat a game's dice (default: new ones)")
    add("--pause", type=float, default=PAUSE, metavar="S", help="seconds before each step of an agent, in a window")
    add("--save", action="append", metavar="FILE", help="save the game as a replay, even if it is left unfinished")
    add("--gif", action="append", metavar="FILE", help="export the game or the replay as a GIF")
    add("--html", action="append", metavar="FILE", help="write a review of the game or the replay, as one page")
    add("--replay", metavar="FILE", help="step through a saved game")
    add("--trust-zip", action="store_true", help="open SB3 zips, which can run any code")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--terminal", action="store_true", help="play in the terminal (the default where there is no screen)")
    add("--window", action="store_true", help="play in a window")
    return parser


def _window(wants_terminal: bool, wants_window: bool) -> Any:
    """The window's module, or None for the terminal."""
    if wants_terminal:
        return None
    from railgym.ui import window

    return window if wants_window or window.is_available() else None


def _play(session: GameSession, window: Any, pause: float) -> Replay:
    with contextlib.suppress(KeyboardInterrupt):
        if window:
            window.play(session, pause)
        else:
            terminal.play(session)
    if session.replay.is_over:
        terminal.show(session.replay)
    for line in session.worst_moves():
        cli.say(line)
    return session.replay


def _save(replay: Replay, outputs: Sequence[Output], source: str | None) -> None:
    """`source` is the file that the replay came from. If no file holds the game, it goes to a temporary folder."""
    failed = write_outputs(outputs, {"save": replay.save, "gif": replay.save_gif, "html": replay.save_html})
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
    outputs = named_outputs(flags, ("save", "gif", "html"))
    if (flags.replay is None) == (flags.game is None) or (flags.replay and options):
        raise ValueError("name a game and its players, or give only --replay FILE; see --help")
    players = parse_players(flags.players, flags.trust_zip)
    agents = [player for player in players if not isinstance(player, str)]
    check_outputs(outputs, {"replay": [flags.replay or ""], "components": [options.get("components", "")]}, agents)
    if flags.replay is not None:
        replay = load_replay(flags.replay)
        if not (flags.gif or flags.html):
            with contextlib.suppress(KeyboardInterrupt):
                (_window(flags.terminal, flags.window) or terminal).browse(replay, flags.hints)
    else:
        session = start_session(flags.game, players, flags.seed, flags.hints, options)
        window = _window(flags.terminal, flags.window)
        replay = _play(session, window, pause)
    _save(replay, outputs, flags.replay)


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run(lambda: _command(arguments))


if __name__ == "__main__":
    sys.exit(main())
