from dataclasses import replace

import pytest

from edgeguard.config.schema import MqttConfig
from edgeguard.mqtt.limits import MIN_INFERRED_PACKET_BYTES, BrokerLimits, compute_packet_bytes
from edgeguard.mqtt.probe import probe_broker
from edgeguard.mqtt.session import Endpoint
from edgeguard.schemas.topics import Message
from tools.testing.polling import wait_until


def create_endpoint(broker):
    return Endpoint.from_config(MqttConfig("127.0.0.1", broker.port))


@pytest.mark.parametrize(
    "setting",
    [
        "max_packet_size 10000",
        "message_size_limit 10000",
        "retain_available false",
        "max_qos 0",
        "max_inflight_messages 2",
    ],
)
def test_daemon_with_restricted_broker_delivers_alerts_on_one_connection(
    daemon_harness, stopped_broker, create_subscriber, setting
):
    broker, subscriber = stopped_broker.start(setting), create_subscriber()
    daemon_harness.start()

    def deliver_alert_and_count_connections():
        subscriber.wait_for_json("edgeguard/hall/alert_end", id=daemon_harness.trigger_and_end_alert().id)
        return (broker.directory / "mosquitto.log").read_text().count("as edgeguard-pi")

    subscriber.wait_for_json("edgeguard/hall/settings")
    assert deliver_alert_and_count_connections() == deliver_alert_and_count_connections()
    assert subscriber.get_payloads("edgeguard/pi/status")[-1] == "online"


def test_will_without_retain_support_is_still_published(stopped_broker, create_subscriber, run_daemon, tmp_path):
    broker, subscriber = stopped_broker.start("retain_available false"), create_subscriber()
    mqtt = f"mqtt: {{host: 127.0.0.1, port: {broker.port}}}"
    daemon = run_daemon(f"{mqtt}\ndevice_id: pi\nplaces: {{hall: {{microphone: {tmp_path}/missing.wav}}}}")
    subscriber.wait_for_last_payload("edgeguard/pi/status", "online")
    daemon.process.kill()
    assert wait_until(lambda: subscriber.get_payloads("edgeguard/pi/status")[-1] == "offline")


@pytest.mark.parametrize("max_packet_bytes", [129, 131, 10_000, 16_386, 16_388])
@pytest.mark.parametrize("properties", [{}, {"expiry_seconds": 5, "response_topic": "réponse"}])
def test_packet_at_announced_limit_is_sent_and_larger_one_is_not(stopped_broker, max_packet_bytes, properties):
    broker = stopped_broker.start(f"max_packet_size {max_packet_bytes}")
    message = Message("tópico", bytes(max_packet_bytes), **properties)
    while compute_packet_bytes(message) > max_packet_bytes:
        oversized_message, message = message, replace(message, payload=message.payload[1:])
    result = probe_broker(create_endpoint(broker), lambda _: [oversized_message, message])
    assert result.limits.max_packet_bytes == max_packet_bytes
    assert result.publish_results[0].error.startswith("Packet too large")
    assert result.publish_results[1].error is None


def test_unannounced_size_limit_is_inferred_and_smaller_messages_are_sent(stopped_broker):
    broker = stopped_broker.start("message_size_limit 5000")
    messages = [Message("topic", bytes(size)) for size in (20_000, 9000, 1000)]
    result = probe_broker(create_endpoint(broker), lambda _: messages)
    assert [publish_result.error is None for publish_result in result.publish_results] == [False, False, True]


def test_inferred_size_limit_never_blocks_small_messages():
    limits = BrokerLimits()
    assert limits.infer_packet_limit(MIN_INFERRED_PACKET_BYTES) == limits
    assert limits.infer_packet_limit(MIN_INFERRED_PACKET_BYTES + 1).max_packet_bytes == MIN_INFERRED_PACKET_BYTES


def test_receive_maximum_limits_inflight_messages(stopped_broker):
    broker = stopped_broker.start("max_inflight_messages 2")
    result = probe_broker(create_endpoint(broker), lambda _: [Message("topic", b"")] * 50)
    assert (result.limits.max_inflight_messages, len(result.publish_results)) == (2, 50)
