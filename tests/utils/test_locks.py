"""Locks, on file systems with and without flock."""

import errno
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from support import wait_for

from railgym.agents.planning.cache import cached
from railgym.utils import locks
from railgym.utils.locks import file_lock

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def no_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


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


def test_so_has_a_soft_lock(tmp_path, no_flock):
    test_a_lock_has_one_holder(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_soft_lock_whose_process_has_ended_is_free(tmp_path, no_flock):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    (tmp_path / "lock").write_text(f"{socket.gethostname()} {ended.pid} 0")
    assert is_free(tmp_path / "lock")


@pytest.mark.parametrize("owner", ["another-machine 1 0", ""])
def test_any_other_soft_lock_is_free_once_it_is_stale(tmp_path, no_flock, owner):
    (tmp_path / "lock").write_text(owner)
    assert not is_free(tmp_path / "lock")
    os.utime(tmp_path / "lock", (0, 0))
    assert is_free(tmp_path / "lock")


def test_a_holder_keeps_its_soft_lock_fresh(tmp_path, no_flock, monkeypatch):
    monkeypatch.setattr(locks, "STALE_SECONDS", 0.5)
    with file_lock(tmp_path / "lock", 0):
        os.utime(tmp_path / "lock", (0, 0))
        wait_for(lambda: (tmp_path / "lock").stat().st_mtime > 0)


def test_tables_are_cached_without_flock(tmp_path, no_flock, monkeypatch):
    monkeypatch.setenv("RAILGYM_CACHE", str(tmp_path))
    assert cached("test", 1, lambda: {"values": np.ones(2)})["values"].tolist() == [1, 1]
    assert [path.suffix for path in tmp_path.iterdir()] == [".table"]
