"""Loads ESC-50, UrbanSound8K and some screams, from a directory with a manifest or from the official layouts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from edgeguard.audio_types import Float32Array
from tools.datasets.sources import hash_to_fraction, read_table
from tools.datasets.splits import is_validation_group

PAPER_SAMPLE_RATE_HZ = 22_050
ESC50, URBANSOUND, OTHER = "esc50", "us8k", "other"
TEST_FOLDS = {URBANSOUND: (2, 10), ESC50: (5,)}
"""The shipped models were not trained on these, and nothing here is trained or tuned on UrbanSound8K's."""

_AUDIO_FORMATS = {*soundfile.available_formats(), "OPUS"}
_SHIPPED_TRAINING_FOLDS = {URBANSOUND: (1, 3), ESC50: (1, 2, 3, 4)}
_LABELS_BY_CLASS_NAME = {
    "dog": "dog_bark",
    "crying_baby": "baby_crying",
    "coughing": "cough",
    "sneezing": "sneeze",
    "gun_shot": "gunshot",
}


@dataclass(frozen=True)
class Clip:
    path: Path
    label: str
    dataset: str
    fold: int
    group: str
    """The recording that the clip is from."""

    @property
    def is_test(self) -> bool:
        return self.fold in TEST_FOLDS.get(self.dataset, ())

    def read_samples(self, sample_rate_hz: int) -> Float32Array:
        try:
            samples, file_rate_hz = soundfile.read(self.path, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise SystemExit(f"{self.path} cannot be read: {error.error_string}") from None
        if not len(samples):
            raise SystemExit(f"{self.path} has no samples.")
        return np.asarray(soxr.resample(samples.mean(axis=1), file_rate_hz, sample_rate_hz), np.float32)


def load_manifest_dataset(directory: Path) -> list[Clip]:
    rows = _read_rows(directory / "manifest.csv", "file", "label", "dataset", "fold", "group", "split", "rate")
    # Half of the screams were recorded at 8 kHz, and their bandwidth alone would identify them.
    screams = [
        row for row in rows if (row["label"], row["split"]) == ("scream", "train") and _parse_int(row["rate"]) > 8000
    ]
    return _validate_clips(
        Clip(directory / row["file"], row["label"], row["dataset"], _parse_int(row["fold"]), row["group"])
        for row in [*(row for row in rows if row["dataset"] != OTHER), *screams]
    )


def load_official_datasets(esc50: Path, urbansound: Path, screams: Path | None) -> list[Clip]:
    """Load the three directories. Recordings that are in both datasets are dropped from UrbanSound8K."""

    def create_clip(path: Path, class_name: str, dataset: str, fold: str, freesound_id: str) -> Clip:
        label = _LABELS_BY_CLASS_NAME.get(class_name, class_name)
        return Clip(path, label, dataset, _parse_int(fold), f"freesound-{freesound_id}")

    clips = [
        create_clip(esc50 / "audio" / row["filename"], row["category"], ESC50, row["fold"], row["src_file"])
        for row in _read_rows(esc50 / "meta/esc50.csv", "filename", "category", "fold", "src_file")
    ]
    esc50_groups = {clip.group for clip in clips}
    for row in _read_rows(urbansound / "metadata/UrbanSound8K.csv", "slice_file_name", "class", "fold", "fsID"):
        path = urbansound / f"audio/fold{row['fold']}" / row["slice_file_name"]
        if (clip := create_clip(path, row["class"], URBANSOUND, row["fold"], row["fsID"])).group not in esc50_groups:
            clips.append(clip)
    scream_paths = list_audio_files(screams) if screams else []
    return _validate_clips([*clips, *(Clip(path, "scream", OTHER, 0, path.name) for path in scream_paths)])


def list_audio_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if path.suffix[1:].upper() in _AUDIO_FORMATS)


def select_shipped_validation(clips: list[Clip]) -> list[Clip]:
    """Return the `clips` that were held out from the shipped models' training, for validation."""
    candidates = [clip for clip in clips if clip.fold in _SHIPPED_TRAINING_FOLDS.get(clip.dataset, ())]
    group_sizes = Counter(clip.group for clip in candidates)
    return [clip for clip in candidates if is_validation_group(clip.group, group_sizes[clip.group])]


def shuffle_clips(clips: Iterable[Clip]) -> list[Clip]:
    """Return `clips` in a deterministic, pseudorandom order."""
    return sorted(clips, key=lambda clip: hash_to_fraction(clip.path.stem))


def describe_clips(clips: list[Clip]) -> str:
    folds = sorted({clip.fold for clip in clips})
    return f"{len(clips)} clips of fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}"


def _read_rows(path: Path, *columns: str) -> list[dict[str, str]]:
    try:
        rows = read_table(path)
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"{path} cannot be read: {getattr(error, 'strerror', 'it is not UTF-8')}.") from None
    # A spreadsheet may have written a byte order mark before the first column's name.
    rows = [{str(name).lstrip("\ufeff"): value for name, value in row.items()} for row in rows]
    if not rows or any(row.get(column) is None for row in rows for column in columns):
        raise SystemExit(f"{path} must be comma-separated, with these columns in every row: {', '.join(columns)}.")
    return rows


def _parse_int(cell: str) -> int:
    try:
        return int(cell or 0)
    except ValueError:
        raise SystemExit(f"In the table of clips, the fold or rate {cell!r} is not an integer.") from None


def _validate_clips(unsorted_clips: Iterable[Clip]) -> list[Clip]:
    clips = sorted(unsorted_clips, key=lambda clip: (clip.dataset, clip.path.name))
    if missing := [clip.path for clip in clips if not clip.path.is_file()]:
        raise SystemExit(f"{len(missing)} of the listed clips are missing, such as {missing[0]}.")
    folds = {(clip.dataset, clip.fold) for clip in clips}
    if not folds >= {*((ESC50, fold) for fold in range(1, 6)), *((URBANSOUND, fold) for fold in range(1, 4))}:
        raise SystemExit("The experiments need ESC-50's five folds, and folds 1 to 3 of UrbanSound8K.")
    return clips
