"""Health reports of microphones and cameras, and the codes that identify their faults."""

from dataclasses import dataclass
from enum import StrEnum


class HealthCode(StrEnum):
    """Identifies a fault or a warning. The values are published and stable; the messages beside them may change."""

    SOURCE_FAILED = "source_failed"
    STALLED = "stalled"
    ENDED = "ended"
    STOPPED = "stopped"
    NAME_CONFLICT = "name_conflict"

    DIGITAL_SILENCE = "digital_silence"
    DROPOUTS = "dropouts"
    DITHER_ONLY = "dither_only"
    REPEATING_BUFFER = "repeating_buffer"
    NO_NOISE_FLOOR = "no_noise_floor"
    OVERLOADED = "overloaded"
    PACKET_LOSS = "packet_loss"
    WRONG_SAMPLE_RATE = "wrong_sample_rate"
    SOUND_NOT_LOADED = "sound_not_loaded"

    DARK = "dark"
    FROZEN = "frozen"
    LAGGING = "lagging"


@dataclass(frozen=True)
class SourceStatistics:
    """What a source measured on its recent audio, before resampling."""

    loss_fraction: float = 0.0
    """The fraction of the recent audio that did not arrive and was replaced with silence."""
    declared_rate_hz: int | None = None
    measured_rate_hz: int | None = None
    """Both are None unless the source delivers samples at another rate than it declares."""
    is_rate_corrected: bool = False
    """Whether the audio is resampled from `measured_rate_hz`."""
    signal_fault: HealthCode | None = None
    """Set while the samples have the signature of a dead input."""


@dataclass(frozen=True)
class AudioHealth:
    """The state of a place's microphone. Emitted at each change, and periodically in between."""

    error: str | None
    """Why no sound can be detected. None if the source is usable."""
    level_dbfs: float | None = None
    verifier_error: str | None = None
    error_code: HealthCode | None = None
    warning: str | None = None
    """Why detection is degraded although the source is usable. None whenever `error` is set."""
    warning_code: HealthCode | None = None


@dataclass(frozen=True)
class CameraHealth:
    """The state of a place's camera. Emitted at each change, and periodically in between."""

    error: str | None
    """Why no usable video arrives. None if the camera is usable."""
    error_code: HealthCode | None = None
