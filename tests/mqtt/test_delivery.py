import io
import resource
import signal
import sys
import threading
from datetime import datetime

import pytest

from edgeguard.sinks.console import ConsoleSink
from edgeguard.storage import outbox
from edgeguard.storage.database import ALERT_KIND, Database
from edgeguard.storage.state_format import STATE_FORMAT
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.polling import wait_until

ALERT_TOPIC, END_TOPIC, SENSOR_TOPIC = (
    f"edgeguard/hall/{topic}" for topic in ("alert", "alert_end", "sound/loud_noise")
)
YEAR_SECONDS = 365 * 86_400


def test_alert_with_acknowledgment_is_published_with_its_end_and_deleted(daemon_harness, mqtt_subscriber):
    daemon_harness.start()
    raised_alert = daemon_harness.trigger_alert()
    alert = mqtt_subscriber.wait_for_json(
        ALERT_TOPIC, id=raised_alert.id, label="loud_noise", place="hall", test=False, late=False
    )
    assert datetime.fromisoformat(alert["time"]).tzinfo is not None
    assert alert["score"] >= 0.5 and alert["source"] == "hall" and 0.6 < alert["offset"] < 1.3
    assert "dBFS" in alert["reason"]
    mqtt_subscriber.publish("edgeguard/hall/set/ack", raised_alert.id)
    daemon_harness.end_alert()
    mqtt_subscriber.wait_for_json(END_TOPIC, id=raised_alert.id)
    wait_until(lambda: not daemon_harness.list_stored_alert_ids())
    assert [message.qos for message in mqtt_subscriber.received if message.topic in (ALERT_TOPIC, END_TOPIC)] == [1, 1]


def test_new_subscriber_receives_retained_health_but_no_alert(daemon_harness, mqtt_subscriber, create_subscriber):
    daemon_harness.start()
    mqtt_subscriber.wait_for_json(END_TOPIC, id=daemon_harness.trigger_and_end_alert().id)
    new_subscriber = create_subscriber()
    new_subscriber.wait_for_json("edgeguard/hall/health", hearing=True, status_topic="edgeguard/pi/status")
    new_subscriber.publish("marker", "the retained messages precede this one")
    wait_until(lambda: new_subscriber.get_payloads("marker"))
    assert new_subscriber.get_payloads(ALERT_TOPIC) + new_subscriber.get_payloads(END_TOPIC) == []
    assert new_subscriber.get_payloads("edgeguard/pi/status") == ["online"]


@pytest.mark.parametrize(("outage_seconds", "is_late"), [(0, False), (61, True)])
def test_alert_during_broker_outage_turns_sensor_on_only_if_not_late(
    daemon_harness, broker, mqtt_subscriber, outage_seconds, is_late
):
    broker.stop()
    daemon_harness.start()
    raised_alert = daemon_harness.trigger_and_end_alert()
    daemon_harness.clock.advance_time(outage_seconds)
    broker.start(persistent=True)
    mqtt_subscriber.wait_for_json(ALERT_TOPIC, id=raised_alert.id, time=raised_alert.time, late=is_late)
    mqtt_subscriber.wait_for_json(END_TOPIC, id=raised_alert.id)
    assert ("ON" in mqtt_subscriber.get_payloads(SENSOR_TOPIC)) != is_late
    assert mqtt_subscriber.get_payloads(SENSOR_TOPIC)[-1] == "OFF"


def test_active_alert_after_long_outage_is_not_late(daemon_harness, broker, mqtt_subscriber):
    broker.stop()
    daemon_harness.start()
    raised_alert = daemon_harness.trigger_alert()
    daemon_harness.clock.advance_time(600)
    broker.start(persistent=True)
    assert not mqtt_subscriber.wait_for_json(ALERT_TOPIC, id=raised_alert.id)["late"]


def test_alert_is_delivered_after_broker_restart(daemon_harness, broker, mqtt_subscriber):
    daemon_harness.start()
    mqtt_subscriber.wait_for_last_payload("edgeguard/pi/status", "online")
    broker.stop()
    raised_alert = daemon_harness.trigger_and_end_alert()
    broker.start(persistent=True)
    mqtt_subscriber.wait_for_json(END_TOPIC, id=raised_alert.id)
    assert [alert["id"] for alert in mqtt_subscriber.get_json_payloads(ALERT_TOPIC)] == [raised_alert.id]


@pytest.mark.parametrize("step_seconds", [-YEAR_SECONDS, YEAR_SECONDS])
def test_clock_step_during_alert_affects_neither_duration_nor_lateness(
    daemon_harness, broker, mqtt_subscriber, step_seconds
):
    broker.stop()
    daemon_harness.start()
    first_alert = daemon_harness.trigger_alert()
    daemon_harness.clock.step_date(step_seconds)
    daemon_harness.end_alert()
    daemon_harness.clock.step_date(step_seconds)
    second_alert = daemon_harness.trigger_and_end_alert()
    broker.start(persistent=True)
    assert 0 <= mqtt_subscriber.wait_for_json(END_TOPIC, id=first_alert.id)["duration"] < 2
    assert [
        mqtt_subscriber.wait_for_json(ALERT_TOPIC, id=alert.id)["late"] for alert in (first_alert, second_alert)
    ] == [
        False,
        False,
    ]


def test_alert_from_before_reboot_is_late_although_date_lags(daemon_harness, broker, mqtt_subscriber):
    broker.stop()
    daemon_harness.start()
    raised_alert = daemon_harness.trigger_and_end_alert()
    daemon_harness.stop()
    daemon_harness.clock.simulate_reboot(uptime_seconds=70)
    daemon_harness.clock.step_date(-3600)
    broker.start(persistent=True)
    daemon_harness.start()
    assert mqtt_subscriber.wait_for_json(ALERT_TOPIC, id=raised_alert.id)["late"]


def test_alert_refused_by_acl_is_kept_until_accepted(daemon_harness, broker, mqtt_subscriber, caplog):
    broker.stop()
    broker.start(broker.create_acl_setting("topic read #"), persistent=True)
    daemon_harness.start()
    raised_alert = daemon_harness.trigger_and_end_alert()
    wait_until(lambda: f"refuses messages on {ALERT_TOPIC} " in caplog.text)
    assert wait_until(daemon_harness.list_stored_alert_ids) == [raised_alert.id]
    broker.stop()
    broker.start(persistent=True)
    mqtt_subscriber.wait_for_json(ALERT_TOPIC, id=raised_alert.id)


def test_sensor_stays_off_while_refused_alert_is_retried(daemon_harness, stopped_broker, create_subscriber):
    stopped_broker.start(
        stopped_broker.create_acl_setting("topic readwrite #", f"topic deny {ALERT_TOPIC}"), "log_type all"
    )
    subscriber = create_subscriber()
    daemon_harness.start()
    subscriber.wait_for_last_payload("edgeguard/pi/status", "online")
    daemon_harness.trigger_and_end_alert()
    wait_until(lambda: subscriber.get_payloads(SENSOR_TOPIC)[-2:] == ["ON", "OFF"])
    subscriber.received.clear()
    broker_log = stopped_broker.directory / "mosquitto.log"
    refusal_count = broker_log.read_text().count("Denied PUBLISH")
    daemon_harness.clock.advance_time(outbox.RETRY_INTERVAL_SECONDS)
    wait_until(lambda: broker_log.read_text().count("Denied PUBLISH") > refusal_count)
    subscriber.publish("edgeguard/hall/set/mute", "ON")
    subscriber.wait_for_json("edgeguard/hall/settings", muted=True)
    assert subscriber.get_payloads(SENSOR_TOPIC) == []


def test_alert_is_delivered_when_broker_refuses_discovery_and_disconnects(
    daemon_harness, stopped_broker, create_subscriber
):
    # With no limit on its queues, Mosquitto 2.0.11 closes the connection after each refusal.
    stopped_broker.start(stopped_broker.create_acl_setting("topic readwrite edgeguard/#"), "max_queued_messages 0")
    subscriber = create_subscriber("edgeguard/#")
    daemon_harness.start()
    assert subscriber.wait_for_json(ALERT_TOPIC, id=daemon_harness.trigger_alert().id)


def test_backlog_larger_than_memory_is_delivered_completely(daemon_harness, broker, mqtt_subscriber, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_RECORDS_IN_MEMORY", 4)
    monkeypatch.setattr(outbox, "PAGE_SIZE", 2)
    broker.stop()
    daemon_harness.start()
    alert_ids = [daemon_harness.trigger_and_end_alert().id for _ in range(11)]
    broker.start(persistent=True)
    wait_until(lambda: {end["id"] for end in mqtt_subscriber.get_json_payloads(END_TOPIC)} == set(alert_ids))
    assert sorted(alert["id"] for alert in mqtt_subscriber.get_json_payloads(ALERT_TOPIC)) == sorted(alert_ids)
    assert mqtt_subscriber.get_json_payloads("edgeguard/hall/last_alert")[-1]["id"] == alert_ids[-1]


def test_active_alert_is_sent_ahead_of_backlog(daemon_harness, broker, mqtt_subscriber, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BACKLOG_IN_FLIGHT", 2)
    broker.stop()
    daemon_harness.start()
    ended_ids = [daemon_harness.trigger_and_end_alert().id for _ in range(5)]
    active_id = daemon_harness.trigger_alert().id
    broker.start(persistent=True)
    wait_until(lambda: len(mqtt_subscriber.get_payloads(END_TOPIC)) == len(ended_ids))
    assert [alert["id"] for alert in mqtt_subscriber.get_json_payloads(ALERT_TOPIC)] == [
        *ended_ids[:2],
        active_id,
        *ended_ids[2:],
    ]


@pytest.mark.parametrize("fault", ["unwritable", "corrupt", "hung"])
def test_alert_is_delivered_despite_disk_fault(daemon_harness, mqtt_subscriber, monkeypatch, exit_stack, fault):
    if fault == "unwritable":
        daemon_harness.state_dir.write_text("a file in place of the directory stops root too")
    elif fault == "corrupt":
        daemon_harness.state_dir.mkdir()
        Database(daemon_harness.state_dir, STATE_FORMAT).path.write_bytes(b"invalid" * 1000)
    else:
        disk_released = threading.Event()
        exit_stack.callback(disk_released.set)
        monkeypatch.setattr(Database, "write_changes", lambda *_: disk_released.wait())
    daemon_harness.start()
    mqtt_subscriber.wait_for_json(END_TOPIC, id=daemon_harness.trigger_and_end_alert().id)
    assert len(mqtt_subscriber.get_payloads(ALERT_TOPIC)) == 1


def test_alert_is_delivered_when_console_is_on_full_disk(daemon_harness, mqtt_subscriber, monkeypatch):
    with (
        io.TextIOWrapper(io.FileIO("/dev/full", "w"), write_through=True) as full_stream,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stdout", full_stream)
        daemon_harness.console = ConsoleSink()
        daemon_harness.start()
        daemon_harness.play_audio(build_scene(1, generate_noise_burst(), 11, generate_noise_burst(), 11))
        wait_until(lambda: len(mqtt_subscriber.get_payloads(END_TOPIC)) == 2)
        daemon_harness.stop()
    assert len(mqtt_subscriber.get_payloads(ALERT_TOPIC)) == 2


@pytest.fixture
def build_file_config(tmp_path, broker):
    def build_config(*scene_parts):
        audio_path = write_audio_file(tmp_path / "hall.wav", build_scene(*scene_parts))
        places = f"places: {{hall: {{microphone: {audio_path}}}}}\n"
        return f"{ONLY_LOUD_NOISE}{places}mqtt: {{host: 127.0.0.1, port: {broker.port}}}"

    return build_config


def test_alert_is_delivered_when_kernel_refuses_every_write(build_file_config, mqtt_subscriber, run_daemon):
    daemon = run_daemon(build_file_config(2, generate_noise_burst(), 1))
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, 0))
    mqtt_subscriber.wait_for_json(END_TOPIC, label="loud_noise")
    daemon.wait_for_log("Alerts are still sent")


def test_alert_after_sigkill_keeps_id_and_time_and_sensor_stays_off(
    build_file_config, broker, mqtt_subscriber, run_daemon, tmp_path
):
    broker.stop()
    daemon = run_daemon(build_file_config(generate_noise_burst(60)))
    [raised_alert] = wait_until(lambda: daemon.alerts)
    wait_until(lambda: Database(tmp_path / "xdg/edgeguard", STATE_FORMAT).read_records(ALERT_KIND))
    daemon.stop(signal.SIGKILL)
    broker.start(persistent=True)
    run_daemon(build_file_config(60))
    mqtt_subscriber.wait_for_json(ALERT_TOPIC, id=raised_alert["id"], time=raised_alert["time"])
    assert mqtt_subscriber.wait_for_json(END_TOPIC, id=raised_alert["id"])["duration"] is None
    assert set(mqtt_subscriber.get_payloads(SENSOR_TOPIC)) == {"OFF"}


def test_sigkill_during_alert_leaves_no_retained_on(build_file_config, mqtt_subscriber, create_subscriber, run_daemon):
    daemon = run_daemon(build_file_config(generate_noise_burst(60)))
    mqtt_subscriber.wait_for_last_payload(SENSOR_TOPIC, "ON")
    daemon.stop(signal.SIGKILL)
    mqtt_subscriber.wait_for_last_payload("edgeguard/+/status", "offline")
    new_subscriber = create_subscriber()
    assert wait_until(lambda: new_subscriber.get_payloads(SENSOR_TOPIC)) == ["OFF"]
