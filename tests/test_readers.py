"""Every reader, given anything, either loads it or raises a ValueError of one line."""

import copy
import json
import shutil
import tempfile
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, advance, choo_at, dice_at, legal, started

from railgym import agents, arena, envs
from railgym.agents.runs import read_progress, read_run_config
from railgym.training import config
from railgym.training.config import make_config
from railgym.training.run import RunFolder

EDGES = [
    -1,
    0,
    1,
    2,
    5,
    24,
    64,
    127,
    128,
    2**31,
    2**63,
    10**400,
    1e308,
    "",
    "mini",
    "wagon_dice",
    "../x",
    "\0",
    "\ud800",
]
scalars = st.sampled_from([None, True, *EDGES]) | st.integers() | st.floats() | st.text(max_size=5)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)


def read_settings(path):
    return config.read_settings(path, config.find_algorithm("ppo"))


@st.composite
def changed(draw, sample):
    """The sample with a value replaced, removed or added somewhere inside it."""
    root = {"sample": copy.deepcopy(sample)}
    parent, key = root, "sample"
    while isinstance(parent[key], dict | list) and parent[key] and draw(st.integers(0, 9)) < 9:
        parent = parent[key]
        key = draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    change = draw(st.sampled_from(["replace", "replace", "remove", "add"]))
    if change == "replace" or parent is root:
        parent[key] = draw(values)
    elif change == "remove":
        del parent[key]
    elif isinstance(parent, list):
        parent.append(parent[key])
    else:
        parent[draw(st.text(max_size=5))] = draw(values)
    return root["sample"]


@st.composite
def garbled(draw, data):
    start = draw(st.integers(0, len(data)))
    junk = draw(st.binary(max_size=6) | st.sampled_from([b"[" * 5000, b"9" * 5000, b"\xff\xfe", b'"', b"="]))
    return data[:start] + junk + data[start + draw(st.sampled_from([0, 1, 7, len(data)])) :]


def loads_or_refuses(read, naming=""):
    try:
        read()
    except ValueError as error:
        assert 0 < len(str(error)) < 2000 and type(error).__module__.split(".")[0] in ("builtins", "railgym")
        assert not isinstance(error, UnicodeError)
        assert naming in str(error)


@given(st.data())
@pytest.mark.parametrize(
    ("game", "sample"),
    [
        ("choo_choo", choo_at(heights=[4, 6, 6, 6], carrying=19, stations=[[], [5], [], []])),
        ("wagon_dice", dice_at([1, 1, 5, 3], 2, [[0, 27], [18]])),
    ],
)
def test_positions(game, sample, data):
    def read():
        env = started(game, position=position, render_mode="ansi")
        assert legal(env) and env.render() and env.observation_space("player_0").contains(env.observe("player_0"))
        advance(env, 0, 5)

    position = data.draw(changed(sample).filter(lambda position: position is not None))
    loads_or_refuses(read)


@given(st.data())
@pytest.mark.parametrize("game", ["choo_choo", "wagon_dice"])
def test_options_and_lists_of_tiles(game, data):
    rules = envs.make(game, components="mini").game
    options = data.draw(
        changed(rules.options | {"components": rules.tiles}).filter(lambda found: isinstance(found, dict))
    )
    loads_or_refuses(lambda: advance(started(game, **options), 0, 5))


def report(path):
    results = arena.load_results(path)
    results.save_csv(path.with_name("out.csv"))
    return str(results)


def resume(path):
    run = RunFolder(path.parent)
    return make_config(stored=read_run_config(run.path)), read_progress(run.path)


def play(path):
    agent = agents.load(path.parent)
    env = started(agent.game.name, **agent.game.options)
    env.step(0 if legal(env) == [0] else agent.choose(env))


READERS = {
    DATA / "agent-v1-choo_choo" / "manifest.json": play,
    DATA / "replay-v1.json": arena.load_replay,
    DATA / "results-v1.json": report,
    DATA / "benchmark-v1.json": report,
    DATA / "run-v1" / "settings.json": resume,
    DATA / "run-v1" / "progress.json": resume,
    ROOT / "agents" / "tasks" / "dice-2p.toml": read_settings,
    ROOT / "examples" / "tiles" / "choo_choo.toml": lambda path: envs.make("choo_choo", components=path),
    ROOT / "examples" / "tiles" / "wagon_dice.toml": lambda path: envs.make("wagon_dice", components=path),
}


@given(st.data())
@pytest.mark.parametrize("sample", READERS, ids=lambda path: path.name)
def test_files(sample, data):
    content = garbled(sample.read_bytes())
    if sample.suffix == ".json":
        documents = changed(json.loads(sample.read_text())).map(lambda document: json.dumps(document).encode())
        content = st.one_of(documents, documents, content)
    with tempfile.TemporaryDirectory() as folder:
        if sample.parent.parent == DATA:
            shutil.copytree(sample.parent, folder, dirs_exist_ok=True)
        path = Path(folder, sample.name)
        path.write_bytes(data.draw(content))
        # A sound settings.json may still ask for what training refuses, and that message is about the setting.
        loads_or_refuses(lambda: READERS[sample](path), naming="" if READERS[sample] is resume else folder)


@given(st.data())
@pytest.mark.parametrize(
    "sample", [sample for sample in READERS if sample.suffix == ".toml"], ids=lambda path: path.name
)
def test_toml_files_with_a_value_changed(sample, data):
    lines = sample.read_text().splitlines()
    number = data.draw(st.sampled_from([number for number, line in enumerate(lines) if " = " in line]))
    lines[number] = f"{lines[number].partition('=')[0]}= {json.dumps(data.draw(values))}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, sample.name)
        path.write_text("\n".join(lines))
        loads_or_refuses(lambda: READERS[sample](path), naming=str(path))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "entropy = 0.1\nsymmetry = True", "not valid TOML.*line 2, column 12"),
        ("a.json", '{"symmetry": False}', "not valid JSON.*line 1 column 14"),
        ("a.toml", "```toml\nentropy = 0.1\n```", "not valid TOML.*line 1"),
        ("a.json", "{\u201centropy\u201d: 0.1}", "not valid JSON.*line 1 column 2"),
    ],
)
def test_the_cause_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read_settings(tmp_path / name)


@given(changed(tomllib.loads((ROOT / "agents/tasks/dice-2p.toml").read_text())["ppo"] | {"layers": [8, 8]}))
def test_settings(changes):
    loads_or_refuses(lambda: make_config("wagon_dice", settings=changes))


def test_a_file_past_its_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(2**32)
    for read in (arena.load_replay, arena.load_results, read_settings):
        with pytest.raises(ValueError, match="huge.json: larger than the limit"):
            read(tmp_path / "huge.json")
