"""Long recordings for the first paper's windowed test: the user's own, or concatenated test clips."""

from pathlib import Path

import numpy as np
import soundfile

from edgeguard.audio_types import SAMPLE_RATE_HZ
from tools.reproductions.cache import ResultCache, compute_digest
from tools.reproductions.datasets import OTHER, Clip, list_audio_files, shuffle_clips
from tools.reproductions.splits import URBANSOUND_DANGER_LABELS

DANGER, HARMLESS = "danger", "harmless"

_CLIPS_PER_RECORDING = 5
_MAX_RECORDINGS_PER_CLASS = 50


def load_recordings(directory: Path) -> list[Clip]:
    clips = [
        Clip(path, label, OTHER, 0, path.name)
        for label in (DANGER, HARMLESS)
        for path in list_audio_files(directory / label)
    ]
    if not clips:
        raise SystemExit(f"{directory} has no audio files in a subdirectory named {DANGER} or {HARMLESS}.")
    return clips


def concatenate_test_clips(test_clips: list[Clip], cache: ResultCache) -> list[Clip]:
    """Build recordings of five clips each. Half of them have one positive clip, and half have none."""
    positives, negatives = (
        [clip for clip in shuffle_clips(test_clips) if (clip.label in URBANSOUND_DANGER_LABELS) == is_positive]
        for is_positive in (True, False)
    )
    directory = cache.directory / f"recordings-{compute_digest(test_clips)}"
    if not directory.exists():
        temporary_directory = directory.with_suffix(".partial")
        pair_count = min(_MAX_RECORDINGS_PER_CLASS, len(positives), len(negatives) // (2 * _CLIPS_PER_RECORDING - 1))
        for index in range(pair_count):
            for label, clips in ((DANGER, [positives.pop()]), (HARMLESS, [])):
                clips += [negatives.pop() for _ in range(_CLIPS_PER_RECORDING - len(clips))]
                samples = np.concatenate([clip.read_samples(SAMPLE_RATE_HZ) for clip in np.roll(clips, index)]).clip(
                    -1, 1
                )
                (temporary_directory / label).mkdir(parents=True, exist_ok=True)
                soundfile.write(temporary_directory / label / f"{index}.wav", samples, SAMPLE_RATE_HZ)
        temporary_directory.replace(directory)
    return load_recordings(directory)
