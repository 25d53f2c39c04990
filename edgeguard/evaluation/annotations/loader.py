"""Reads all annotation files of a dataset, and groups the annotations by recording."""

from dataclasses import dataclass, field
from functools import cache

from edgeguard.evaluation.annotations.formats import Annotation, Layout, detect_layout, read_entries
from edgeguard.evaluation.annotations.recording_index import RecordingIndex
from edgeguard.evaluation.annotations.text_file import TextFile
from edgeguard.evaluation.dataset import Dataset, Example
from edgeguard.evaluation.formatting import format_count, format_names


@dataclass
class DatasetAnnotations:
    by_recording: dict[Example, list[Annotation]] = field(default_factory=dict)
    """An empty list means that a recording has no event."""
    timed_recordings: set[Example] = field(default_factory=set)
    """The recordings whose annotation file gives onsets and offsets."""
    unrecognized_files: list[Example] = field(default_factory=list)
    """The text files that are not annotation files."""
    notes: list[str] = field(default_factory=list)


def load_annotations(dataset: Dataset) -> DatasetAnnotations:
    """Raise EdgeguardError if an annotation file is invalid, because skipping a row would change the metrics."""
    result, index = DatasetAnnotations(), RecordingIndex(dataset.audio_examples if dataset.text_files else ())
    used_names, unmatched_names = [], []
    for example in dataset.text_files:
        file = TextFile(example.path, example.name)
        if (layout := detect_layout(file)) is None:
            result.unrecognized_files.append(example)
        elif annotations := _read_file(example, file, layout, index, result.notes):
            used_names.append(example.name)
            for recording, items in annotations.items():
                _merge_annotations(result.by_recording.setdefault(recording, []), items)
            result.timed_recordings.update(annotations if layout.time_columns else ())
        else:
            unmatched_names.append(example.name)
    if used_names:
        result.notes.insert(0, f"Read {format_count(len(used_names), 'annotation file')}: {format_names(used_names)}.")
    # Any other .txt file is probably documentation.
    stems = {recording.path.stem for recording in dataset.audio_examples} if result.unrecognized_files else set()
    if names := [
        file.name for file in result.unrecognized_files if file.path.suffix != ".txt" or file.path.stem in stems
    ]:
        result.notes.append(f"Not in a known annotation format: {format_names(names)}.")
    if unmatched_names:
        count = format_count(len(unmatched_names), "annotation file")
        result.notes.append(f"Skipped {count} that matched no recording: {format_names(unmatched_names)}.")
    return result


def _read_file(
    example: Example, file: TextFile, layout: Layout, index: RecordingIndex, notes: list[str]
) -> dict[Example, list[Annotation]]:
    if layout.file_column is None:
        if (recording := index.find_namesake(example)) is None:
            return {}
        return {recording: [item for entry in read_entries(file, layout) for item in entry.annotations]}
    annotations: dict[Example, list[Annotation]] = {}
    missing_names: dict[str, None] = {}
    find_recording = cache(lambda reference: index.find_listed_recording(reference, example))
    for entry in read_entries(file, layout):
        if recording := find_recording(entry.recording):
            annotations.setdefault(recording, []).extend(entry.annotations)
        else:
            missing_names[str(entry.recording)] = None
    if annotations and missing_names:
        count = format_count(len(missing_names), "missing recording")
        notes.append(f"{file.name} lists {count}: {format_names(missing_names)}.")
    return annotations


def _merge_annotations(annotations: list[Annotation], new_annotations: list[Annotation]) -> None:
    """Drop repetitions, which are common across a dataset's folds, and clip labels that timed events restate."""
    merged = dict.fromkeys([*annotations, *new_annotations])
    timed_classes = {item.class_name for item in merged if item.onset_seconds is not None}
    annotations[:] = [item for item in merged if item.onset_seconds is not None or item.class_name not in timed_classes]
