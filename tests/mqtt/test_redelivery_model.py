"""Runs the real outbox and redelivery policy through random sequences of outages, with a simulated broker."""

from collections import deque
from concurrent.futures import Future

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.config.schema import Place
from edgeguard.events import AlertStarted, Timestamp
from edgeguard.mqtt.redelivery import ACKNOWLEDGMENT_TIMEOUT_SECONDS, MAX_UNACKNOWLEDGED_SENDS, RedeliveryPolicy
from edgeguard.mqtt.session import PublishResult
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.storage import outbox
from edgeguard.storage.database import ALERT_KIND, Record
from tests.support.pipeline import REGISTRY


class MemoryStore:
    def __init__(self):
        self.rows, self.write_count = {}, 0

    def put_record(self, kind, key, value, is_deferred=False):
        self.write_count += 1
        number = self.rows.pop((kind, key)).row_id if (kind, key) in self.rows else self.write_count
        if value is not None:
            self.rows[kind, key] = Record(number, key, msgspec.json.encode(value))

    def read_records(self, kind, after_row_id=0, limit=-1):
        rows = sorted(row for (row_kind, _), row in self.rows.items() if row_kind == kind and row.row_id > after_row_id)
        future = Future()
        future.set_result(rows if limit < 0 else rows[:limit])
        return future


class Simulation:
    """It is also the outbox's `Destination`. Its consumer acknowledges each alert."""

    def __init__(self):
        self.store, self.uptime_seconds = MemoryStore(), 0.0
        self.is_ready = self.is_consumer_armed = self.has_other_subscriber = False
        self.raised_ids, self.received_ids, self.wrongly_repeated_ids = [], set(), set()
        self._active_alerts, self._acknowledged_ids = {}, set()
        self.restart_daemon()
        self.policy.handle_acknowledgment("an earlier alert")

    def get_time(self):
        return Timestamp("boot", self.uptime_seconds, self.uptime_seconds)

    def send_alert(self, payload, on_result):
        if not self.is_ready:
            return False
        result = PublishResult(None, not (self.is_consumer_armed or self.has_other_subscriber))
        self._callbacks.append(lambda: self._complete_publish(payload, result, on_result))
        if isinstance(payload, Alert) and self.is_consumer_armed:
            self.received_ids.add(payload.id)
            self._callbacks.append(lambda: self._acknowledge_alert(payload.id))
        is_active_smoke = payload.label == "smoke_alarm" and payload.id in self._active_alerts
        if isinstance(payload, Alert) and payload.id in self._acknowledged_ids and not is_active_smoke:
            self.wrongly_repeated_ids.add(payload.id)
        return True

    def needs_redelivery(self, record):
        return self.policy.needs_redelivery(record)

    def run_callbacks(self):
        while self._callbacks:
            self._callbacks.popleft()()

    def raise_alert(self, label="siren"):
        start = AlertStarted(f"a-{len(self.raised_ids)}", label, 0.0, "nets", {"nets": 0.9}, -20.0)
        alert = Alert.from_event(start, "microphone").with_place_and_time(Place("hall"), self.get_time())
        self.raised_ids.append(alert.id)
        self._active_alerts[alert.id] = alert
        self.outbox.add_start(alert, self.get_time())

    def raise_smoke_alert(self):
        self.raise_alert("smoke_alarm")

    def end_alerts(self):
        while self._active_alerts:
            _, alert = self._active_alerts.popitem()
            self.outbox.add_end(AlertEnd.from_alert(alert, self.get_time()), self.get_time())

    def advance_time(self):
        self.run_callbacks()
        self.uptime_seconds += 45
        self.outbox.run_timers()
        if self.is_ready:
            self.policy.run_timers()

    def toggle_connection(self):
        self.is_ready = not self.is_ready
        if self.is_ready:
            self.policy.handle_connection()
            self.outbox.resume_delivery()
        else:
            self._callbacks.clear()

    def toggle_consumer(self):
        self.is_consumer_armed = not self.is_consumer_armed
        if self.is_ready:
            self._callbacks.append(self.policy.handle_birth if self.is_consumer_armed else self.policy.handle_will)

    def toggle_other_subscriber(self):
        self.has_other_subscriber = not self.has_other_subscriber

    def restart_daemon(self):
        self.is_ready, self._callbacks = False, deque()
        self._active_alerts.clear()
        self.outbox = outbox.Outbox("mqtt", self.store, REGISTRY, lambda callback: callback(), self.get_time)
        self.outbox.destination = self
        self.policy = RedeliveryPolicy(self.outbox, self.store, REGISTRY, self.get_time, has_home_assistant=True)

    def _complete_publish(self, payload, result, on_result):
        state = self.policy.classify_result(result)
        if isinstance(payload, Alert):
            self.policy.record_result(payload.id, state)
        on_result(state)

    def _acknowledge_alert(self, alert_id):
        self._acknowledged_ids.add(alert_id)
        self.policy.handle_acknowledgment(alert_id)


OPERATIONS = (
    *(Simulation.raise_alert, Simulation.raise_smoke_alert, Simulation.end_alerts, Simulation.advance_time),
    *(Simulation.toggle_connection, Simulation.toggle_consumer, Simulation.toggle_other_subscriber),
    *(Simulation.restart_daemon, Simulation.run_callbacks),
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(OPERATIONS), min_size=10, max_size=50))
def test_every_alert_reaches_consumer_and_none_is_repeated_after_acknowledgment(operations):
    simulation = Simulation()
    for operation in operations:
        operation(simulation)
    simulation.end_alerts()
    if not simulation.is_consumer_armed:
        simulation.toggle_consumer()
    if not simulation.is_ready:
        simulation.toggle_connection()
    simulation.advance_time()
    simulation.run_callbacks()
    assert simulation.received_ids == set(simulation.raised_ids)
    assert simulation.wrongly_repeated_ids == set()
    assert simulation.store.read_records(ALERT_KIND).result() == []


@pytest.mark.parametrize(
    ("seconds_before_will", "is_redelivered"), [(180, True), (ACKNOWLEDGMENT_TIMEOUT_SECONDS, False)]
)
def test_unacknowledged_alert_before_will_is_redelivered_within_timeout(seconds_before_will, is_redelivered):
    simulation = Simulation()
    simulation.toggle_connection()
    simulation.toggle_other_subscriber()
    simulation.policy.handle_birth()
    simulation.raise_alert()
    simulation.end_alerts()
    while simulation.uptime_seconds < seconds_before_will:
        simulation.advance_time()
    simulation.policy.handle_will()
    simulation.toggle_consumer()
    simulation.run_callbacks()
    assert bool(simulation.received_ids) == is_redelivered


def test_unacknowledged_smoke_alert_is_retried_and_then_logged(monkeypatch, caplog):
    simulation, sent_ids = Simulation(), []
    monkeypatch.setattr(simulation, "_acknowledge_alert", sent_ids.append)
    simulation.toggle_connection()
    simulation.toggle_consumer()
    simulation.run_callbacks()
    simulation.raise_smoke_alert()
    simulation.raise_alert("siren")
    simulation.end_alerts()
    while simulation.uptime_seconds < 2 * ACKNOWLEDGMENT_TIMEOUT_SECONDS:
        simulation.advance_time()
    assert (sent_ids.count("a-0"), sent_ids.count("a-1")) == (MAX_UNACKNOWLEDGED_SENDS, 1)
    assert "did not acknowledge" in caplog.text and simulation.outbox.list_records() == []


def test_frequent_outages_repeat_a_smoke_alert_once_without_acknowledgments(monkeypatch):
    simulation, sent_ids = Simulation(), []
    simulation.store = MemoryStore()
    simulation.restart_daemon()
    monkeypatch.setattr(simulation, "_acknowledge_alert", sent_ids.append)
    simulation.toggle_connection()
    simulation.toggle_consumer()
    simulation.run_callbacks()
    simulation.raise_smoke_alert()
    simulation.end_alerts()
    for _ in range(5):
        simulation.advance_time()
        simulation.toggle_consumer()
        simulation.toggle_consumer()
    assert sent_ids == ["a-0"] * 2


def test_retry_without_subscribers_writes_nothing():
    simulation = Simulation()
    simulation.toggle_connection()
    simulation.raise_alert()
    simulation.end_alerts()
    simulation.run_callbacks()
    write_count = simulation.store.write_count
    for _ in range(5):
        simulation.advance_time()
    assert simulation.store.write_count == write_count
    assert [record.state for record in simulation.outbox.list_records()] == ["unrouted"]


def test_redelivery_limit_drops_oldest_alerts_but_keeps_smoke_alert(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_RECORDS_IN_MEMORY", 6)
    simulation = Simulation()
    simulation.toggle_connection()
    for label in ("smoke_alarm", *["siren"] * 9):
        simulation.raise_alert(label)
        simulation.end_alerts()
        simulation.run_callbacks()
    simulation.toggle_consumer()
    simulation.run_callbacks()
    assert simulation.received_ids == {"a-0", "a-8", "a-9"}
