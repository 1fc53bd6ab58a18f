"""Playing, and stepping through a replay, in a terminal."""

import difflib

from railgym.arena.replay import Replay
from railgym.envs.rendering.renderer import with_names
from railgym.ui.cli import say
from railgym.ui.session import GameSession

_QUIT = ("q", "quit", "exit")


def show(replay: Replay, index: int = -1) -> None:
    say("")
    for line in replay.game.describe(replay.states[index][0]).splitlines():
        say(with_names(line, replay.names))


def _read(prompt: str) -> str | None:
    """A tidied line; None to quit."""
    try:
        line = " ".join(input(prompt).lower().replace(",", " ").split())
    except EOFError:
        say("")
        return None
    except UnicodeDecodeError:
        return "?"
    return None if line in _QUIT else line


def play(session: GameSession) -> None:
    while not session.replay.is_over:
        if session.awaits_person:
            show(session.replay)
            action = _ask(session)
            if action is None:
                return
            session.play(action)
        else:
            say(session.let_agent_move())
        if not session.awaits_person and (event := session.game.describe_event(session.state[0])):
            say(f"  {with_names(event, session.names)}")


def _ask(session: GameSession) -> int | None:
    hints = session.hints()
    menu: dict[str, int] = {}
    for action in session.legal():
        menu.setdefault(session.describe(action), action)  # dice that show the same face give the same move
    say(f"Your moves, valued by {hints.source} from -1 (lost) to +1 (won):" if hints else "Your moves:")
    for name, action in menu.items():
        value = f"{hints.values[action]:+.3f}" if hints else ""
        say(f"  {action:2}  {name:42}{value}".rstrip())
    while (typed := _read("move (name or number, q to quit)> ")) is not None:
        found = _matches(typed, menu, session)
        if len(found) == 1:
            return found[0]
        close = [session.describe(action) for action in found] or difflib.get_close_matches(typed[:100], menu, n=1)
        suggestions = " or ".join(map(repr, close[:4]))
        advice = f"Did you mean {suggestions}?" if close else "Type a name or number from the list."
        say(f"That is not {'one move' if found else 'a move here'}. {advice}")
    return None


def _matches(typed: str, menu: dict[str, int], session: GameSession) -> list[int]:
    """The moves meant by a number, by a name with its words in any order, or by part of a name."""
    names = {name.lower(): action for name, action in menu.items()}
    aliases = {alias.lower(): a for a in session.legal() for alias in (str(a), session.game.action_names[a])}
    exact = {action for name, action in (aliases | names).items() if sorted(name.split()) == sorted(typed.split())}
    if exact or typed.isdigit():
        return sorted(exact)[:1]
    return [action for name, action in names.items() if typed in name]


def browse(replay: Replay) -> None:
    index, last = 0, len(replay.actions)
    while True:
        show(replay, index)
        if index < last and (action := replay.actions[index]) is not None:
            say(f"Next: {replay.game.describe_action(replay.states[index][0], action)}")
        typed = _read(f"step {index} of {last} (Enter: on, b: back, a number: go there, q: quit)> ")
        if typed is None or (typed == "" and index == last):
            return
        if typed.isascii() and typed.isdigit():
            index = min(int(typed[:9]), last)
        elif typed in ("", "n", "next"):
            index = min(index + 1, last)
        elif typed in ("b", "back"):
            index = max(index - 1, 0)
