"""Recognizes and parses annotation files: ESC-50's and UrbanSound8K's CSV, DCASE's TSV, and Audacity's labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgeguard.evaluation.annotations.text_file import DELIMITERS, Row, TextFile, split_line
from edgeguard.evaluation.dataset import AUDIO_SUFFIXES

# Header names, without case and separators, in order of preference.
_FILE_HEADERS = ("filename", "slicefilename", "audiofilename", "fname", "file", "filepath", "path")
_CLASS_HEADERS = ("eventlabel", "eventlabels", "category", "class", "classname", "label", "labels")
_ONSET_HEADERS = ("onset", "eventonset", "start", "starttime")
_OFFSET_HEADERS = ("end", "endtime", "offset", "eventoffset")

# Audacity writes a decimal comma in some locales.
_SECONDS_PATTERN = re.compile(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?")


class Annotation(NamedTuple):
    class_name: str
    onset_seconds: float | None = None
    """None if the class applies to the whole recording."""
    offset_seconds: float | None = None


class Entry(NamedTuple):
    """What one row says of one recording."""

    recording: str | None
    """None if the file is named after its recording."""
    annotations: Sequence[Annotation]


@dataclass(frozen=True)
class Layout:
    """Where a file's rows start, and the indices of their columns."""

    delimiter: str = "\t"
    first_line_number: int = 1
    header: Sequence[str] = ()
    file_column: int | None = None
    class_column: int = 2
    time_columns: tuple[int, int] | None = (0, 1)
    has_class_list: bool = False


def detect_layout(file: TextFile) -> Layout | None:
    """Return None if `file` is not an annotation file. An empty one has Audacity's layout."""
    lines = file.read_head()
    if not "".join(lines).strip():
        return Layout()
    for line_number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            cells = split_line(line, delimiter)
            if layout := _match_header(file, cells, delimiter, line_number):
                return layout
            # Prose has commas and numbers too.
            is_table = delimiter == "\t" or file.path.suffix.lower() == ".csv"
            if is_table and (layout := _match_data_row(cells, delimiter, lines[: line_number - 1])):
                return layout
    return None


def read_entries(file: TextFile, layout: Layout) -> Iterator[Entry]:
    """Raise EdgeguardError at the first invalid row."""
    # Audacity does not quote its labels, which may contain quotation marks.
    has_quoting = bool(layout.header) or layout.delimiter != "\t"
    for row in file.read_rows(layout.delimiter, layout.first_line_number, has_quoting=has_quoting):
        if not has_quoting:
            row = row._replace(cells=[cell.strip('"') for cell in row.cells])
        # After a backslash, Audacity gives the frequency range of the previous label.
        if row.cells != layout.header and row.cells[0] != "\\" and (entry := _parse_row(file, layout, row)):
            yield entry


def _match_header(file: TextFile, cells: list[str], delimiter: str, line_number: int) -> Layout | None:
    names = [re.sub(r"\((s|sec|seconds)\)|[\W_]", "", cell.casefold()) for cell in cells]
    file_column, class_column, onset_column, offset_column = (
        next((names.index(header) for header in headers if header in names), None)
        for headers in (_FILE_HEADERS, _CLASS_HEADERS, _ONSET_HEADERS, _OFFSET_HEADERS)
    )
    if "slicefilename" in names or "fsid" in names:
        # UrbanSound8K's `start` and `end` are positions in the recording from which a clip was cut.
        onset_column = offset_column = None
    time_columns = None if onset_column is None or offset_column is None else (onset_column, offset_column)
    # The output of `scan --csv` has `peak_score`.
    if class_column is None or (file_column is None and time_columns is None) or "peakscore" in names:
        return None
    if time_columns is None and (onset_column, offset_column) != (None, None):
        file.raise_error(line_number, "the header must have both `onset` and `offset`, in seconds, or neither.")
    for column in (file_column, class_column, *(time_columns or ())):
        if column is not None and names.count(names[column]) > 1:
            file.raise_error(line_number, f"the header has the column {cells[column]!r} twice. Remove one.")
    has_class_list = names[class_column].endswith("labels")
    return Layout(delimiter, line_number + 1, cells, file_column, class_column, time_columns, has_class_list)


def _match_data_row(cells: list[str], delimiter: str, previous_lines: Sequence[str]) -> Layout | None:
    """Match `onset, offset, class`, after an optional file name and scene, as in DCASE's files before 2018."""
    has_file = bool(cells) and cells[0].lower().endswith(AUDIO_SUFFIXES)
    for column in (1, 2) if has_file else (0,):
        times, class_names = cells[column : column + 2], cells[column + 2 : column + 3]
        if len(times) < 2 or not all(map(_SECONDS_PATTERN.fullmatch, times)):
            continue
        if delimiter != "\t" and (not class_names or _SECONDS_PATTERN.fullmatch(class_names[0])):
            # A table of numbers, such as features.
            return None
        # A title is skipped, but not an earlier row that is invalid or has no event.
        is_row = [bool(re.match(rf"\s*([\d.,]+|.*\.\w+)([{delimiter}]|$)", line)) for line in previous_lines]
        first_line_number = [*is_row, True].index(True) + 1
        if any(len(split_line(line, delimiter)) > 2 for line in previous_lines[: first_line_number - 1]):
            # Under an unknown header, two numbers may be anything, such as ESC-50's fold and target.
            return None
        return Layout(delimiter, first_line_number, (), 0 if has_file else None, column + 2, (column, column + 1))
    return None


def _parse_row(file: TextFile, layout: Layout, row: Row) -> Entry | None:
    def get_cell(column: int) -> str:
        return row.cells[column] if column < len(row.cells) else ""

    if layout.header and len(row.cells) > len(layout.header):
        message = f"it has {len(row.cells)} cells, but the header has {len(layout.header)}."
        file.raise_error(row.line_number, f"{message} Quote any cell that contains {layout.delimiter!r}.")
    recording = None if layout.file_column is None else get_cell(layout.file_column)
    if recording == "":
        file.raise_error(row.line_number, "the file name is empty.")
    text = get_cell(layout.class_column)
    class_names = [name.strip() for name in re.split("[,;]", text)] if layout.has_class_list else [text]
    if layout.time_columns is None:
        # An empty list says that no class occurs, whereas an empty class says nothing.
        annotations = [Annotation(name) for name in class_names if name]
        return Entry(recording, annotations) if annotations or layout.has_class_list else None
    times = list(map(get_cell, layout.time_columns))
    if recording and not any(times):
        return Entry(recording, [Annotation(name) for name in class_names if name])
    for time in times:
        if not _SECONDS_PATTERN.fullmatch(time):
            file.raise_error(row.line_number, f"the time {time[:40]!r} must be a number of seconds, such as 12.5.")
    onset_seconds, offset_seconds = (float(time.replace(",", ".")) for time in times)
    if offset_seconds < max(0, onset_seconds):
        file.raise_error(
            row.line_number, f"the offset, {times[1]}, must not be negative or before the onset, {times[0]}."
        )
    return Entry(recording, [Annotation(name, onset_seconds, offset_seconds) for name in class_names])
