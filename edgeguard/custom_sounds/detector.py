"""The detector of custom sounds. All of them share one vector and one matrix product per step."""

from collections.abc import Mapping

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.custom_sounds.template import Template, VectorExtractor, load_matcher_model, sum_step_power
from edgeguard.detection.detector import CUSTOM_SOUND_NAME, Prediction
from edgeguard.detection.spectrum import AudioFeatures
from edgeguard.labels import CustomSound

_SIMILARITY_PER_LOGIT = 0.04
_MIN_DESCRIBED_SCORE = 0.01


class CustomSoundDetector:
    name = CUSTOM_SOUND_NAME

    def __init__(self, templates: Mapping[CustomSound, Template]) -> None:
        self.sounds = tuple(templates)
        sounds = sorted(templates, key=lambda sound: sound.label)
        self._sounds_by_column = [sound for sound in sounds for _ in templates[sound].thresholds]
        column_labels = [sound.label for sound in self._sounds_by_column]
        self.labels = tuple(dict.fromkeys(column_labels))
        self._label_starts = np.array([column_labels.index(label) for label in self.labels])
        self._label_ends = [*self._label_starts[1:].tolist(), len(column_labels)]
        self._prototypes = np.concatenate([templates[sound].prototypes for sound in sounds]).T
        self._thresholds = np.concatenate([templates[sound].thresholds for sound in sounds])
        self._extractor = VectorExtractor(load_matcher_model())

    def predict(self, features: AudioFeatures, embedding: Float32Array) -> Prediction:
        vectors = self._extractor.extract_vectors(sum_step_power(features.power), embedding)
        margins = vectors @ self._prototypes - self._thresholds
        scores = 1 / (1 + np.exp(np.maximum.reduceat(margins, self._label_starts, axis=1) / -_SIMILARITY_PER_LOGIT))
        descriptions = {}
        step_indices, label_indices = (scores >= _MIN_DESCRIBED_SCORE).nonzero()
        for step_index, label_index in zip(step_indices.tolist(), label_indices.tolist(), strict=True):
            start, end = self._label_starts[label_index], self._label_ends[label_index]
            sound = self._sounds_by_column[start + margins[step_index, start:end].argmax()]
            descriptions[step_index, sound.label] = f"the custom sound {sound.name}"
        return Prediction(scores, descriptions=descriptions)
