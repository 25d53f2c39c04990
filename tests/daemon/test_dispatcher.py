import threading
from functools import partial

import pytest

from edgeguard.daemon import app, sink_worker
from edgeguard.daemon.sink_worker import SinkSpec
from edgeguard.daemon.wiring import build_sink_specs
from edgeguard.interfaces import AlertRaised
from edgeguard.schemas.alerts import Alert
from edgeguard.storage import outbox
from edgeguard.storage.outbox_record import DeliveryState
from tests.support.daemon import RecordingSink
from tools.testing.polling import wait_until


class FakeServer:
    def __init__(self):
        self.is_up = True
        self.alert_ids = []


class DurableSink:
    """The least that an output needs for stored and retried alerts."""

    is_ready = True

    def __init__(self, server, context):
        self._server, self._post = server, context.post
        context.outbox.destination = self

    def handle_event(self, event):
        pass

    def close(self):
        pass

    def send_alert(self, payload, on_result):
        is_up = self._server.is_up
        if is_up and isinstance(payload, Alert):
            self._server.alert_ids.append(payload.id)
        self._post(partial(on_result, DeliveryState.CONFIRMED if is_up else DeliveryState.PENDING))
        return True

    def needs_redelivery(self, record):
        return False


class HangingSink(RecordingSink):
    def __init__(self):
        super().__init__()
        self.unblocked = threading.Event()

    def handle_event(self, event):
        self.unblocked.wait()
        super().handle_event(event)


@pytest.fixture
def extra_specs(monkeypatch):
    """The sinks in this dict are added to the daemon's own."""
    specs = {}
    monkeypatch.setattr(app, "build_sink_specs", lambda *args: specs | build_sink_specs(*args))
    return specs


@pytest.fixture
def hanging_sink(extra_specs, daemon_harness, exit_stack):
    sink = HangingSink()
    exit_stack.callback(sink.unblocked.set)
    extra_specs["hanging"] = SinkSpec(lambda _: sink)
    return sink


def test_hanging_sink_delays_no_alert_reload_or_shutdown(daemon_harness, mqtt_subscriber, hanging_sink):
    daemon_harness.start()
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=daemon_harness.trigger_and_end_alert().id)
    daemon_harness.reload_config()
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=daemon_harness.trigger_and_end_alert().id)
    daemon_harness.stop()
    mqtt_subscriber.wait_for_last_payload("edgeguard/pi/status", "offline")
    assert hanging_sink.starts == []


def test_full_sink_queue_drops_status_events_before_alerts(daemon_harness, hanging_sink, monkeypatch, caplog):
    monkeypatch.setattr(sink_worker, "MAX_QUEUED_EVENTS", 7)
    daemon_harness.start()
    alerts = [daemon_harness.trigger_and_end_alert() for _ in range(3)]
    wait_until(lambda: "the hanging output has 7 unprocessed events" in caplog.text)
    hanging_sink.unblocked.set()
    wait_until(lambda: len(hanging_sink.ends) == 3)
    assert hanging_sink.starts == alerts


def test_raising_sink_keeps_receiving_events_and_its_message_is_not_logged(
    daemon_harness, mqtt_subscriber, extra_specs, caplog
):
    secret_url = "https://user:hunter@example.org"

    class RaisingSink(RecordingSink):
        def handle_event(self, event):
            super().handle_event(event)
            if isinstance(event, AlertRaised):
                raise ValueError(secret_url)

    sink = RaisingSink()
    extra_specs["raising"] = SinkSpec(lambda _: sink)
    extra_specs["unconstructible"] = SinkSpec(lambda _: 1 / 0)
    daemon_harness.start()
    alerts = [daemon_harness.trigger_and_end_alert() for _ in range(2)]
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=alerts[-1].id)
    wait_until(lambda: len(sink.ends) == 2)
    assert caplog.text.count("the raising output raised ValueError") == 1 and "hunter" not in caplog.text
    assert "the unconstructible output raised ZeroDivisionError" in caplog.text


def test_destinations_keep_separate_delivery_states_across_restart(daemon_harness, extra_specs):
    daemon_harness.broker_port = None
    working_server, failed_server = FakeServer(), FakeServer()
    failed_server.is_up = False
    for name, server in (("working", working_server), ("failed", failed_server)):
        extra_specs[name] = SinkSpec(partial(DurableSink, server), is_durable=True)
    daemon_harness.start()
    alert = daemon_harness.trigger_and_end_alert()
    wait_until(lambda: [record.destination for record in daemon_harness.read_outbox_records()] == ["failed"])
    daemon_harness.stop()
    daemon_harness.start()
    failed_server.is_up = True
    wait_until(
        lambda: (
            daemon_harness.clock.advance_time(outbox.RETRY_INTERVAL_SECONDS)
            or not daemon_harness.list_stored_alert_ids()
        )
    )
    assert working_server.alert_ids == failed_server.alert_ids == [alert.id]


def test_alert_is_stored_although_its_durable_sink_hangs(daemon_harness, hanging_sink, extra_specs):
    daemon_harness.broker_port = None
    extra_specs["hanging"] = SinkSpec(lambda _: hanging_sink, is_durable=True)
    daemon_harness.start()
    alert = daemon_harness.trigger_alert()
    assert wait_until(daemon_harness.list_stored_alert_ids) == [alert.id]
