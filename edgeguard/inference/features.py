"""The input features of the two audio models. Training and inference share this front end.

Every feature is a level relative to the recent past, so it does not depend on the microphone's gain.
All state between blocks is integer, so it does not depend on the block size either.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import (
    BIN_COUNT,
    FRAME_SAMPLES,
    FRAMES_PER_STEP,
    SAMPLE_RATE_HZ,
    WINDOW_SAMPLES,
    Float32Array,
)

LevelArray: TypeAlias = NDArray[np.int16]
"""Half decibels above FLOOR_DBFS, up to 255."""
Int8Array: TypeAlias = NDArray[np.int8]
ModelInputs: TypeAlias = tuple[Int8Array, Int8Array]
"""A model's main and side input, each shaped (frames, width, channels)."""

MEL_BAND_COUNT = 64
MFCC_COUNT = 24
FLOOR_DBFS = -122
_DYNAMIC_RANGE = 160  # Levels more than 80 dB below the peak are clamped.
_MIN_PEAK_LEVEL = 2 * (-80 - FLOOR_DBFS)  # Below -80 dBFS there is only the converter's own noise.
_PEAK_DECAY_FRAMES = 4  # Half a decibel in four frames is 8 dB per second.
_BANDS_PER_GROUP = 16


def _build_mel_filters() -> Float32Array:
    # The window spreads a DC offset over the first two bins, so the lowest band starts above them.
    low, high = np.log1p(np.array([50, 7800]) / 700)
    edges_hz = 700 * np.expm1(np.linspace(low, high, MEL_BAND_COUNT + 2))
    bins_hz = np.arange(BIN_COUNT) * SAMPLE_RATE_HZ / WINDOW_SAMPLES
    triangles = [np.interp(bins_hz, edges_hz[band : band + 3], [0, 1, 0]) for band in range(MEL_BAND_COUNT)]
    return np.ascontiguousarray(np.transpose(triangles), np.float32)


def _build_dct_matrix() -> Float32Array:
    orders = np.arange(MFCC_COUNT)
    lifter = (1 + orders / 2) / MEL_BAND_COUNT  # Higher coefficients are smaller, and all have the same int8 scale.
    cosines = np.cos(np.pi / MEL_BAND_COUNT * np.outer(np.arange(MEL_BAND_COUNT) + 0.5, orders))
    return np.asarray(cosines * lifter, np.float32)


def _group_filters(filters: Float32Array) -> list[tuple[slice, slice, Float32Array]]:
    """Split the sparse matrix `filters` into dense blocks, as (bins, bands, block)."""
    groups = []
    for start in range(0, MEL_BAND_COUNT, _BANDS_PER_GROUP):
        bands = slice(start, start + _BANDS_PER_GROUP)
        nonzero_bins = np.flatnonzero(filters[:, bands].any(axis=1))
        bins = slice(nonzero_bins[0], nonzero_bins[-1] + 1)
        groups.append((bins, bands, filters[bins, bands].copy()))
    return groups


_MEL_GROUPS = _group_filters(_build_mel_filters())
_DCT_MATRIX = _build_dct_matrix()


def compute_mel_levels(power: Float32Array) -> LevelArray:
    """Return the log-mel energies of `power`, whose frames make whole steps."""
    steps = _split_into_steps(power)
    energies = np.empty((*steps.shape[:2], MEL_BAND_COUNT), np.float32)
    for bins, bands, filters in _MEL_GROUPS:
        np.matmul(steps[..., bins], filters, out=energies[..., bands])
    return _convert_to_levels(energies.reshape(-1, MEL_BAND_COUNT))


class MfccFeatures:
    """The MFCC model's inputs: mel levels relative to the recent peak and to their own moving average, and MFCCs."""

    def __init__(self) -> None:
        self._peak_tracker = _PeakTracker()
        self._past_levels = np.zeros((FRAMES_PER_STEP, MEL_BAND_COUNT), np.int16)

    def extract_inputs(self, levels: LevelArray) -> ModelInputs:
        floor = self._peak_tracker.update_peaks(levels.max(axis=1))[:, None] - _DYNAMIC_RANGE
        levels = np.maximum(levels, floor)
        sums = np.concatenate([self._past_levels, levels])
        self._past_levels = levels[-FRAMES_PER_STEP:]
        for span in (1, 2, 4, 8):  # Sums of 16 frames by doubling, which is faster than a cumulative sum.
            sums = sums[span:] + sums[:-span]
        bands = np.empty((*levels.shape, 2), np.int8)
        bands[..., 0] = relative_levels = levels - (floor + _DYNAMIC_RANGE // 2)
        bands[..., 1] = _clip_to_int8(levels - (sums[:-1] >> 4))
        cepstra = np.rint(_split_into_steps(relative_levels.astype(np.float32)) @ _DCT_MATRIX)
        return bands, _clip_to_int8(cepstra).reshape(-1, 1, MFCC_COUNT)


class WaveformFeatures:
    """The waveform model's inputs: each frame's samples, normalized to full scale, and the frame's level."""

    CHANNEL_COUNT = 16
    """This many consecutive samples become channels, which turns a strided convolution into a fast dense one."""

    def __init__(self) -> None:
        self._peak_tracker = _PeakTracker()
        self._previous_level = np.zeros(1, np.int16)

    def extract_inputs(self, samples: Float32Array) -> ModelInputs:
        """`samples` holds whole frames, preceded by one sample."""
        # Differencing removes any DC offset, and keeps low frequencies from using up the eight bits.
        frames = (samples[1:] - samples[:-1]).reshape(-1, FRAME_SAMPLES)
        amplitudes = np.abs(frames).max(axis=1) + np.float32(1e-6)
        frames *= (127 / amplitudes)[:, None]
        levels = _convert_to_levels(amplitudes * amplitudes)
        loudness = np.empty((len(levels), 1, 2), np.int8)
        loudness[:, 0, 0] = _clip_to_int8(2 * (levels - self._peak_tracker.update_peaks(levels)) + _DYNAMIC_RANGE // 2)
        loudness[:, 0, 1] = _clip_to_int8(3 * (levels - np.concatenate([self._previous_level, levels[:-1]])))
        self._previous_level = levels[-1:]
        return frames.astype(np.int8).reshape(len(frames), -1, self.CHANNEL_COUNT), loudness


class _PeakTracker:
    """A peak envelope with instant attack and linear decay."""

    def __init__(self) -> None:
        self._peak = 0

    def update_peaks(self, levels: LevelArray) -> LevelArray:
        decay = np.arange(1, len(levels) + 1)
        peaks = np.maximum(levels, _MIN_PEAK_LEVEL) * _PEAK_DECAY_FRAMES + decay
        peaks = np.maximum(np.maximum.accumulate(peaks), self._peak) - decay
        self._peak = int(peaks[-1])
        return np.asarray(peaks // _PEAK_DECAY_FRAMES, np.int16)


def _convert_to_levels(power: Float32Array) -> LevelArray:
    half_decibels = 20 * np.log10(power + np.float32(10 ** (FLOOR_DBFS / 10))) - (2 * FLOOR_DBFS - 0.5)
    return np.asarray(np.minimum(half_decibels, 255), np.int16)


def _clip_to_int8(values: LevelArray | Float32Array) -> Int8Array:
    return values.clip(-127, 127).astype(np.int8)


def _split_into_steps(frames: Float32Array) -> Float32Array:
    # BLAS rounds differently for different shapes, so each matrix product covers exactly one step.
    return frames.reshape(-1, FRAMES_PER_STEP, frames.shape[1])
