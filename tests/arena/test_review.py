"""The review of a replay: its grades, its split into luck and skill, and its page."""

import re

import numpy as np
import pytest
from support import DATA, LARGEST_DICE, LOPSIDED_CHOO

from railgym import agents, arena
from railgym.arena.replay.record import Review
from railgym.play import main

NAMES = ["</script><img src=x onerror=alert(1)>", "Żółw \"火车\" & 'co' \\1"]
MINI = {"mode": "wishes", "components": "mini"}


def replays(folder, game, entrants, **settings):
    results = arena.evaluate(game, entrants, 2, replays=folder, **settings)
    return results, [arena.load_replay(path) for path in sorted(folder.iterdir())]


def test_with_exact_values_the_losses_are_the_arenas_regrets(tmp_path):
    results, games = replays(tmp_path, "choo_choo", ["random", "optimal"], regret=True, seed=3, **MINI)
    reviews = [Review(replay) for replay in games]
    lost = [review.losses.sum(0)[replay.names.index("random")] for replay, review in zip(games, reviews)]
    assert 2 * np.mean(lost) == pytest.approx(results.agents[0].regret["mean"]) and max(lost) > 0.1
    for replay, review in zip(games, reviews):
        assert {move.grade for move in review.moves if replay.names[move.player] == "optimal"} <= {
            "best",
            "forced",
            "decided",
        }
        assert review.sources == ["optimal"] and review.gifts == pytest.approx(review.losses[:, ::-1])
        assert all(
            (move.better is not None) == (move.grade not in ("best", "forced", "decided")) for move in review.moves
        )


def test_luck_has_a_mean_of_zero_and_explains_most_of_a_game_between_perfect_players(tmp_path):
    arena.evaluate("wagon_dice", ["optimal"] * 2, 30, replays=tmp_path, replay_games=30, components="mini")
    reviews = [Review(arena.load_replay(path)) for path in sorted(tmp_path.iterdir())[::2]]
    luck = np.array([review.luck[:, 0].sum() for review in reviews])
    assert abs(luck.mean()) < 3 * luck.std() / np.sqrt(len(luck)) and luck.std() > 0.3
    assert max(review.losses.sum() for review in reviews) < 1e-6


def test_in_a_decided_game_no_move_is_called_the_best(tmp_path):
    review = Review(replays(tmp_path, "choo_choo", ["random", "optimal"], seed=3, **MINI)[1][0])
    hopeless = [move.grade for move, odds in zip(review.moves, review.chances) if odds[move.player] == 0]
    assert "decided" in hopeless and set(hopeless) <= {"decided", "forced"}


class Quitter:
    def choose(self, env):
        return env.legal_actions()[0] if env.position()["turn"] < 5 else 3


@pytest.mark.parametrize(
    ("game", "rival", "options", "source"),
    [
        ("wagon_dice", "greedy", {"num_players": 6, "letters": "ascending"}, "planner"),
        ("choo_choo", "random", {"num_players": 3, "mode": "wishes", "components": LOPSIDED_CHOO}, "search"),
        ("choo_choo", Quitter(), MINI, "optimal"),
        ("choo_choo", Quitter(), MINI | {"on_illegal": "random"}, "optimal"),
        ("choo_choo", "random", {"mode": "switcher", "num_players": 4, "max_turns": 5}, "planner"),
        pytest.param("wagon_dice", "greedy", {"components": LARGEST_DICE}, "search", marks=pytest.mark.slow),
    ],
)
def test_any_game_gets_a_small_page_whose_chances_add_up(tmp_path, game, rival, options, source):
    replay = replays(tmp_path / "games", game, ["greedy", rival], **options)[1][0]
    review = Review(replay)
    assert review.sources[0] == source and len(review.chances) == len(replay.positions) == len(review.moves) + 1
    assert review.chances.sum(axis=1) == pytest.approx(1, abs=0.02) and review.luck.sum() == pytest.approx(0, abs=0.02)
    replay.save_html(tmp_path / "out.html")
    assert (tmp_path / "out.html").stat().st_size < 1_000_000


def test_a_game_that_is_too_long_is_refused(tmp_path):
    staller = agents.from_policy(lambda observations, masks: masks.argmax(axis=1))
    stalling = {"mode": "switcher", "idle_limit": None, "max_turns": 2001}
    replay = replays(tmp_path / "games", "choo_choo", [staller] * 2, **stalling)[1][0]
    with pytest.raises(ValueError, match="at most 2,000 steps"):
        replay.save_html(tmp_path / "out.html")
    assert not (tmp_path / "out.html").exists() and "at most 2,000 steps" in replay._repr_html_()


def test_the_page_on_a_phone(tmp_path, page):
    replay = replays(tmp_path / "games", "choo_choo", list(zip(NAMES, ["random", "greedy"])), seed=3, **MINI)[1][0]
    assert main(["--replay", min((tmp_path / "games").iterdir()), "--html", tmp_path / "out.html"]) == 0
    page.goto((tmp_path / "out.html").as_uri())
    page.wait_for_selector("li.current")
    last, first_board = len(replay.actions), page.inner_html("#board")
    assert all(name in page.title() for name in NAMES) and page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    for key, step in (("ArrowLeft", 0), ("ArrowRight", 1), ("End", last), ("ArrowLeft", last - 1), ("Home", 0)):
        page.keyboard.press(key)
        assert page.inner_text("#step") == f"Turn {replay.turns[step]} of {replay.turns[-1]}"
        assert (page.inner_html("#board") == first_board) == (step == 0)
    page.locator("#graph").click()
    assert 0 < int(page.input_value("#slider")) < last
    page.locator("#slider").fill(str(last))
    assert " win" in page.text_content("#board") and "last position" in page.inner_text("#caption")
    page.locator("li", has=page.locator(".blunder, .mistake")).first.click()
    assert re.search(r"It cost \d+\.\d%\. Better: (go|deliver) to", page.inner_text("#caption"))
    assert (
        "Luck" in page.locator("table").first.inner_text()
        and page.locator("#graph polyline[stroke-width='4']").count() == 2
    )


def test_at_the_end_of_a_cell_a_replay_shows_as_its_review(page):
    page.set_content(arena.load_replay(DATA / "replay-v1.json")._repr_html_())
    review = page.frame_locator("iframe")
    review.locator("li.current").wait_for()
    review.locator("#on").click()
    assert review.locator("#slider").input_value() == "1"


@pytest.mark.parametrize(("game", "options"), [("choo_choo", MINI), ("wagon_dice", {"components": "mini"})])
def test_a_mistake_has_one_turn_one_cost_and_two_marks(tmp_path, page, game, options):
    replays(tmp_path / "games", game, ["random", "greedy"], seed=3, **options)[1][0].save_html(tmp_path / "out.html")
    page.goto((tmp_path / "out.html").as_uri())
    page.wait_for_selector("li.current")
    buttons = page.locator("#moments button", has_not_text="bad luck").all()
    assert buttons
    for button in buttons:
        button.click()
        turn, move, cost = re.fullmatch(r"Turn (\d+), \w+: (.*)\. It cost (.*)%\.", button.inner_text()).groups()
        board, listed = " | ".join(page.locator("#board text").all_text_contents()), page.inner_text("li.current")
        assert f"turn {turn} |" in board and page.inner_text("#step").startswith(f"Turn {turn} of")
        assert listed.startswith(f"Turn {turn},") and f"It cost {cost}%" in listed and f"Played: {move}" in board
        played, better = map(float, re.findall(r"([\d.]+)% chance to win", board))
        assert better - played == pytest.approx(float(cost), abs=0.11)
        assert page.locator("#board .played").count() > 1 < page.locator("#board .better").count()
