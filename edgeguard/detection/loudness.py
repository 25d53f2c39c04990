"""The detector of `loud_noise`."""

import numpy as np

from edgeguard.detection.detector import Prediction
from edgeguard.detection.spectrum import AudioFeatures
from edgeguard.labels import LOUD_NOISE

_SCORE_RANGE_DB = 40
"""The difference in level between a score of 0 and a score of 1."""


class LoudnessDetector:
    name = "level"
    labels: tuple[str, ...] = (LOUD_NOISE,)

    def __init__(self, threshold_dbfs: float) -> None:
        self.threshold_dbfs = threshold_dbfs
        """The RMS level that scores 0.5."""

    def predict(self, features: AudioFeatures) -> Prediction:
        scores = np.clip(0.5 + (features.level_dbfs - self.threshold_dbfs) / _SCORE_RANGE_DB, 0, 1)
        return Prediction(scores[:, None])
