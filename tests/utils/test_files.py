"""Writing files."""

import errno
import os
import stat

import pytest

from railgym.utils import files


def refuse_to_replace(monkeypatch, times):
    """As Windows does while another program has the target open."""
    replace, refusals = os.replace, iter(range(times))

    def refusing(source, target):
        if next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied", source)
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_file_that_is_busy_for_a_moment_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("old")
    refuse_to_replace(monkeypatch, 3)
    files.write_text(tmp_path / "a.csv", "new")
    assert contents(tmp_path) == {"a.csv": "new"}


def test_the_data_for_a_file_that_stays_busy_is_kept_beside_it(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("old")
    refuse_to_replace(monkeypatch, 1000)
    for number in "12":
        with pytest.raises(files.KeptElsewhere, match=f"a.csv .* a?.*a.kept-{number}.csv"):
            files.write_text(tmp_path / "a.csv", number)
    assert contents(tmp_path) == {"a.csv": "old", "a.kept-1.csv": "1", "a.kept-2.csv": "2"}


def test_an_error_names_the_target_and_leaves_it_whole(tmp_path):
    target = tmp_path / "a"
    target.write_text("old")
    with pytest.raises(OSError) as full, files.atomic_write(target):
        raise OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(NotADirectoryError) as blocked:
        files.write_text(target / "b", "new")
    assert (full.value.filename, blocked.value.filename) == (str(target), str(target / "b"))
    assert contents(tmp_path) == {"a": "old"}


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a").touch(0o600)
    files.write_text(tmp_path / "a", "new")
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600


def test_a_file_that_takes_standard_output_keeps_what_was_printed(tmp_path, monkeypatch):
    with open(tmp_path / "log", "w") as log:
        monkeypatch.setattr("sys.__stdout__", log)
        log.write("before ")
        files.write_text(tmp_path / "log", "report ")
        log.write("after")
    assert contents(tmp_path) == {"log": "before report after"}
