"""Decides when to notify that a source has failed or recovered."""

from dataclasses import dataclass
from math import inf

MIN_RECOVERY_SECONDS, MAX_RECOVERY_SECONDS = 5.0, 600.0
STABLE_SECONDS = 3600.0
"""A fault within this time of a recovery doubles how long the source must work before its next recovery is notified."""
REMINDER_SECONDS = 86_400.0


@dataclass
class FaultState:
    """The state of one microphone or camera. Times are uptimes."""

    is_fault_notified: bool = False
    error: str | None = None
    _next_reminder_at: float = -inf
    _healthy_since: float = inf
    _recovered_at: float = -inf
    _recovery_seconds: float = MIN_RECOVERY_SECONDS

    def set_error(self, error: str | None, now_seconds: float) -> None:
        self.error = error
        self._healthy_since = inf if error else min(self._healthy_since, now_seconds)

    def take_notification(self, now_seconds: float) -> bool:
        """Return True if a notification is due: of a fault if `error` is set, and otherwise of a recovery."""
        if self.error and now_seconds >= self._next_reminder_at:
            is_flapping = now_seconds - self._recovered_at < STABLE_SECONDS
            doubled_seconds = min(2 * self._recovery_seconds, MAX_RECOVERY_SECONDS)
            self._recovery_seconds = doubled_seconds if is_flapping else MIN_RECOVERY_SECONDS
            self.is_fault_notified, self._next_reminder_at = True, now_seconds + REMINDER_SECONDS
            return True
        if self.is_fault_notified and now_seconds - self._healthy_since >= self._recovery_seconds:
            self.is_fault_notified, self._next_reminder_at, self._recovered_at = False, -inf, now_seconds
            return True
        return False
