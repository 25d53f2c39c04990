import os
import socket
import threading
from contextlib import closing

import pytest

from edgeguard.config.schema import MqttConfig
from edgeguard.errors import BrokerError
from edgeguard.health import AudioHealth
from edgeguard.mqtt import client, messages, probe
from edgeguard.mqtt.client import MqttClient
from edgeguard.mqtt.link import VerificationLink
from edgeguard.mqtt.probe import probe_broker
from edgeguard.mqtt.session import Endpoint
from edgeguard.schemas.topics import Message
from edgeguard.schemas.verification import WORKER_SUBSCRIPTION
from tests.support.mqtt_proxy import announce_no_shared_subscriptions, refuse_subscriptions, run_mqtt_proxy
from tools.testing.polling import wait_until
from tools.testing.process import read_resource_usage


def create_endpoint(port, **keys):
    return Endpoint.from_config(MqttConfig("127.0.0.1", port, **keys))


def publish_messages(endpoint, *outgoing_messages):
    return probe_broker(endpoint, lambda _: outgoing_messages).publish_results


def test_session_accepts_credential_password_and_explains_wrong_one(stopped_broker, tmp_path, monkeypatch):
    broker = stopped_broker.start("allow_anonymous false", stopped_broker.create_password_setting("pi", "0123"))
    with pytest.raises(BrokerError, match=r"Check mqtt\.username and the password") as error:
        probe_broker(create_endpoint(broker.port, username="pi", password="hunter"))
    assert "hunter" not in str(error.value)
    (tmp_path / "mqtt-password").write_text("0123\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    [result] = publish_messages(create_endpoint(broker.port, username="pi"), Message("topic", b""))
    assert result.error is None


def test_probe_of_unresponsive_server_times_out(monkeypatch):
    monkeypatch.setattr(probe, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(BrokerError, match="does not answer"):
        probe_broker(create_endpoint(server.getsockname()[1]))


def test_client_with_failing_callback_reconnects(daemon_harness, mqtt_subscriber, monkeypatch):
    handle_connect = MqttClient.handle_connect

    def fail_once(*_):
        monkeypatch.setattr(MqttClient, "handle_connect", handle_connect)
        raise RuntimeError

    monkeypatch.setattr(MqttClient, "handle_connect", fail_once)
    daemon_harness.start()
    assert mqtt_subscriber.wait_for_json("edgeguard/hall/alert", id=daemon_harness.trigger_alert().id)


def test_client_with_repeated_disconnects_leaks_no_threads_descriptors_or_log(
    daemon_harness, broker, monkeypatch, caplog
):
    monkeypatch.setattr(client, "MAX_RECONNECT_DELAY_SECONDS", 0.05)
    log_path, resource_counts = broker.directory / "mosquitto.log", []
    daemon_harness.start()
    for connection_count in range(1, 16):
        wait_until(lambda expected=connection_count: log_path.read_text().count("as edgeguard-pi") >= expected)
        resource_counts.append((threading.active_count(), read_resource_usage(os.getpid()).descriptor_count))
        broker.stop()
        broker.start()
    assert min(resource_counts[-5:]) <= max(resource_counts[:5])
    assert caplog.text.count("no connection to the broker") <= 4


def test_client_with_refused_subscription_logs_it_and_delivers_alerts(daemon_harness, broker, mqtt_subscriber, caplog):
    with run_mqtt_proxy(broker.port, refuse_subscriptions(135)) as daemon_harness.broker_port:
        daemon_harness.start()
        mqtt_subscriber.wait_for_json("edgeguard/hall/alert", id=daemon_harness.trigger_alert().id)
        wait_until(lambda: "refused the subscription to edgeguard/hall/set/# (Not authorized)" in caplog.text)


@pytest.mark.parametrize(
    ("rewrite_body", "expected_advice"),
    [
        (refuse_subscriptions(135), "Check its ACL"),
        (refuse_subscriptions(158), "a broker with shared subscriptions"),
        (announce_no_shared_subscriptions, "a broker with shared subscriptions"),
    ],
)
def test_link_with_refused_subscription_reports_it_and_recovers(broker, caplog, rewrite_body, expected_advice):
    rewriters = [rewrite_body]
    with (
        run_mqtt_proxy(broker.port, lambda *packet: rewriters[-1](*packet)) as port,
        closing(VerificationLink(create_endpoint(port), WORKER_SUBSCRIPTION, lambda _: None, lambda _: None)) as link,
    ):
        link.start()
        wait_until(lambda: expected_advice in caplog.text)
        assert not link.is_connected and expected_advice in link.subscription_error
        rewriters.append(lambda _, body: body)
        wait_until(lambda: link.is_connected)
        assert link.subscription_error is None


def test_link_with_oversized_message_reports_it_and_stays_connected(stopped_broker):
    results, endpoint = [], create_endpoint(stopped_broker.start("max_packet_size 10000").port)
    with closing(VerificationLink(endpoint, "results", lambda _: None, results.append)) as link:
        link.start()
        wait_until(lambda: link.is_connected)
        for size in (15_000, 100):
            link.publish_message(Message("requests", bytes(size)))
        wait_until(lambda: len(results) == 2)
    assert "the broker's limit is 10000" in results[0].error and results[1].no_subscribers


def test_retained_good_health_expires_unless_renewed(broker, create_subscriber, monkeypatch):
    monkeypatch.setattr(messages, "HEALTH_EXPIRY_SECONDS", 1)
    publish_messages(
        create_endpoint(broker.port),
        messages.build_health_message("good", AudioHealth(None), None, "pi"),
        messages.build_health_message("bad", AudioHealth("x"), None, "pi"),
    )

    def read_retained_health():
        subscriber = create_subscriber()
        subscriber.publish("marker", "")
        wait_until(lambda: subscriber.get_payloads("marker"))
        return [health["hearing"] for health in subscriber.get_json_payloads("edgeguard/+/health")]

    assert wait_until(lambda: read_retained_health() == [False])
