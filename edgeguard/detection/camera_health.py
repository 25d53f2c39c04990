"""Decides whether a camera is usable, so that a blank image is never taken for an empty room."""

from edgeguard.detection.outage import Fault, OutageTracker
from edgeguard.health import CameraHealth, HealthCode
from edgeguard.video_types import FrameAnalysis

OUTAGE_TIMEOUT_SECONDS = 10.0

DARK_MESSAGE = "the picture is dark. Is the lens covered, or the light off?"
FROZEN_MESSAGE = "the picture is frozen"
STALLED_MESSAGE = "no video is arriving"


class CameraHealthMonitor:
    """Reports a camera whose image is dark, is unchanged for `frozen_seconds`, or does not arrive."""

    def __init__(self, frozen_seconds: float) -> None:
        self._frozen_seconds = frozen_seconds
        self._outage = OutageTracker(OUTAGE_TIMEOUT_SECONDS)
        self._unchanged_seconds = 0.0

    @property
    def error(self) -> str | None:
        return self._outage.fault.message if self._outage.fault else None

    @property
    def is_frozen(self) -> bool:
        return self._unchanged_seconds >= self._frozen_seconds

    def process_frame(self, analysis: FrameAnalysis, seconds: float) -> list[CameraHealth]:
        """Account for a frame that was taken `seconds` after the previous event."""
        self._unchanged_seconds = self._unchanged_seconds + seconds if analysis.is_duplicate else 0.0
        if analysis.is_dark:
            is_due = self._outage.record_failure(
                seconds, Fault(HealthCode.DARK, DARK_MESSAGE), immediate=analysis.is_still_image
            )
        elif self.is_frozen:
            is_due = self._outage.record_failure(seconds, Fault(HealthCode.FROZEN, FROZEN_MESSAGE), immediate=True)
        else:
            is_due = self._outage.record_success(seconds)
        return [self._build_report()] if is_due else []

    def record_idle(
        self, seconds: float, error: str | None, code: HealthCode = HealthCode.SOURCE_FAILED
    ) -> list[CameraHealth]:
        """Account for `seconds` without a frame. `code` classifies `error`, which is None if the cause is unknown.

        An `error` is reported immediately only before the first report. Later, the camera has the timeout to recover.
        """
        fault = Fault(code, error) if error else Fault(HealthCode.STALLED, STALLED_MESSAGE)
        is_due = self._outage.record_failure(seconds, fault, immediate=bool(error) and not self._outage.has_reported)
        return [self._build_report()] if is_due else []

    def _build_report(self) -> CameraHealth:
        fault = self._outage.fault
        return CameraHealth(fault.message, fault.code) if fault else CameraHealth(None)
