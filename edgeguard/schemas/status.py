"""The serialized state of a place's marks, and of each destination's delivery."""

import msgspec

from edgeguard.events import Timestamp

DELAYED_AFTER_SECONDS = 10.0


class DeliveryStatus(msgspec.Struct, frozen=True):
    """The state of one durable destination. No field contains a secret."""

    name: str
    backlog_count: int = 0
    """The alerts that have not reached a recipient."""
    oldest_raised_at: Timestamp | None = None
    """When the oldest of them was last detected, or raised if it is still active."""
    error: str | None = None
    """The last error, until the destination works again."""
    is_delayed: bool = False
    """Whether the oldest undelivered alert is older than DELAYED_AFTER_SECONDS."""

    @property
    def is_healthy(self) -> bool:
        return self.error is None and not self.is_delayed


class Marks(msgspec.Struct, frozen=True):
    """The IDs of the false-alarm marks on one place's alerts."""

    active: tuple[str, ...] = ()
    stale: tuple[str, ...] = msgspec.field(default=(), name="void")
    """The marks whose embeddings belong to another model version."""
    notice: str | None = None
    """The result of the last mark command."""
