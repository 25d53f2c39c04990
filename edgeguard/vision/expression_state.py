"""The smoothed expression of a track, and the test for whether a face can be classified."""

from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.smoothing import compute_ema_alpha

_MIN_DETECTION_SCORE = 0.75
_MIN_VISIBLE_FRACTION = 0.85
# In a frontal face, the eyes are 0.45 of the face's width apart, and the nose is midway between them.
_MIN_EYE_DISTANCE_FRACTION = 0.3
_MAX_HORIZONTAL_NOSE_OFFSET = 0.5
_MAX_VERTICAL_NOSE_OFFSET = 0.75
"""As a fraction of the distance from the eyes to the mouth. A face that looks down would be classified as sad."""


@dataclass
class ExpressionState:
    probabilities: Float32Array
    updated_at: float
    affect: float = 0.0
    """Starts at 0, so that only a sustained expression counts as negative."""

    def update_averages(
        self, probabilities: Float32Array, affect: float, elapsed_seconds: float, time_constant_seconds: float
    ) -> None:
        alpha = compute_ema_alpha(elapsed_seconds, time_constant_seconds)
        self.probabilities = self.probabilities + alpha * (probabilities - self.probabilities)
        self.affect += alpha * (affect - self.affect)


def compute_classifiable_mask(
    boxes: Float32Array, landmarks: Float32Array, scores: Float32Array, image_size: tuple[int, int], min_height: int
) -> list[bool]:
    """Return whether each face is large, visible, unoccluded and frontal enough for a reliable expression."""
    visible_sizes = np.minimum(boxes[:, :2] + boxes[:, 2:], image_size) - np.maximum(boxes[:, :2], 0)
    is_visible = visible_sizes.prod(axis=1) >= _MIN_VISIBLE_FRACTION * boxes[:, 2:].prod(axis=1)
    eye_centers, eye_axes = landmarks[:, :2].mean(axis=1), landmarks[:, 1] - landmarks[:, 0]
    eye_distances = np.linalg.norm(eye_axes, axis=1)
    nose_offsets, mouth_offsets = landmarks[:, 2] - eye_centers, landmarks[:, 3:].mean(axis=1) - eye_centers
    has_low_yaw = np.abs((nose_offsets * eye_axes).sum(axis=1)) <= _MAX_HORIZONTAL_NOSE_OFFSET * eye_distances**2
    squared_mouth_distances = (mouth_offsets * mouth_offsets).sum(axis=1)
    has_low_pitch = (nose_offsets * mouth_offsets).sum(axis=1) <= _MAX_VERTICAL_NOSE_OFFSET * squared_mouth_distances
    is_frontal = has_low_yaw & has_low_pitch & (eye_distances >= _MIN_EYE_DISTANCE_FRACTION * boxes[:, 2])
    return list(map(bool, is_visible & is_frontal & (boxes[:, 3] >= min_height) & (scores >= _MIN_DETECTION_SCORE)))
