"""At-least-once delivery of alerts. An alert is stored before it is sent, and deleted once its consumer has it."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol, TypeAlias

from msgspec.structs import replace

from edgeguard.events import Timestamp
from edgeguard.labels import LabelRegistry
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.schemas.status import DELAYED_AFTER_SECONDS, DeliveryStatus
from edgeguard.storage.database import ALERT_KIND
from edgeguard.storage.outbox_reader import PAGE_SIZE, OutboxReader
from edgeguard.storage.outbox_record import DeliveryState, OutboxRecord
from edgeguard.storage.state_store import StateStore

LATE_AFTER_SECONDS = 60.0
RETRY_INTERVAL_SECONDS = 30.0
MAX_REDELIVERY_AGE_SECONDS = 3600.0
"""An unconfirmed alert is deleted this long after it ended or was first accepted, whichever is later."""
MAX_RECORDS_IN_MEMORY = 1000
"""At most half of these are kept only for redelivery, so that the rest of a backlog can still be read."""
MAX_BACKLOG_IN_FLIGHT = 10
"""The number of backlog messages sent at a time, and therefore the most that a new alert waits behind."""

ResultCallback: TypeAlias = Callable[[DeliveryState], None]


class Destination(Protocol):
    """The part of a sink that an `Outbox` drives."""

    @property
    def is_ready(self) -> bool:
        """Whether `send_alert` can succeed. Call `Outbox.resume_delivery` when this becomes True."""

    def send_alert(self, payload: Alert | AlertEnd, on_result: ResultCallback) -> bool:
        """Start to send `payload`, and return False if that is impossible now.

        Call `on_result` later, on the sink's thread, with the state reached: PENDING if `payload` was refused.
        """

    def needs_redelivery(self, record: OutboxRecord) -> bool:
        """Return True to repeat an accepted alert after a reconnection, or after it is read from the disk."""


class Outbox:
    """The queue of one destination. It runs on that sink's thread, except for `persist_start`.

    The newest records are in memory and need no disk. Older ones are read back a page at a time.
    """

    def __init__(
        self,
        name: str,
        store: StateStore,
        registry: LabelRegistry,
        post: Callable[[Callable[[], None]], None],
        get_time: Callable[[], Timestamp],
    ) -> None:
        self.destination: Destination | None = None
        """Replaced when a reload recreates the sink. The records in memory outlive it."""
        self.error: str | None = None
        """The destination's last error, without any secret. The destination sets and clears it."""
        self._name, self._store, self._registry, self._post, self._get_time = name, store, registry, post, get_time
        self._records: dict[str, OutboxRecord] = {}
        self._persisted_ids: set[str] = set()
        """Alerts that are on the disk, but whose `add_start` has not run yet."""
        self._unconfirmed: dict[str, OutboxRecord] = {}
        """The records that are kept only for redelivery, oldest first."""
        self._in_flight_ids: set[str] = set()
        self._redelivery_ids: set[str] = set()
        self._backlog_ids: deque[str] = deque()
        self._reader = OutboxReader(name, store, post)
        self._next_retry_at = 0.0

    def persist_start(self, alert: Alert, raised_at: Timestamp) -> None:
        """Store `alert` ahead of `add_start`, so that it survives even if the sink's thread hangs. Thread-safe."""
        if len(self._persisted_ids) < MAX_RECORDS_IN_MEMORY:
            self._persisted_ids.add(alert.id)
            self._save_record(OutboxRecord(alert, raised_at, destination=self._name))

    def add_start(self, alert: Alert, raised_at: Timestamp) -> None:
        if alert.id in self._records:
            return
        self._records[alert.id] = record = OutboxRecord(alert, raised_at, destination=self._name)
        if alert.id not in self._persisted_ids:
            self._save_record(record)
        self._persisted_ids.discard(alert.id)
        self._send_record(record)
        if len(self._records) > MAX_RECORDS_IN_MEMORY:
            self._evict_oldest_record()

    def add_end(self, end: AlertEnd, last_detected_at: Timestamp) -> None:
        if record := self._records.get(end.id):
            record.end, record.last_detected_at = end, last_detected_at
            self._save_record(record)
            self._send_record(record)

    def add_ended_alert(self, alert: Alert, raised_at: Timestamp) -> None:
        """Queue a message of the sink's own, which has no duration."""
        self.add_start(alert, raised_at)
        self.add_end(AlertEnd.from_alert(alert, raised_at), raised_at)

    def delete_record(self, record: OutboxRecord) -> None:
        self._unload_record(record.alert.id)
        self._store.put_record(ALERT_KIND, record.key, None, self._has_backlog)

    def get_record(self, alert_id: str) -> OutboxRecord | None:
        return self._records.get(alert_id)

    def list_records(self) -> list[OutboxRecord]:
        """Return the records in memory, which include all that may be redelivered."""
        return list(self._records.values())

    def get_status(self) -> DeliveryStatus:
        now, unloaded_at = self._get_time(), self._reader.oldest_unloaded_at
        times = [record.last_detected_at for record in self._records.values() if record.is_undelivered]
        oldest_at = max([*times, unloaded_at] if unloaded_at else times, key=now.get_seconds_since, default=None)
        is_delayed = oldest_at is not None and now.get_seconds_since(oldest_at) > DELAYED_AFTER_SECONDS
        return DeliveryStatus(self._name, len(times) + self._reader.unloaded_count, oldest_at, self.error, is_delayed)

    def set_state(self, record: OutboxRecord, state: DeliveryState) -> None:
        """Record what the destination has learned about an alert since it was sent."""
        if record.state not in (state, DeliveryState.CONFIRMED):
            record.state = state
            if state is DeliveryState.CONFIRMED:
                self._redelivery_ids.discard(record.alert.id)
            self._update_record(record)

    def redeliver_alerts(self, predicate: Callable[[OutboxRecord], bool]) -> None:
        """Send again, under the same IDs, the accepted alerts that satisfy `predicate` and have not expired."""
        self._backlog_ids.extend(self._mark_for_redelivery(self.list_records(), predicate))
        self._send_backlog()
        self._send_active_records()

    def resume_delivery(self) -> None:
        """Send all that is due. The results of earlier sends are no longer expected."""
        self._in_flight_ids.clear()
        if self.destination:
            self._mark_for_redelivery(self.list_records(), self.destination.needs_redelivery)
        self.retry_delivery()

    def retry_delivery(self) -> None:
        """Send all that is due and not in flight."""
        self._next_retry_at = self._get_time().uptime_seconds + RETRY_INTERVAL_SECONDS
        self._set_backlog(self._records)
        self._send_backlog()
        self._send_active_records()

    def run_timers(self) -> None:
        """Every RETRY_INTERVAL_SECONDS, delete the expired records and retry the refused ones."""
        if self._get_time().uptime_seconds >= self._next_retry_at:
            for record in list(self._unconfirmed.values()):
                if self._is_expired(record):
                    self.delete_record(record)
            self.retry_delivery()

    def move_to_store(self, store: StateStore) -> None:
        """Continue in `store`, after `state_dir` has changed, and move the records in memory to it."""
        for record in self._records.values():
            self._store.put_record(ALERT_KIND, record.key, None)
            store.put_record(ALERT_KIND, record.key, record)
        self._store, self._reader = store, OutboxReader(self._name, store, self._post)
        self._send_backlog()

    def _mark_for_redelivery(self, records: list[OutboxRecord], predicate: Callable[[OutboxRecord], bool]) -> list[str]:
        """Return the IDs of the records that were not marked before."""
        alert_ids = [
            record.alert.id
            for record in records
            if not self._is_start_due(record) and not self._is_expired(record) and predicate(record)
        ]
        self._redelivery_ids.update(alert_ids)
        return alert_ids

    def _is_start_due(self, record: OutboxRecord) -> bool:
        if record.state is DeliveryState.PENDING:
            return True
        return record.alert.id in self._redelivery_ids and not self._is_expired(record)

    def _is_expired(self, record: OutboxRecord) -> bool:
        if record.is_active or record.first_accepted_at is None:
            return False
        now = self._get_time()
        age_seconds = min(
            now.get_seconds_since(record.first_accepted_at), now.get_seconds_since(record.last_detected_at)
        )
        return age_seconds > MAX_REDELIVERY_AGE_SECONDS

    def _set_backlog(self, alert_ids: Iterable[str]) -> None:
        """Queue the critical alerts, then the fresh ones, then the others. Each group keeps its order."""
        records = filter(None, map(self._records.get, alert_ids))
        self._backlog_ids = deque(record.alert.id for record in sorted(records, key=self._get_urgency, reverse=True))

    def _get_urgency(self, record: OutboxRecord) -> tuple[bool, bool]:
        return record.alert.priority == "critical", not self._is_late(record)

    def _is_late(self, record: OutboxRecord) -> bool:
        return self._get_time().get_seconds_since(record.last_detected_at) > LATE_AFTER_SECONDS

    def _send_active_records(self) -> None:
        """An alert that is still sounding does not wait for the backlog."""
        for record in self.list_records():
            if record.is_active:
                self._send_record(record)

    def _send_backlog(self) -> None:
        if self.destination and self._reader.is_first_pass:
            self._request_page()
        if not (self.destination and self.destination.is_ready):
            return
        while self._backlog_ids and len(self._in_flight_ids) < MAX_BACKLOG_IN_FLIGHT:
            if record := self._records.get(self._backlog_ids.popleft()):
                self._send_record(record)
        if self._has_capacity and not self._in_flight_ids:
            self._request_page()

    def _send_record(self, record: OutboxRecord) -> None:
        """Send the record's start if it is due, or else its end. One alert has at most one message in flight."""
        is_start = self._is_start_due(record)
        payload = record.alert if is_start else None if record.is_end_accepted else record.end
        if payload is None or self.destination is None or payload.id in self._in_flight_ids:
            return
        is_late = not record.is_active and self._is_late(record)
        if self.destination.send_alert(replace(payload, late=is_late), partial(self._handle_result, record, is_start)):
            self._in_flight_ids.add(payload.id)

    def _handle_result(self, record: OutboxRecord, is_start: bool, state: DeliveryState) -> None:
        self._in_flight_ids.discard(record.alert.id)
        if state is not DeliveryState.PENDING and record.alert.id in self._records:
            if is_start:
                self._accept_start(record, state)
            else:
                record.is_end_accepted = True
                self._update_record(record)
            if record.alert.id in self._records:
                self._send_record(record)
        self._send_backlog()

    def _accept_start(self, record: OutboxRecord, state: DeliveryState) -> None:
        self._redelivery_ids.discard(record.alert.id)
        # Another attempt that reaches nobody changes nothing, and so must not write to the disk.
        if record.state is state is DeliveryState.UNROUTED:
            return
        if record.state is not DeliveryState.CONFIRMED:
            record.state = state
        record.first_accepted_at = record.first_accepted_at or self._get_time()
        # A consumer that receives the start only now has missed the end as well.
        record.is_end_accepted = False
        self._update_record(record)

    def _update_record(self, record: OutboxRecord) -> None:
        """Save `record`, or delete it if its delivery is complete."""
        if not record.is_waiting and record.state is DeliveryState.CONFIRMED:
            self.delete_record(record)
        else:
            self._save_record(record, self._has_backlog)
            self._track_unconfirmed(record)

    def _track_unconfirmed(self, record: OutboxRecord) -> None:
        if record.is_waiting:
            self._unconfirmed.pop(record.alert.id, None)
            return
        self._unconfirmed[record.alert.id] = record
        if len(self._unconfirmed) > MAX_RECORDS_IN_MEMORY // 2:
            life_safety_labels, candidates = self._registry.life_safety_labels, self._unconfirmed.values()
            ordinary_records = (other for other in candidates if other.alert.label not in life_safety_labels)
            self.delete_record(next(ordinary_records, None) or next(iter(candidates)))

    @property
    def _has_backlog(self) -> bool:
        """A write for each alert of a backlog would wear the disk. A crash before the write only causes duplicates."""
        return bool(self._backlog_ids) or self._reader.has_unread_rows

    def _save_record(self, record: OutboxRecord, is_deferred: bool = False) -> None:
        self._store.put_record(ALERT_KIND, record.key, record, is_deferred)

    def _unload_record(self, alert_id: str) -> None:
        self._records.pop(alert_id, None)
        self._unconfirmed.pop(alert_id, None)
        self._redelivery_ids.discard(alert_id)

    def _evict_oldest_record(self) -> None:
        """Drop one ended record from memory, a critical one last. It is read again when there is capacity."""
        records = [
            record
            for alert_id, record in self._records.items()
            if not record.is_active and record.is_waiting and alert_id not in self._in_flight_ids
        ]
        if record := min(records, key=lambda record: record.alert.priority == "critical", default=None):
            self._unload_record(record.alert.id)
            self._reader.count_unloaded_record(record)

    @property
    def _has_capacity(self) -> bool:
        return len(self._records) <= MAX_RECORDS_IN_MEMORY - PAGE_SIZE

    def _request_page(self) -> None:
        if self._reader.has_unread_rows:
            # One of these may be deleted before the page arrives, and must not be restored from it.
            self._reader.request_page(partial(self._load_records, set(self._records)), self._send_backlog)

    def _load_records(self, loaded_ids: set[str], page: list[OutboxRecord]) -> None:
        skipped_ids, records = loaded_ids | self._records.keys() | self._persisted_ids, []
        for record in (record for record in page if record.alert.id not in skipped_ids):
            is_urgent = any(self._get_urgency(record)) and len(self._records) < MAX_RECORDS_IN_MEMORY
            is_next_in_order = self._has_capacity and not self._reader.has_skipped_records
            if self._reader.is_first_pass and not (is_next_in_order or is_urgent):
                self._reader.count_unloaded_record(record)
                continue
            # A record with no end was active when an earlier daemon died.
            record.end = record.end or AlertEnd.from_alert(record.alert, record.last_detected_at)
            self._records[record.alert.id] = record
            records.append(record)
            self._reader.count_loaded_record(record)
            self._track_unconfirmed(record)
        if records:
            self._set_backlog([*self._backlog_ids, *(record.alert.id for record in records)])
        if self.destination:
            self._mark_for_redelivery(records, self.destination.needs_redelivery)
