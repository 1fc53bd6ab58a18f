"""Playing, and stepping through a replay, in a terminal."""

import bisect
import itertools
import string
import sys
import time

from railgym.arena.replay.record import Replay
from railgym.envs.rendering.renderer import with_names
from railgym.ui.cli import say
from railgym.ui.session import HINTS, SETTLE, GameSession, Quit, describe_step

_MOVE_HELP = [
    "To move, type the letter in front of the move, or its name, or enough of its name to be clear.",
    "If there is only one move, Enter plays it.",
    "Type undo to take back your last move, rules to read the rules, and q to quit.",
    "A number alone is an action of the environment, not a switch, a platform or a die. Here those are:",
]
_REPLAY_HELP = "Enter goes on by one move, b goes back, a number goes to that turn, rules shows the rules, and q quits."
# Labels are letters, so that none can be taken for the number of a switch or a die.
_LABELS = [*string.ascii_lowercase.replace("q", ""), *map("".join, itertools.product("xyz", string.ascii_lowercase))]


def show(replay: Replay, index: int = -1) -> None:
    state = replay.states[index][0]
    say("")
    for line in replay.game.describe(state).splitlines():
        say(with_names(line, replay.names))


def _read(prompt: str, replay: Replay, help_lines: list[str]) -> str:
    """A tidied line. Requests for help or the rules are answered here."""
    while True:
        try:
            line = " ".join(input(prompt).lower().replace(",", " ").split())
        except EOFError:
            say("")
            line = "quit"
        except UnicodeDecodeError:
            return "\N{REPLACEMENT CHARACTER}"
        if line in ("q", "quit", "exit"):
            raise Quit
        if line not in ("help", "?", "rules"):
            return line
        for sentence in replay.game.explain_rules() if line == "rules" else help_lines:
            say(sentence)


def _drop_type_ahead() -> None:
    """What was typed while an agent moved, or just after, was not meant for this position."""
    time.sleep(SETTLE)
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def play(session: GameSession, pause: float) -> None:
    """There is no `pause` here, since the earlier moves stay in sight."""
    game, after_agent = session.game, False
    while not session.replay.is_over:
        if session.awaits_person:
            action, after_agent = _ask(session, after_agent), False
            if action is None:
                say("The last move is taken back." if session.peoples_steps() else "There is no move to take back.")
                session.undo()
                continue
            say(f"{session.names[session.state['player'][0]]}: {session.describe(action)}")
            session.replay.play(action)
        else:
            say(session.let_agent_move())
            after_agent = True
        if session.replay.actions[-1] is None:  # a forfeit rolls nothing
            continue
        if roll := game.describe_roll(session.state[0]):
            say(f"  {roll}")
        if not session.awaits_person and (event := game.describe_event(session.state[0])):
            say(f"  {with_names(event, session.names)}")


def _ask(session: GameSession, after_agent: bool) -> int | None:
    """An action, or None to undo."""
    show(session.replay)
    hints, menu = session.hints(), session.moves()
    labels = _labels(menu, session)
    say(f"Your moves, {HINTS.format(hints)}:" if hints else "Your moves:")
    for label, action in labels.items():
        chance = f"{hints.chances[action]:6.1%}" if hints else ""
        say(f"  {label:>2}) {session.describe(action):42}{chance}".rstrip())
    if after_agent and sys.stdin.isatty():
        _drop_type_ahead()
    help_lines = [*_MOVE_HELP, *(f"  action {action} is '{name}'" for name, action in menu.items())]
    while (typed := _read("move (letter or name; undo, help, rules, q)> ", session.replay, help_lines)) != "undo":
        found = [labels[typed.rstrip(")")]] if typed.rstrip(")") in labels else _matches(typed, menu, session)
        if len(found) == 1:
            return found[0]
        suggestions = " or ".join(repr(session.describe(action)) for action in found[:4])
        advice = f"Did you mean {suggestions}?" if found else "Type a letter or a name from the list, or help."
        say(f"That is not {'one move' if found else 'a move here'}. {advice}")
    return None


def _labels(menu: dict[str, int], session: GameSession) -> dict[str, int]:
    """A letter that already means another move, as part of its name alone, is passed over."""
    labels: dict[str, int] = {}
    unused = iter(_LABELS)
    for action in menu.values():
        for label in unused:
            meant = _matches(label, menu, session)
            if len(meant) != 1 or meant == [action]:
                labels[label] = action
                break
    return labels


def _matches(typed: str, menu: dict[str, int], session: GameSession) -> list[int]:
    """The moves meant by an action's number, by a name with its words in any order, or by part of a name."""
    names = {name.lower(): action for name, action in menu.items()}
    aliases = {alias.lower(): a for a in session.legal() for alias in (str(a), session.game.action_names[a])}
    exact = {action for name, action in (aliases | names).items() if sorted(name.split()) == sorted(typed.split())}
    if exact or typed.isdigit():
        return sorted(exact)[:1]
    return [action for name, action in names.items() if typed in name]


def browse(replay: Replay, with_hints: bool) -> None:
    index, last = 0, len(replay.actions)
    while index <= last:
        show(replay, index)
        for line in describe_step(replay, index, with_hints):
            say(line)
        typed = _read("(Enter: on, b: back, a number: go to that turn, q: quit)> ", replay, [_REPLAY_HELP])
        if typed.isascii() and typed.isdigit():
            index = min(bisect.bisect_left(replay.turns, int(typed[:9])), last)
        elif typed == "":
            index += 1
        elif typed == "b":
            index = max(index - 1, 0)
