"""A user's own tiles."""

import json

import pytest
from support import ROOT, TINY, advance, started

from railgym import agents, arena, envs
from railgym.evaluate import main
from railgym.train import train

EXAMPLES = {game: ROOT / "examples" / "tiles" / f"{game}.toml" for game in ("choo_choo", "wagon_dice")}
SMALL = {
    "choo_choo": "".join(
        f"[[tiles]]\npassengers = {n}\ntickets = {t}\n" for n, t in enumerate([[0], [1, 2], [0, 1], [3, 0]], 1)
    ),
    "wagon_dice": "".join(f"[[tiles]]\ncolour = {c}\nlength = {n}\n" for c, n in [(4, 3), (4, 2), (0, 2)]),
}
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "cp1252": lambda text: f"# café\n{text}".encode("cp1252"),
    "upper": lambda text: text.upper().encode(),
    "mixed": lambda text: text.replace("[[tiles]]", "[[Tiles]]", 3).replace("colour", "Color").encode(),
    "dotted comment": lambda text: f"# it's {'.' * 501}\n{text}".encode(),
    "numbers": lambda text: text.replace('"red"', "0").encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("game", EXAMPLES)
def test_the_example_files_give_the_standard_game_however_they_are_saved(tmp_path, game, saved_as):
    path = tmp_path / "mes tuiles préférées.toml"
    path.write_bytes(SAVED_AS[saved_as](EXAMPLES[game].read_text()))
    own, standard = started(game, components=str(path) if saved_as == "bom" else path), started(game)
    assert advance(own, 0) == advance(standard, 0) and own.position() == standard.position()
    assert own.game.tiles == standard.game.tiles


@pytest.mark.parametrize(
    ("game", "old", "new", "message"),
    [
        ("wagon_dice", "length = 2", "length = 5", "tile 1: length .* 2 to 4"),
        ("wagon_dice", "length = 2", "length = 2.0", "tile 1: length"),
        ("wagon_dice", "length = 2", "lenght = 2", "tile 1 .*'lenght' .*did you mean 'length'"),
        ("wagon_dice", "colour = 0", 'colour = "pink"', "tile 2: colour .*purple"),
        ("wagon_dice", "colour = 0", "colour = true", "tile 2: colour"),
        ("wagon_dice", "colour = 0", "colour = 0\ncolor = 1", "not valid TOML.*line 9"),
        ("wagon_dice", "colour = 0", 'colour = 0\nletter = "AB"', "tile 2: letter"),
        ("wagon_dice", "[[tiles]]", "[[tile]]", "'tile'"),
        ("wagon_dice", "colour = 0", "colour = ", "not valid TOML.*line 8"),
        ("wagon_dice", SMALL["wagon_dice"], SMALL["wagon_dice"] * 22, "1 to 64 tiles, not 66"),
        ("wagon_dice", SMALL["wagon_dice"], "", "lacks the key 'tiles'"),
        ("wagon_dice", SMALL["wagon_dice"], "# none yet", "lacks the key 'tiles'"),
        ("wagon_dice", "[[tiles]]", "{\\rtf1\\ansi [[tiles]]", "not valid TOML.*line 1"),
        ("wagon_dice", "[[tiles]]", "```toml\n[[tiles]]", "not valid TOML.*line 1"),
        ("wagon_dice", "colour = 0", '"#".' * 30_000 + "a = 0", "nested too deeply"),
        ("wagon_dice", "colour = 0", "#" * 300_000, "larger than"),
        ("wagon_dice", "colour = 0", "a." * 30_000 + "a = 0", "nested too deeply"),
        ("choo_choo", "[1, 2]", "[]", "tile 1: tickets"),
        ("choo_choo", "[1, 2]", "[1, 4]", "tile 1: .*tickets"),
        ("choo_choo", "[1, 2]", '[1, "blue"]', "tile 1: tickets .*twice"),
        ("choo_choo", "passengers = 4", "passengers = 10", "tile 3: passengers .* 1 to 9"),
        ("choo_choo", "[[tiles]]\npassengers = 1\ntickets = [0]", "", "multiple of four, not 3"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused_with_the_file_the_tile_and_the_key(tmp_path, game, old, new, message):
    (tmp_path / "own.toml").write_text(SMALL[game].replace(old, new, 1))
    with pytest.raises(ValueError, match=f"own.toml: .*{message}"):
        envs.make(game, components=tmp_path / "own.toml")


def test_missing_files_letters_and_misspelt_sets(tmp_path):
    (tmp_path / "own.toml").write_text(SMALL["wagon_dice"])
    for components, message in [
        (tmp_path / "own.toml", "tile 0 lacks the key 'letter'"),
        (tmp_path / "absent.toml", "absent.toml: no such file"),
        (tmp_path, "not a regular file"),
        ("minni", "did you mean 'mini'"),
        (7, "unknown components"),
    ]:
        with pytest.raises(ValueError, match=message):
            envs.make("wagon_dice", components=components, letters="next")


@pytest.mark.parametrize(("game", "options"), [("choo_choo", {"mode": "switcher"}), ("wagon_dice", {})])
def test_own_tiles_go_everywhere_and_a_run_keeps_them(tmp_path, game, options):
    path = tmp_path / "own.toml"
    path.write_text(SMALL[game])
    options = options | {"components": path}
    size = envs.make_single(game, **options).reset()[0].shape
    assert (
        envs.make_vec(game, 2, **options).reset().shape[1:]
        == envs.make_batch(game, 2, **options).state().shape[1:]
        == size
    )
    assert envs.make_parallel(game, **options).state_space.shape == size
    assert started(game, render_mode="rgb_array", **options).render().any()
    train(game, steps=300, out=tmp_path / "run", settings=TINY, **options)
    path.unlink()
    assert "own.toml" not in (tmp_path / "run" / "manifest.json").read_text()
    assert (
        main(
            [
                game,
                tmp_path / "run",
                "search",
                "greedy",
                "optimal",
                "--regret",
                "--games",
                "20",
                "--json",
                tmp_path / "out",
            ]
        )
        == 0
    )
    _, search, greedy, optimal = (
        agent["regret"]["mean"] for agent in json.loads((tmp_path / "out").read_text())["agents"]
    )
    assert optimal == 0 <= search <= greedy + 0.001
    with pytest.raises(ValueError, match="other tiles"):
        arena.evaluate(game, [agents.load(tmp_path / "run"), "random"], components="standard")
