"""Gradescope: a folder `submission_<id>` for each submission, and their senders in `submission_metadata.yml`."""

import contextlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from railgym.arena.classroom.platforms.base import Platform, Upload
from railgym.utils import files
from railgym.utils.records import from_plain
from railgym.utils.validation import error_context

METADATA = "submission_metadata.yml"


class _Sender(msgspec.Struct, rename=lambda name: f":{name}"):
    name: str = ""
    sid: str = ""
    email: str = ""


class _Submission(msgspec.Struct, rename=lambda name: f":{name}"):
    submitters: list[_Sender] = []
    created_at: str = ""


class Gradescope(Platform):
    name = "Gradescope"

    def recognises(self, names: Sequence[str]) -> bool:
        return METADATA in names

    def uploads(self, item: Path) -> list[Upload]:
        """The metadata stands for all the folders that it lists. Each member of a group gets the group's work."""
        if item.name != METADATA:
            return []
        uploads = []
        for folder, submission in _read(item).items():
            for sender in submission.submitters:
                path, id_ = item.with_name(Path(folder).name or "_"), sender.sid or sender.email or None
                upload = Upload(sender.name or folder, path, "", id_, self.name, submission.created_at)
                with contextlib.suppress(ValueError):
                    upload.handed_in = datetime.fromisoformat(submission.created_at).astimezone()
                uploads.append(upload)
        return uploads


def _read(path: Path) -> dict[str, _Submission]:
    import yaml

    with error_context(path.name):
        text = files.decode(files.read_bytes(path, 256 * files.MEGABYTE))
        try:
            # This loader makes only text, lists and mappings. So an id keeps its leading zeros.
            return from_plain(yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), dict[str, _Submission])
        except yaml.YAMLError as error:
            raise ValueError(f"not valid YAML: {str(error)[:200]}") from None
