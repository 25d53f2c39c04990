"""Formats the rows of every CSV file that a command prints."""

import csv
import io
from collections.abc import Iterable

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def format_csv_row(cells: Iterable[str | float | None]) -> str:
    """Return one row without its line terminator. None is an empty cell.

    A string that a spreadsheet would evaluate as a formula gets a leading apostrophe. Numbers are unchanged.
    """
    buffer = io.StringIO()
    # Strings are always quoted, because a spreadsheet may also split an unquoted one at a semicolon or a tab.
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_escape_formula, cells))
    return buffer.getvalue().removesuffix("\r\n")


def _escape_formula(cell: str | float | None) -> str | float | None:
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_PREFIXES) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell
