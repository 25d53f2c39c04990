"""The peak scores and the peak face count of one file."""

from collections.abc import Sequence

import numpy as np

from edgeguard.events import AudioScores, Effect
from edgeguard.video_types import CameraScores, FrameAnalysis


class ScanSummary:
    def __init__(self, audio_labels: Sequence[str]) -> None:
        self._audio_labels = audio_labels
        self._peak_scores = np.zeros(len(audio_labels), np.float32)
        self.peak_frame: FrameAnalysis | None = None
        """The first analyzed frame with the highest number of faces."""

    @property
    def peak_scores(self) -> dict[str, float]:
        return dict(zip(self._audio_labels, self._peak_scores.tolist(), strict=True))

    def record_effect(self, effect: Effect) -> None:
        if isinstance(effect, AudioScores):
            np.maximum(self._peak_scores, effect.scores.max(axis=0), out=self._peak_scores)
        elif isinstance(effect, CameraScores) and (
            self.peak_frame is None or len(effect.analysis.faces) > len(self.peak_frame.faces)
        ):
            self.peak_frame = effect.analysis
