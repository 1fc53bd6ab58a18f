"""Each rule of Choo Choo by example."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare
from support import PASSENGERS, TICKETS, choo_at, choo_endgame, legal, random_actions, started

from railgym import envs


def after(action, position, **options):
    env = started("choo_choo", position=position, **options)
    env.step(action)
    return env.position()


def test_set_up_is_uniform():
    batch = envs.make_batch("choo_choo", 9600, seed=0)
    positions = [batch.position(index) for index in range(9600)]
    assert all(p["heights"] == [6] * 4 and len(set(p["tops"])) == 4 and p["player"] == 0 for p in positions)
    switches = Counter((*p["holes"], *p["switches"]) for p in positions)
    assert len(switches) == 48 and chisquare(list(switches.values())).pvalue > 0.001
    for platform in range(4):
        assert chisquare(np.bincount([p["tops"][platform] for p in positions], minlength=24)).pvalue > 0.001


@pytest.mark.parametrize("tile", range(24))
def test_each_standard_tile(tile):
    for player in range(4):
        tops = [tile, *[other for other in range(4) if other != tile][:3]]
        env = started("choo_choo", position=choo_at(tops=tops, player=player), mode="wishes", num_players=4)
        env.step(4)
        if player in TICKETS[tile] or len(TICKETS[tile]) == 1:
            station = player if player in TICKETS[tile] else TICKETS[tile][0]
            assert env.scores() == [PASSENGERS[tile] * (seat == station) for seat in range(4)]
        else:
            assert legal(env) == sorted(7 + (colour - player) % 4 for colour in TICKETS[tile])
            assert env.position()["carrying"] == tile and env.agent_selection == f"player_{player}"


def test_mini_is_eight_renumbered_tiles():
    for number, tile in enumerate([4, 5, 6, 7, 12, 13, 21, 23]):
        player = min(TICKETS[tile])
        position = choo_at(heights=[2] * 4, tops=[(number + k) % 8 for k in range(4)], player=player)
        env = started("choo_choo", position=position, mode="wishes", components="mini")
        env.step(4)
        assert env.scores()[player] == PASSENGERS[tile]
    with pytest.raises(ValueError, match="two players"):
        envs.make("choo_choo", components="mini", num_players=3)


@pytest.mark.parametrize("setting", range(8))
def test_switches(setting):
    switches = [setting >> hole & 1 for hole in range(3)]
    for hole in range(3):
        s = [value ^ (index == hole) for index, value in enumerate(switches)]
        position = after(1 + hole, choo_at(switches=switches), mode="switcher")
        assert position["switches"] == s and position["heights"].index(5) == 2 * s[0] + s[1 + s[0]]
    for platform in range(4):
        s = switches.copy()
        s[0], s[1 + platform // 2] = platform // 2, platform % 2
        position = after(4 + platform, choo_at(switches=switches), mode="wishes")
        assert position["switches"] == s and position["heights"].index(5) == platform


def test_opening_actions_by_mode():
    position = choo_endgame([[4], [], [20, 21], []])
    assert legal(started("choo_choo", position=position)) == [0]
    assert legal(started("choo_choo", position=position, mode="switcher")) == [1, 2, 3]
    assert legal(started("choo_choo", position=position, mode="wishes")) == [4, 6]


@pytest.mark.parametrize(
    ("players", "player", "stations"),
    [(2, 0, [1, 2, 3]), (3, 0, [1, 2, 3]), (2, 1, [0, 2, 3]), (3, 1, [2, 0, 3]), (4, 2, [3, 0, 1])],
)
def test_other_stations_are_the_next_players_then_the_unowned(players, player, stations):
    position = choo_at(heights=[5, 6, 6, 6], carrying=19 - player, player=player)
    for index, station in enumerate(stations):
        reached = after(8 + index, position, num_players=players)
        assert reached["stations"][station] == [19 - player]
        assert (reached["player"], reached["turn"]) == ((player + 1) % players, 1)


def test_an_empty_platform_counts_as_idle_until_the_die_takes_over():
    position = choo_endgame([[], [], [], [20, 21]], idle=7)
    env = started("choo_choo", position=position, mode="switcher")
    env.step(2)
    assert env.position()["idle"] == 8 and legal(env) == [0]
    assert legal(started("choo_choo", position=position | {"idle": 5000}, mode="switcher", idle_limit=None)) == [
        1,
        2,
        3,
    ]
    assert after(1, position | {"switches": [0, 0, 1]}, mode="switcher")["idle"] == 0
    assert after(0, position)["idle"] == 8


def test_odds_of_the_die_and_of_the_next_tile():
    env = started("choo_choo", position=choo_at())
    outcomes = env.outcomes(0)
    assert [probability for probability, _ in outcomes] == pytest.approx([1 / 60] * 60)
    seen = Counter()
    for _ in range(3000):
        env.reset(options={"position": choo_at()})
        env.step(0)
        seen[repr(env.position())] += 1
    assert set(seen) == {repr(position) for _, position in outcomes}
    assert chisquare(list(seen.values())).pvalue > 0.001


def test_face_down_tiles_are_drawn_as_they_board():
    env = started("choo_choo", mode="wishes", face_down=True)
    outcomes = env.outcomes(5)
    assert len(outcomes) == 24 and all(p["tops"] == [None] * 4 and p["heights"] == [6, 5, 6, 6] for _, p in outcomes)


def test_the_last_tile_ends_the_game_and_the_turn_still_passes():
    env = started("choo_choo", position=choo_endgame([[23], [], [], []]), mode="wishes")
    env.step(4)
    assert all(env.terminations.values()) and (env.position()["player"], env.position()["turn"]) == (1, 31)


def test_a_die_game_takes_the_known_number_of_turns():
    batch, generator = envs.make_batch("choo_choo", 4000, seed=1, autoreset=False), np.random.default_rng(0)
    while not batch.step(random_actions(batch.observe()[1], generator))[1].all():
        pass
    assert np.mean([batch.position(index)["turn"] for index in range(4000)]) == pytest.approx(37.9, abs=0.5)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"holes": [0, 0, 1]}, "holes"),
        ({"switches": [0, 2, 0]}, "switches"),
        ({"switches": [0, True, 0]}, "switches"),
        ({"heights": [6, 6, 6, 5]}, "heights"),
        ({"heights": [6, 6, 6]}, "heights"),
        ({"tops": [0, 0, 1, 2]}, "tops"),
        ({"tops": [None, 0, 1, 2]}, "tops"),
        ({"tops": [24, 0, 1, 2]}, "tops"),
        ({"heights": [5, 6, 6, 6], "stations": [[2], [], [], []]}, "stations"),
        ({"heights": [5, 6, 6, 6], "stations": [[0], [], [], []]}, "two places"),
        ({"heights": [5, 6, 6, 6], "carrying": 4}, "carrying"),
        ({"heights": [5, 6, 6, 6], "carrying": 2}, "carrying"),
        ({"idle": -1}, "idle"),
        ({"player": 2}, "player"),
        ({"turn": 10_000}, "turn"),
        ({"extra": 1}, "extra"),
        (choo_endgame([[], [], [], []]), "over"),
    ],
)
def test_a_bad_position_is_refused_and_changes_nothing(changes, named):
    env, twin = started("choo_choo"), started("choo_choo")
    with pytest.raises(ValueError, match=named):
        env.reset(seed=9, options={"position": choo_at(**changes)})
    env.step(0)
    twin.step(0)
    assert env.position() == twin.position()


def test_face_down_positions_show_no_tops():
    with pytest.raises(ValueError, match="face_down"):
        started("choo_choo", position=choo_at(), face_down=True)


def test_observations_are_from_the_observers_seat():
    env = started("choo_choo", position=choo_at(heights=[5, 6, 6, 6], stations=[[], [], [7], []]), num_players=3)
    seen, at = env.observe("player_1")["observation"], env.observation_slices
    assert seen[at["tops"]][:5].tolist() == [0, 0, 1, 0, 0.5]  # red is player_1's second other station
    assert (seen[at["scores"]] * 16).tolist() == [0, 3, 0, 0]
    assert (seen[at["leads"]] * 16).tolist() == [-3, -3, 0, 0]
    assert seen[at["mover"]].tolist() == [0, 0, 1, 0] and seen[at["unseen"]].sum() == 19
