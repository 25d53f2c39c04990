"""Debounces the faults of a microphone or camera, and schedules its health reports."""

from typing import NamedTuple

from edgeguard.health import HealthCode

REPORT_INTERVAL_SECONDS = 30.0
ENDED_MESSAGE = "the recording has ended"

# Each second of valid input subtracts this many seconds from `_missing_seconds`.
# A failed source that delivers less than 20% of its input therefore stays unhealthy.
_RECOVERY_RATE = 4


class Fault(NamedTuple):
    code: HealthCode
    message: str


class OutageTracker:
    """Sets `fault` once input has been unusable for `timeout_seconds`.

    The `record_` methods return whether a report is due: at each change of `fault`, and periodically in between.
    """

    def __init__(self, timeout_seconds: float) -> None:
        self.fault: Fault | None = None
        self.has_reported = False
        self._timeout_seconds = timeout_seconds
        self._missing_seconds = self._unreported_seconds = 0.0

    def record_success(self, seconds: float) -> bool:
        self._missing_seconds = max(0.0, self._missing_seconds - _RECOVERY_RATE * seconds)
        return self._update_fault(seconds, self.fault if self._missing_seconds else None)

    def record_failure(self, seconds: float, fault: Fault, immediate: bool = False) -> bool:
        """Count `seconds` of unusable input. With `immediate`, set `fault` without waiting for the timeout."""
        self._missing_seconds += seconds
        if immediate or self._missing_seconds >= self._timeout_seconds:
            self._missing_seconds = self._timeout_seconds
            return self._update_fault(seconds, fault)
        # A source that has never delivered is not reported as healthy while its timeout runs.
        return self.has_reported and self._update_fault(seconds, self.fault)

    def _update_fault(self, seconds: float, fault: Fault | None) -> bool:
        self._unreported_seconds += seconds
        if self.has_reported and fault == self.fault and self._unreported_seconds < REPORT_INTERVAL_SECONDS:
            return False
        self.fault, self.has_reported, self._unreported_seconds = fault, True, 0.0
        return True
