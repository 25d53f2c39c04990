"""The signature of a step: the vector by which a mark matches a sound.

The classifier's embedding identifies the class of a sound and is robust to the room, but a false positive lies close
to true positives there. The spectral fine structure (pitches and resonances) separates the two.
"""

import numpy as np

from edgeguard.audio_types import BIN_COUNT, FRAMES_PER_STEP, SAMPLE_RATE_HZ, WINDOW_SAMPLES, Float32Array
from edgeguard.events import AudioScores

STRUCTURE_WEIGHT = 0.25
STRUCTURE_STEPS = 5
EMBEDDING_ONLY_MARGIN = 0.13
"""Subtracted from the similarity of the embeddings alone, which matches sounds with no fine structure, like a knock."""

_BAND_COUNT = 64
_MIN_CEPSTRAL_ORDER = 14  # Lower orders hold the spectral envelope, which rooms and microphones change.
_MIN_RELATIVE_POWER = 10**-2.5  # Relative to the loudest band. Weaker bands are mostly background noise.
_PAST_FRAMES = (STRUCTURE_STEPS - 1) * FRAMES_PER_STEP

_bin_mels = np.log1p(np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE_HZ) / 700)
_center_mels, _spacing_mels = np.linspace(np.log1p(80 / 700), np.log1p(7500 / 700), _BAND_COUNT, retstep=True)
_FILTERS = np.maximum(0, 1 - np.abs(_bin_mels[:, None] - _center_mels) / _spacing_mels).astype(np.float32)
_DCT_MATRIX = np.cos(
    np.pi / _BAND_COUNT * np.outer(np.arange(_BAND_COUNT) + 0.5, range(_MIN_CEPSTRAL_ORDER, _BAND_COUNT))
).astype(np.float32)


def compute_similarity(template: Float32Array, signature: Float32Array) -> float:
    """Return the cosine similarity of `signature` to the nearest row of `template`."""
    width = len(signature) - _DCT_MATRIX.shape[1]
    embedding_similarity = template[:, :width] @ signature[:width] / (1 - STRUCTURE_WEIGHT)
    return float(np.max(np.maximum(template @ signature, embedding_similarity - EMBEDDING_ONLY_MARGIN)))


class SignatureExtractor:
    """Computes the signatures of one stream, on demand."""

    def __init__(self) -> None:
        self._audio: AudioScores | None = None
        self._past_power: Float32Array = np.empty((0, BIN_COUNT), np.float32)

    def update_audio(self, audio: AudioScores) -> None:
        """Make `audio` the current block."""
        if self._audio:
            self._past_power = np.concatenate([self._past_power, self._audio.power[-_PAST_FRAMES:]])[-_PAST_FRAMES:]
        self._audio = audio

    def compute_signature(self, step_index: int) -> Float32Array:
        """Return the signature of `step_index` of the current block."""
        assert self._audio
        end = (step_index + 1) * FRAMES_PER_STEP
        frame_count = STRUCTURE_STEPS * FRAMES_PER_STEP
        frames = np.concatenate([self._past_power, self._audio.power[max(0, end - frame_count) : end]])[-frame_count:]
        bands = frames.sum(axis=0) @ _FILTERS
        relative_power = np.maximum(bands / (bands.max() + 1e-30), _MIN_RELATIVE_POWER)
        structure = np.log(relative_power / _MIN_RELATIVE_POWER) @ _DCT_MATRIX
        parts = ((self._audio.embedding[step_index], 1 - STRUCTURE_WEIGHT), (structure, STRUCTURE_WEIGHT))
        return np.concatenate(
            [part * (weight**0.5 / (np.linalg.norm(part) + 1e-3)) for part, weight in parts], dtype="f4"
        )
