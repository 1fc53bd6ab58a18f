"""Writing files."""

import errno
import os
import stat

import pytest

from railgym.utils import files


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_an_error_names_the_target_and_leaves_it_whole(tmp_path):
    target = tmp_path / "a"
    target.write_text("old")
    with pytest.raises(OSError) as full, files.atomic_write(target):
        raise OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(OSError) as blocked:
        files.write_text(target / "b", "new")
    assert (full.value.filename, blocked.value.filename) == (str(target), str(target / "b"))
    assert contents(tmp_path) == {"a": "old"}


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a").touch(0o600)
    files.write_text(tmp_path / "a", "new")
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600


def test_a_file_that_cannot_be_replaced_gets_an_error_and_no_second_copy(tmp_path, monkeypatch):
    def refuse(source, target):
        raise PermissionError(errno.EACCES, "Access is denied", source)

    (tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(os, "rename", refuse)
    with pytest.raises(PermissionError, match="a.csv"):
        files.write_text(tmp_path / "a.csv", "new")
    assert contents(tmp_path) == {"a.csv": "old"}


def test_a_link_is_followed_and_a_pipe_is_refused(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    files.write_text(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"
    os.mkfifo(tmp_path / "pipe")
    for write in (files.check_writable, lambda path: files.write_text(path, "new")):
        with pytest.raises(ValueError, match="no regular file"):
            write(tmp_path / "pipe")
