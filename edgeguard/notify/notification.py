"""One message to a destination, its text, and the errors of an attempt to send it."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from http import HTTPStatus
from typing import Protocol

from edgeguard.errors import EdgeguardError
from edgeguard.schemas.alerts import Alert

HEALTH_DETECTOR = "health"
"""The `detector` of an alert that reports a source's fault or recovery."""
CLIP_ID_SUFFIX = "-clip"
"""A clip is queued as a copy of its alert, with this appended to the ID."""

_INVALID_MESSAGE_STATUSES = (400, 413, 415, 422)
_TRANSIENT_CLIENT_STATUSES = (408, 409, 421, 423, 425)


@dataclass(frozen=True)
class Notification:
    alert: Alert
    is_repeat: bool = False
    clip: bytes | None = None
    """A WAV file."""

    def format_title(self) -> str:
        return f"{self.alert.place_name}: {self.alert.title}{' (clip)' if self.clip else ''}"

    def format_body(self) -> str:
        alert = self.alert
        local_time = datetime.fromisoformat(str(alert.time)).astimezone()
        time_text = f"{local_time:%H:%M:%S} on {local_time:%a %d %b}" if alert.late else f"{local_time:%H:%M:%S}"
        if self.clip:
            text = f"Recorded at {time_text}."
        elif self.is_repeat:
            text = f"Still sounding, since {time_text}."
        elif alert.detector == HEALTH_DETECTOR:
            text = f"At {time_text}: {alert.reason}"
        else:
            text = f"{'A test, requested' if alert.test else 'Detected'} at {time_text}."
        return f"Delayed. {text}" if alert.late else text


class FailureKind(Enum):
    UNAVAILABLE = auto()
    """A network or server error, which a retry may not meet."""
    RATE_LIMITED = auto()
    MISCONFIGURED = auto()
    """No message succeeds until the URL, the credentials or the server's settings change."""
    REJECTED = auto()
    """The server refuses this message, and may accept others."""


class DeliveryError(EdgeguardError):
    """Its message contains no part of the URL and no text from the server, because either can contain a token."""

    def __init__(
        self, message: str, kind: FailureKind = FailureKind.UNAVAILABLE, retry_after_seconds: float = 0.0
    ) -> None:
        super().__init__(message)
        self.kind, self.retry_after_seconds = kind, retry_after_seconds

    @classmethod
    def from_http_status(cls, status: int, retry_after_seconds: float = 0.0) -> "DeliveryError":
        phrase = next((f" ({known.phrase})" for known in HTTPStatus if known == status), "")
        message = f"HTTP status {status}{phrase}"
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return cls(message, FailureKind.RATE_LIMITED, retry_after_seconds)
        if status in _INVALID_MESSAGE_STATUSES:
            return cls(message, FailureKind.REJECTED)
        if 300 <= status < 400:
            return cls(f"{message}. Redirects are not followed, so use the final URL", FailureKind.MISCONFIGURED)
        if 400 <= status < 500 and status not in _TRANSIENT_CLIENT_STATUSES:
            return cls(f"{message}. Check the URL and its credentials", FailureKind.MISCONFIGURED)
        return cls(message, FailureKind.UNAVAILABLE, retry_after_seconds)


class Transport(Protocol):
    supports_clips: bool

    def send_notification(self, notification: Notification) -> None:
        """Block until the destination has accepted `notification`, or raise DeliveryError. Thread-safe."""
