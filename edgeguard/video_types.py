"""The types that all camera modules use. This module does not need the extra `camera`.

They are structs because every command imports them, and a dataclass takes far more time and memory to define.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edgeguard.health import HealthCode

BgrImage: TypeAlias = NDArray[np.uint8]
"""(height, width, 3), in OpenCV's channel order: blue, green, red."""

NormalizedBox: TypeAlias = tuple[float, float, float, float]
"""x, y, width and height, as fractions of the image's width and height."""

NEGATIVE_AFFECT_THRESHOLD = 0.5


class Frame(Struct, frozen=True):
    """A decoded video frame. Most frames are never analyzed, so conversion to an image is lazy."""

    seconds: float
    width: int
    height: int
    get_image: Callable[[int], BgrImage]
    """Takes a maximum side length in pixels, and returns the upright image, downscaled to fit it."""


class Face(Struct, frozen=True):
    track_id: int
    """Identifies a tracked box, not a person: a face that leaves and returns gets a new ID."""
    box: NormalizedBox
    velocity: tuple[float, float] = (0.0, 0.0)
    """In fractions of the image's width and height per second."""
    expression: str | None = None
    """None if the face is too small, occluded or not frontal."""
    affect: float = 0.0
    """The smoothed negative affect, from 0 to 1."""

    @property
    def is_negative(self) -> bool:
        return self.affect >= NEGATIVE_AFFECT_THRESHOLD


class FrameAnalysis(Struct, frozen=True):
    """The result of analyzing one frame. It holds no pixel data."""

    seconds: float
    """The frame's capture time, relative to the start of its pipeline."""
    faces: tuple[Face, ...] = ()
    size: tuple[int, int] = (1, 1)
    """The width and height of the original frame, in pixels."""
    clusters: tuple[tuple[int, ...], ...] = ()
    """The track IDs of each cluster of negative faces."""
    quality: float = 1.0
    """From 0 to 1. Lower for a dim or noisy image."""
    is_dark: bool = False
    is_duplicate: bool = False
    """Whether the image is pixel-identical to the previously analyzed one."""
    is_still_image: bool = False
    """Whether the source is a single image, to which no temporal smoothing applies."""


class FrameTimeout(Struct, frozen=True):
    """No frame has arrived by `seconds`, which is on the same clock as `FrameAnalysis.seconds`."""

    seconds: float
    error: str | None = None
    """The source's error, if it reported one."""
    code: HealthCode = HealthCode.SOURCE_FAILED
    """Identifies `error`. Ignored if that is None."""


class SceneScores(Struct, frozen=True):
    faces: int = 0
    """The number of visible faces."""
    visual: float = 0.0
    sound: float | None = None
    fused: float | None = None
    """`sound` and `fused` are None if the place has no microphone."""


class CameraScores(Struct, frozen=True):
    """The pipeline's output for one analyzed frame, whether or not it raised an alert."""

    analysis: FrameAnalysis
    scores: SceneScores = SceneScores()
    alerts: tuple[str, ...] = ()
    """The labels of the place's open alerts."""
    error: str | None = None
    """The camera's health error."""
    label_scores: tuple[float, ...] = ()
    """In the order of `registry.camera_labels`."""


def compute_scaled_size(width: float, height: float, max_side: int) -> tuple[int, int]:
    """Return `width` and `height`, downscaled if necessary so that neither exceeds `max_side`."""
    scale = min(1.0, max_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))
