"""Inexpensive statistics of an image: motion, brightness and noise."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.video_types import BgrImage

_CELL_SIZE_PIXELS = 4
_MOTION_LEVEL_THRESHOLD = 12
_MIN_MOTION_CELL_COUNT = 3

# Immerkær's kernel cancels smooth regions, and multiplies the standard deviation of noise by 6.
_NOISE_KERNEL = np.array([[1, -2, 1], [-2, 4, -2], [1, -2, 1]], np.float32)
_MEDIAN_TO_SIGMA = 1.4826 / 6
_FULL_QUALITY_SIGMA, _ZERO_QUALITY_SIGMA = 6.0, 25.0
_FULL_QUALITY_BRIGHTNESS_RATIO = 3


@dataclass(frozen=True)
class FrameStatistics:
    gray_image: BgrImage
    cell_means: BgrImage
    """`gray_image` averaged over square cells, which removes most sensor noise."""

    @classmethod
    def from_image(cls, image: BgrImage) -> "FrameStatistics":
        gray_image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        row_count, column_count = (max(1, side // _CELL_SIZE_PIXELS) for side in gray_image.shape)
        # OpenCV resizes many times faster by an integer ratio.
        cropped_image = gray_image[: row_count * _CELL_SIZE_PIXELS, : column_count * _CELL_SIZE_PIXELS]
        cell_means = cv2.resize(cropped_image, (column_count, row_count), interpolation=cv2.INTER_AREA)
        return cls(np.asarray(gray_image, np.uint8), np.asarray(cell_means, np.uint8))

    def has_motion_since(self, previous: "FrameStatistics") -> bool:
        if self.gray_image.shape != previous.gray_image.shape:
            return True
        is_changed = cv2.absdiff(self.cell_means, previous.cell_means) > _MOTION_LEVEL_THRESHOLD
        return bool(np.count_nonzero(is_changed) >= _MIN_MOTION_CELL_COUNT)

    def is_duplicate_of(self, previous: "FrameStatistics") -> bool:
        return np.array_equal(self.gray_image, previous.gray_image)

    def compute_brightness(self, face_boxes: Float32Array) -> float:
        """Return the image's 95th percentile level, or the median level at `face_boxes` if higher. From 0 to 255."""
        centers = (face_boxes[:, :2] + face_boxes[:, 2:] / 2) // _CELL_SIZE_PIXELS
        columns, rows = centers.astype(int).clip(0, np.array(self.cell_means.shape[::-1]) - 1).T
        return max(_compute_quantile(self.cell_means, 0.95), _compute_quantile(self.cell_means[rows, columns], 0.5))

    def compute_quality(self, brightness: float, dark_level: float) -> float:
        """Return a factor from 0 to 1, which falls as `brightness` approaches `dark_level` and as noise increases."""
        response = cv2.convertScaleAbs(cv2.filter2D(self.gray_image, cv2.CV_16S, _NOISE_KERNEL)[::3, ::3])
        noise_sigma = _MEDIAN_TO_SIGMA * _compute_quantile(np.asarray(response, np.uint8), 0.5)
        brightness_factor = np.interp(brightness, [dark_level, _FULL_QUALITY_BRIGHTNESS_RATIO * dark_level], [0, 1])
        return float(brightness_factor * np.interp(noise_sigma, [_FULL_QUALITY_SIGMA, _ZERO_QUALITY_SIGMA], [1, 0]))


def _compute_quantile(levels: BgrImage, fraction: float) -> float:
    return float(np.searchsorted(np.bincount(levels.ravel()).cumsum(), fraction * levels.size))
