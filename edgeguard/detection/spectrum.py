"""The power spectrum and RMS level, computed once for all detectors."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from edgeguard.audio_types import BIN_COUNT, FRAME_SAMPLES, STEP_SAMPLES, WINDOW_SAMPLES, Float32Array

SILENCE_DBFS = -120.0
"""The level of digital silence. The self-noise of any working microphone is well above it."""

_CHUNK_FRAMES = 128  # This many windows and their spectra fit in the CPU cache.
_WINDOW = (4 * np.hanning(WINDOW_SAMPLES + 1)[:-1]).astype(np.float32)


@dataclass(frozen=True)
class AudioFeatures:
    """The input of every detector, for one or more whole steps."""

    samples: Float32Array
    """Finite mono samples at 16 kHz."""
    power: Float32Array
    """(frames, BIN_COUNT): the Hann-windowed power spectrum, in which a full-scale sine peaks at 1."""
    level_dbfs: Float32Array
    """(steps,): the RMS level, without any DC offset."""

    @property
    def step_count(self) -> int:
        return len(self.level_dbfs)


class FeatureExtractor:
    """Computes the features of one stream. They do not depend on the block size."""

    def __init__(self) -> None:
        self._previous_frame: Float32Array | None = None

    def extract_features(self, samples: Float32Array) -> AudioFeatures:
        """Return the features of the next `samples`, whose length is a positive multiple of STEP_SAMPLES."""
        if self._previous_frame is None:
            # Zeros before a DC offset would be a click.
            self._previous_frame = np.full(FRAME_SAMPLES, samples[0])
        power = compute_power_spectrum(np.concatenate([self._previous_frame, samples]))
        self._previous_frame = samples[-FRAME_SAMPLES:].copy()
        return AudioFeatures(samples, power, compute_step_levels(samples))


def compute_power_spectrum(samples: Float32Array) -> Float32Array:
    """Return one row for each whole window of `samples`, FRAME_SAMPLES apart. A full-scale sine peaks at 1."""
    frame_count = (len(samples) - WINDOW_SAMPLES) // FRAME_SAMPLES + 1
    (stride,) = samples.strides
    windows = as_strided(samples, (frame_count, WINDOW_SAMPLES), (FRAME_SAMPLES * stride, stride))
    power = np.empty((frame_count, BIN_COUNT), np.float32)
    for start in range(0, frame_count, _CHUNK_FRAMES):
        rows = slice(start, start + _CHUNK_FRAMES)
        # With any other norm, NumPy 2 computes in double precision and takes several times as long.
        np.abs(np.fft.rfft(windows[rows] * _WINDOW, norm="forward"), out=power[rows])
        np.square(power[rows], out=power[rows])
    return power


def compute_step_levels(samples: Float32Array) -> Float32Array:
    """Return the RMS level of each step in dBFS, without any DC offset, and at least SILENCE_DBFS."""
    steps = samples.reshape(-1, STEP_SAMPLES)
    centered = steps - steps.mean(axis=1, keepdims=True)
    power = np.einsum("ij,ij->i", centered, centered) / STEP_SAMPLES
    levels: Float32Array = np.maximum(10 * np.log10(power + 1e-20), SILENCE_DBFS)
    return levels
