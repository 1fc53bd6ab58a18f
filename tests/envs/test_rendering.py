"""Rendering, with no screen and in a notebook."""

import copy
import io
import pickle
import re

import nbclient
import nbformat
import numpy as np
import pytest
from pettingzoo.test import render_test
from PIL import Image
from support import RULE_SETS, advance, dice_at, label, started

from railgym import envs
from railgym.envs.rendering.canvas import SvgCanvas
from railgym.envs.rendering.renderer import draw, draw_moves


@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_pictures_and_text_follow_the_game(rule_set):
    env, text = (started(rule_set[0], render_mode=mode, **rule_set[1]) for mode in ("rgb_array", "ansi"))
    first, words = env.render(), [text.render()]
    kept, frames = first.copy(), [first]
    for steps in (7, 10**6):
        advance(env, 0, steps)
        advance(text, 0, steps)
        frames.append(env.render())
        words.append(text.render())
    assert (
        first.dtype == np.uint8 and first.shape == (700, 1100, 3) and first.std() > 20 and np.array_equal(first, kept)
    )
    assert (
        len({frame.tobytes() for frame in frames}) == len(set(words)) == 3
        and words[-1].isascii()
        and " win" in words[-1]
    )


@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
def test_pettingzoos_render_test(game):
    render_test(lambda render_mode: envs.make(game, render_mode=render_mode))


@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_every_move_has_marks_of_its_own(rule_set):
    env = started(rule_set[0], **rule_set[1])
    for step in range(12):
        state, legal, places = env.current_state(), env.legal_actions(), set()
        for played, better in zip(legal, legal[1:] + legal[:1]):
            svg = draw_moves(env.game, state, played, better, {played: 0.25, better: 0.25}).svg()
            *on_board, in_legend = re.findall(r'<rect class="played"(.*?)/>', svg)
            assert on_board and "dasharray" in in_legend and "25.0% chance to win" in svg and "Click" not in svg
            assert f"Played: {env.game.describe_action(state[0], played)}" in svg
            solid = re.findall(r'<rect class="better"(.*?)/>', svg)
            assert (len(solid) > 1) == (better != played) and "dasharray" not in "".join(solid)
            places.add(tuple(on_board))
        assert len(places) == len(legal)
        advance(env, step, 1)
        if env.current_state()["status"][0]:
            break


def test_a_stop_and_a_missed_last_roll_are_shown():
    said = {}
    for seed in range(30):
        text, picture = (
            started("wagon_dice", seed, dice_at([0, 1, 2, 3], 2), render_mode=m) for m in ("ansi", "rgb_array")
        )
        for env in (text, picture):
            env.step(0b0111)
        if text.position()["player"] == 1:
            said[text.render().splitlines()[1]] = picture.render().tobytes()
    assert set(said) == {"player_0 rolled Stop: no tile", "player_0 missed on the last roll: no tile"}
    assert len(set(said.values())) == 2


def test_a_window_can_be_copied_and_closed_twice():
    env = started("choo_choo", render_mode="human")
    assert env.render() is None
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env, env):
        assert twin.position() == env.position()
        twin.close()
    env.step(0)
    env.close()


def test_the_single_agent_views_render():
    vec = envs.make_vec("wagon_dice", 2, render_mode="rgb_array")
    vec.reset()
    assert vec.render().shape == (1400, 1100, 3)


def test_a_notebook_shows_the_game_inline():
    cells = [
        "from railgym import envs",
        "env = envs.make('wagon_dice', render_mode='human'); env.reset(seed=0); env.step(0)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert [sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in notebook.cells] == [0, 1]


@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
def test_both_back_ends_draw_the_same_picture(game, page):
    env, canvas = started(game, render_mode="rgb_array", num_players=3), SvgCanvas()
    advance(env, 0, 25)
    draw(canvas, env.game, env.current_state()[0])
    page.set_viewport_size({"width": 1100, "height": 700})
    page.set_content(f'<body style="margin: 0">{canvas.svg()}')
    in_browser = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    is_different = np.abs(in_browser - env.render()).max(axis=2) > 60
    assert is_different.mean() < 0.035  # the fonts differ
    assert ("Stop die" in canvas.svg()) == (game == "wagon_dice")
