"""Locks, on file systems with and without flock."""

import errno
import os

import numpy as np
import pytest
from support import python

from railgym.agents.planning.cache import cached
from railgym.utils import locks
from railgym.utils.locks import file_lock

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def no_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)


def is_free(path):
    try:
        with file_lock(path, 0):
            return True
    except TimeoutError:
        return False


def test_a_lock_has_one_holder(tmp_path):
    with file_lock(tmp_path / "lock", None):
        assert not is_free(tmp_path / "lock")
    assert is_free(tmp_path / "lock")


def test_so_has_a_lease_for_as_long_as_its_holder_lives(tmp_path, no_flock):
    test_a_lock_has_one_holder(tmp_path)
    assert list(tmp_path.iterdir()) == []


DIES_WITH_THE_LEASE = """
import os, pathlib, socket, sys
from railgym.utils import locks
if sys.argv[2] == "elsewhere":
    socket.gethostname = lambda: "another-machine"
locks.LEASE_SECONDS, locks._has_locks = 0.6, lambda folder: False
with locks.file_lock(pathlib.Path(sys.argv[1]), 0):
    os._exit(0)
"""


@pytest.mark.parametrize("no_flock", [errno.ENOLCK], indirect=True)
@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_the_lease_of_a_killed_process_is_free(tmp_path, no_flock, where):
    python("-c", DIES_WITH_THE_LEASE, tmp_path / "lock", where)
    assert (tmp_path / "lock").exists() and is_free(tmp_path / "lock")


@pytest.mark.parametrize("no_flock", [errno.ENOLCK], indirect=True)
def test_a_lock_file_that_an_earlier_release_left_is_free(tmp_path, no_flock, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 10)  # filelock first watches a file that it cannot read
    (tmp_path / "lock").write_text("another-machine 1 0")
    assert is_free(tmp_path / "lock")


def test_tables_are_cached_without_flock(tmp_path, no_flock, monkeypatch):
    monkeypatch.setenv("RAILGYM_CACHE", str(tmp_path))
    assert cached("test", 1, lambda: {"values": np.ones(2)})["values"].tolist() == [1, 1]
    assert [path.suffix for path in tmp_path.iterdir()] == [".table"]
