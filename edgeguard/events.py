"""The input events and output effects of a pipeline. Serialized formats are in `edgeguard.schemas`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from edgeguard.audio_types import Float32Array
from edgeguard.config.camera import CameraSettings
from edgeguard.config.schema import Rules
from edgeguard.health import AudioHealth, CameraHealth, SourceStatistics
from edgeguard.video_types import CameraScores, FrameAnalysis, FrameTimeout, SceneScores


@dataclass(frozen=True)
class AudioBlock:
    """Any number of finite mono samples at SAMPLE_RATE_HZ."""

    samples: Float32Array
    statistics: SourceStatistics = field(default_factory=SourceStatistics)
    """What the source measured on its recent audio."""


@dataclass(frozen=True)
class SourceIdle:
    """No audio arrived for `seconds`."""

    seconds: float


@dataclass(frozen=True)
class SourceFailed:
    """The source failed, and will be reopened."""

    error: str


@dataclass(frozen=True)
class SourceEnded:
    """A recording reached its end."""

    last_block: AudioBlock | None = None
    """Has the same effects as a separate event before this one, but takes one pass through the models and not two."""


@dataclass(frozen=True)
class RulesChanged:
    rules: Rules


@dataclass(frozen=True)
class CameraChanged:
    settings: CameraSettings | None


@dataclass(frozen=True, eq=False)
class SuppressionTemplate:
    """The signatures of a sound that was marked as a false alarm."""

    mark_id: str
    label: str
    embeddings: Float32Array
    """(steps, width)"""


@dataclass(frozen=True)
class MarksChanged:
    templates: tuple[SuppressionTemplate, ...]


@dataclass(frozen=True)
class VerificationResult:
    """The reply to `VerificationRequested`. For a label that is not in `scores`, the classifier's score decides."""

    id: str
    scores: Mapping[str, float] = field(default_factory=dict)
    caption: str | None = None
    error: str | None = None


CameraEvent: TypeAlias = FrameAnalysis | FrameTimeout
Event: TypeAlias = (
    AudioBlock
    | SourceIdle
    | SourceFailed
    | SourceEnded
    | RulesChanged
    | MarksChanged
    | VerificationResult
    | CameraChanged
    | CameraEvent
)


@dataclass(frozen=True)
class AudioScores:
    """The scores and features of consecutive steps, whether or not they started an alert."""

    scores: Float32Array
    """(steps, `labels`)"""
    level_dbfs: Float32Array
    samples: Float32Array
    power: Float32Array
    """(frames, BIN_COUNT): the power spectrum."""
    embedding: Float32Array
    """(steps, width): the classifier's embedding."""
    labels: tuple[str, ...]
    """The `LabelRegistry.audio_labels` in force. They change when a label is added or removed."""


@dataclass(frozen=True)
class AlertStarted:
    id: str
    label: str
    offset_seconds: float
    detector: str
    """The key in `scores` of the detector or verifier whose score started the alert."""
    scores: Mapping[str, float]
    level_dbfs: float | None
    """The highest level of a step in the last two seconds. None for a camera alert."""
    caption: str | None = None
    embedding: Float32Array | None = field(default=None, compare=False, repr=False)
    """The signature of the step that started the alert."""
    scene_description: str | None = None
    """A description of the scene, for a camera alert."""
    description: str | None = None
    """What the audio detector recognized, such as an alarm's pattern."""


@dataclass(frozen=True)
class DetectionSuppressed:
    """An alert that was not started, because it matched the mark `mark_id`."""

    start: AlertStarted
    mark_id: str
    similarity: float


@dataclass(frozen=True)
class AlertEnded:
    id: str
    label: str
    offset_seconds: float
    peak_score: float
    duration_seconds: float
    """From the alert's start to its last detection."""
    quiet_seconds: float
    """From the last detection to now."""


@dataclass(frozen=True)
class UncertainScore:
    """A label's highest score since the previous request, and the bounds of its uncertainty zone."""

    score: float
    low: float
    high: float


@dataclass(frozen=True)
class VerificationRequested:
    """Requests verification of `samples`, the last few seconds of audio."""

    id: str
    samples: Float32Array
    uncertain_scores: Mapping[str, UncertainScore]
    deadline_seconds: float


Effect: TypeAlias = (
    AudioScores
    | AlertStarted
    | AlertEnded
    | DetectionSuppressed
    | AudioHealth
    | VerificationRequested
    | CameraScores
    | SceneScores
    | CameraHealth
)


@dataclass(frozen=True)
class Timestamp:
    """A point in time that stays comparable across restarts and clock steps. Its field names are stored keys."""

    boot_id: str
    uptime_seconds: float
    unix_seconds: float

    def get_seconds_since(self, earlier: "Timestamp") -> float:
        if self.boot_id == earlier.boot_id:
            return self.uptime_seconds - earlier.uptime_seconds
        # A Pi has no real-time clock, so its date may lag after a boot. Its uptime is a lower bound.
        return max(self.uptime_seconds, self.unix_seconds - earlier.unix_seconds)

    def subtract_seconds(self, seconds: float) -> "Timestamp":
        return Timestamp(self.boot_id, self.uptime_seconds - seconds, self.unix_seconds - seconds)
