"""Reads the rows of a delimited text file, with errors that name the file and the line."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

from edgeguard.errors import EdgeguardError

MAX_FILE_MEGABYTES = 64
DELIMITERS = ("\t", ",", ";", "|")

_HEAD_BYTES = 8192
_HEAD_LINE_COUNT = 20


class Row(NamedTuple):
    line_number: int
    cells: list[str]
    """Without surrounding whitespace, and without the empty cells at the end."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    """The path as messages show it."""

    def read_head(self) -> list[str]:
        """Return the first lines, which identify the format."""
        return io.StringIO(self._read_text(_HEAD_BYTES), newline=None).read().split("\n")[:_HEAD_LINE_COUNT]

    def read_rows(self, delimiter: str, first_line_number: int = 1, *, has_quoting: bool = True) -> Iterator[Row]:
        """Yield the rows from `first_line_number` on, except empty ones and comments."""
        if self.path.stat().st_size > MAX_FILE_MEGABYTES << 20:
            raise EdgeguardError(f"{self.name} is larger than {MAX_FILE_MEGABYTES} MB. Evaluate it in parts.")
        lines = list(io.StringIO(self._read_text(), newline=None))[first_line_number - 1 :]
        reader = csv.reader(
            lines,
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for raw_cells in reader:
                if (cells := trim_cells(raw_cells)) and not cells[0].startswith("# "):
                    yield Row(first_line_number - 1 + reader.line_num, cells)
        except csv.Error as error:
            self.raise_error(first_line_number - 1 + reader.line_num, f"it is not valid CSV: {error}.")

    def raise_error(self, line_number: int, message: str) -> NoReturn:
        raise EdgeguardError(f"{self.name}, line {line_number}: {message}")

    def _read_text(self, max_bytes: int = -1) -> str:
        try:
            with self.path.open("rb") as stream:
                data = stream.read(max_bytes)
        except OSError as error:
            raise EdgeguardError(f"cannot read {self.name}: {str(error.strerror).lower()}.") from None
        return data.decode(json.detect_encoding(data), errors="replace")


def split_line(line: str, delimiter: str) -> list[str]:
    return trim_cells(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))


def trim_cells(raw_cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in raw_cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
