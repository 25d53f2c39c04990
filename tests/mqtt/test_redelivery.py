"""Delivery up to the consumer, against a real broker and a subscriber that connects as Home Assistant does."""

import signal
from contextlib import closing

import pytest

from edgeguard.mqtt import redelivery
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from edgeguard.storage.outbox import MAX_REDELIVERY_AGE_SECONDS
from tests.support.daemon import HALL_CONFIG
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene
from tools.testing.mosquitto import FakeHomeAssistant
from tools.testing.polling import wait_until

ALERT_TOPIC, END_TOPIC = "edgeguard/hall/alert", "edgeguard/hall/alert_end"
SMOKE_CONFIG = HALL_CONFIG + ONLY_LOUD_NOISE.replace("smoke_alarm: off", "smoke_alarm: on").replace(
    "noise: on", "noise: off"
)
SMOKE_ALARM = build_scene(0.6, synthesize_smoke_alarm(cycles=2))


@pytest.fixture
def connect_consumer(broker, exit_stack):
    return lambda **options: exit_stack.enter_context(closing(FakeHomeAssistant(broker.port, **options)))


def start_daemon(harness, subscriber, *config):
    """Return once the daemon has subscribed, which it does before it publishes its status."""
    subscriber.received.clear()
    harness.start(*config)
    subscriber.wait_for_last_payload("edgeguard/pi/status", "online")


def wait_for_state(harness, state):
    wait_until(lambda: [record.state for record in harness.read_outbox_records()] == [state], f"the state {state}")


def list_received_alert_ids(consumer):
    """The daemon handles commands in order, so its response follows any alert that earlier messages caused."""
    wait_until(lambda: any(not message.retained and "/device/" in message.topic for message in list(consumer.received)))
    consumer.publish("edgeguard/hall/set/test", "PRESS")
    consumer.wait_for_json(END_TOPIC, test=True)
    return [alert["id"] for alert in consumer.get_json_payloads(ALERT_TOPIC) if not alert["test"]]


def test_smoke_alert_during_broker_outage_reaches_consumer_that_reconnects_later(
    daemon_harness, broker, mqtt_subscriber, connect_consumer
):
    start_daemon(daemon_harness, mqtt_subscriber, SMOKE_CONFIG)
    consumer = connect_consumer()
    broker.stop()
    alert = daemon_harness.trigger_and_end_alert(SMOKE_ALARM)
    broker.start(persistent=True)
    mqtt_subscriber.wait_for_json(END_TOPIC, id=alert.id)
    consumer.wait_for_json(END_TOPIC, id=alert.id)
    assert (
        consumer.get_json_payloads(ALERT_TOPIC)[0].items()
        >= {"id": alert.id, "time": alert.time, "late": False}.items()
    )


@pytest.mark.parametrize("restarts_daemon", [False, True])
def test_alert_taken_by_other_subscriber_is_redelivered_at_birth(
    daemon_harness, mqtt_subscriber, connect_consumer, restarts_daemon
):
    start_daemon(daemon_harness, mqtt_subscriber)
    alert = daemon_harness.trigger_and_end_alert()
    mqtt_subscriber.wait_for_json(END_TOPIC, id=alert.id)
    daemon_harness.clock.advance_time(600)
    wait_for_state(daemon_harness, "presumed")
    if restarts_daemon:
        daemon_harness.stop()
        start_daemon(daemon_harness, mqtt_subscriber)
    consumer = connect_consumer()
    consumer.wait_for_json(END_TOPIC, id=alert.id)
    assert consumer.wait_for_json(ALERT_TOPIC, id=alert.id, time=alert.time)["late"]
    assert list_received_alert_ids(consumer) == [alert.id]
    assert "ON" not in consumer.get_payloads("edgeguard/hall/sound/+")


def test_missed_alert_is_redelivered_when_daemon_was_down_at_birth(daemon_harness, mqtt_subscriber, connect_consumer):
    start_daemon(daemon_harness, mqtt_subscriber)
    connect_consumer().drop_connection()
    mqtt_subscriber.wait_for_last_payload("homeassistant/status", "offline")
    alert = daemon_harness.trigger_and_end_alert()
    wait_for_state(daemon_harness, "missed")
    daemon_harness.stop()
    consumer = connect_consumer()
    daemon_harness.start()
    assert consumer.wait_for_json(ALERT_TOPIC, id=alert.id)


@pytest.mark.parametrize("home_assistant_setting", ["on", "off"])
def test_alert_without_subscribers_is_retried_until_one_subscribes(
    daemon_harness, connect_consumer, home_assistant_setting
):
    daemon_harness.start(f"{HALL_CONFIG}{ONLY_LOUD_NOISE}home_assistant: {home_assistant_setting}\n")
    alert = daemon_harness.trigger_and_end_alert()
    wait_until(lambda: [record.is_waiting for record in daemon_harness.read_outbox_records()] == [False])
    wait_for_state(daemon_harness, "unrouted")
    consumer = connect_consumer(sends_birth=False)
    daemon_harness.clock.advance_time(redelivery.UNROUTED_RETRY_SECONDS)
    consumer.wait_for_json(END_TOPIC, id=alert.id)
    assert [payload["id"] for payload in consumer.get_json_payloads(ALERT_TOPIC)] == [alert.id]


def test_unconfirmed_alert_expires(daemon_harness, mqtt_subscriber, connect_consumer):
    start_daemon(daemon_harness, mqtt_subscriber)
    daemon_harness.trigger_and_end_alert()
    wait_until(lambda: [record.is_waiting for record in daemon_harness.read_outbox_records()] == [False])
    daemon_harness.clock.advance_time(MAX_REDELIVERY_AGE_SECONDS + 1)
    assert list_received_alert_ids(connect_consumer()) == []
    wait_until(lambda: all(record.alert.test for record in daemon_harness.read_outbox_records()))


@pytest.mark.parametrize("evidence", ["acknowledgment", "birth before", "will after"])
def test_received_alert_is_not_repeated_after_restarts(daemon_harness, mqtt_subscriber, connect_consumer, evidence):
    consumer = connect_consumer(sends_acknowledgments=evidence == "acknowledgment")
    consumer.wait_for_last_payload("homeassistant/status", "online")
    start_daemon(daemon_harness, mqtt_subscriber, SMOKE_CONFIG)
    if evidence == "birth before":
        consumer.publish_birth()
        wait_until(lambda: mqtt_subscriber.get_payloads("edgeguard/pi/status").count("online") == 2)
    consumer.wait_for_json(END_TOPIC, id=daemon_harness.trigger_and_end_alert(SMOKE_ALARM).id)
    if evidence != "acknowledgment":
        daemon_harness.clock.advance_time(redelivery.LIFE_SAFETY_CONFIRMATION_SECONDS)
    wait_until(lambda: {record.state for record in daemon_harness.read_outbox_records()} <= {"presumed"})
    consumer.drop_connection()
    wait_until(lambda: not daemon_harness.list_stored_alert_ids())
    daemon_harness.stop()
    start_daemon(daemon_harness, mqtt_subscriber, SMOKE_CONFIG)
    assert list_received_alert_ids(connect_consumer()) == []


def test_smoke_alert_shortly_before_will_is_redelivered(daemon_harness, mqtt_subscriber, connect_consumer):
    start_daemon(daemon_harness, mqtt_subscriber, SMOKE_CONFIG)
    consumer = connect_consumer()
    alert = daemon_harness.trigger_and_end_alert(SMOKE_ALARM)
    consumer.wait_for_json(END_TOPIC, id=alert.id)
    daemon_harness.clock.advance_time(60)
    consumer.drop_connection()
    wait_for_state(daemon_harness, "missed")
    assert list_received_alert_ids(connect_consumer()) == [alert.id]


def test_late_will_of_replaced_session_does_not_mark_later_alerts_missed(
    daemon_harness, mqtt_subscriber, connect_consumer
):
    start_daemon(daemon_harness, mqtt_subscriber)
    old_consumer = connect_consumer()
    wait_until(lambda: mqtt_subscriber.get_payloads("edgeguard/pi/status").count("online") == 2)
    connect_consumer()
    wait_until(lambda: mqtt_subscriber.get_payloads("edgeguard/pi/status").count("online") == 3)
    old_consumer.drop_connection()
    mqtt_subscriber.wait_for_last_payload("homeassistant/status", "offline")
    daemon_harness.trigger_and_end_alert()
    daemon_harness.clock.advance_time(redelivery.CONFIRMATION_SECONDS)
    wait_for_state(daemon_harness, "presumed")


def test_active_smoke_alert_is_repeated_at_birth_although_old_and_acknowledged(
    daemon_harness, mqtt_subscriber, connect_consumer
):
    start_daemon(daemon_harness, mqtt_subscriber, SMOKE_CONFIG)
    consumer = connect_consumer(sends_acknowledgments=True)
    alert = daemon_harness.trigger_alert(samples=SMOKE_ALARM)
    wait_for_state(daemon_harness, "confirmed")
    daemon_harness.clock.advance_time(2 * MAX_REDELIVERY_AGE_SECONDS)
    consumer.drop_connection()
    mqtt_subscriber.wait_for_last_payload("homeassistant/status", "offline")
    consumer = connect_consumer()
    assert not consumer.wait_for_json(ALERT_TOPIC, id=alert.id)["late"]
    consumer.wait_for_last_payload("edgeguard/hall/sound/smoke_alarm", "ON")


def test_active_smoke_alert_reaches_consumer_whose_birth_is_disabled(daemon_harness, mqtt_subscriber, connect_consumer):
    start_daemon(daemon_harness, mqtt_subscriber, SMOKE_CONFIG)
    connect_consumer(sends_birth=False).drop_connection()
    mqtt_subscriber.wait_for_last_payload("homeassistant/status", "offline")
    alert = daemon_harness.trigger_alert(samples=SMOKE_ALARM)
    wait_for_state(daemon_harness, "missed")
    consumer = connect_consumer(sends_birth=False)
    daemon_harness.clock.advance_time(redelivery.LIFE_SAFETY_REPEAT_SECONDS)
    assert consumer.wait_for_json(ALERT_TOPIC, id=alert.id)


def test_smoke_alert_before_broker_crash_is_redelivered_at_reconnection(daemon_harness, broker, mqtt_subscriber):
    start_daemon(daemon_harness, mqtt_subscriber, SMOKE_CONFIG)
    daemon_harness.trigger_and_end_alert(SMOKE_ALARM)
    wait_until(lambda: [record.is_waiting for record in daemon_harness.read_outbox_records()] == [False])
    mqtt_subscriber.close()
    broker.stop(signal.SIGKILL)
    broker.start()
    wait_for_state(daemon_harness, "unrouted")
