"""The board in Chromium, in a real JupyterLab with a real kernel, all on loopback."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect
from support import wait_for

PHONE, LAPTOP = {"width": 375, "height": 740}, {"width": 1280, "height": 800}
DICE = "'wagon_dice', ['human', 'human'], seed=9"
PATIENCE = 60_000  # milliseconds; a kernel may have to compile
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """Its folder, and a function from a notebook's name to its address."""
    home, token = tmp_path_factory.mktemp("jupyter"), secrets.token_hex()
    folders = {f"JUPYTER_{kind}_DIR": str(home / f".{kind}") for kind in ("CONFIG", "DATA", "RUNTIME")}
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={token}"]
    flags += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly", "--LabApp.news_url="]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--log-level=ERROR"]
    settings = home / ".CONFIG" / "lab" / "user-settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *flags], cwd=home, env=os.environ | folders) as process:
        try:
            wait_for(lambda: list(home.glob(".RUNTIME/jpserver-*.html")))
            port = json.loads(next(home.glob(".RUNTIME/jpserver-*.json")).read_text())["port"]
            yield home, lambda name: f"http://127.0.0.1:{port}/doc/tree/{name}?reset&token={token}"
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()  # it hangs if a kernel is still starting


class Lab:
    def __init__(self, page, folder, address):
        self.page, self.folder, self.address = page, folder, address
        self.board = page.locator(".railgym-board")

    def open(self, arguments, then=""):
        """Runs a cell that calls play with these arguments."""
        name = f"{secrets.token_hex(4)}.ipynb"
        cell = nbformat.v4.new_code_cell(f"from railgym.play import play\nboard = play({arguments})\n{then}")
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), self.folder / name)
        self.page.goto(self.address(name))
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        self.page.evaluate("window.kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel, null")
        self.page.evaluate("jupyterapp.shell.collapseLeft(), jupyterapp.commands.execute('notebook:run-cell'), null")

    def ask(self, expression):
        """The kernel answers after all that the board has sent before."""
        script = """async (value) => {
          const reply = await kernel.requestExecute({ code: "", silent: true, user_expressions: { value } }).done;
          return reply.content.user_expressions.value.data["text/plain"];
        }"""
        return json.loads(self.page.evaluate(script, expression))

    def keep_busy(self):
        """Until `release`."""
        code = "import os, time\nopen('busy', 'w').close()\nwhile os.path.exists('busy'): time.sleep(0.02)"
        self.page.evaluate("(code) => void kernel.requestExecute({ code })", code)
        wait_for((self.folder / "busy").exists)

    def release(self):
        (self.folder / "busy").unlink()


@pytest.fixture
def lab(browser, server):
    with browser.new_page(viewport=LAPTOP) as page:
        page.set_default_timeout(PATIENCE)
        yield Lab(page, *server)


def test_a_double_click_a_busy_kernel_undo_and_a_restart(lab, screenshot):
    lab.open(DICE)
    board, status = lab.board, lab.board.get_by_role("status")
    board.get_by_label("roll all").dblclick(delay=150)  # the next position comes between the two clicks
    expect(board).to_contain_text("made roll 1")
    assert lab.ask("board.replay.actions") == [0] and lab.page.get_by_text("If no board appears").is_hidden()

    lab.keep_busy()
    for die in (0, 1, 3, 1):
        board.get_by_label(f"keep die {die}").click()
    assert board.locator("[aria-pressed=true]").count() == 2
    board.locator("[data-action]", has_not_text="take").first.click()
    expect(status).to_contain_text("Waiting")
    screenshot(lab.page, "busy")
    board.locator("[data-action]").last.click()
    lab.release()
    expect(board).to_contain_text("made roll 2")
    assert lab.ask("board.replay.actions") == [0, 9] and status.inner_text() == ""

    board.get_by_text("Undo").click()
    expect(board).to_contain_text("made roll 1")
    assert lab.ask("board.replay.actions") == [0] and board.locator("[aria-pressed=true]").count() == 0

    lab.page.evaluate("kernel.restart()")
    expect(status).to_contain_text("The kernel has stopped")
    screenshot(lab.page, "restarted")


@pytest.mark.browser
def test_a_whole_game_by_clicks_with_hints_on_request(lab):
    name = "<img src=x onerror=alert(1)>"
    lab.open(f"'choo_choo', [({name!r}, 'greedy'), 'human'], seed=1, pause=0, mode='wishes', components='mini'")
    board = lab.board
    expect(board).to_contain_text(f"{name}: ")
    while not lab.ask("int(board.replay.is_over)"):
        target, step = board.locator("[data-action]").first, lab.ask("len(board.replay.actions)")
        action = int(target.get_attribute("data-action"))
        target.click()
        expect(board).to_have_attribute("data-state", "ready")
        assert lab.ask("board.replay.actions")[step] == action
    expect(board).to_contain_text("The game is over.")
    assert "Worst" not in board.inner_text() and board.locator("img").count() == 0
    board.get_by_text("Show hints").click()
    expect(board).to_contain_text("Worst moves")


@pytest.mark.browser
@pytest.mark.parametrize("by_key", [False, True])
def test_hurrying_an_agent_plays_no_move_of_yours(lab, screenshot, by_key):
    lab.open("'choo_choo', ['greedy', 'human'], seed=1, pause=60, hints=True, mode='wishes', components='mini'")
    board, page = lab.board, lab.page
    expect(board).to_contain_text("greedy: ")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
    steps, box = lab.ask("len(board.replay.actions)"), board.locator("svg").bounding_box()
    board.locator(".picture").focus()

    def press():
        for y in (180, 320, 460, 600):  # the platforms
            if by_key:
                page.keyboard.press("Enter")
            else:
                page.mouse.click(box["x"] + box["width"] * 600 / 1100, box["y"] + box["height"] * y / 700)

    press()
    press()
    page.keyboard.down("Enter")
    assert board.locator("[data-action]").count() and lab.ask("len(board.replay.actions)") == steps
    page.clock.run_for(700)
    page.keyboard.down("Enter")  # it is still held
    assert lab.ask("len(board.replay.actions)") == steps
    page.keyboard.up("Enter")
    screenshot(page)
    page.keyboard.press("Enter") if by_key else board.locator("[data-action]").first.click()
    assert lab.ask("len(board.replay.actions)") > steps


@pytest.mark.browser
def test_a_kernel_that_dies(lab):
    lab.open(DICE)
    expect(lab.board).to_be_visible()
    os.kill(lab.ask("__import__('os').getpid()"), signal.SIGKILL)
    expect(lab.board.get_by_role("status")).to_contain_text("The kernel has stopped")


@pytest.mark.browser
def test_a_kernel_that_stays_busy(lab):
    lab.open(DICE)
    expect(lab.board).to_be_visible()
    lab.keep_busy()
    lab.board.get_by_label("roll all").click()
    expect(lab.board.get_by_role("status")).to_contain_text("may be busy with another cell")
    lab.release()
    expect(lab.board).to_contain_text("made roll 1")


@pytest.mark.browser
def test_a_whole_game_by_keyboard_alone(lab, screenshot):
    lab.open("'wagon_dice', ['human', 'greedy'], seed=9, pause=0.01, components='small', letters='ascending'")
    expect(lab.board).to_be_visible()
    keyboard = lab.page.keyboard
    for _ in range(50):
        if lab.page.evaluate("document.activeElement.dataset.action"):
            break
        keyboard.press("Tab")
    for key in ("Enter", "u", "Enter"):
        keyboard.press(key)
        expect(lab.board).to_have_attribute("data-state", "ready")
    keyboard.press("ArrowRight")
    keyboard.press(" ")
    assert lab.board.locator("[aria-pressed=true]:focus").get_attribute("data-toggle") == "1"
    screenshot(lab.page)
    while "The game is over" not in lab.board.inner_text():
        if lab.page.evaluate("document.activeElement.dataset.toggle"):
            while lab.page.evaluate("document.activeElement.dataset.toggle"):
                keyboard.press("ArrowLeft")
        keyboard.press("Enter")
        ready = ".railgym-board[data-state=ready] :is([role=button]:focus, p:has-text('The game is over'))"
        lab.page.wait_for_selector(ready)
    assert lab.ask("int(board.replay.is_over)") and lab.page.locator(".jp-CodeCell").count() == 1


@pytest.mark.browser
def test_three_players_on_a_narrow_screen(lab, screenshot):
    lab.page.set_viewport_size(PHONE)
    lab.open("'choo_choo', ['human', 'greedy'], seed=1, pause=0, hints=True, mode='wishes', num_players=3")
    expect(lab.board).to_contain_text("chances to win")
    lab.board.scroll_into_view_if_needed()
    screenshot(lab.page)
    box, best = lab.board.bounding_box(), lab.board.locator("[data-move]").first
    assert box["x"] + box["width"] <= PHONE["width"] and best.bounding_box()["height"] >= 40
    action = int(best.get_attribute("data-move"))
    best.click()
    assert lab.ask("board.replay.actions")[0] == action


@pytest.mark.browser
@pytest.mark.parametrize("again", ["display(board)", "board"])
def test_the_board_comes_back_after_clear_output(lab, again):
    lab.open(DICE, f"from IPython.display import clear_output\nclear_output()\n{again}")
    assert lab.ask("1")
    expect(lab.board).to_have_count(1)
    lab.board.get_by_label("roll all").click()
    expect(lab.board).to_contain_text("made roll 1")


@pytest.mark.browser
def test_a_page_that_lacks_anywidget_shows_a_hint_and_a_reload_mends_it(lab, screenshot):
    lab.page.route("**/extensions/anywidget/**", lambda route: route.abort())
    lab.open(DICE)
    expect(lab.page.get_by_text("reload the page")).to_be_visible()
    screenshot(lab.page)
    assert lab.board.count() == 0
    lab.page.unroute("**/extensions/anywidget/**")
    lab.open(DICE)
    expect(lab.board).to_be_visible()
