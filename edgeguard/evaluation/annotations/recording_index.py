"""Finds the recording that an annotation file refers to, wherever it is in the dataset."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from edgeguard.errors import EdgeguardError
from edgeguard.evaluation.dataset import AUDIO_SUFFIXES, Example

_LABELS_SUFFIX_PATTERN = re.compile(r"[ ._-]*(labels?|label[ _]track|annotations?)[ \d]*$", re.IGNORECASE)


class RecordingIndex:
    """Ignores case and the audio suffix, because datasets are often converted to another format."""

    def __init__(self, recordings: Sequence[Example]) -> None:
        self._recordings_by_tail = defaultdict[tuple[str, ...], list[Example]](list)
        self._recordings_by_directory = defaultdict[tuple[str, ...], list[Example]](list)
        for recording in recordings:
            self._recordings_by_directory[recording.directories].append(recording)
            key = _build_key((*recording.directories, recording.path.name))
            for start in range(len(key)):
                self._recordings_by_tail[key[start:]].append(recording)

    def find_listed_recording(self, reference: str, annotation_file: Example) -> Example | None:
        """Return the recording for the file name or path `reference` in a row of `annotation_file`."""
        return self._find_nearest(re.split(r"[/\\]+", reference), annotation_file)

    def find_namesake(self, annotation_file: Example) -> Example | None:
        """Return the recording `NAME.wav` for `NAME.txt`, `NAME.wav.txt` or `NAME_labels.txt`."""
        stem, directories = annotation_file.path.stem, annotation_file.directories
        if recording := self._find_nearest((*directories, stem), annotation_file):
            return recording
        if name := _LABELS_SUFFIX_PATTERN.sub("", stem):
            return self._find_nearest((*directories, name), annotation_file)
        # Audacity's default file name is that of the label track.
        neighbors = self._recordings_by_directory.get(directories, [])
        return neighbors[0] if len(neighbors) == 1 else None

    def _find_nearest(self, parts: Sequence[str], annotation_file: Example) -> Example | None:
        """Among the recordings that match the most trailing `parts`, return the nearest to `annotation_file`."""
        key = _build_key(parts)
        tails = (key[start:] for start in range(len(key)))
        candidates = next(filter(None, map(self._recordings_by_tail.get, tails)), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        annotation_names = {*annotation_file.directories, annotation_file.path.stem}

        def rank_recording(recording: Example) -> tuple[int, ...]:
            return (
                len(os.path.commonpath([recording.path.parent, annotation_file.path.parent])),
                # As for metadata/train/weak.tsv and audio/train/weak/.
                len(annotation_names.intersection(recording.directories)),
                parts[-1] in (recording.path.name, recording.path.stem),
                -len(recording.directories),
            )

        best, runner_up, *_ = sorted(candidates, key=rank_recording, reverse=True)
        if rank_recording(best) == rank_recording(runner_up):
            raise EdgeguardError(
                f"{annotation_file.name} may refer to {best.name} or to {runner_up.name}. "
                "Give the recording's path and suffix in it, or move or remove one of the two."
            )
        return best


def _build_key(parts: Sequence[str]) -> tuple[str, ...]:
    # macOS stores file names decomposed.
    *directories, name = (unicodedata.normalize("NFC", part).casefold() for part in parts)
    stem, suffix = os.path.splitext(name)
    return (*directories, stem if suffix in AUDIO_SUFFIXES else name)
