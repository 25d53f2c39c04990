"""Copies marked clips into the layout that the training tools read: one directory per label, and a manifest."""

import csv
import io
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from edgeguard.errors import MarkError
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.history import Mark

MANIFEST_FILE_NAME = "manifest.csv"
MANIFEST_COLUMNS = ("file", "label", "kind", "split", "group", "origin", "dataset", "licence")


def export_marked_clips(marks: Sequence[Mark], clips: ClipStore, output_directory: Path) -> int:
    """Return the number of `marks` that have a clip. An existing manifest keeps its content and its delimiter."""
    rows = {mark.alert.id: _build_manifest_row(mark) for mark in marks if clips.get_path(mark.alert.id).exists()}
    if not rows:
        raise MarkError("no mark has a clip. Clips are stored only with `clips: on` in the config, and for keep_days")
    manifest_path = output_directory / MANIFEST_FILE_NAME
    try:
        # With surrogateescape, a manifest in a spreadsheet's legacy encoding is written back unchanged.
        text = manifest_path.read_bytes().decode(errors="surrogateescape") if manifest_path.exists() else ""
        text = _extend_manifest(text, rows.values(), manifest_path)
        for alert_id, row in rows.items():
            (output_directory / row["label"]).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(clips.get_path(alert_id), output_directory / row["file"])
        partial_path = manifest_path.with_suffix(".partial")
        partial_path.write_bytes(text.encode(errors="surrogateescape"))
        partial_path.replace(manifest_path)
    except OSError as error:
        raise MarkError(f"{error.filename or output_directory}: {error.strerror}") from None
    return len(rows)


def _build_manifest_row(mark: Mark) -> dict[str, str]:
    # The clip is known only not to contain its alert's label. The training tools treat an unknown label as background.
    label, mark_id = f"not_{mark.alert.label}", mark.alert.id
    file_name = f"{label}/{mark_id}.wav"
    values = (file_name, label, "everyday", "train", f"mark-{mark_id}", "edgeguard marks", "marks", "private")
    return dict(zip(MANIFEST_COLUMNS, values, strict=True))


def _extend_manifest(text: str, rows: Iterable[dict[str, str]], path: Path) -> str:
    """Return `text` followed by those of `rows` that it lacks. Raise MarkError if it is not a manifest."""
    if not text.removeprefix("\ufeff").strip():
        text = ",".join(MANIFEST_COLUMNS) + "\r\n"
    stream = io.StringIO(text.removeprefix("\ufeff"), newline="")
    delimiter = next((character for character in text if character in ",;\t"), ",")
    try:
        header, *existing_rows = csv.reader(stream, delimiter=delimiter, strict=True)
    except csv.Error:
        header, existing_rows = [], []
    columns = [name.strip().lower() for name in header]
    if (
        columns.count("file") != 1
        or columns.count("label") != 1
        or any(len(row) > len(header) for row in existing_rows)
    ):
        raise MarkError(
            f"{path} must be UTF-8 text, separated by commas, semicolons or tabs, whose first line names the columns "
            "file and label once each. Fix it, or export to another directory"
        )
    existing_files = {dict(zip(columns, row, strict=False)).get("file") for row in existing_rows}
    new_lines, line_end = io.StringIO(), "\r\n" if "\r\n" in text else "\n"
    csv.writer(new_lines, delimiter=delimiter, lineterminator=line_end).writerows(
        [row.get(column, "") for column in columns] for row in rows if row["file"] not in existing_files
    )
    return text + ("" if text.endswith(("\r", "\n")) else line_end) + new_lines.getvalue()
