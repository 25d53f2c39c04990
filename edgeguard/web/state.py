"""The daemon's state as the web server reads it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from edgeguard.config.hours import DEFAULT_MODE, Mode
from edgeguard.config.schema import Config, Place
from edgeguard.health import AudioHealth
from edgeguard.interfaces import SettingsReported
from edgeguard.schemas.status import DeliveryStatus
from edgeguard.storage.history import HistorySnapshot, Mark
from edgeguard.storage.history_timeline import Timeline


class EndpointResponse(NamedTuple):
    status_code: int
    content_type: str
    body: bytes


class Endpoint(NamedTuple):
    """A read-only route that another part of the daemon provides."""

    get_response: Callable[[], EndpointResponse]
    """Runs on the server's thread, so it must not block."""
    is_public: bool = False
    """If True, no client, host, origin or password is checked."""


@dataclass(frozen=True)
class StatusSnapshot:
    """It is replaced on each change, so the server's thread reads it without a lock. The mappings are by slug."""

    config: Config
    version: int = 0
    """Increases with each change."""
    settings_version: int = 0
    """Increases with each change of the config or of `settings`."""
    places: Mapping[str, Place] = field(default_factory=dict)
    settings: Mapping[str, SettingsReported] = field(default_factory=dict)
    mode: Mode = DEFAULT_MODE
    stalled_slugs: Sequence[str] = ()
    deliveries: Sequence[DeliveryStatus] = ()
    audio_health: Mapping[str, AudioHealth] = field(default_factory=dict)
    camera_errors: Mapping[str, str | None] = field(default_factory=dict)
    """The error, or None, of each place whose camera has reported."""


class HistoryStorage(Protocol):
    """The disk operations that a request can start. They are thread-safe, and only those of `timeline` block."""

    timeline: Timeline

    def is_recording_clip(self, alert_id: str) -> bool: ...

    def add_mark(self, alert_id: str) -> Future[Mark]: ...

    def remove_mark(self, mark_id: str) -> Future[Mark]: ...

    def read_clip(self, alert_id: str) -> Future[bytes]: ...


class HistoryProvider(Protocol):
    @property
    def snapshot(self) -> HistorySnapshot: ...

    @property
    def writer(self) -> HistoryStorage: ...
