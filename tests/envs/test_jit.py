"""Numba's cache, read-only installs and forks."""

import gc
import os
import shutil

import pytest
from numba.core.registry import CPUDispatcher
from support import ROOT, python, started

from railgym import agents
from railgym.envs.core.jit import fingerprint

# A whole game takes seconds to compile. This kernel reaches its rules and constants in the same way.
ROLL = """
import sys
import numpy as np
from railgym.envs.core import rng
from railgym.envs.core.jit import kernel

@kernel
def roll(rngs):
    rng.start_turn(rngs[0], 0)
    return rng.random_int(rngs[0], 1_000_000)

print(roll(rng.new_rngs(1, np.arange(1))), "torch" in sys.modules)
"""


@pytest.fixture
def site(tmp_path):
    for folder in ("utils", "envs"):
        shutil.copytree(ROOT / folder, tmp_path / "railgym" / folder, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "railgym" / "envs" / "roll.py").write_text(ROLL)
    return tmp_path


def first_roll(site, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    ran = python("-m", "railgym.envs.roll", cwd=site, env=inherited | {"PYTHONPATH": str(site)} | variables)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout, "compil" in ran.stderr


def test_the_cache_is_used_until_any_source_of_a_kernel_changes(site):
    roll, compiled = first_roll(site)
    assert compiled and "False" in roll and first_roll(site) == (roll, False)
    for entry in site.rglob("*.nbc"):
        entry.write_bytes(entry.read_bytes()[:50])
    assert first_roll(site) == (roll, True)
    path = site / "railgym" / "envs" / "core" / "rng.py"
    path.write_text(path.read_text().replace("DRAWS_PER_TURN = 256", "DRAWS_PER_TURN = 1024"))
    other_roll, compiled = first_roll(site)
    assert compiled and other_roll != roll


def test_it_runs_where_no_cache_can_be_written(site):
    # Files in the folders' places stop even root, as permissions would not.
    for path in [site / "home", *(package.with_name("__pycache__") for package in site.rglob("__init__.py"))]:
        path.touch()
    assert first_roll(site, HOME=str(site / "home"), XDG_CACHE_HOME=str(site / "home"))[1]
    assert not list(site.rglob("*.nbi"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
def test_a_fork_after_a_threaded_step_can_use_threads():
    code = """
import os, signal
from railgym import envs
batch = envs.make_batch("choo_choo", 5000, seed=0, threads=2)
batch.step([0] * 5000)
child = os.fork()
signal.alarm(60)
batch.step(batch.observe()[1].argmax(axis=1))
os.write(1, b"%d " % batch.scores().sum())
if child:
    os.wait()
"""
    parent, child = python("-c", code).stdout.split()
    assert parent == child != "0"


def test_every_kernel_is_defined_below_all_that_it_calls():
    """A kernel's cache entry is named when it is defined, so it would miss a function that is defined later."""
    for game in ("choo_choo", "wagon_dice"):
        agents.load("greedy").choose(started(game))
    compiled = [found for found in gc.get_objects() if type(found) is CPUDispatcher]
    kernels = [found.py_func for found in compiled if found.targetoptions.get("nogil")]
    assert len(kernels) > 30
    assert [kernel for kernel in kernels if not kernel.__qualname__.endswith(fingerprint(kernel))] == []


def test_a_full_quota_is_mentioned_once(tmp_path):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    (tmp_path / "roll.py").write_text(f"{limit}{ROLL}roll(rng.new_rngs(1, np.arange(4))[::2])  # compiles again")
    ran = python("-B", tmp_path / "roll.py", env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert ran.stdout == python("-c", ROLL).stdout != "", ran.stderr
    assert ran.stderr.count("cache cannot be written") == 1
