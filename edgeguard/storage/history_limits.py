"""The age and size limits of the history and of the clips, and the grace period before a lower one applies."""

import math

import msgspec

SECONDS_PER_DAY = 86_400
GRACE_PERIOD_SECONDS = SECONDS_PER_DAY
"""Lower limits take effect after this delay, so that a mistaken config edit can be undone."""


class Limits(msgspec.Struct, frozen=True):
    keep_days: float
    max_megabytes: float


UNLIMITED = Limits(1e12, 1e12)


class Retention(msgspec.Struct, frozen=True):
    """It is stored, so that a restart neither skips nor extends a grace period."""

    current_limits: Limits
    pending_limits: Limits | None = None
    pending_until_unix_seconds: float = 0.0


def update_retention(previous: Retention, limits: Limits, unix_seconds: float) -> Retention:
    """Return the retention for `limits`. A higher limit applies at once, and a lower one after the grace period."""
    higher_limits = Limits(
        max(limits.keep_days, previous.current_limits.keep_days),
        max(limits.max_megabytes, previous.current_limits.max_megabytes),
    )
    previous_deadline = previous.pending_until_unix_seconds if previous.pending_limits == limits else math.inf
    # A deadline that was set while the clock was wrong must not postpone the deletion indefinitely.
    deadline = min(previous_deadline, unix_seconds + GRACE_PERIOD_SECONDS)
    if higher_limits == limits or unix_seconds >= deadline:
        return Retention(limits)
    return Retention(higher_limits, limits, deadline)
