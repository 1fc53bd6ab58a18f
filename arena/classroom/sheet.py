"""A platform's table, in which cells can be replaced while every other byte stays as it was."""

import json
import re

from railgym.utils import files

MAX_BYTES = 64 * files.MEGABYTE
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Sheet:
    """The csv module would write the quotes in its own way, so this keeps where each cell's text lies."""

    def __init__(self, path: files.PathLike) -> None:
        data = files.read_bytes(path, MAX_BYTES)
        if data.startswith(_WORKBOOKS):
            raise ValueError(
                "it was saved as a workbook, as Excel does; use the platform's own export, or save it as CSV"
            )
        self._encoding: str = json.detect_encoding(data)
        try:
            self._text = data.decode(self._encoding)
        except UnicodeDecodeError:  # as Excel saves it. Latin-1 gives every byte back
            self._encoding, self._text = "latin-1", data.decode("latin-1")
        unquoted = re.sub(r'"[^"]*"', "", self._text[:100_000])
        self.separator = max(",;\t", key=unquoted.count)
        if ";" in (first := unquoted.partition("\n")[0]) and "," not in first:  # its numbers have commas too
            self.separator = ";"
        cell = re.compile(rf'("(?:[^"]|"")*+"|[^{self.separator}\r\n]*)({self.separator}|\r\n?|\n|\Z)')
        self.rows: list[list[str]] = [[]]
        self._spans: list[list[tuple[int, int]]] = [[]]
        self._new: dict[tuple[int, int], str] = {}
        for found in cell.finditer(self._text):
            text = found[1]
            self.rows[-1].append((text[1:-1].replace('""', '"') if re.fullmatch('".*"', text, re.S) else text).strip())
            self._spans[-1].append(found.span(1))
            if found[2] != self.separator:
                self.rows.append([])
                self._spans.append([])

    def replace(self, row: int, column: int, text: str) -> None:
        """A row that stops short of this column is filled up with empty cells."""
        self._new[row, column] = text

    def as_bytes(self) -> bytes:
        parts, done, widths = [], 0, [len(spans) for spans in self._spans]
        for (row, column), text in sorted(self._new.items()):
            start, end = self._spans[row][column] if column < len(self._spans[row]) else [self._spans[row][-1][1]] * 2
            if (start < end and self._text[start] == '"') or re.search(rf'[{self.separator}"\r\n]', text):
                text = '"' + text.replace('"', '""') + '"'
            parts += [self._text[done:start], self.separator * (column + 1 - widths[row]), text]
            done, widths[row] = end, max(widths[row], column + 1)
        return "".join([*parts, self._text[done:]]).encode(self._encoding, "xmlcharrefreplace")
