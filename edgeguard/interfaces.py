"""The protocols between the daemon and its outputs, and the events that the outputs receive."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeAlias

from edgeguard.config.hours import DEFAULT_MODE, Mode
from edgeguard.config.schema import Config, Rules
from edgeguard.events import Timestamp
from edgeguard.health import AudioHealth, CameraHealth
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.schemas.commands import Command, FalseAlarm
from edgeguard.schemas.status import DeliveryStatus, Marks
from edgeguard.video_types import SceneScores

if TYPE_CHECKING:
    # `scan` uses the console's formats, and must not load SQLite.
    from edgeguard.storage.outbox import Outbox
    from edgeguard.storage.state_store import StateStore

PostCall: TypeAlias = Callable[[Callable[[], None]], None]
"""Enqueues a callback for the thread that owns the receiver. Thread-safe and non-blocking."""


@dataclass(frozen=True)
class ConfigApplied:
    """The first event that a sink receives. It is sent again after each reload."""

    config: Config


@dataclass(frozen=True)
class AlertRaised:
    alert: Alert
    raised_at: Timestamp


@dataclass(frozen=True)
class AlertClosed:
    end: AlertEnd
    last_detected_at: Timestamp


@dataclass(frozen=True)
class AlertSuppressed:
    """A mark suppressed `alert`. No `AlertClosed` follows."""

    alert: Alert


@dataclass(frozen=True)
class ClipRecorded:
    """The complete clip of a raised alert. Only a sink whose `SinkSpec` has `receives_clips` gets it."""

    alert_id: str
    wav_bytes: bytes


@dataclass(frozen=True)
class AudioHealthReported:
    slug: str
    health: AudioHealth


@dataclass(frozen=True)
class CameraHealthReported:
    slug: str
    health: CameraHealth


@dataclass(frozen=True)
class SceneScoresReported:
    slug: str
    scores: SceneScores


@dataclass(frozen=True)
class SettingsReported:
    """Sent for each place after `ConfigApplied`, after each command, and when a mute or `hours` starts or ends."""

    slug: str
    unmuted_rules: Rules
    """The config's rules with the overrides applied."""
    effective_rules: Rules
    """The rules that the pipeline uses: `unmuted_rules` with the mute, the mode and the hours applied."""
    is_muted: bool
    mode: Mode = DEFAULT_MODE
    """The same for every place."""
    muted_until: Timestamp | None = None


@dataclass(frozen=True)
class DeliveryReported:
    """The state of every durable destination. Sent within about two seconds of each change."""

    statuses: tuple[DeliveryStatus, ...]


@dataclass(frozen=True)
class MarksReported:
    marks_by_slug: Mapping[str, Marks]


@dataclass(frozen=True)
class MarkRequested:
    """A user asked to add or remove a false-alarm mark."""

    slug: str
    command: FalseAlarm


@dataclass(frozen=True)
class TimerTick:
    """Sent about once a second, for retries and timeouts."""


SinkEvent: TypeAlias = (
    ConfigApplied
    | AlertRaised
    | AlertClosed
    | AlertSuppressed
    | ClipRecorded
    | AudioHealthReported
    | CameraHealthReported
    | SceneScoresReported
    | SettingsReported
    | DeliveryReported
    | MarksReported
    | MarkRequested
    | TimerTick
)


class Sink(Protocol):
    """An output. Every sink has its own thread and bounded queue, so one that blocks or raises affects only itself.

    Both methods, and every callback that the sink posts, run on that thread.
    """

    def handle_event(self, event: SinkEvent) -> None:
        """Process `event`, or ignore it if its type is irrelevant to this output."""

    def close(self) -> None:
        """Flush and release resources. At shutdown, the daemon waits about a second for this."""


class SettingsController(Protocol):
    """The operations that a user interface may request from the daemon."""

    def submit_command(self, slug: str | None, command: Command, origin: str) -> None:
        """Enqueue `command` for the place `slug`, or for every place if that is None. Thread-safe and non-blocking.

        `origin` names the user interface.
        """


@dataclass(frozen=True)
class SinkContext:
    """What the daemon provides to a sink's constructor."""

    post: PostCall
    """Runs a callback on the sink's thread."""
    run_callbacks: Callable[[float, Callable[[], bool]], None]
    """Runs posted callbacks until a timeout in seconds expires or a condition holds. For use in `Sink.close`."""
    get_time: Callable[[], Timestamp]
    controller: SettingsController
    store: "StateStore"
    outbox: "Outbox"
    """The daemon adds alerts to it if the sink is durable. The sink then sets itself as its `destination`."""
