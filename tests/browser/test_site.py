"""The site that `make docs` builds: what fails the build, and what its search finds."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.browser


def make_docs(folder, faults):
    """Builds in a copy of the repository. `faults` maps a file's name to an old text and its replacement."""
    clone = folder / "railgym"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info"))
    for name, (old, new) in faults.items():
        text = (clone / name).read_text("utf-8") if old else ""
        assert old in text
        (clone / name).write_text(text.replace(old, new, 1), "utf-8")
    command = ["make", "docs", "READY=", f"BIN={Path(sys.executable).parent}"]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    built = make_docs(folder, {})
    assert built.returncode == 0, built.stderr
    return folder / "railgym" / "build" / "site"


def test_a_broken_link_or_a_page_outside_the_navigation_fails_the_build(tmp_path):
    links = "[a](absent.md) [b](agents.md#nowhere) [c](../examples/9.py) [d](#not-here) ![e](images/no.png)"
    built = make_docs(tmp_path, {"docs/arena.md": ("\n", f"\n\n{links}\n"), "docs/stray.md": ("", "# Stray\n")})
    causes = ("absent", "nowhere", "examples/9.py", "not-here", "no.png", "stray.md")
    assert built.returncode != 0 and [cause for cause in causes if cause not in built.stderr] == []


def test_an_unexplained_argument_or_flag_fails_the_build(tmp_path):
    faults = {
        "envs/__init__.py": ("        threads: How many", "        How many"),
        "evaluate.py": ('    add("--field"', '    add("--mystery")\n    add("--field"'),
    }
    built = make_docs(tmp_path, faults)
    causes = ("the argument threads of railgym.envs.make_batch", "--mystery of railgym-evaluate")
    assert built.returncode != 0 and [cause for cause in causes if cause not in built.stderr] == []


@pytest.mark.parametrize(
    ("query", "entry"),
    [
        ("--endgame", "--endgame TILES"),
        ("--move-seconds", "--move-seconds S"),
        ("--marks", "--marks FILE"),
        ("--no-face-down", "--face-down, --no-face-down"),
        ("arena.exploitability", "railgym.arena.exploitability("),
        ("envs.make_vec", "railgym.envs.make_vec("),
        ("make_vec", "railgym.envs.make_vec("),
        ("railgym.agents.load", "railgym.agents.load("),
        ("training.SelfPlayCallback", "class railgym.training.SelfPlayCallback("),
        ("SelfPlayEnv.step", "step("),
    ],
)
def test_the_first_result_of_a_search_is_the_entry(site, page, screenshot, query, entry):
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto((site / "index.html").as_uri())
    page.get_by_placeholder("Search").fill(query)
    page.keyboard.press("Enter")
    page.get_by_text("Search finished").wait_for()
    screenshot(page)
    page.locator("ul.search a").first.click()
    page.wait_for_url(re.compile("/(reference|commands)/"))
    shown = page.locator("dt:target, dl:target dt, span:target ~ dt").first
    assert " ".join(shown.text_content().split()).startswith(entry)


def test_the_reference_names_no_private_module(site):
    public = r"railgym\.(envs(\.openspiel)?|agents(\.policies)?|train|training(\.sb3)?|arena|play)\.\w+"
    pages = "".join(path.read_text("utf-8") for path in (site / "reference").glob("*.html"))
    names = re.findall(r'<dt class="sig sig-object py" id="(railgym[\w.]*?\.(?:[A-Z]\w*|\w+(?=")))', pages)
    assert "railgym.arena.evaluate" in names and [name for name in names if not re.fullmatch(public, name)] == []


def test_the_pages_fit_the_screen_and_need_no_network(site, page, screenshot):
    for name in ("index", "frameworks", "results", "reference/arena", "commands/evaluate-marks", "search"):
        page.goto((site / f"{name}.html").as_uri())
        for width in (390, 1366):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
            screenshot(page, f"{name} {width}")
