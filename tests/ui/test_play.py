"""play.py in a terminal and in a window, and replays."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from PIL import Image, ImageGrab
from support import DATA, LOPSIDED_CHOO, ROOT, wait_for

from railgym import arena
from railgym.envs.rendering.renderer import draw_moves
from railgym.play import main
from railgym.play import play as play_in_python


@pytest.fixture
def play(monkeypatch, capsys, tmp_path):
    def run(arguments, typed):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in typed)))
        assert main([*arguments.split(), "--terminal", "--seed", "3", "--save", tmp_path / "game.json"]) == 0
        return capsys.readouterr().out, arena.load_replay(tmp_path / "game.json")

    return run


def test_moves_by_name_and_asked_again_after_a_typo(play):
    printed, replay = play(
        "choo_choo Ada=human greedy --mode wishes", ["go to platfrom 2", "99", "platform", "Platform 2", "q"]
    )
    assert "Did you mean 'go to platform" in printed and printed.count("That is not") == 3 and "Ada to move" in printed
    assert replay.actions[0] == 6 and replay.names == ["Ada", "greedy"] and not replay.is_over


def test_the_menu_has_letters_and_numbers_keep_their_meaning(play):
    printed, replay = play("choo_choo human human --mode switcher", ["help", "rules", "switch 1", "c", "1", "q"])
    assert "a) flip switch 0" in printed and "c) flip switch 2" in printed and not re.search(r"(?m)^ +\d", printed)
    assert "action 1 is 'flip switch 0" in printed and "you flip one of the three switches" in printed
    assert replay.actions[:2] == [2, 3] and "That is not" not in printed.partition("human 2: flip")[0]
    assert play("choo_choo human human --mode switcher", ["1"])[1].actions == [1]


def test_a_letter_that_is_part_of_one_move_alone_labels_no_other(play):
    """For example, b is part of "deliver to blue" alone, so typing it means that move."""
    printed = play("choo_choo human human human human --mode wishes", "a" * 60)[0]
    menus = [dict(re.findall(r"(?m)^ +(\w+)\) (.*)", part)) for part in printed.split("Your moves")[1:]]
    for menu in menus:
        for label, name in menu.items():
            holders = [other for other in menu.values() if label in other]
            assert len(holders) != 1 or holders == [name]
    assert ["a", "c"] in [list(menu) for menu in menus]


def test_the_opponents_dice_are_shown(play):
    printed, replay = play("wagon_dice greedy random --components mini", [])
    assert printed.count("The dice show") == sum(action < 15 for action in replay.actions)
    assert "and Stop on the Stop die" in printed


def test_a_replay_with_hints(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("rules\n\n\n"))
    assert main(["--replay", DATA / "replay-v1.json", "--terminal", "--hints"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"chances to win, by optimal:\n\d+\.\d% \w", printed) and "On your turn" in printed


def test_dice_are_kept_by_their_faces(play):
    dice = play("wagon_dice human human", [""])[1].positions[-1]["dice"]
    names = ["red", "blue", "green", "yellow", "purple", "joker"]
    assert play("wagon_dice human human", ["roll", f"KEEP {names[dice[2]]}, {names[dice[0]]}"])[1].actions[1] in (
        3,
        5,
        6,
    )


@pytest.mark.parametrize(
    ("rules", "source"),
    [
        ("--components mini", "optimal"),
        ("--num-players 2", "planner"),
        ("--num-players 3", "planner"),
        ("--num-players 3 --components {own}", "search"),
    ],
)
def test_hints_and_the_worst_moves(play, rules, source, tmp_path, monkeypatch):
    monkeypatch.setenv("RAILGYM_CACHE", str(tmp_path / "cache"))  # without the table for Switch Wishes
    tiles = [f"[[tiles]]\npassengers = {tile['passengers']}\ntickets = {tile['tickets']}\n" for tile in LOPSIDED_CHOO]
    (tmp_path / "own.toml").write_text("".join(tiles * 2))
    rules = rules.format(own=tmp_path / "own.toml")
    printed, replay = play(f"choo_choo human greedy --mode wishes --hints {rules}", [str(n) for n in range(4, 11)] * 60)
    assert replay.is_over and f"chances to win, by {source}" in printed
    worst = re.findall(r"(?m)^Turn .*", printed.partition("Worst moves")[2])
    if source == "optimal":
        replay.save_html(tmp_path / "review.html")
        review = " ".join(re.sub(r"<br>", " ", (tmp_path / "review.html").read_text()).split())
        review = re.sub(r"<.*?>", "", re.sub(r" <b [^>]*>\[\w+\]</b>", ".", review))
        assert all(line in review for line in worst)
    assert worst and all(re.fullmatch(r"Turn \d+, human: .*\. It cost \d+\.\d%\. Better: .*", line) for line in worst)


@pytest.mark.parametrize("rules", ["--components mini", "--components small --num-players 3"])
def test_hints_are_chances_to_win(play, rules):
    printed = play(f"choo_choo human greedy --mode wishes --hints {rules}", "a" * 20)[0]
    chances = [float(figure) for figure in re.findall(r"(?m)^ +\w\) .* (\S+)%$", printed)]
    assert "chances to win" in printed and 0 <= min(chances) < max(chances) <= 100 and max(chances) > 1


@pytest.mark.parametrize("options", [{}, {"components": "mini"}, {"components": "small", "num_players": 3}])
def test_python_and_the_command_have_one_default_opponent(play, monkeypatch, options):
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    by_command = play(f"choo_choo --mode wishes {flags}", "aaa")[1]
    monkeypatch.setattr(sys, "stdin", io.StringIO("a\na\na\n"))
    replay = play_in_python("choo_choo", seed=3, interface="terminal", mode="wishes", **options)
    assert (replay.names, replay.actions) == (by_command.names, by_command.actions) and "search" in replay.names[1]


def test_a_game_without_hints_says_nothing_of_worst_moves(play):
    printed, replay = play("choo_choo human greedy --mode wishes --components mini", "a" * 20)
    assert replay.is_over and "Worst" not in printed


def test_undo_takes_back_a_move_and_the_agents_answers(play):
    rules = "choo_choo human greedy --mode wishes"
    printed, replay = play(rules, ["undo", "platform 1", "undo", "platform 2"])
    assert replay.positions == play(rules, ["platform 2"])[1].positions and len(replay.actions) > 1
    assert "no move to take back" in printed and "is taken back" in printed


def test_the_stop_die_and_letter_bonuses_are_named_and_drawn(play):
    rules = "wagon_dice human human --components mini --letters ascending --letter-bonus 7"
    printed, replay = play(rules, ["take", "a"] * 200)
    named = re.findall(r"human \d: take .*", printed)
    earned = [line for line in named if line.endswith("(bonus 7)")]
    assert "(Stop die)" in printed and "(last)" not in printed
    assert replay.is_over and sum(replay.scores) == 25 + 7 * len(earned) > 25
    assert draw_moves(replay.game, replay.states[-1], None, None).svg().count(">+7<") == len(earned)


@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
@pytest.mark.parametrize(
    "pattern", ["a very long name {}", "WWWWWWWWWWWWW{}", "runs/long-experiment/seed-{}/final/agent"]
)
def test_long_names_stay_different_in_a_picture(play, game, pattern):
    replay, pictures = play(f"{game} human human", [])[1], []
    for number in (2, 3):
        replay.names = [pattern.format(1), pattern.format(number)]
        pictures.append(replay.frame(0))
    assert (pictures[0] != pictures[1]).any()


def test_agents_alone_then_the_replay_and_its_gif(play, tmp_path, capsys, monkeypatch):
    printed, replay = play("choo_choo greedy random --mode wishes --components mini", [])
    assert "wins" in printed and "greedy: go to platform" in printed
    monkeypatch.setattr(sys, "stdin", io.StringIO("3\nb\n\n999\n\n"))
    assert main(["--replay", tmp_path / "game.json", "--terminal"]) == 0
    printed, last = capsys.readouterr().out, str(replay.positions[-1]["turn"])
    turns = re.findall(rf"(?m)^Turn (\d+) of {last}\.", printed)
    assert turns == ["1", "3", "2", "3", last] == re.findall(r"Choo Choo, turn (\d+)", printed)
    assert main(["--replay", tmp_path / "game.json", "--gif", tmp_path / "game.gif"]) == 0
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == len(replay.positions)


def test_ctrl_c_is_a_clean_way_out(tmp_path):
    command = [
        sys.executable,
        ROOT / "play.py",
        "wagon_dice",
        "human",
        "greedy",
        "--terminal",
        "--save",
        tmp_path / "game.json",
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as game:
        next(line for line in game.stdout if "roll all" in line)
        game.send_signal(signal.SIGINT)
        assert game.wait() == 0 and "Traceback" not in game.stderr.read()
    assert arena.load_replay(tmp_path / "game.json").actions == []


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "choo_choo human",
        "choo_choo human humna",
        "choo_choo" + " human" * 5,
        "--replay absent",
        "choo_choo --window",
    ],
)
def test_bad_input_gets_one_line(arguments, capsys):
    assert main(arguments.split()) == 2 and len(capsys.readouterr().err.splitlines()) == 1


def test_a_gif_never_replaces_its_replay(tmp_path, capsys):
    path = shutil.copy(DATA / "replay-v1.json", tmp_path)
    assert main(["--replay", path, "--gif", path]) == 2 and "an input" in capsys.readouterr().err
    assert arena.load_replay(path).actions


def test_a_tournaments_replays_are_its_games(tmp_path):
    class Quitter:
        def choose(self, env):
            return env.legal_actions()[0] if env.position()["turn"] < 20 else 3

    results = arena.evaluate(
        "choo_choo", ["greedy", "random", Quitter()], 4, mode="wishes", replays=tmp_path, replay_games=9
    )
    replays = [arena.load_replay(path) for path in sorted(tmp_path.iterdir())]
    assert len(replays) == 12 and all(replay.is_over for replay in replays)
    assert sum(replay.positions[-1]["turn"] for replay in replays) == pytest.approx(12 * results["mean_turns"])
    assert sum(replay.actions[-1] is None for replay in replays) == results["forfeits"] == 8


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data.update(version=2), "version 2"),
        (lambda data: data.update(seed="4"), "start has"),
        (lambda data: data.pop("names"), "'names'"),
        (lambda data: data["steps"][2].update(action=0), "step 3: action 0 .* is illegal"),
        (lambda data: data["steps"][1]["position"].update(turn=9), "step 2: position has turn 9"),
        (lambda data: data["steps"].append(data["steps"][0]), "already over"),
        (lambda data: data["options"].update(components="tiles.toml"), "unknown components"),
    ],
)
def test_a_damaged_replay_is_refused_with_the_cause(tmp_path, damage, cause):
    assert arena.load_replay(DATA / "replay-v1.json").is_over
    data = json.loads((DATA / "replay-v1.json").read_text())
    damage(data)
    (tmp_path / "game.json").write_text(json.dumps(data))
    with pytest.raises(ValueError, match=f"game.json: .*{cause}"):
        arena.load_replay(tmp_path / "game.json")


LEFT, TOP = 150, 108  # of the window, in the middle of the screen


@pytest.fixture(scope="module")
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool on PATH")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x1000x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield os.environ | {"DISPLAY": f":{server.stdout.readline().strip()}", "SDL_VIDEODRIVER": "x11"}
        server.terminate()


ROLL = (120, 335)


@pytest.mark.parametrize(
    ("arguments", "inputs", "actions"),
    [
        pytest.param("choo_choo --mode switcher --seed 2", [(365, 530)], [3], marks=pytest.mark.slow),
        ("choo_choo --mode wishes --seed 0 --hints", [(600, 180), (950, 600), "u", "Left", "Return"], [4, 10]),
        pytest.param("choo_choo --seed 2", [(80, 590)], [0], marks=pytest.mark.slow),
        (
            "wagon_dice --seed 9",
            [(*ROLL, 2), (80, 210), (170, 210), (360, 210), (170, 210), ROLL, (480, 140)],
            [0, 9, 16],
        ),
    ],
)
def test_playing_in_a_window(display, tmp_path, arguments, inputs, actions):
    """An input is a key, or a place to click and perhaps how often."""

    def xdotool(*words):
        subprocess.run(["xdotool", *map(str, words)], env=display, check=True)

    def screen():
        return ImageGrab.grab(xdisplay=display["DISPLAY"])

    def give(key_or_x, y=None, clicks=1):
        before = screen()
        if y is None:
            xdotool("key", key_or_x)
        else:
            xdotool("mousemove", LEFT + key_or_x, TOP + y, "sleep", 0.1, "click", "--repeat", clicks, "--delay", 150, 1)
        wait_for(lambda: screen() != before)

    game, *flags = arguments.split()
    command = [sys.executable, ROOT / "play.py", game, "human", "human", *flags, "--save", tmp_path / "game.json"]
    with subprocess.Popen(command, env=display, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: screen().getpixel((LEFT + 5, TOP + 300))[0] > 200)
            for own in inputs:
                give(own) if isinstance(own, str) else give(*own)
            xdotool("key", "Escape")
            assert process.wait(120) == 0 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
    assert arena.load_replay(tmp_path / "game.json").actions == actions
