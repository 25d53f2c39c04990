"""Sends each event to every sink, without waiting for any of them."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from edgeguard.config.schema import Config
from edgeguard.daemon.sink_worker import ReplaceSink, SinkSpec, SinkWorker, WorkItem
from edgeguard.events import Timestamp
from edgeguard.interfaces import (
    AlertClosed,
    AlertRaised,
    AlertSuppressed,
    AudioHealthReported,
    CameraHealthReported,
    ClipRecorded,
    ConfigApplied,
    DeliveryReported,
    MarksReported,
    SettingsController,
    SettingsReported,
    SinkEvent,
)
from edgeguard.schemas.alerts import Alert
from edgeguard.storage.state_store import StateStore
from edgeguard.web.urls import build_clip_url

DISK_TIMEOUT_SECONDS = 0.1
"""The longest that an alert waits to be stored before it is dispatched."""
CLOSE_TIMEOUT_SECONDS = 1.5

log = logging.getLogger(__name__)


class Dispatcher:
    """Runs on the main thread. It keeps the current state, to replay it to a sink that a reload creates."""

    def __init__(
        self,
        store: StateStore,
        config: Config,
        controller: SettingsController,
        get_time: Callable[[], Timestamp],
        tick_seconds: float,
    ) -> None:
        self._config = config
        self._store, self._controller, self._get_time, self._tick_seconds = store, controller, get_time, tick_seconds
        self._workers: dict[str, SinkWorker] = {}
        """A worker outlives its sink, so that a reload loses no alert that exists only in its outbox's memory."""
        self._specs: Mapping[str, SinkSpec] = {}
        self._failed_names: set[str] = set()
        self._active_alerts: dict[str, AlertRaised] = {}
        self._audio_health: dict[str, AudioHealthReported] = {}
        self._camera_health: dict[str, CameraHealthReported] = {}
        self._marks = MarksReported({})
        self._delivery = DeliveryReported(())

    def list_active_alerts(self) -> list[Alert]:
        return [event.alert for event in self._active_alerts.values()]

    def get_active_alert(self, alert_id: str) -> Alert:
        return self._active_alerts[alert_id].alert

    def get_queue_depths(self) -> dict[str, int]:
        """Return the number of unprocessed events of each sink, by name. Thread-safe."""
        return {spec.display_name or name: self._workers[name].queue_depth for name, spec in self._specs.items()}

    def list_health_reports(self, slug: str) -> list[AudioHealthReported | CameraHealthReported]:
        """Return the last report of each source of the place `slug`."""
        return [report for report in (self._audio_health.get(slug), self._camera_health.get(slug)) if report]

    def ensure_worker(self, name: str) -> SinkWorker:
        """Return the worker of the sink `name`, and start it if it does not exist yet."""
        if name not in self._workers:
            self._workers[name] = SinkWorker(
                name, self._store, self._config.registry, self._controller, self._get_time, self._tick_seconds
            )
        return self._workers[name]

    def apply_config(
        self, config: Config, specs: Mapping[str, SinkSpec], store: StateStore, settings: Sequence[SettingsReported]
    ) -> None:
        """Create, replace and close sinks to match `specs`, and send them `config` and `settings`."""
        self._config = config
        for slug in self._audio_health.keys() - {place.slug for place in config.places if place.microphone}:
            del self._audio_health[slug]
        for slug in self._camera_health.keys() - {place.slug for place in config.places if place.camera}:
            del self._camera_health[slug]
        for name in specs:
            self.ensure_worker(name)
        state_events: list[SinkEvent] = [self._marks, *self._audio_health.values(), *self._camera_health.values()]
        state_events += [self._delivery, *self._active_alerts.values()]
        has_store_changed, self._store = store is not self._store, store
        for name, worker in self._workers.items():
            items: list[WorkItem] = [ConfigApplied(config), *settings]
            if _needs_replacement(self._specs.get(name), specs.get(name), has_store_changed):
                items = [ReplaceSink(specs.get(name), store), *items, *state_events]
            worker.submit_items(items)
        self._specs = specs

    def dispatch_event(self, event: SinkEvent) -> None:
        match event:
            case AlertRaised(alert, raised_at):
                self._active_alerts[alert.id] = event = AlertRaised(self._complete_alert(alert), raised_at)
                self._persist_alert(event)
            case AlertSuppressed(alert):
                event = AlertSuppressed(self._complete_alert(alert))
            case AlertClosed(end):
                del self._active_alerts[end.id]
            case AudioHealthReported(slug):
                self._audio_health[slug] = event
            case CameraHealthReported(slug):
                self._camera_health[slug] = event
            case MarksReported():
                self._marks = event
        for worker in self._workers.values():
            worker.submit_items([event])

    def dispatch_clip(self, clip: ClipRecorded) -> None:
        for name, spec in self._specs.items():
            if spec.receives_clips:
                self._workers[name].submit_items([clip])

    def check_sinks(self) -> bool:
        """Log each sink that has newly failed, and return False if a durable one is among the failed."""
        failed_names = {name for name in self._specs if self._workers[name].has_failed}
        for name in failed_names - self._failed_names:
            log.error("the %s output has stopped processing events. Detection and the other outputs continue.", name)
        self._failed_names = failed_names
        return not any(self._specs[name].is_durable for name in failed_names)

    def report_delivery(self) -> None:
        """Dispatch the state of the durable sinks, if it has changed."""
        statuses = {
            spec.display_name or name: self._workers[name].get_delivery_status()
            for name, spec in self._specs.items()
            if spec.is_durable
        }
        delivery = DeliveryReported(tuple(replace(status, name=name) for name, status in statuses.items() if status))
        if all(statuses.values()) and delivery != self._delivery:
            self._delivery = delivery
            self.dispatch_event(delivery)

    def wait_until_idle(self) -> None:
        """Block until every sink has processed its events, for at most CLOSE_TIMEOUT_SECONDS in total."""
        deadline = time.monotonic() + CLOSE_TIMEOUT_SECONDS
        for worker in self._workers.values():
            worker.wait_until_idle(deadline)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.submit_items([ReplaceSink(None, self._store)])
        self.wait_until_idle()
        for worker in self._workers.values():
            worker.stop_thread()

    def _complete_alert(self, alert: Alert) -> Alert:
        """Return `alert` with the fields that depend on the config."""
        rules = next((place.rules for place in self._config.places if place.slug == alert.place), self._config.rules)
        alert = alert.with_title_and_priority(self._config.registry, rules)
        return replace(alert, clip_url=build_clip_url(self._config, alert))

    def _persist_alert(self, event: AlertRaised) -> None:
        """Once any output has shown an alert, a crash can no longer keep it from the durable ones."""
        if durable_names := [name for name, spec in self._specs.items() if spec.stores_alert(event.alert)]:
            for name in durable_names:
                self._workers[name].outbox.persist_start(event.alert, event.raised_at)
            self._store.flush(DISK_TIMEOUT_SECONDS)


def _needs_replacement(old_spec: SinkSpec | None, new_spec: SinkSpec | None, has_store_changed: bool) -> bool:
    if old_spec is None or new_spec is None:
        return old_spec is not new_spec or has_store_changed
    return old_spec.settings != new_spec.settings or (has_store_changed and new_spec.is_durable)
