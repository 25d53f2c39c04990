"""Level envelopes of a pulsed sound, and the onsets in them.

A room changes a steady tone's level by many dB and extends it into the gaps, but it does not move the onsets. So
intervals are measured between onsets, and levels are compared only with each other.
"""

from collections.abc import Iterator

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.alarms.spectrogram import convert_to_db, find_strong_columns

_RANGE_DB = np.float32(30)
_ONSET_SEARCH_FRAMES = (-20, 14)
"""Where a pulse may start, relative to the first frame of the step of its `Onset`."""


def compute_envelope(power: Float32Array) -> Float32Array:
    """Return `power` in dB, at most _RANGE_DB under its peak: digital silence would outweigh everything else."""
    level_db = convert_to_db(power)
    return np.maximum(level_db, level_db.max(axis=0) - _RANGE_DB)


def compute_envelopes(power: Float32Array, spectrum: Float32Array) -> Iterator[Float32Array]:
    """Yield alternative envelopes of the sound in the spectrogram `power` that has `spectrum`."""
    selected = power[:, find_strong_columns(spectrum)]
    # The sum follows a sweep or a warble.
    yield compute_envelope(selected.sum(axis=1))
    # Speech and a room's nulls seldom affect all harmonics at once.
    yield compute_envelope(selected).mean(axis=1)
    # One column separates two sounders.
    yield compute_envelope(power[:, int(spectrum.argmax())])


def compute_rise(level_db: Float32Array, previous_frames: int) -> Float32Array:
    """Return, for each frame, the mean level of the 5 frames from it minus that of the `previous_frames` before it."""
    kernel = np.array([1 / 5] * 5 + [-1 / previous_frames] * previous_frames, np.float32)
    return np.convolve(level_db - level_db.min(), kernel)[4 : len(level_db) + 4]


def find_onset(rise_db: Float32Array, first_frame: int, last_frame: int) -> int:
    """Return the frame of the steepest rise from `first_frame` to `last_frame`."""
    return first_frame + int(rise_db[first_frame : last_frame + 1].argmax())


def find_group_onset(rise_db: Float32Array, step_frame: int) -> int:
    """Return the frame of the steepest rise near `step_frame`, the first frame of the step of an `Onset`."""
    return find_onset(rise_db, step_frame + _ONSET_SEARCH_FRAMES[0], step_frame + _ONSET_SEARCH_FRAMES[1])
