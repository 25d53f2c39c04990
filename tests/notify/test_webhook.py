import base64
import io
import logging

import msgspec
import pytest
import soundfile

from edgeguard.config.notify import NotifyConfig
from edgeguard.daemon import clock
from edgeguard.errors import SourceError
from edgeguard.notify import http, request_pool, sender
from edgeguard.notify.fault_notifier import FAULT_KIND
from edgeguard.schemas.alerts import AlertEnd
from edgeguard.schemas.commands import RaiseTest
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from edgeguard.storage.database import ALERT_KIND, Database
from edgeguard.storage.outbox_record import OutboxRecord
from edgeguard.storage.state_format import STATE_FORMAT
from tools.benchmarks.outbox import build_old_alert
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene
from tools.testing.polling import wait_until


@pytest.fixture
def no_socket_timeout(monkeypatch):
    """A hanging request then never ends, so whatever waits for it fails the test."""
    monkeypatch.setattr(http, "SOCKET_TIMEOUT_SECONDS", 3600)
    monkeypatch.setattr(request_pool, "REQUEST_DEADLINE_SECONDS", 600)


def store_backlog(harness, url, alert_count, critical_index=None):
    """Store alerts from a day ago for the destination `url`, and return their IDs."""
    raised_at, records = clock.get_time().subtract_seconds(86_400), []
    for index in range(alert_count):
        priority = "critical" if index == critical_index else "high"
        alert = msgspec.structs.replace(build_old_alert(index), priority=priority)
        records.append(
            OutboxRecord(alert, raised_at, AlertEnd.from_alert(alert, raised_at), NotifyConfig(url).display_name)
        )
    changes = {(ALERT_KIND, record.key): msgspec.json.encode(record) for record in records}
    Database(harness.state_dir, STATE_FORMAT).write_changes(changes)
    return [record.alert.id for record in records]


def test_alert_is_posted_once_as_json_with_basic_authentication(harness, start_daemon, webhook):
    url = webhook.url.replace("//", "//me:p%40ss@") + "/hook?key=1"
    start_daemon(url, places="places: {'Küche <b>': {microphone: hall}}\n")
    alert = harness.trigger_and_end_alert()
    webhook.wait_for_payload(id=alert.id, title="Loud noise", place_name="Küche <b>", priority="normal", late=False)
    wait_until(lambda: not harness.list_stored_alert_ids())
    [request] = webhook.requests
    assert (request.path, request.headers["Content-Type"]) == ("/hook?key=1", "application/json")
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert request.payload == msgspec.to_builtins(alert)


def test_min_priority_filters_alerts_but_not_tests(harness, start_daemon, webhook):
    start_daemon(f"[{{url: '{webhook.url}', min_priority: high}}]")
    harness.trigger_alert()
    harness.daemon.submit_command("hall", RaiseTest(), "test")
    webhook.wait_for_payload(label="test")
    assert len(webhook.requests) == 1 and harness.console.starts[0].id not in harness.list_stored_alert_ids()


def test_backlog_survives_restart_and_reordering_and_is_reported(harness, start_daemon, create_webhook, webhook):
    stopped_webhook = create_webhook()
    start_daemon(f"['{stopped_webhook.url}', '{webhook.url}']")
    alert = harness.trigger_and_end_alert()
    harness.clock.advance_time(100)
    status = harness.console.wait_for_status(lambda status: status.is_delayed and status.error)
    assert (status.backlog_count, status.error) == (1, "Connection refused")
    harness.stop()
    stopped_webhook.start()
    start_daemon(f"['{webhook.url}', '{stopped_webhook.url}']")
    stopped_webhook.wait_for_payload(id=alert.id, late=True)
    wait_until(lambda: not harness.list_stored_alert_ids())
    assert webhook.list_accepted_ids() == [alert.id]


def test_critical_alert_beyond_memory_limit_is_counted_and_sent_first(
    harness, start_daemon, create_webhook, advance_until
):
    webhook = create_webhook()
    alert_ids = store_backlog(harness, webhook.url, 1200, critical_index=1150)
    start_daemon(webhook.url)
    harness.console.wait_for_status(lambda status: status.backlog_count == 1200)
    webhook.get_status = lambda request: 200 if request.payload["priority"] == "critical" else None
    webhook.start()
    assert advance_until(webhook.list_accepted_ids) == [alert_ids[1150]]
    harness.console.wait_for_status(lambda status: status.backlog_count == 1199)


def test_backlog_is_delivered_whole_and_in_order(harness, start_daemon, webhook):
    alert_ids = store_backlog(harness, webhook.url, 1050)
    start_daemon(webhook.url)
    wait_until(lambda: len(webhook.requests) >= len(alert_ids))
    harness.console.wait_for_status(lambda status: status.backlog_count == 0 and status.is_healthy)
    assert webhook.list_accepted_ids() == alert_ids


@pytest.mark.usefixtures("no_socket_timeout")
def test_fresh_alert_is_sent_while_backlog_request_hangs(harness, start_daemon, webhook):
    store_backlog(harness, webhook.url, 50)
    webhook.get_status = lambda request: webhook.block_until_stopped(request) if request.payload["late"] else 200
    start_daemon(webhook.url)
    wait_until(lambda: webhook.requests)
    webhook.wait_for_payload(id=harness.trigger_alert().id)


@pytest.mark.usefixtures("no_socket_timeout")
def test_smoke_alarm_is_sent_while_other_requests_to_its_destination_hang(harness, start_daemon, webhook):
    store_backlog(harness, webhook.url, 5, critical_index=0)
    webhook.get_status = lambda request: (
        200 if request.payload["label"] == "smoke_alarm" else webhook.block_until_stopped(request)
    )
    start_daemon(webhook.url, sounds="")
    harness.daemon.submit_command("hall", RaiseTest(), "test")
    wait_until(lambda: len(webhook.requests) == 2)
    harness.play_audio(build_scene(1, synthesize_smoke_alarm()))
    webhook.wait_for_payload(label="smoke_alarm")


@pytest.mark.usefixtures("no_socket_timeout")
def test_hanging_destination_blocks_no_other_and_is_retried_after_deadline(
    harness, start_daemon, create_webhook, webhook, advance_until
):
    hanging_webhook = create_webhook().start()
    hanging_webhook.get_status = hanging_webhook.block_until_stopped
    start_daemon(f"['{hanging_webhook.url}', '{webhook.url}']")
    alert = harness.trigger_alert()
    webhook.wait_for_payload(id=alert.id)
    wait_until(lambda: hanging_webhook.requests)
    hanging_webhook.get_status = lambda _: 200
    assert advance_until(hanging_webhook.list_accepted_ids, 100) == [alert.id]


@pytest.mark.parametrize("status", [301, 401, 404, 500])
def test_failing_status_keeps_alert_and_logs_no_token(harness, start_daemon, webhook, advance_until, caplog, status):
    caplog.set_level(logging.DEBUG)
    webhook.get_status, webhook.response_headers = lambda _: status, {"Location": f"{webhook.url}/elsewhere"}
    start_daemon(f"{webhook.url}/hunter2")
    alert = harness.trigger_alert()
    delivery_status = harness.console.wait_for_status(lambda status: status.error)
    assert f"HTTP status {status}" in delivery_status.error
    webhook.get_status = lambda _: 200
    assert advance_until(webhook.list_accepted_ids, 5) == [alert.id]
    assert {request.path for request in webhook.requests} == {"/hunter2"}
    assert "hunter2" not in caplog.text + repr(delivery_status) + repr(harness.read_outbox_records())


def test_rejected_alert_is_dropped_after_three_attempts(harness, start_daemon, webhook, advance_until, caplog):
    rejected_id, *other_ids = store_backlog(harness, webhook.url, 3)
    webhook.get_status = lambda request: 400 if request.payload["id"] == rejected_id else 200
    start_daemon(webhook.url)
    advance_until(lambda: "so it is dropped" in caplog.text, 2)
    assert webhook.list_accepted_ids() == other_ids and len(webhook.requests) == 2 + sender.MAX_REJECTIONS
    wait_until(lambda: not harness.list_stored_alert_ids())


def test_alert_that_always_meets_server_error_blocks_no_other(harness, start_daemon, webhook, advance_until):
    alert_ids = store_backlog(harness, webhook.url, 30)
    webhook.get_status = lambda request: 500 if request.payload["id"] in alert_ids[:2] else 200
    start_daemon(webhook.url)
    advance_until(lambda: set(webhook.list_accepted_ids()) == set(alert_ids[2:]))
    harness.console.wait_for_status(lambda status: status.backlog_count == 2)


def test_retry_after_delays_all_but_critical_alerts(harness, start_daemon, webhook):
    webhook.get_status, webhook.response_headers = lambda _: 429, {"Retry-After": "600"}
    start_daemon(webhook.url, ONLY_LOUD_NOISE.replace("smoke_alarm: off", "smoke_alarm: on"))
    first_alert = harness.trigger_and_end_alert()
    harness.console.wait_for_status(lambda status: status.error)
    webhook.get_status = lambda _: 200
    harness.clock.advance_time(400)
    second_alert = harness.trigger_and_end_alert()
    smoke_alert = harness.trigger_and_end_alert(build_scene(1, 0.3 * synthesize_smoke_alarm()))
    assert wait_until(webhook.list_accepted_ids) == [smoke_alert.id]
    harness.clock.advance_time(201)
    wait_until(lambda: set(webhook.list_accepted_ids()) == {first_alert.id, second_alert.id, smoke_alert.id})


def test_smoke_alarm_is_repeated_only_while_it_sounds(harness, start_daemon, webhook, advance_until):
    start_daemon(webhook.url, sounds="")
    alert = harness.trigger_alert(samples=build_scene(1, synthesize_smoke_alarm()))
    advance_until(lambda: len(webhook.requests) >= 3, 10)
    harness.end_alert()
    wait_until(lambda: not harness.list_stored_alert_ids())
    payloads = [payload for payload in webhook.accepted_payloads if payload["label"] == "smoke_alarm"]
    assert {(payload["id"], payload["priority"]) for payload in payloads} == {(alert.id, "critical")}
    assert [payload.get("repeat") for payload in payloads[:3]] == [None, True, True]
    harness.clock.advance_time(100)
    harness.daemon.submit_command("hall", RaiseTest(), "test")
    webhook.wait_for_payload(label="test")
    assert webhook.list_accepted_ids().count(alert.id) == len(payloads)


def test_clip_follows_only_where_asked_and_is_then_deleted(harness, start_daemon, create_webhook, webhook):
    other_webhook = create_webhook().start()
    start_daemon(f"[{{url: '{webhook.url}', attach_clip: on}}, '{other_webhook.url}']")
    alert = harness.trigger_alert()
    assert "clip" not in webhook.wait_for_payload(id=alert.id)
    harness.end_alert()
    clip = base64.b64decode(webhook.wait_for_payload(alert_id=alert.id)["clip"])
    samples, sample_rate_hz = soundfile.read(io.BytesIO(clip))
    assert len(samples) > 6 * sample_rate_hz and samples.max() > 0.6
    wait_until(lambda: not harness.list_stored_alert_ids() and not list(harness.state_dir.rglob("*.wav")))
    assert other_webhook.list_accepted_ids() == [alert.id]


@pytest.mark.parametrize("attach_clip", [True, False])
def test_waiting_clip_is_sent_after_restart_only_if_still_asked_for(harness, start_daemon, create_webhook, attach_clip):
    webhook = create_webhook()
    start_daemon(f"[{{url: '{webhook.url}', attach_clip: on}}]")
    alert = harness.trigger_and_end_alert()
    wait_until(lambda: len(harness.list_stored_alert_ids()) == 2 and list(harness.state_dir.rglob("*.wav")))
    harness.stop()
    webhook.start()
    start_daemon(f"[{{url: '{webhook.url}', attach_clip: {attach_clip}}}]")
    wait_until(lambda: not harness.list_stored_alert_ids() and not list(harness.state_dir.rglob("*.wav")))
    assert sorted(webhook.list_accepted_ids()) == [alert.id, *[f"{alert.id}-clip"] * attach_clip]


def test_fault_and_its_recovery_after_restart_are_notified(harness, start_daemon, webhook, advance_until):
    notify = f"[{{url: '{webhook.url}', min_priority: critical}}]"
    start_daemon(notify)
    harness.play_audio(SourceError("it is unplugged"))
    assert "it is unplugged" in webhook.wait_for_payload(label="cannot_hear", place_name="hall")["reason"]
    wait_until(lambda: Database(harness.state_dir, STATE_FORMAT).read_records(FAULT_KIND))
    wait_until(lambda: not harness.list_stored_alert_ids())
    harness.stop()
    start_daemon(notify)
    harness.play_audio(build_scene(2))
    advance_until(lambda: webhook.accepted_payloads[-1]["label"] == "can_hear")
