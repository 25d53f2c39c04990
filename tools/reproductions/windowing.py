"""Fits audio to the length and level of a model's input."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeguard.audio_types import Float32Array


def fit_length(samples: Float32Array, length: int) -> Float32Array:
    """Return the loudest segment of `length` samples. Shorter `samples` are padded with zeros."""
    segments = np.pad(samples, (0, -len(samples) % length)).reshape(-1, length)
    return segments[np.square(segments).sum(axis=1).argmax()]


def split_windows(samples: Float32Array, length: int) -> Float32Array:
    """Return windows of `length` samples that overlap by half. The last is padded with zeros."""
    hop = length // 2
    excess = max(len(samples) - length, 0)
    return sliding_window_view(np.pad(samples, (0, length + excess + -excess % hop - len(samples))), length)[::hop]


def normalize_peak(samples: Float32Array) -> Float32Array:
    return samples / np.maximum(np.abs(samples).max(axis=-1, keepdims=True), np.float32(1e-6))
