"""The thread, event queue and outbox of one sink."""

import logging
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from msgspec.structs import replace

from edgeguard.daemon.call_queue import CallQueue
from edgeguard.events import Timestamp
from edgeguard.interfaces import (
    AlertClosed,
    AlertRaised,
    ConfigApplied,
    SettingsController,
    Sink,
    SinkContext,
    SinkEvent,
    TimerTick,
)
from edgeguard.labels import LabelRegistry
from edgeguard.schemas.alerts import Alert
from edgeguard.schemas.status import DeliveryStatus
from edgeguard.storage.outbox import Outbox
from edgeguard.storage.state_store import StateStore

MAX_QUEUED_EVENTS = 2000
SINK_HANG_TIMEOUT_SECONDS = 60.0
ERROR_LOG_INTERVAL_SECONDS = 60.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SinkSpec:
    create: Callable[[SinkContext], Sink]
    """Called on the sink's thread."""
    settings: object = None
    """Everything that `create` depends on. A reload recreates the sink if this changes."""
    is_durable: bool = False
    """If True, the sink's alerts go through its outbox, and systemd restarts the daemon if the sink hangs."""
    alert_filter: Callable[[Alert], bool] | None = None
    """If given, the outbox takes only the alerts for which this returns True. It must be thread-safe."""
    receives_clips: bool = False
    display_name: str | None = None
    """The name in status and metrics, if it is not the name under which the sink is registered."""

    def stores_alert(self, alert: Alert) -> bool:
        return self.is_durable and (self.alert_filter is None or self.alert_filter(alert))


@dataclass(frozen=True)
class ReplaceSink:
    """Closes the current sink, and creates one from `spec` unless that is None."""

    spec: SinkSpec | None
    store: StateStore


WorkItem: TypeAlias = SinkEvent | ReplaceSink


class SinkWorker:
    """Its public methods are non-blocking and are called from the main thread, except for the thread-safe `post`."""

    def __init__(
        self,
        name: str,
        store: StateStore,
        registry: LabelRegistry,
        controller: SettingsController,
        get_time: Callable[[], Timestamp],
        tick_seconds: float,
    ) -> None:
        self.outbox = Outbox(name, store, registry, self.post, get_time)
        self._name, self._store, self._controller, self._get_time = name, store, controller, get_time
        self._calls = CallQueue()
        self._items: deque[WorkItem] = deque()
        self._items_changed = threading.Condition()
        self._sink: Sink | None = None
        self._spec: SinkSpec | None = None
        self._delivery_status: DeliveryStatus | None = None
        self._last_progress_at = time.monotonic()
        self._next_error_log_at = 0.0
        self._is_processing = self._is_overflowing = self._is_stopping = self._has_creation_failed = False
        threading.Thread(target=self._run_loop, args=[tick_seconds], name=f"sink {name}", daemon=True).start()

    @property
    def has_failed(self) -> bool:
        """Whether the sink could not be created, or has been blocked for SINK_HANG_TIMEOUT_SECONDS."""
        return self._has_creation_failed or time.monotonic() - self._last_progress_at > SINK_HANG_TIMEOUT_SECONDS

    @property
    def queue_depth(self) -> int:
        return len(self._items)

    def get_delivery_status(self) -> DeliveryStatus | None:
        """Return the outbox's status as of the sink's last tick, or None before its first."""
        if self.has_failed:
            status = self._delivery_status or DeliveryStatus(self._name)
            return replace(status, error="the output has stopped processing events")
        return self._delivery_status

    def post(self, callback: Callable[[], None]) -> None:
        self._calls.post(partial(self._call_guarded, callback))

    def submit_items(self, items: Iterable[WorkItem]) -> None:
        """Enqueue `items`. No posted callback runs between them."""
        with self._items_changed:
            if not self._items:
                self._is_overflowing = False
                self._calls.post(self._process_items)
            self._items.extend(items)
            while len(self._items) > MAX_QUEUED_EVENTS:
                self._drop_item()

    def wait_until_idle(self, deadline: float) -> None:
        """Block until the submitted items are processed, or until the monotonic time `deadline`."""
        with self._items_changed:
            self._items_changed.wait_for(lambda: not (self._items or self._is_processing), deadline - time.monotonic())

    def stop_thread(self) -> None:
        self._is_stopping = True
        self._calls.post(lambda: None)

    def _drop_item(self) -> None:
        """Drop the oldest status event, or else the oldest alert event, or else the oldest item."""
        structural_types = (ReplaceSink, ConfigApplied)
        for kept_types in ((*structural_types, AlertRaised, AlertClosed), structural_types, ()):
            index = next((index for index, item in enumerate(self._items) if not isinstance(item, kept_types)), None)
            if index is not None:
                del self._items[index]
                break
        if not self._is_overflowing:
            self._is_overflowing = True
            log.warning(
                "the %s output has %d unprocessed events, so the oldest are dropped", self._name, len(self._items)
            )

    def _run_loop(self, tick_seconds: float) -> None:
        while not self._is_stopping:
            self._calls.run_pending(tick_seconds, lambda: self._is_stopping)
            self._process_item(TimerTick())
            if self._spec and self._spec.is_durable:
                self._delivery_status = self.outbox.get_status()

    def _process_items(self) -> None:
        # `Sink.close` runs callbacks, which may include this method. The outer call then continues with the items.
        if self._is_processing:
            return
        while item := self._take_item():
            self._process_item(item)

    def _take_item(self) -> WorkItem | None:
        with self._items_changed:
            self._is_processing = bool(self._items)
            self._items_changed.notify_all()
            return self._items.popleft() if self._items else None

    def _process_item(self, item: WorkItem) -> None:
        if isinstance(item, ReplaceSink):
            self._replace_sink(item.spec, item.store)
        else:
            self._call_guarded(partial(self._update_outbox, item))
            if self._sink:
                self._call_guarded(partial(self._sink.handle_event, item))
        self._last_progress_at = time.monotonic()

    def _update_outbox(self, event: SinkEvent) -> None:
        match event:
            case AlertRaised(alert, raised_at) if self._spec and self._spec.stores_alert(alert):
                self.outbox.add_start(alert, raised_at)
            case AlertClosed(end, last_detected_at):
                self.outbox.add_end(end, last_detected_at)
            case TimerTick():
                self.outbox.run_timers()

    def _replace_sink(self, spec: SinkSpec | None, store: StateStore) -> None:
        if self._sink:
            self._call_guarded(self._sink.close)
        self._sink, self._spec, self.outbox.destination, self.outbox.error = None, spec, None, None
        if store is not self._store:
            self._store = store
            self.outbox.move_to_store(store)
        if spec:
            self._call_guarded(partial(self._create_sink, spec))
        self._has_creation_failed = spec is not None and self._sink is None

    def _create_sink(self, spec: SinkSpec) -> None:
        self._sink = spec.create(
            SinkContext(self.post, self._calls.run_pending, self._get_time, self._controller, self._store, self.outbox)
        )

    def _call_guarded(self, callback: Callable[[], None]) -> None:
        try:
            callback()
        except Exception as error:
            if time.monotonic() >= self._next_error_log_at:
                self._next_error_log_at = time.monotonic() + ERROR_LOG_INTERVAL_SECONDS
                # The exception's message is omitted, because it could contain a URL with a password.
                frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
                log.error("the %s output raised %s. This is a bug.\n%s", self._name, type(error).__name__, frames)
