"""Scores the household labels and the AudioSet classes from the classifier's embedding.

Each label's default threshold is folded into its bias, so a logit of 0 scores 0.5.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import FRAMES_PER_STEP, Float32Array
from edgeguard.detection.detector import CLASSIFIER_NAME, Prediction
from edgeguard.detection.spectrum import AudioFeatures
from edgeguard.errors import ModelError
from edgeguard.inference.features import ModelInputs
from edgeguard.inference.litert import StreamingModel
from edgeguard.inference.npz import read_model_arrays
from edgeguard.labels import MANIFEST_FILE_NAME, MODEL_DIRECTORY, LabelSpec, load_manifest

HOUSEHOLD_FILE_NAME = "household.tflite"
AUDIOSET_FILE_NAME = "audioset.npz"

_FIRST_BIN, _BAND_COUNT, _BINS_PER_BAND = 8, 5, 32  # Five bands of 1 kHz, from 250 Hz.
PEAK_FEATURE_COUNT = 3 * _BAND_COUNT
_MIN_POWER, _MIN_BAND_POWER = np.float32(1e-13), np.float32(_BINS_PER_BAND * 1e-13)
_PEAK_SCALES, _PEAK_OFFSETS = np.array([[[12], [160], [4]], [[64], [-40], [-62]]], np.float32)
_MIN_PEAK_FEATURE, _EMBEDDING_SCALE, _MAX_INT8 = np.float32(-96), np.float32(32), np.float32(127)
_MIN_LOGIT = np.float32(-30)  # Far below this, `exp` would overflow.
_ONE = np.float32(1)


class EmbeddingHead:
    """Scores `specs`, which are household labels and AudioSet classes, on one stream. Loads only the files they need.

    Raises ModelError if a file is unreadable, or was trained on another embedding than the manifest's.
    """

    name = CLASSIFIER_NAME

    def __init__(self, specs: Sequence[LabelSpec], model_directory: Path = MODEL_DIRECTORY) -> None:
        self.labels = tuple(spec.name for spec in specs)
        household_labels = [spec.name for spec in specs if spec.kind == "household"]
        class_indices = [spec.audioset_classes[0] for spec in specs if spec.kind != "household"]
        is_household = np.array([spec.kind == "household" for spec in specs])
        self._models: list[tuple[_HouseholdModel | _AudioSetModel, NDArray[np.intp]]] = []
        if household_labels:
            model = _HouseholdModel(model_directory / HOUSEHOLD_FILE_NAME, household_labels)
            self._models.append((model, np.flatnonzero(is_household)))
        if class_indices:
            tagger = _AudioSetModel(model_directory / AUDIOSET_FILE_NAME, class_indices)
            self._models.append((tagger, np.flatnonzero(~is_household)))

    def predict(self, features: AudioFeatures, embedding: Float32Array) -> Prediction:
        """Score the next steps of the stream. `embedding` is the classifier's, for the same steps."""
        logits = self.predict_logits(features, embedding)
        return Prediction(_ONE / (_ONE + np.exp(-np.maximum(logits, _MIN_LOGIT))))

    def predict_logits(self, features: AudioFeatures, embedding: Float32Array) -> Float32Array:
        if len(self._models) == 1:
            return self._models[0][0].predict_logits(features.power, embedding)
        logits = np.empty((len(embedding), len(self.labels)), np.float32)
        for model, columns in self._models:
            logits[:, columns] = model.predict_logits(features.power, embedding)
        return logits


def extract_household_inputs(power: Float32Array, embedding: Float32Array) -> ModelInputs:
    """Return each frame's spectral peaks, and each step's embedding. Training shares this front end.

    The embedding has one row in 0.256 s, which blurs the pitch and rhythm of beeps and bells. So each band of each
    frame adds its peak's level relative to the step's highest, its share of the band's power, and its bin.
    """
    bands = power[:, _FIRST_BIN : _FIRST_BIN + _BAND_COUNT * _BINS_PER_BAND].reshape(-1, _BINS_PER_BAND)
    # At one step per call, the time is in the number of NumPy calls, so the three features are scaled together.
    peaks = np.empty((3, len(bands)), np.float32)
    peaks[2] = peak_bins = bands.argmax(axis=1)
    peak_powers = bands.take(peak_bins + np.arange(0, bands.size, _BINS_PER_BAND)) + _MIN_POWER
    levels = np.log(peak_powers, out=peaks[0]).reshape(-1, FRAMES_PER_STEP * _BAND_COUNT)
    levels -= np.maximum.reduce(levels, axis=1, keepdims=True)
    np.divide(peak_powers, np.add.reduce(bands, axis=1) + _MIN_BAND_POWER, out=peaks[1])
    scaled_peaks = np.maximum(peaks * _PEAK_SCALES + _PEAK_OFFSETS, _MIN_PEAK_FEATURE).T.astype(np.int8, order="C")
    compressed_embedding = np.minimum(np.sqrt(embedding) * _EMBEDDING_SCALE, _MAX_INT8).astype(np.int8)
    return scaled_peaks.reshape(-1, 1, PEAK_FEATURE_COUNT), compressed_embedding[:, None]


class _HouseholdModel:
    def __init__(self, path: Path, labels: Sequence[str]) -> None:
        self._model = StreamingModel(path)
        _check_embedding_version(path, self._model.embedding_version)
        if missing := [label for label in labels if label not in self._model.labels]:
            raise ModelError(f"{path} has no output for {', '.join(missing)}. Train the heads again.")
        self._columns = np.array([self._model.labels.index(label) for label in labels])

    def predict_logits(self, power: Float32Array, embedding: Float32Array) -> Float32Array:
        logits, _ = self._model.run_inference(extract_household_inputs(power, embedding))
        return logits.take(self._columns, axis=1)


class _AudioSetModel:
    """A linear layer. It keeps the weights of `class_indices` alone."""

    def __init__(self, path: Path, class_indices: list[int]) -> None:
        weights, biases, version = read_model_arrays(path, "weights", "biases", "embedding_version")
        self._weights, self._biases = weights[class_indices].T.astype(np.float32), biases[class_indices]
        _check_embedding_version(path, str(version))

    def predict_logits(self, _power: Float32Array, embedding: Float32Array) -> Float32Array:
        # BLAS rounds differently for different shapes, so each matrix product covers exactly one step.
        logits: Float32Array = (embedding[:, None] @ self._weights)[:, 0] + self._biases
        return logits


def _check_embedding_version(path: Path, version: str) -> None:
    if version != (expected := load_manifest(path.parent).embedding_version):
        raise ModelError(
            f"{path} has the embedding version {version!r}, but {MANIFEST_FILE_NAME} has {expected!r}. "
            "Train the heads again."
        )
