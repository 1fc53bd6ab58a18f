"""Each rule of Wagon Dice by example."""

from collections import Counter

import pytest
from scipy.stats import chisquare
from support import dice_at, dice_endgame, legal, started

ROLLS = list(range(15))


def takeable(dice, trains=((), ()), **options):
    env = started("wagon_dice", position=dice_at(dice, trains=trains), **options)
    return [action - 16 for action in legal(env) if action >= 16]


def test_a_turn_opens_with_a_forced_roll():
    assert legal(started("wagon_dice")) == [0]


@pytest.mark.parametrize(
    ("dice", "gone", "tiles"),
    [
        ([0, 1, 2, 3], [], []),
        ([1, 1, 2, 2], [], [6, 12]),  # two pairs; of alike tiles only the lowest-numbered
        ([1, 1, 5, 3], [], [9, 18]),  # a joker counts for every colour and cannot be declined
        ([5, 5, 5, 4], [], [3, 9, 15, 21, 29]),
        ([0, 0, 0, 0], [], [5]),
        ([0, 0, 0, 0], [5], [0, 3]),  # no exact length: any shorter one
        ([0, 0, 0, 1], [3], [4]),
        ([0, 0, 0, 1], [3, 4, 0], [1]),
        ([0, 0, 1, 2], [0, 1, 2], []),  # never a longer one
    ],
)
def test_takeable_tiles(dice, gone, tiles):
    assert takeable(dice, [gone, []]) == tiles


def test_with_letters_alike_tiles_are_all_takeable():
    assert takeable([0, 0, 1, 2], letters="next") == [0, 1, 2]


def test_mini_has_ten_tiles():
    assert takeable([2, 2, 5, 4], components="mini") == [5, 8]
    assert started("wagon_dice", components="mini").action_space("player_0").n == 26


def test_giving_up_and_the_third_roll():
    assert legal(started("wagon_dice", position=dice_at([0, 0, 1, 2], 2))) == [*ROLLS, 16]
    assert legal(started("wagon_dice", position=dice_at([0, 0, 1, 2], 3))) == [16]
    env = started("wagon_dice", position=dice_at([0, 1, 2, 3], 2))
    assert legal(env) == [*ROLLS, 15]
    env.step(15)
    assert env.position() == dice_at(player=1, turn=1)


def test_odds_of_a_first_roll():
    env = started("wagon_dice")
    odds = {tuple(position["dice"]): probability for probability, position in env.outcomes(0)}
    assert len(odds) == 56 * 5 + 1
    assert [odds[()], odds[0, 1, 2, 3], odds[5, 5, 5, 0]] == pytest.approx([1 / 6, 6 / 1296, 1 / 1296])
    seen = Counter()
    for _ in range(13_000):
        env.reset()
        env.step(0)
        seen[tuple(env.position()["dice"])] += 1
    assert chisquare([seen[dice] for dice in odds], [13_000 * p for p in odds.values()]).pvalue > 0.001


def test_kept_dice_stay_and_the_rest_are_sorted():
    env = started("wagon_dice", position=dice_at([1, 2, 4, 3]))
    dice = [position["dice"] for _, position in env.outcomes(0b1101)]
    assert sorted(dice) == sorted([*sorted([1, 4, face]), 3] for face in range(6))


def test_stop_and_a_missed_last_roll_pass_the_turn():
    env = started("wagon_dice", position=dice_at([0, 1, 2, 3], 2))
    odds = {repr(position): probability for probability, position in env.outcomes(0b0111)}
    assert odds[repr(dice_at(player=1, turn=1))] == pytest.approx(3 / 6) and len(odds) == 4


@pytest.mark.parametrize(
    ("letters", "train", "tile", "bonus"),
    [
        ("next", [0], 1, 7),  # A, B
        ("next", [0], 2, 0),  # A, C
        ("next", [5], 0, 0),  # F, A: no wrap-around
        ("next", [], 0, 0),
        ("next", [6], 2, 7),  # tile 6 is a B
        ("ascending", [0], 2, 7),
        ("ascending", [6], 1, 0),  # B, B
        ("off", [0], 1, 0),
    ],
)
def test_letter_bonus(letters, train, tile, bonus):
    position = dice_at([0, 0, 1, 2], trains=[train, []])
    env = started("wagon_dice", position=position, letters=letters, letter_bonus=7, reward="points")
    env.step(16 + tile)
    assert env.rewards["player_0"] == 2 + bonus and env.position()["trains"][0] == [*train, tile]


def test_a_position_scores_its_trains_in_order():
    assert started("wagon_dice", position=dice_at(trains=[[0, 1, 2], [5, 4, 3]]), letters="next").scores() == [8, 10]


@pytest.mark.parametrize(("letters", "ends"), [("off", True), ("ascending", False)])
def test_end_when_decided_counts_a_bonus_for_each_tile_left(letters, ends):
    # player_0 will have 14 wagons and two joins, with 11 wagons left in five tiles.
    position = dice_at([0, 0, 0, 1], trains=[[3, 7, 5, 0], []])
    env = started("wagon_dice", position=position, components="mini", letters=letters, end_when_decided=True)
    env.step(16 + 1)
    assert env.scores()[0] - env.scores()[1] == (14 if letters == "off" else 16)
    assert env.terminations["player_0"] is ends


@pytest.mark.parametrize(
    ("position", "named"),
    [
        (dice_at([0, 1, 2, 5]), "dice"),
        (dice_at([1, 0, 2, 3]), "dice"),
        (dice_at([0, 1, 2, 3], 0), "dice"),
        (dice_at([], 1), "dice"),
        (dice_at([0, 1, 2, 3], 3), "rolls"),
        (dice_at([0, 1, 2, 3], 4), "rolls"),
        (dice_at(trains=[[1], [1]]), "trains"),
        (dice_at(trains=[[30], []]), "trains"),
        (dice_at(trains=[[], [], []]), "trains"),
        (dice_endgame([]), "over"),
        ({"player": 0}, "turn"),
        ([], "position"),
    ],
)
def test_a_bad_position_is_refused(position, named):
    with pytest.raises(ValueError, match=named):
        started("wagon_dice", position=position)
