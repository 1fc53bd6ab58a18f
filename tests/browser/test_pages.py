"""Every page answers its reader's question on the first screen, on a laptop and on a phone."""

import copy
import re

import pytest
from support import DATA

from railgym import agents, arena

SCREENS = {"phone": {"width": 375, "height": 667}, "laptop": {"width": 1280, "height": 720}}
MINI = {"mode": "wishes", "components": "mini"}
RIGHT_EDGES = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
CUT_OFF = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).map(part => part.innerText)"
SIZES = [2, 15, pytest.param(100, marks=pytest.mark.browser)]


@pytest.fixture
def first_screens(page, tmp_path, screenshot):
    """Opens the page of some results at both sizes. Returns the text that both first screens show in full."""

    def show(results, *also):
        results.save_html(tmp_path / "out" / "page.html")
        page.goto((tmp_path / "out" / "page.html").as_uri())
        for name, size in SCREENS.items():
            page.set_viewport_size(size)
            screenshot(page, name)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
            for selector in ("header", *also):
                box = page.locator(selector).first.bounding_box()
                assert box["y"] + box["height"] <= size["height"], f"{selector} on a {name}"
            cells = page.locator(".figures .name + td:not(.name)").evaluate_all(RIGHT_EDGES)
            assert max(cells, default=0) <= size["width"], f"a row's first number on a {name}"
            wide = ".scrolls" if name == "laptop" else ".scrolls:has(.name + .name:last-child)"
            assert page.locator(wide).evaluate_all(CUT_OFF) == []
        return page.inner_text("header")

    return show


def long_name(number):
    return f"runs/experiment-with-a-long-name/seed-{number}/checkpoints/final"


@pytest.mark.parametrize("size", SIZES)
def test_a_tournament_names_its_winner(first_screens, page, size):
    entrants = [*((long_name(number), "random") for number in range(size - 1)), ("the last entry", "optimal")]
    results = arena.evaluate("choo_choo", entrants, 40 if size < 100 else 4, **MINI)
    assert "the last entry won, and that is sure at the 95% level" in first_screens(results, "td.letters")
    first, *others = page.locator("td.letters").all_inner_texts()
    assert page.inner_text("td.name") == "the last entry" and len(others) == size - 1
    assert first.strip() in ("a", "#1-1") and not any("a" in group for group in others)


def test_a_lead_that_could_be_luck_is_not_called_a_win(first_screens):
    results = arena.evaluate("choo_choo", ["weak=random", "Ada=greedy", "Bo=greedy", "Cy=greedy"], 40, mode="wishes")
    header = first_screens(results)
    first, *alike = re.search(r"(\w+) is first, but that is not sure(?s:.*)from (\w+) and (\w+)\.", header).groups()
    assert {first, *alike} == {"Ada", "Bo", "Cy"}
    assert "Nobody won" in str(arena.evaluate("choo_choo", ["optimal", "optimal"], 2, **MINI))


def test_every_link_of_a_tournament_opens_a_review_and_no_list_is_cut_in_silence(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entrants = ["weak=random", "weaker=random", "greedy"]
    arena.evaluate("choo_choo", entrants, 70, replays="my games #1", replay_games=70, **MINI).save_html("out/a #1.html")
    page.goto((tmp_path / "out" / "a #1.html").as_uri())
    text, links = page.inner_text("body"), page.locator("a").evaluate_all("links => links.map(link => link.href)")
    assert "210 games were saved" in text and "These have a review" in text
    for link in links:
        page.goto(link)
        assert page.wait_for_selector("#board") and "greedy" in page.title()
    assert len(set(links)) == 12


@pytest.mark.parametrize(("game", "options"), [("choo_choo", MINI), ("wagon_dice", {"num_players": 6})])
def test_a_review_leads_to_where_the_game_was_lost(first_screens, page, tmp_path, game, options):
    entrants = [(long_name(1), "random"), (long_name(2), "greedy")]
    arena.evaluate(game, entrants, 2, seed=3, replays=tmp_path / "games", **options)
    replay = arena.load_replay(min((tmp_path / "games").iterdir()))
    assert re.search(r"won\. .* lost .*, the worst in turn \d+", first_screens(replay, "#board", "nav"))
    losses = [float(loss) for loss in re.findall(r"It cost ([\d.]+)%", page.inner_text("#moves"))]
    page.locator("#moments button").first.click()
    assert f"It cost {max(losses):.1f}%" in page.inner_text("#caption")
    page.set_viewport_size(SCREENS["phone"])
    board, moves = (page.locator(part).bounding_box() for part in ("#board", "#moves"))
    assert moves["y"] + moves["height"] - board["y"] < SCREENS["phone"]["height"]


def with_algorithms(size):
    """The published ladder, cut down or filled up with renamed copies of its weakest algorithm."""
    data = arena.benchmark("published-v2").to_dict()
    ranked = sorted(data["algorithms"], key=lambda algorithm: algorithm["exploitability"]["mean"])
    copies = [
        copy.deepcopy(ranked[-1]) | {"name": f"ppo (layers=[64, 64], entropy=0.{n:03}, muon=5)"} for n in range(size)
    ]
    ranked[0]["probability_of_improvement"] |= {one["name"]: 1.0 for one in copies}
    cross_play = {"tasks": [], "algorithms": [{"name": "value", "score": ranked[0]["exploitability"], "against": {}}]}
    return arena.Results(data | {"algorithms": (ranked + copies)[:size], "cross_play": cross_play})


@pytest.mark.parametrize("size", [2, *(pytest.param(size, marks=pytest.mark.browser) for size in (15, 100))])
def test_a_benchmark_names_the_best_algorithm_and_its_tasks(first_screens, page, size):
    header = first_screens(with_algorithms(size), ".bars")
    assert "value is the best" in header and "95% level" in header and "0 games" not in header
    assert "greedy" in page.inner_text(".bars") and page.evaluate("document.body.scrollHeight") < 4350 + 40 * size
    assert page.locator(".bars").first.locator("i").count() == min(size, 10) and page.locator("img").count() == 3
    assert all(task in page.text_content("body") for task in agents.tasks("ladder-v1"))
    assert "pretrained-v0" not in page.inner_text("body")


@pytest.mark.browser
def test_the_benchmark_of_the_eleven_tasks(first_screens):
    assert "value is the best" in first_screens(arena.benchmark("published-v2", tasks=["all"]), ".bars")


def test_the_benchmark_of_one_agent(first_screens):
    results = arena.benchmark("greedy", 60, tasks=["wishes-2p", "wishes-3p"], opponents=["random", "pretrained-v1"])
    header = first_screens(results, ".bars")
    assert "greedy beats random on 2 of 2 tasks, at the 95% level." in header and re.search(
        "0 of 2 tasks, and loses on wishes-2p", header
    )


def test_exploitability_says_how_much_and_how_exactly(first_screens):
    results = arena.exploitability("choo_choo", "greedy", mode="wishes", components="small", num_players=3)
    header = first_screens(results, "table")
    assert f"greedy can be exploited by {results['exploitability']['mean']:.4f}" in header and "is exact" in header


@pytest.mark.parametrize("size", SIZES)
def test_marks_say_whom_to_look_at(first_screens, size):
    data = arena.load_results(DATA / "marks-v1.json").to_dict() | {"skipped": []}
    marked = next(row for row in data["students"] if row["score"] is not None) | {"doubts": [], "cause": None}
    students = [marked | {"name": f"Student {n}", "id": str(n), "score": n / size} for n in range(size)]
    assert "none is in doubt" in first_screens(arena.Results(data | {"students": students}))
    students[-1]["doubts"] = ["old/agent.py could be the agent too"]
    header = first_screens(arena.Results(data | {"students": students}), "table")
    assert f"Look at 1 of the {size} marks" in header and f"Student {size - 1}" in header
