"""A script that railgym has loaded is still the user's own: its caches and its pickles work without railgym."""

import pickle
import sys

import pytest
from support import python

from railgym import agents

SCRIPT = """
from __future__ import annotations
import dataclasses, pathlib, pickle
import numba

@numba.njit(cache=True)
def inner(count):  # too long to be inlined
    return sum([len(str(number)) * 0 for number in range(count)]) + {value}

@numba.njit(cache=True)
def outer(count):
    return inner(count) + inner(count + 1)

@dataclasses.dataclass
class Agent:
    value: int
    def choose(self, env):
        return env.legal_actions()[0]

def make_agent(seed):
    return Agent(outer(3))

if __name__ == "__main__":
    print(outer(3))
"""
LOADING = "import sys; from railgym import agents; print(*(agents.load(name).value for name in sys.argv[1:]))"
SMALL = """
import pathlib, pickle
class Agent:
    value = {value}
    def choose(self, env):
        return env.legal_actions()[0]
def make_agent(seed):
    stored = pathlib.Path(__file__).with_suffix(".pkl")
    stored.write_bytes(pickle.dumps(Agent()))
    return pickle.loads(stored.read_bytes())
"""


def write(path, text, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.format(value=value))
    return f"{path}:make_agent"


def printed(*arguments, **details):
    ran = python(*arguments, **details)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.split()


@pytest.mark.parametrize("name", ["mine", pytest.param("test", marks=pytest.mark.slow)])
def test_a_script_with_a_numba_cache_still_runs_after_it_has_played(tmp_path, monkeypatch, name):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    script = tmp_path / f"{name}.py"
    assert printed("-c", LOADING, write(script, SCRIPT, 1)) == ["2"]
    assert list(tmp_path.rglob("*.nbi"))
    assert printed(script) == printed("-c", f"import {name}; print({name}.outer(3))", cwd=tmp_path) == ["2"]


@pytest.mark.slow
def test_two_scripts_of_one_name_keep_their_compiled_code(tmp_path):
    names = [write(tmp_path / str(value) / "mine.py", SCRIPT, value) for value in (1, 2)]
    for value, name in enumerate(names, 1):
        assert printed("-c", "import mine; print(mine.outer(3))", cwd=tmp_path / str(value)) == [str(2 * value)]
        assert printed("-c", LOADING, name) == [str(2 * value)]
    assert printed("-c", LOADING, *names) == ["2", "4"]


def test_the_pickles_of_a_script_open_without_railgym(tmp_path):
    names = [write(tmp_path / str(value) / "pickler.py", SMALL, value) for value in (1, 2)]
    loaded = [agents.load(name) for name in names * 2]
    assert [pickle.loads(pickle.dumps(agent)).value for agent in loaded] == [1, 2, 1, 2]
    for value in "12":
        code = "import pickle; print(pickle.load(open('pickler.pkl', 'rb')).value)"
        assert printed("-c", code, cwd=tmp_path / value) == [value]


def test_a_script_takes_the_name_of_no_other_module(tmp_path, monkeypatch):
    assert agents.load(write(tmp_path / "pickle.py", SMALL, 1)).value == 1 and sys.modules["pickle"] is pickle
    assert agents.load(write(tmp_path / "old" / "twin.py", SMALL, 2)).value == 2
    write(tmp_path / "new" / "twin.py", SMALL, 3)
    monkeypatch.chdir(tmp_path / "new")
    assert agents.load("twin:make_agent").value == 3
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "new")
    assert agents.load("twin:make_agent").value == 3
