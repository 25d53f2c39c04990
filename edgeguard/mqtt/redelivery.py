"""Decides which alerts the consumer has received, and has the outbox redeliver the others.

A broker's acknowledgment does not show that Home Assistant ran its automations:

- It connects with a clean session and retries every 10 s, so the broker queues nothing for it.
- While it starts, its event entity subscribes to the alert topic long before its automations are armed.
- Other clients may subscribe to the same topic.

Its birth message follows each of its connections, once its automations are armed. Neither that nor its last will is
retained, so its status is unknown at the start of each of our connections.
"""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Literal

from edgeguard.events import Timestamp
from edgeguard.labels import LabelRegistry
from edgeguard.mqtt.session import PublishResult
from edgeguard.storage.outbox import Outbox
from edgeguard.storage.outbox_record import DeliveryState, OutboxRecord
from edgeguard.storage.startup_read import read_stored_values
from edgeguard.storage.state_store import StateStore

UNROUTED_RETRY_SECONDS = 10.0
LIFE_SAFETY_REPEAT_SECONDS = 30.0
"""The interval at which an active smoke or CO alert is repeated while the consumer is known not to have it."""
MAX_UNACKNOWLEDGED_SENDS = 3
"""An ended smoke or CO alert is sent this often while its acknowledgment is missing, as after a failed automation."""
ACKNOWLEDGMENT_TIMEOUT_SECONDS = 600.0
"""Longer than a shutdown of Home Assistant, during which it stays connected but may run no automation."""
LIFE_SAFETY_CONFIRMATION_SECONDS = 100.0
"""The last will of a Home Assistant that lost power comes up to 90 s late: 1.5 times its keepalive interval."""
CONFIRMATION_SECONDS = 10.0
"""Limits duplicates while there are no acknowledgments: for other labels, and for an answer to a birth message."""
BIRTH_DELAY_SECONDS = 15.0
"""An acknowledgment this shortly before a birth message, with no will between them, is from the same session."""

CONSUMER_KIND, ACKNOWLEDGMENTS_KEY = "consumer", "sends_acknowledgments"

log = logging.getLogger(__name__)


class RedeliveryPolicy:
    def __init__(
        self,
        outbox: Outbox,
        store: StateStore,
        registry: LabelRegistry,
        get_time: Callable[[], Timestamp],
        has_home_assistant: bool,
    ) -> None:
        """Without `has_home_assistant`, any subscriber counts as the consumer."""
        self._outbox, self._store, self._registry, self._get_time = outbox, store, registry, get_time
        self._has_home_assistant = has_home_assistant
        stored_flags = read_stored_values(store, CONSUMER_KIND, bool) if has_home_assistant else {}
        self._expects_acknowledgments = stored_flags.get(ACKNOWLEDGMENTS_KEY, False)
        self._consumer_status: Literal["unknown", "online", "offline"] = "unknown"
        self._has_seen_birth = False
        self._stale_will_deadline = 0.0
        """Until this uptime, a will may belong to a session that the last birth message has replaced."""
        self._accepted_at: dict[str, float] = {}
        """By alert ID: the uptime of its last acceptance, if no will, birth or reconnection has followed."""
        self._birth_redelivery_ids: set[str] = set()
        """The alerts that were due at the last birth message. Home Assistant was alive when they were sent again."""
        self._send_counts = Counter[str]()
        """For the IDs in `_accepted_at`: how often the broker has accepted the alert."""
        self._acknowledged_at: dict[str, float] = {}
        """By alert ID: the uptime of its acknowledgment, for active alerts."""
        self._next_unrouted_retry_at = self._next_life_safety_repeat_at = 0.0

    def classify_result(self, result: PublishResult) -> DeliveryState:
        if result.error:
            return DeliveryState.PENDING
        if result.no_subscribers:
            return DeliveryState.UNROUTED
        if not self._has_home_assistant:
            return DeliveryState.CONFIRMED
        return DeliveryState.MISSED if self._consumer_status == "offline" else DeliveryState.ACCEPTED

    def record_result(self, alert_id: str, state: DeliveryState) -> None:
        """Start the timers that follow the broker's answer to an alert's start."""
        record = self._outbox.get_record(alert_id)
        if record and state is DeliveryState.ACCEPTED:
            self._accepted_at[alert_id] = self._uptime_seconds
            self._send_counts[alert_id] += 1
        if record and self._is_active_life_safety(record):
            self._next_life_safety_repeat_at = self._uptime_seconds + LIFE_SAFETY_REPEAT_SECONDS

    def needs_redelivery(self, record: OutboxRecord) -> bool:
        """Decide for a record from an earlier connection. A birth message may have been sent in between."""
        if self._has_home_assistant and self._is_active_life_safety(record):
            return True
        if self._has_seen_birth:
            return record.state is not DeliveryState.CONFIRMED
        if record.state is DeliveryState.ACCEPTED:
            return self._is_strict(record)
        return record.state in (DeliveryState.UNROUTED, DeliveryState.MISSED)

    def handle_connection(self) -> None:
        self._reset_session("unknown")
        self._has_seen_birth = False
        self._next_unrouted_retry_at = self._uptime_seconds + UNROUTED_RETRY_SECONDS

    def handle_birth(self) -> None:
        if self._consumer_status == "online":
            self._stale_will_deadline = self._uptime_seconds + LIFE_SAFETY_CONFIRMATION_SECONDS
        self._consumer_status, self._has_seen_birth = "online", True
        self._accepted_at.clear()
        # A restart also ends the automations that were running, so an alarm that still sounds is repeated even if
        # it is confirmed.
        self._birth_redelivery_ids = {
            record.alert.id
            for record in self._outbox.list_records()
            if self.needs_redelivery(record) and record.alert.id not in self._acknowledged_at
        }
        self._outbox.redeliver_alerts(lambda record: record.alert.id in self._birth_redelivery_ids)

    def handle_will(self) -> None:
        """The will shows that Home Assistant was connected until recently."""
        for record in self._outbox.list_records():
            if record.state is DeliveryState.ACCEPTED:
                is_doubtful = record.alert.id in self._accepted_at or self._is_strict(record)
                self._outbox.set_state(record, DeliveryState.MISSED if is_doubtful else DeliveryState.CONFIRMED)
            elif record.state is DeliveryState.PRESUMED:
                self._outbox.set_state(record, DeliveryState.CONFIRMED)
        # No birth message follows the will of a replaced session, so "offline" would never end.
        self._reset_session("unknown" if self._uptime_seconds < self._stale_will_deadline else "offline")

    def handle_acknowledgment(self, alert_id: str) -> None:
        # This also covers a Home Assistant whose birth message is disabled.
        self._consumer_status = "online"
        self._set_expects_acknowledgments(True)
        self._accepted_at.pop(alert_id, None)
        if record := self._outbox.get_record(alert_id):
            if record.is_active:
                self._acknowledged_at[alert_id] = self._uptime_seconds
            self._outbox.set_state(record, DeliveryState.CONFIRMED)

    def run_timers(self) -> None:
        """Call this regularly while connected."""
        now = self._uptime_seconds
        self._acknowledged_at = {
            alert_id: uptime for alert_id, uptime in self._acknowledged_at.items() if now - uptime < BIRTH_DELAY_SECONDS
        }
        for alert_id, accepted_at in list(self._accepted_at.items()):
            record = self._outbox.get_record(alert_id)
            if record is None or record.state is not DeliveryState.ACCEPTED:
                del self._accepted_at[alert_id]
            elif now - accepted_at >= self._get_confirmation_seconds(record):
                del self._accepted_at[alert_id]
                self._infer_receipt(record)
        self._send_counts = Counter({alert_id: self._send_counts[alert_id] for alert_id in self._accepted_at})
        if now >= self._next_unrouted_retry_at:
            self._next_unrouted_retry_at = now + UNROUTED_RETRY_SECONDS
            self._outbox.redeliver_alerts(lambda record: record.state is DeliveryState.UNROUTED)
        if now >= self._next_life_safety_repeat_at:
            self._next_life_safety_repeat_at = now + LIFE_SAFETY_REPEAT_SECONDS
            self._outbox.redeliver_alerts(self._is_unreceived_life_safety)

    @property
    def _uptime_seconds(self) -> float:
        return self._get_time().uptime_seconds

    def _reset_session(self, consumer_status: Literal["unknown", "offline"]) -> None:
        self._consumer_status, self._stale_will_deadline = consumer_status, 0.0
        self._accepted_at.clear()
        self._acknowledged_at.clear()
        self._birth_redelivery_ids.clear()

    def _get_confirmation_seconds(self, record: OutboxRecord) -> float:
        if self._expects_acknowledgments:
            return ACKNOWLEDGMENT_TIMEOUT_SECONDS
        if self._is_strict(record) and record.alert.id not in self._birth_redelivery_ids:
            return LIFE_SAFETY_CONFIRMATION_SECONDS
        return CONFIRMATION_SECONDS

    def _infer_receipt(self, record: OutboxRecord) -> None:
        """The confirmation interval has passed with no acknowledgment, will, birth or reconnection."""
        if self._consumer_status == "online":
            if self._expects_acknowledgments:
                log.warning("Home Assistant did not acknowledge the alert %s. Check its automation.", record.alert.id)
            # The automation that acknowledged alerts is gone, so a missing acknowledgment no longer means anything.
            self._set_expects_acknowledgments(False)
            self._outbox.set_state(record, DeliveryState.CONFIRMED)
        elif not self._expects_acknowledgments:
            self._outbox.set_state(record, DeliveryState.PRESUMED)

    def _set_expects_acknowledgments(self, is_expected: bool) -> None:
        if is_expected != self._expects_acknowledgments:
            self._expects_acknowledgments = is_expected
            self._store.put_record(CONSUMER_KIND, ACKNOWLEDGMENTS_KEY, is_expected or None)

    def _is_strict(self, record: OutboxRecord) -> bool:
        """Return True if every doubt about `record` is to be resolved by sending it again."""
        return self._expects_acknowledgments or record.alert.label in self._registry.life_safety_labels

    def _is_active_life_safety(self, record: OutboxRecord) -> bool:
        return record.is_active and record.alert.label in self._registry.life_safety_labels

    def _is_unreceived_life_safety(self, record: OutboxRecord) -> bool:
        is_unacknowledged = self._expects_acknowledgments and record.state is DeliveryState.ACCEPTED
        if record.alert.label not in self._registry.life_safety_labels:
            return False
        if record.is_active:
            return is_unacknowledged or record.state is DeliveryState.MISSED
        accepted_at = self._accepted_at.get(record.alert.id, self._uptime_seconds)
        is_overdue = self._uptime_seconds - accepted_at >= LIFE_SAFETY_REPEAT_SECONDS
        return is_unacknowledged and is_overdue and self._send_counts[record.alert.id] < MAX_UNACKNOWLEDGED_SENDS
