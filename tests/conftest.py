import gc
import os
import re
import shutil
import signal

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests already run in parallel
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=300)
settings.load_profile("quick")

# With torch and Numba loaded, each full collection walks a large heap, so collect less often.
gc.set_threshold(100_000)

# A shell starts a background job with Ctrl-C ignored, and children inherit that. Some tests send Ctrl-C to a child.
signal.signal(signal.SIGINT, signal.default_int_handler)
if os.name == "posix":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the same goes for `nohup`


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow") or item.get_closest_marker("browser"):
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """One fresh cache of solved tables, shared by the test workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "railgym-cache"
    os.environ["RAILGYM_CACHE"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def no_costly_solve(request, monkeypatch, cache_folder):
    """Only a slow test may solve standard Switch Wishes. If a test's child process does, its table shows that."""
    from railgym.agents.choo_choo import wishes

    if request.node.get_closest_marker("slow"):
        yield
        return
    message = "this test starts the full solve of Switch Wishes; use mini tiles, or mark it as slow"
    monkeypatch.setattr(wishes, "solve_whole_game", lambda game: pytest.fail(message))
    before = set(cache_folder.glob("wishes-*/checksums.json"))
    yield
    assert set(cache_folder.glob("wishes-*/checksums.json")) == before, message


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run folder with a briefly trained agent for two-player Switch Wishes."""
    from railgym.train import train

    out = tmp_path_factory.mktemp("runs") / "wishes"
    train("choo_choo", mode="wishes", steps=120_000, out=out, settings={"evaluations": 3, "eval_games": 200})
    return out


@pytest.fixture(scope="module")
def browser():
    """A headless Chromium that can reach no host but this one."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        with playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as launched:
            yield launched


@pytest.fixture
def page(browser):
    """A page as wide as a phone. An error in a script, or a request for anything but a file, fails the test."""
    faults = []
    with browser.new_page(viewport={"width": 375, "height": 740}) as opened:
        opened.on("pageerror", faults.append)
        opened.on("console", lambda message: message.type == "error" and faults.append(message.text))
        opened.on("request", lambda request: request.url.startswith(("http", "ws")) and faults.append(request.url))
        yield opened
    assert faults == []


@pytest.fixture
def screenshot(request):
    """Saves what a page shows, if RAILGYM_SCREENSHOTS names a folder."""

    def save(page, name=""):
        if folder := os.environ.get("RAILGYM_SCREENSHOTS"):
            page.screenshot(path=os.path.join(folder, re.sub(r"\W+", "-", f"{request.node.name[5:]} {name}") + ".png"))

    return save
