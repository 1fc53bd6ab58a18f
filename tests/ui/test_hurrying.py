"""Input that was meant for an agent's turn plays no move of a person's. tests/browser has the notebook's board."""

import os
import sys
from types import SimpleNamespace

import pygame
import pytest

from railgym.play import play

CLICK = pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=(0, 0))
ENTER, ESCAPE = (pygame.Event(pygame.KEYDOWN, key=key) for key in (pygame.K_RETURN, pygame.K_ESCAPE))


class Rolls:
    """It rolls as long as it may. Under the seed 9, its first turn has two steps."""

    def choose(self, env):
        return env.legal_actions()[0]


@pytest.fixture
def in_window(monkeypatch):
    """Plays Wagon Dice on a clock that runs only while the window waits. Returns the person's actions."""

    def run(players, inputs, pause=0):
        clock, coming = SimpleNamespace(now=0.0), [*inputs, (9, ESCAPE)]

        def wait(milliseconds):
            if coming[0][0] <= clock.now:
                return coming.pop(0)[1]
            clock.now += milliseconds / 1000
            return pygame.Event(pygame.NOEVENT)

        monkeypatch.setattr("railgym.ui.window.time", SimpleNamespace(monotonic=lambda: clock.now))
        monkeypatch.setattr(pygame.display, "get_driver", lambda: "x11")
        monkeypatch.setattr(pygame.event, "wait", wait)
        monkeypatch.setattr(pygame.event, "get", lambda: [wait(0) for when, _ in coming[:] if when <= clock.now])
        monkeypatch.setattr("railgym.ui.window.Window.on_canvas", lambda window, point: (120, 335))  # "Roll all"
        replay = play("wagon_dice", players, seed=9, pause=pause, interface="window")
        seats = [position["player"] for position in replay.positions]
        return [action for action, seat in zip(replay.actions, seats) if players[seat] == "human"]

    return run


@pytest.mark.parametrize("event", [CLICK, ENTER], ids=["click", "enter"])
def test_a_window_ignores_input_just_after_an_agents_turn(in_window, event):
    assert in_window([Rolls(), "human"], [(2.3, event)], pause=1) == []
    assert in_window([Rolls(), "human"], [(3.0, event)], pause=1) == [0]
    assert in_window([Rolls(), "human"], [(0.5, event)] * 5 + [(0.7, ENTER), (0.9, ENTER)], pause=1) == []


def test_a_window_takes_a_persons_own_steps_at_once(in_window):
    assert in_window(["human", Rolls()], [(0.05, ENTER), (0.1, ENTER)]) == [0, 0]
    assert in_window([Rolls(), "human"], [(1.0, ENTER), (1.05, ENTER)]) == [0, 0]


def test_a_terminal_drops_what_was_typed_during_an_agents_turn(monkeypatch):
    keyboard, terminal = os.openpty()

    class Slow(Rolls):
        def choose(self, env):
            os.write(keyboard, b"\n")
            return super().choose(env)

    def type_and_read(prompt):
        os.write(keyboard, answers.pop(0))
        return sys.stdin.readline()

    answers = [b"roll\ngive up\n", b"", b"q\n", b"q\n"]  # a person may type ahead within a turn
    with open(terminal) as stdin, open(keyboard):
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr("builtins.input", type_and_read)
        replay = play("wagon_dice", [Slow(), "human"], seed=9, interface="terminal")
    seats = [position["player"] for position in replay.positions]
    assert [action for action, seat in zip(replay.actions, seats) if seat == 1] == [0, 15] and seats[-1] == 1
