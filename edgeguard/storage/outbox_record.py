"""The stored delivery state of one alert at one destination."""

from enum import StrEnum

import msgspec

from edgeguard.events import Timestamp
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.storage.state_format import FORMAT_1_DESTINATION


class DeliveryState(StrEnum):
    """How far an alert's start has come. A destination with no intermediary needs only PENDING and CONFIRMED."""

    PENDING = "pending"
    """The destination has not accepted it."""
    UNROUTED = "unrouted"
    """An intermediary accepted it, and reported that it had no recipient."""
    MISSED = "missed"
    """An intermediary accepted it while the consumer was known to be offline."""
    ACCEPTED = "accepted"
    """An intermediary accepted it, and the consumer may have received it."""
    PRESUMED = "presumed"
    """The consumer received it, unless the consumer has been offline ever since."""
    CONFIRMED = "confirmed"
    """The consumer is known to have received it. This state is final."""


def get_key_destination(key: str) -> str:
    """Return the destination of the record that is stored under `key`."""
    destination, separator, _ = key.partition("/")
    return destination if separator else FORMAT_1_DESTINATION


class OutboxRecord(msgspec.Struct):
    alert: Alert
    last_detected_at: Timestamp = msgspec.field(name="last_heard")
    end: AlertEnd | None = None
    destination: str = FORMAT_1_DESTINATION
    state: DeliveryState = DeliveryState.PENDING
    is_end_accepted: bool = False
    first_accepted_at: Timestamp | None = None

    @property
    def key(self) -> str:
        """The record's key in the store. Format 1's destination keeps its keys, so that they need no migration."""
        return self.alert.id if self.destination == FORMAT_1_DESTINATION else f"{self.destination}/{self.alert.id}"

    @property
    def is_active(self) -> bool:
        return self.end is None

    @property
    def is_undelivered(self) -> bool:
        """Whether the alert is known to have reached no recipient."""
        return self.state in (DeliveryState.PENDING, DeliveryState.UNROUTED, DeliveryState.MISSED)

    @property
    def is_waiting(self) -> bool:
        """Whether the alert is active, or the destination has yet to accept its start or its end."""
        return self.state is DeliveryState.PENDING or not self.is_end_accepted
