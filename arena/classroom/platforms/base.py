"""What marking needs to know of a course platform: its download, its gradebook, and how feedback goes back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path


@dataclass
class Upload:
    """A file or a folder of one student's, as it lies in the download."""

    student: str
    path: Path
    original: str  # the name that the student gave it. It is "" for a folder whose files have their own names
    id: str | None = None
    platform: str | None = None
    attempt: str = ""  # a later one is greater
    handed_in: datetime | None = None
    late: bool | None = None
    reply_to: str | None = None  # the name of its feedback in the zip that the platform takes
    is_work: bool = True  # else the platform made it, such as a receipt
    doubts: list[str] = field(default_factory=list)


class Platform(ABC):
    name: str
    marks_columns: re.Pattern[str] | None = None  # the headings in its gradebook that can take marks

    @abstractmethod
    def recognises(self, names: Sequence[str]) -> bool:
        """Whether a folder with items of these names is its download."""

    @abstractmethod
    def uploads(self, item: Path) -> list[Upload]:
        """What an item of such a folder is to its students. Empty if it is not the platform's."""

    def id_column(self, headings: Sequence[str]) -> int | None:
        """Where a row of its gradebook has the student's id. None if these are not the headings."""
        return None

    def id_in(self, cell: str) -> str:
        """Empty for a row that is no student's."""
        return cell

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        """What the gradebook says that a column is out of, if it does. The first row has the headings."""
        return ""
