"""The broker checks of `edgeguard check`. They use each MQTT feature that the daemon uses, on a topic of their own."""

import secrets
from collections.abc import Generator

from edgeguard import labels
from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.cli.worker import NO_BROKER_MESSAGE
from edgeguard.config.credentials import get_device_id
from edgeguard.config.schema import Config
from edgeguard.daemon import clock
from edgeguard.errors import BrokerError, ConfigError
from edgeguard.mqtt.discovery import build_discovery_messages
from edgeguard.mqtt.limits import BrokerLimits, compute_packet_bytes
from edgeguard.mqtt.messages import build_alert_message
from edgeguard.mqtt.probe import probe_broker
from edgeguard.mqtt.session import Endpoint, PublishResult
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.schemas.topics import Message, Topics
from edgeguard.schemas.verification import WORKER_SUBSCRIPTION

_SIZE_ADVICE = "Raise the broker's max_packet_size or message_size_limit"
_MAX_ALERT_PACKET_BYTES = 1024
"""About the size of an alert with a caption."""


def check_broker(config: Config, send_test_alert: bool) -> Findings:
    if config.mqtt is None:
        if not config.notify:
            text = "none is configured, so alerts would go nowhere but the console. Add mqtt: or notify: to the config"
            yield Finding("FAIL" if send_test_alert else "note", text)
        return
    endpoint = Endpoint.from_config(config.mqtt)
    # Empty and retained, like a message that clears its topic: the broker must accept the flag, but stores nothing.
    empty_message = Message(f"edgeguard/{get_device_id(config)}/check", b"", retain=True)
    try:
        yield from _check_connection(endpoint, _list_daemon_subscriptions(config), will=empty_message)
        reports_no_subscribers = yield from _check_publishing(endpoint, config, empty_message)
        if send_test_alert:
            yield from _send_test_alerts(endpoint, config, reports_no_subscribers)
    except BrokerError as error:
        raise BrokerError(f"{endpoint}: {error}") from None


def check_worker_broker(config: Config) -> Findings:
    if config.mqtt is None:
        raise ConfigError(NO_BROKER_MESSAGE)
    endpoint = Endpoint.from_config(config.mqtt)
    # Joining the workers' own group would take requests away from a running worker.
    request_filter = WORKER_SUBSCRIPTION.split("/", 2)[2]
    try:
        yield from _check_connection(endpoint, [f"$share/edgeguard-check/{request_filter}"])
    except BrokerError as error:
        raise BrokerError(f"{endpoint}: {error}") from None


def _list_daemon_subscriptions(config: Config) -> list[str]:
    topics = [Topics(place.slug).health for place in config.places]
    if config.home_assistant:
        topics += [
            config.home_assistant.status_topic,
            *(Topics(place.slug).get_command_topic("#") for place in config.places),
        ]
    return topics


def _check_connection(endpoint: Endpoint, topics: list[str], will: Message | None = None) -> Findings:
    result = probe_broker(endpoint, topics=topics, will=will)
    yield Finding("ok", f"{endpoint} accepts the connection")
    yield from (Finding("FAIL", error) for error in result.subscription_errors)
    if will and not result.limits.retain_available:
        yield Finding("note", "it does not retain messages, so a new subscriber gets no state until the next update")
    if will and result.limits.max_qos == 0:
        yield Finding("note", "it supports only QoS 0, so an alert that is sent as the connection drops can be lost")


def _check_publishing(endpoint: Endpoint, config: Config, empty_message: Message) -> Generator[Finding, None, bool]:
    """Publish a retained message and a large one. Return whether the broker was seen to report "no subscribers"."""
    try:
        [result] = probe_broker(endpoint, lambda _: [empty_message]).publish_results
    except BrokerError as error:  # Some brokers disconnect a client that violates their ACL.
        result = PublishResult(str(error))
    if result.error:
        text = f"it refuses messages on {empty_message.topic} ({result.error}), so retained and large ones are untested"
        yield Finding("note", text)
        return False
    yield from _check_packet_size(endpoint, config, empty_message.topic)
    return result.no_subscribers


def _check_packet_size(endpoint: Endpoint, config: Config, topic: str) -> Findings:
    def build_messages(limits: BrokerLimits) -> list[Message]:
        return [_build_padded_message(topic, _compute_max_packet_bytes(config, limits))]

    try:
        probe_result = probe_broker(endpoint, build_messages)
    except BrokerError as error:
        yield Finding("FAIL", f"a message as large as the daemon's ended the connection ({error}). {_SIZE_ADVICE}")
        return
    if error_text := probe_result.publish_results[0].error:
        yield Finding("FAIL", f"it refuses a message as large as the daemon's ({error_text}). {_SIZE_ADVICE}")
    elif _compute_max_packet_bytes(config, probe_result.limits) < _compute_max_packet_bytes(config, BrokerLimits()):
        yield Finding("note", f"discovery is split into packets of up to {probe_result.limits.max_packet_bytes} bytes")


def _compute_max_packet_bytes(config: Config, limits: BrokerLimits) -> int:
    """Return the size of the largest packet that the daemon would publish under `limits`."""
    sizes = [_MAX_ALERT_PACKET_BYTES]
    if discovery := config.home_assistant:
        for place in config.places:
            messages = build_discovery_messages(
                place, config.registry, get_device_id(config), discovery.discovery_prefix, limits.allows_size
            )
            sizes += map(compute_packet_bytes, messages)
    return max(sizes)


def _build_padded_message(topic: str, packet_bytes: int) -> Message:
    """Return a message of `packet_bytes`. Its payload is valid JSON, for subscribers to `edgeguard/#`."""
    overhead_bytes = compute_packet_bytes(Message(topic, bytes(packet_bytes))) - packet_bytes
    return Message(topic, b"{}".ljust(packet_bytes - overhead_bytes))


def _send_test_alerts(endpoint: Endpoint, config: Config, reports_no_subscribers: bool) -> Findings:
    now = clock.get_time()
    alerts = [
        Alert.create_test_alert(secrets.token_hex(8), place.get_source_name(labels.TEST)).with_place_and_time(
            place, now
        )
        for place in config.places
    ]
    alerts = [alert.with_title_and_priority(config.registry, config.rules) for alert in alerts]
    ends = [AlertEnd.from_alert(alert, now) for alert in alerts]
    messages = [*map(build_alert_message, alerts), *map(build_alert_message, ends)]
    results = probe_broker(endpoint, lambda _: messages).publish_results
    for index, (message, result) in enumerate(zip(messages, results, strict=True)):
        if result.error:
            advice = _SIZE_ADVICE if result.error.startswith("Packet too large") else "Check its ACL"
            yield Finding("FAIL", f"it refuses messages on {message.topic} ({result.error}). {advice}")
        elif index < len(alerts):
            yield Finding("ok", f"it took a test alert on {message.topic}")
            yield _describe_subscribers(message.topic, result, reports_no_subscribers)


def _describe_subscribers(topic: str, result: PublishResult, reports_no_subscribers: bool) -> Finding:
    """A PUBACK without "no matching subscribers" is evidence only from a broker that is known to send that code."""
    if result.no_subscribers:
        return Finding("note", f"nothing subscribes to {topic} yet, so alerts would go nowhere")
    if reports_no_subscribers:
        return Finding("ok", f"a client subscribes to {topic}")
    return Finding("note", f"it is unknown whether anything subscribes to {topic}. Confirm that the test alert arrived")
