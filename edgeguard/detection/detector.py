"""The protocol that every audio detector implements, and the merging of their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.spectrum import AudioFeatures

CLASSIFIER_NAME = "nets"
"""The classifier's `Detector.name`."""
CUSTOM_SOUND_NAME = "custom"
"""The name of the detector of custom sounds."""


@dataclass(frozen=True)
class Prediction:
    """One detector's output for one block."""

    scores: Float32Array
    """(steps, `Detector.labels`), from 0 to 1, calibrated so that 0.5 is each label's default threshold."""
    component_scores: Mapping[str, Float32Array] = field(default_factory=dict)
    """The scores of an ensemble's members by name, shaped like `scores`. Alerts report them; no decision uses them."""
    descriptions: Mapping[tuple[int, str], str] = field(default_factory=dict)
    """What was detected, such as "the T3 pattern at 3.1 kHz", by step index and label. Used in an alert's reason."""
    embedding: Float32Array | None = None
    """(steps, width): close for similar sounds. Only the classifier has one."""


class Detector(Protocol):
    """Scores one stream. It does no I/O, and its scores do not depend on the block size."""

    @property
    def name(self) -> str:
        """The value of `detector`, and the key in `scores`, of its alerts."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The label of each column of `Prediction.scores`."""

    def predict(self, features: AudioFeatures) -> Prediction:
        """Score the next steps of the stream."""


class EmbeddingDetector(Protocol):
    """A `Detector` that also reads the classifier's embedding."""

    @property
    def name(self) -> str:
        """CLASSIFIER_NAME if a second opinion may verify its scores."""

    @property
    def labels(self) -> tuple[str, ...]: ...

    def predict(self, features: AudioFeatures, embedding: Float32Array) -> Prediction: ...


class Attribution(NamedTuple):
    """Which detector gave a merged score."""

    detector: str
    scores: dict[str, float]
    """The score of each detector that has the label, then those of their components."""
    description: str | None


class ScoreMerger:
    """Gives each of `labels` the highest score of any of `detectors`."""

    def __init__(self, detectors: Sequence[Detector | EmbeddingDetector], labels: Sequence[str]) -> None:
        self._detectors, self._label_count = detectors, len(labels)
        self._columns = [_create_index([labels.index(label) for label in detector.labels]) for detector in detectors]

    def merge_scores(self, predictions: Sequence[Prediction]) -> Float32Array:
        """Return (steps, `labels`). `predictions` are in the order of `detectors`."""
        scores = np.zeros((len(predictions[0].scores), self._label_count), np.float32)
        for columns, prediction in zip(self._columns, predictions, strict=True):
            scores[:, columns] = np.maximum(scores[:, columns], prediction.scores)
        return scores

    def attribute_score(self, predictions: Sequence[Prediction], label: str, step_index: int) -> Attribution:
        """Find the detector with the highest score for `label` at `step_index`. The first one wins a tie."""
        scores, descriptions = {}, {}
        component_scores: dict[str, float] = {}
        for detector, prediction in zip(self._detectors, predictions, strict=True):
            if label in detector.labels:
                index = step_index, detector.labels.index(label)
                scores[detector.name] = float(prediction.scores[index])
                component_scores |= {name: float(table[index]) for name, table in prediction.component_scores.items()}
                descriptions[detector.name] = prediction.descriptions.get((step_index, label))
        name = max(scores, key=scores.__getitem__)
        return Attribution(name, scores | component_scores, descriptions[name])


def _create_index(columns: list[int]) -> slice | np.ndarray:
    """A slice is several times as fast as an array of indices."""
    is_consecutive = bool(columns) and columns == list(range(columns[0], columns[-1] + 1))
    return slice(columns[0], columns[-1] + 1) if is_consecutive else np.array(columns, int)
