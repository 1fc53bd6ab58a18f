"""The examples in the README and the docs run, and their tables agree with the code."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
from support import ROOT

import railgym
from railgym import agents, arena, envs, training
from railgym.training import sb3

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_page(page):
    """Its Python as it stands, and its `sh` commands with fewer games and minutes."""
    names = {"__name__": "example"}
    Path("mine.py").write_text(blocks(ROOT / "docs" / "algorithms.md", "python")[0], encoding="utf-8")
    for code in blocks(page, "python"):
        exec(compile(code.replace("learn(500_000", "learn(4096"), str(page), "exec"), names)
    for line in "".join(blocks(page, "sh")).splitlines():
        if command := re.match(r" *railgym-(train|evaluate) (.*)", line):
            quick = command[2].replace("examples/", f"{ROOT.as_posix()}/examples/")
            quick = re.sub(r"--minutes \S+", "--minutes 0.003 --set eval_games=20", quick)
            quick = re.sub(r"games \d+", "games 12", quick)
            quick = quick.replace("--workers 2", "")
            if re.search("ladder-v1|-small-", quick):
                quick = re.sub(r"ladder-v1|\S+-small-\S+", "wishes-small-3p", quick).replace(" 102", "")
                quick = (
                    quick.replace("--seeds 1 2 3", "--seeds 1") + " --steps 1000 --set evaluations=1 --set eval_games=4"
                )
            quick = quick.replace("--benchmark runs", "--games 12 --benchmark runs")
            quick = quick.replace("--benchmark pretrained", "--tasks wishes-2p --games 12 --benchmark pretrained")
            assert importlib.import_module(f"railgym.{command[1]}").main(shlex.split(quick, comments=True)) == 0, line


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def run_block(page, words):
    """Returns the names that the one Python block with these words defines."""
    (code,), names = [code for code in blocks(ROOT / "docs" / page, "python") if words in code], {}
    exec(code, names)
    return names


def test_the_exported_network_plays_like_its_agent():
    names = run_block("frameworks.md", "torch.export")
    vec, model = names["vec"], agents.to_sb3(agents.load("pretrained"), names["vec"])
    expected = model.predict(names["observations"], action_masks=vec.action_masks(), deterministic=True)[0]
    assert names["actions"].tolist() == expected.tolist() and len(set(expected)) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], file


@pytest.mark.parametrize("name", ["choo_choo", "wagon_dice"])
def test_a_games_page_has_its_layout_and_options(name):
    page, game = (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8"), envs.make(name).game
    for field in game.layout.fields:
        where = game.layout.slices[field.name]
        assert f"| `{field.name}` | {where.start}:{where.stop} | {field.meaning} |" in page
    common = (ROOT / "docs" / "environments.md").read_text(encoding="utf-8")
    assert [option.name for option in game.known_options if f"| `{option.name}` |" not in page + common] == []


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for package in (railgym, envs, agents, arena, training, sb3):
        (row,) = re.findall(rf"(?m)^\| `{package.__name__}` \|.*", page)
        assert [name for name in package.__all__ if f"`{name}`" not in row] == []


def test_the_docs_list_every_task():
    for page, suite in (("training.md", "all"), ("benchmark.md", "ladder-v1")):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        assert [name for name in agents.tasks(suite) if f"`{name}`" not in text] == []


def test_the_benchmarks_commands_need_no_file_of_the_repository():
    commands = "".join(blocks(ROOT / "docs" / "benchmark.md", "(?:sh|console|python)"))
    assert "mine.py" in commands and not re.search(r"examples/|recipes/|(?m:^make )", commands)
