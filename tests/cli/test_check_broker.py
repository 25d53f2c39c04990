import pytest

from edgeguard.cli.check_broker import check_broker, check_worker_broker
from edgeguard.config.schema import Config, MqttConfig, Place
from edgeguard.mqtt import probe
from tests.support.mqtt_proxy import (
    announce_no_shared_subscriptions,
    omit_no_subscribers_code,
    refuse_subscriptions,
    run_mqtt_proxy,
)
from tools.testing.polling import wait_until


def build_config(port):
    return Config(places=(Place("hall"),), mqtt=MqttConfig("127.0.0.1", port), device_id="pi")


def format_findings(findings):
    return "\n".join(f"{finding.status} {finding.text}" for finding in findings)


def run_broker_check(port, send_test_alert=True):
    return format_findings(check_broker(build_config(port), send_test_alert))


@pytest.mark.parametrize(
    ("subscribed_topic", "is_code_omitted", "expected_line"),
    [
        ("edgeguard/hall/alert", False, "ok a client subscribes to edgeguard/hall/alert"),
        ("other", False, "note nothing subscribes to edgeguard/hall/alert yet, so alerts would go nowhere"),
        ("edgeguard/#", False, "note it is unknown whether anything subscribes"),
        ("edgeguard/hall/alert", True, "note it is unknown whether anything subscribes"),
        ("other", True, "note it is unknown whether anything subscribes"),
    ],
)
def test_test_alert_reports_subscriber_only_if_proven(
    broker, create_subscriber, subscribed_topic, is_code_omitted, expected_line
):
    create_subscriber(subscribed_topic)
    with run_mqtt_proxy(broker.port, omit_no_subscribers_code) as proxy_port:
        *_, accepted_line, subscriber_line = run_broker_check(proxy_port if is_code_omitted else broker.port).split(
            "\n"
        )
    assert accepted_line == "ok it took a test alert on edgeguard/hall/alert"
    assert subscriber_line.startswith(expected_line)


@pytest.mark.parametrize(
    ("setting", "expected_text"),
    [
        ("max_packet_size 10000", "note discovery is split into packets of up to 10000 bytes"),
        ("message_size_limit 10000", "note discovery is split"),
        ("retain_available false", "note it does not retain messages"),
        ("max_qos 0", "note it supports only QoS 0"),
    ],
)
def test_check_with_tolerable_broker_limit_passes_with_note(stopped_broker, setting, expected_text):
    output = run_broker_check(stopped_broker.start(setting).port)
    assert expected_text in output and "took a test alert" in output and "FAIL" not in output


@pytest.mark.parametrize("setting", ["max_packet_size 200", "message_size_limit 900"])
def test_check_with_packet_limit_below_alert_size_fails(stopped_broker, setting):
    output = run_broker_check(stopped_broker.start(setting).port, send_test_alert=False)
    assert "FAIL" in output and "Raise the broker's max_packet_size" in output


def test_test_alert_refused_by_acl_fails(stopped_broker):
    output = run_broker_check(stopped_broker.start(stopped_broker.create_acl_setting("topic read #")).port)
    assert "FAIL it refuses messages on edgeguard/hall/alert (Not authorized). Check its ACL" in output


def test_check_with_acl_for_place_only_passes_and_says_what_is_untested(stopped_broker):
    output = run_broker_check(stopped_broker.start(stopped_broker.create_acl_setting("topic edgeguard/hall/#")).port)
    assert "retained and large ones are untested" in output and "FAIL" not in output


def test_check_with_refused_subscription_fails(broker):
    with run_mqtt_proxy(broker.port, refuse_subscriptions(135)) as port:
        assert "FAIL the broker refused the subscription to edgeguard/hall/set/#" in run_broker_check(port)


def test_worker_check_fails_only_without_shared_subscriptions(broker):
    assert "FAIL" not in format_findings(check_worker_broker(build_config(broker.port)))
    with run_mqtt_proxy(broker.port, announce_no_shared_subscriptions) as port:
        assert "A worker needs a broker with shared" in format_findings(check_worker_broker(build_config(port)))


def test_check_uses_will_retain_and_discovery_size_without_disturbing_daemon(
    daemon_harness, broker, create_subscriber, monkeypatch
):
    wills, run_session = [], probe.run_session
    monkeypatch.setattr(
        probe, "run_session", lambda options, *args: wills.append(options.will) or run_session(options, *args)
    )
    subscriber = create_subscriber()
    daemon_harness.start()
    discovery_json = wait_until(lambda: subscriber.get_payloads("homeassistant/device/+/config"))[0]
    assert "FAIL" not in run_broker_check(broker.port, send_test_alert=False)
    subscriber.wait_for_json("edgeguard/hall/alert", id=daemon_harness.trigger_alert().id)
    empty_payload, padded_payload = subscriber.get_payloads("edgeguard/pi/check")
    assert wills[0].retain and empty_payload == "" and len(padded_payload) >= len(discovery_json)
    assert set(subscriber.get_payloads("edgeguard/pi/status")) == {"online"}
    assert (broker.directory / "mosquitto.log").read_text().count("as edgeguard-pi") == 1
    late_subscriber = create_subscriber("edgeguard/pi/+")
    late_subscriber.publish("edgeguard/pi/marker", "")
    wait_until(lambda: late_subscriber.get_payloads("edgeguard/pi/marker"))
    assert late_subscriber.get_payloads("edgeguard/pi/check") == []
