"""Formats counts, lists of names and tables for the notes and reports of `evaluate`."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from edgeguard.sources.display import sanitize_file_name

MAX_LISTED_NAMES = 10

Table: TypeAlias = list[list[str]]
"""The first row is the header."""


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def format_names(names: Iterable[str], max_count: int = MAX_LISTED_NAMES) -> str:
    """Join the first `max_count` distinct `names`, and count the remainder."""
    distinct_names = list(dict.fromkeys(names))
    omitted_count = len(distinct_names) - max_count
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(sanitize_file_name, distinct_names[:max_count])) + suffix


def format_cell(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)


def format_table(table: Sequence[Sequence[str]], left_aligned_columns: Collection[int] = (0,)) -> str:
    widths = [max(len(row[column]) for row in table if column < len(row)) for column in range(len(table[0]))]

    def pad_cell(column: int, cell: str) -> str:
        return cell.ljust(widths[column]) if column in left_aligned_columns else cell.rjust(widths[column])

    return "\n".join("  ".join(pad_cell(*pair) for pair in enumerate(row)).rstrip() for row in table)
