"""The vector that describes a window of audio, and the template that a custom sound's windows are matched against.

The classifier's embedding is robust to the room, but confuses sounds of one kind. So the vector also has the spectral
peaks of each step of the window, in order, which tell one melody or motor from another. Each part has a fixed norm,
so the product of two vectors is a weighted mean of two cosine similarities, and does not depend on the gain.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeguard.audio_types import BIN_COUNT, FRAMES_PER_STEP, Float32Array
from edgeguard.errors import ModelError
from edgeguard.inference.npz import read_model_arrays
from edgeguard.labels import MANIFEST_FILE_NAME, MODEL_DIRECTORY, load_manifest

BACKGROUND_FILE_NAME = "background.npz"
WINDOW_STEPS = 6
EMBEDDING_WIDTH, PEAK_WIDTH = 192, 240
VECTOR_WIDTH = EMBEDDING_WIDTH + WINDOW_STEPS * PEAK_WIDTH
EMBEDDING_WEIGHT = 0.55
FIRST_BIN = 3

_METHOD_VERSION = 1  # Increase this when the vector or the learning changes, so that cached templates are replaced.
_COMPRESSION_EXPONENT = 0.15  # A room changes the level of each partial by several decibels, but not its frequency.
_MIN_SQUARED_NORM = 1e-20
_ENVELOPE_RADIUS_BINS = 10
_bins = np.arange(PEAK_WIDTH)
_is_neighbor = np.abs(_bins[:, None] - _bins) <= _ENVELOPE_RADIUS_BINS
_ENVELOPE_SUBTRACTION = (np.eye(PEAK_WIDTH) - _is_neighbor / _is_neighbor.sum(axis=0)).astype(np.float32)
_FRAME_SUM = np.ones(FRAMES_PER_STEP, np.float32)


class Template(NamedTuple):
    """A window matches if its similarity to any prototype reaches that prototype's threshold."""

    prototypes: Float32Array
    """(count, VECTOR_WIDTH)"""
    thresholds: Float32Array


@dataclass(frozen=True, eq=False)
class MatcherModel:
    """The transform that whitens the embeddings of everyday sound."""

    mean: Float32Array
    projection: Float32Array
    version: str


@cache
def load_matcher_model() -> MatcherModel:
    mean, projection, embedding_version, checksum = read_background_arrays(
        MODEL_DIRECTORY, "mean", "projection", "embedding_version", "checksum"
    )
    if embedding_version != load_manifest().embedding_version:
        raise ModelError(f"{BACKGROUND_FILE_NAME} is for another embedding version than {MANIFEST_FILE_NAME}'s.")
    return MatcherModel(mean, projection.astype(np.float32), f"{embedding_version}-{checksum}-{_METHOD_VERSION}")


def read_background_arrays(model_directory: Path, *names: str) -> list[np.ndarray]:
    return read_model_arrays(model_directory / BACKGROUND_FILE_NAME, *names)


def sum_step_power(power: Float32Array) -> Float32Array:
    """Return (steps, PEAK_WIDTH): the power of each step in the bins that the vector uses."""
    step_power: Float32Array = _FRAME_SUM @ power.reshape(-1, FRAMES_PER_STEP, BIN_COUNT)
    return step_power[:, FIRST_BIN : FIRST_BIN + PEAK_WIDTH]


def normalize_vectors(vectors: Float32Array) -> Float32Array:
    """Scale both parts of each row of `vectors` to their fixed norms, in place, and return it."""
    _normalize_rows(vectors[:, :EMBEDDING_WIDTH], EMBEDDING_WEIGHT)
    _normalize_rows(vectors[:, EMBEDDING_WIDTH:], 1 - EMBEDDING_WEIGHT)
    return vectors


def _normalize_rows(rows: Float32Array, squared_norm: float) -> None:
    if len(rows) == 1:
        # The daemon has one row, for which each NumPy call costs more than its arithmetic.
        rows *= (squared_norm / (float(rows[0] @ rows[0]) + _MIN_SQUARED_NORM)) ** 0.5
    else:
        rows *= np.sqrt(squared_norm / (np.einsum("ij,ij->i", rows, rows) + _MIN_SQUARED_NORM))[:, None]


class VectorExtractor:
    """Computes the vector of the window that ends at each step of one stream."""

    def __init__(self, model: MatcherModel) -> None:
        self._model = model
        self._previous_embedding: Float32Array = np.zeros((1, EMBEDDING_WIDTH), np.float32)
        self._past_peaks: Float32Array = np.zeros((WINDOW_STEPS - 1, PEAK_WIDTH), np.float32)

    def extract_vectors(self, step_power: Float32Array, embedding: Float32Array) -> Float32Array:
        """`step_power` comes from `sum_step_power`."""
        step_count = len(embedding)
        whitened = (embedding - self._model.mean) @ self._model.projection
        _normalize_rows(whitened, 1.0)
        whitened = np.concatenate([self._previous_embedding, whitened])
        # How far the compressed spectrum rises above its own moving average along frequency.
        peaks = np.maximum(step_power**_COMPRESSION_EXPONENT @ _ENVELOPE_SUBTRACTION, 0)
        peaks = np.concatenate([self._past_peaks, peaks])
        self._previous_embedding, self._past_peaks = whitened[-1:], peaks[step_count:]
        windows: Float32Array = np.ndarray(
            (step_count, WINDOW_STEPS * PEAK_WIDTH), peaks.dtype, peaks, 0, peaks.strides
        )
        # A sum of two steps ignores a chance likeness that lasts for only one.
        return normalize_vectors(np.concatenate([whitened[1:] + whitened[:-1], windows], axis=1))
