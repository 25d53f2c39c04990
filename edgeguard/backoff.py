"""Exponential backoff for retry loops, and deduplication of the errors that they log."""

RESET_AFTER_SECONDS = 30.0
"""An attempt that stays up for this long counts as a recovery. A connection that opens and drops at once does not."""

MAX_DISTINCT_ERRORS = 8


class Backoff:
    def __init__(self, initial_delay_seconds: float, max_delay_seconds: float) -> None:
        self._initial_delay_seconds, self._max_delay_seconds = initial_delay_seconds, max_delay_seconds
        self.delay_seconds = 0.0
        """The delay before the next attempt. The first attempt has none."""

    def record_failure(self, uptime_seconds: float = 0.0) -> None:
        """Double `delay_seconds`, up to `max_delay_seconds`. Reset it first if `uptime_seconds` shows a recovery."""
        if uptime_seconds >= RESET_AFTER_SECONDS:
            self.delay_seconds = 0.0
        self.delay_seconds = min(self._max_delay_seconds, 2 * self.delay_seconds or self._initial_delay_seconds)


class ErrorDeduplicator:
    """Limits the log to one line per distinct error, and to MAX_DISTINCT_ERRORS lines per outage."""

    def __init__(self) -> None:
        self._logged_errors: set[str] = set()

    def is_new_error(self, error: str, uptime_seconds: float = 0.0) -> bool:
        """Record `error`, and return True if it should be logged.

        A new outage begins if `uptime_seconds` >= RESET_AFTER_SECONDS.
        """
        if uptime_seconds >= RESET_AFTER_SECONDS:
            self._logged_errors.clear()
        if error in self._logged_errors or len(self._logged_errors) == MAX_DISTINCT_ERRORS:
            return False
        self._logged_errors.add(error)
        return True
