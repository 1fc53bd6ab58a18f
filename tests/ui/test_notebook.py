"""`play` from Python: the board in a notebook, and the terminal outside one."""

import io
import sys

import nbclient
import nbformat
import pytest

from railgym import agents
from railgym.play import play

# Stands in for the notebook's page: it gives the widget's own script a model whose messages go to the real board.
HOST = """async ([source, view]) => {
  const listeners = [];
  const model = {
    get: () => view,
    on: (event, listener) => listeners.push(listener),
    off() {},
    async send(message) {
      view = await window.toPython(message);
      listeners.forEach((listener) => listener());
    },
  };
  const widget = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  widget.default.render({ model, el: document.querySelector("div") });
}"""


@pytest.fixture
def show(page, monkeypatch):
    monkeypatch.setattr("railgym.play.in_notebook", lambda: True)
    monkeypatch.setattr("railgym.ui.notebook.display", lambda board: None)

    def start(*arguments, **settings):
        board = play(*arguments, **settings)

        def deliver(message):
            board._handle_custom_msg(message, [])
            return board.view

        page.expose_function("toPython", deliver)
        page.set_content(f"<style>{board._css}</style><div></div>")
        page.evaluate(HOST, [str(board._esm), board.view])
        return board

    return start


def test_a_whole_game_by_clicks_with_hints_on_request(show, page):
    name = "<img src=x onerror=alert(1)>"
    board = show(
        "choo_choo", [(name, agents.load("greedy")), "human"], seed=1, pause=0, mode="wishes", components="mini"
    )
    page.wait_for_selector("[data-action]")
    assert f"{name}: " in page.inner_text("p") and "valued by" not in page.inner_text("p")
    page.get_by_text("Show hints").click()
    page.get_by_text("valued by optimal").wait_for()
    while not board.replay.is_over:
        target, step = page.wait_for_selector("[data-action]"), len(board.replay.actions)
        action = int(target.get_attribute("data-action"))
        target.click()
        target.wait_for_element_state("hidden")
        assert board.replay.actions[step] == action
    page.get_by_text("The game is over.").wait_for()
    assert " win" in page.text_content("svg") and page.locator("img").count() == 0


def test_dice_are_kept_by_clicking_them_and_a_stale_click_does_nothing(show, page):
    board = show("wagon_dice", ["human", "human"], seed=9)
    page.get_by_label("roll all").press("Enter")
    for die in (0, 1, 3, 1):
        target = page.wait_for_selector(f"[data-toggle='{die}']")
        target.click()
        target.wait_for_element_state("hidden")
    page.locator("[data-action='9']").click()
    page.get_by_text("made roll 2").wait_for()
    for message in ({"step": 1, "action": 0}, {"step": 2, "action": 999}, {"step": 2, "toggle": 9}):
        board._handle_custom_msg(message, [])
    assert board.replay.actions == [0, 9]


def test_a_real_kernel_shows_the_board_once_and_a_replay_as_its_review():
    cells = [
        "from railgym.play import play\nboard = play('choo_choo', ['greedy', 'human'], components='mini')",
        "play('wagon_dice', ['human', 'greedy'])",
        "board.replay",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=200).execute()
    shown = [[output["data"] for output in cell.outputs if "data" in output] for cell in notebook.cells]
    assert [["application/vnd.jupyter.widget-view+json" in data for data in cell] for cell in shown[:2]] == [[True]] * 2
    assert "Luck and skill" in shown[2][0]["text/html"]


def test_outside_a_notebook_the_same_call_uses_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("platform 2\nq\n"))
    replay = play("choo_choo", ["human", "pretrained"], mode="wishes", seed=3)
    assert replay.actions[0] == 6 and "Your moves" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"players": "human"}, "players"), ({"hints": "yes"}, "hints"), ({"pause": -1}, "pause"), ({"mod": 1}, "mod")],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        play("choo_choo", **arguments)


def test_without_anywidget_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr("railgym.play.in_notebook", lambda: True)
    monkeypatch.delitem(sys.modules, "railgym.ui.notebook", raising=False)
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ValueError, match="pip install anywidget"):
        play("wagon_dice")
