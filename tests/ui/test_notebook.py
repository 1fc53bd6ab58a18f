"""`play` from Python: where it shows the game. tests/browser plays on the board itself."""

import io
import sys

import nbclient
import nbformat
import pytest

from railgym.play import play


def test_a_real_kernel_shows_the_board_once_and_a_replay_as_its_review():
    cells = [
        "from railgym.play import play\nboard = play('choo_choo', ['greedy', 'human'], components='mini')",
        "play('wagon_dice', ['human', 'greedy'])",
        "board.replay",
        "from IPython.display import clear_output\nboard = play('choo_choo')\nclear_output()\ndisplay(board)",
        "import sys\nsys.modules['spyder_kernels'] = sys\nplay('choo_choo', ['random'] * 2, components='mini').is_over",
        "play('choo_choo', interface='notebook')",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=200).execute()
    shown = [[output["data"] for output in cell.outputs if "data" in output] for cell in notebook.cells]
    assert [["application/vnd.jupyter.widget-view+json" in data for data in cell] for cell in shown] == [
        [True],
        [True],
        [False],
        [True],
        [False],
        [True],
    ]
    assert shown[4][0]["text/plain"] == "True" and "reload the page" in shown[0][0]["text/plain"]
    assert "Luck and skill" in shown[2][0]["text/html"]


def test_outside_a_notebook_the_same_call_uses_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("platform 2\nq\n"))
    replay = play("choo_choo", ["human", "pretrained"], mode="wishes", seed=3)
    assert replay.actions[0] == 6 and "Your moves" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"players": "human"}, "players"),
        ({"hints": "yes"}, "hints"),
        ({"pause": -1}, "pause"),
        ({"mod": 1}, "mod"),
        ({"interface": "tk"}, "interface"),
        ({"interface": "notebook"}, "only in a notebook"),
        ({"interface": "window"}, "no screen"),
    ],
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
