"""The output for one entry of `notify`: its alerts, their repeats and clips, and source faults."""

import logging
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edgeguard.config.notify import NotifyConfig
from edgeguard.health import HealthCode
from edgeguard.interfaces import (
    AlertClosed,
    AlertRaised,
    AudioHealthReported,
    CameraHealthReported,
    ClipRecorded,
    ConfigApplied,
    SinkContext,
    SinkEvent,
    TimerTick,
)
from edgeguard.labels import LabelRegistry
from edgeguard.notify.clip_spool import ClipSpool
from edgeguard.notify.fault_notifier import FaultNotifier
from edgeguard.notify.notification import CLIP_ID_SUFFIX, DeliveryError, Notification, Transport
from edgeguard.notify.request_pool import RequestPool
from edgeguard.notify.sender import FRESH_QUEUE_SECONDS, Job, Queue, Sender
from edgeguard.notify.transports import create_transport
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.storage.outbox import ResultCallback
from edgeguard.storage.outbox_record import DeliveryState, OutboxRecord

SHUTDOWN_TIMEOUT_SECONDS = 0.7
MAX_ALERTS_AWAITING_CLIPS = 256

log = logging.getLogger(__name__)


class NotifySink:
    """A `Sink`, and the `Destination` of its outbox."""

    def __init__(self, destination: NotifyConfig, outbox_name: str, state_dir: Path, context: SinkContext) -> None:
        self._destination, self._context, self._outbox = destination, context, context.outbox
        name = destination.display_name
        self._pool = RequestPool(f"notify {name}", context.post, context.get_time)
        self._sender = Sender(name, self._outbox, self._pool, context.get_time)
        self._faults = FaultNotifier(outbox_name, context)
        self._spool = ClipSpool(state_dir, outbox_name)
        self._registry = LabelRegistry(())
        self._alerts_awaiting_clips: dict[str, AlertRaised] = {}
        self._repeat_times: dict[str, float] = {}
        """By the ID of each active smoke or CO alert: the uptime of its next repeat."""
        self._transport: Transport | None = None
        try:
            self._transport = create_transport(destination)
        except DeliveryError as error:
            log.error("cannot notify %s: %s. Alerts are kept for it.", name, error)
            self._outbox.error = str(error)
        self._outbox.destination = self
        self._outbox.resume_delivery()

    def handle_event(self, event: SinkEvent) -> None:
        match event:
            case ConfigApplied(config):
                self._registry = config.registry
                self._faults.set_places(config.places if self._destination.faults else ())
            case AlertRaised(alert) if self._destination.accepts_alert(alert.priority, bool(alert.test)):
                self._track_alert(event)
            case AlertClosed(end):
                self._repeat_times.pop(end.id, None)
            case ClipRecorded(alert_id, wav_bytes) if raised := self._alerts_awaiting_clips.pop(alert_id, None):
                self._spool.add_clip(alert_id + CLIP_ID_SUFFIX, wav_bytes)
                self._outbox.add_ended_alert(replace(raised.alert, id=alert_id + CLIP_ID_SUFFIX), raised.raised_at)
            case AudioHealthReported(slug, audio_health):
                self._faults.set_error(slug, "hear", audio_health.error)
            # A room that is dark each night is no reason to notify.
            case CameraHealthReported(slug, camera_health) if camera_health.error_code is not HealthCode.DARK:
                self._faults.set_error(slug, "see", camera_health.error)
            case TimerTick():
                self._sender.run_timers()
                self._faults.run_timers()
                self._repeat_active_alarms()

    def close(self) -> None:
        """Start no more requests, and wait briefly for those in flight, which would otherwise be sent again."""
        self._outbox.destination = None
        self._sender.discard_jobs()
        self._context.run_callbacks(SHUTDOWN_TIMEOUT_SECONDS, lambda: self._pool.is_idle)
        self._pool.close()
        self._spool.close()

    @property
    def is_ready(self) -> bool:
        return self._transport is not None and not self._sender.is_paused

    def send_alert(self, payload: Alert | AlertEnd, on_result: ResultCallback) -> bool:
        record = self._outbox.get_record(payload.id)
        if self._transport is None or record is None:
            return False
        is_repeat = record.state is DeliveryState.CONFIRMED
        if isinstance(payload, AlertEnd) or (is_repeat and not record.is_active):
            self._context.post(partial(on_result, DeliveryState.CONFIRMED))
            return True
        if payload.id.endswith(CLIP_ID_SUFFIX):
            return self._submit_clip(self._transport, payload, on_result)
        request = partial(self._transport.send_notification, Notification(payload, is_repeat))
        return self._sender.submit_job(Job(payload.id, self._select_queue(payload, record), request, on_result))

    def needs_redelivery(self, record: OutboxRecord) -> bool:
        return False

    def _select_queue(self, alert: Alert, record: OutboxRecord) -> Queue:
        # A late critical alert heads the backlog instead, so that an alarm that sounds now never waits for it.
        if alert.priority == "critical" and not alert.late:
            return Queue.CRITICAL
        age_seconds = self._context.get_time().get_seconds_since(record.last_detected_at)
        return Queue.FRESH if age_seconds < FRESH_QUEUE_SECONDS else Queue.BACKLOG

    def _track_alert(self, event: AlertRaised) -> None:
        if event.alert.label in self._registry.life_safety_labels:
            self._repeat_times[event.alert.id] = event.raised_at.uptime_seconds + self._destination.repeat_seconds
        if self._destination.attach_clip and self._transport and self._transport.supports_clips:
            self._alerts_awaiting_clips[event.alert.id] = event
            if len(self._alerts_awaiting_clips) > MAX_ALERTS_AWAITING_CLIPS:
                del self._alerts_awaiting_clips[next(iter(self._alerts_awaiting_clips))]

    def _repeat_active_alarms(self) -> None:
        now = self._context.get_time().uptime_seconds
        if due_ids := {alert_id for alert_id, repeat_at in self._repeat_times.items() if now >= repeat_at}:
            self._repeat_times |= dict.fromkeys(due_ids, now + self._destination.repeat_seconds)
            self._outbox.redeliver_alerts(lambda record: record.alert.id in due_ids)

    def _submit_clip(self, transport: Transport, alert: Alert, on_result: ResultCallback) -> bool:
        def send_clip() -> None:
            # The user may have turned `attach_clip` off since the clip was queued.
            if self._destination.attach_clip and (clip := self._spool.read_clip(alert.id)):
                transport.send_notification(Notification(alert, clip=clip))

        def handle_result(state: DeliveryState) -> None:
            if state is DeliveryState.CONFIRMED:
                self._spool.delete_clip(alert.id)
            on_result(state)

        return self._sender.submit_job(Job(alert.id, Queue.BACKLOG, send_clip, handle_result))
