"""One MQTT 5 connection, from CONNECT to its end, within the limits of the broker."""

import math
import socket
import ssl
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edgeguard.config.credentials import read_mqtt_password
from edgeguard.config.schema import MqttConfig
from edgeguard.mqtt.limits import BrokerLimits, compute_packet_bytes
from edgeguard.mqtt.tls import create_tls_context
from edgeguard.schemas.topics import Message

KEEPALIVE_SECONDS = 15
MAX_INCOMING_BYTES = 4096

# Reason codes of MQTT 5.
_NO_MATCHING_SUBSCRIBERS, _PROTOCOL_ERROR, _PACKET_TOO_LARGE = 16, 130, 149
_RETAIN_NOT_SUPPORTED, _QOS_NOT_SUPPORTED, _SHARED_SUBSCRIPTIONS_NOT_SUPPORTED = 154, 155, 158
_ADVICE_BY_REASON_CODE = {
    132: "It must support MQTT 5, as Mosquitto has since 1.6",
    134: "Check mqtt.username and the password",
    135: "Check mqtt.username and the password",
    142: "Another edgeguard has the same device id: stop it, or give each a device_id",
    _SHARED_SUBSCRIPTIONS_NOT_SUPPORTED: "A worker needs a broker with shared subscriptions, such as Mosquitto",
}


@dataclass(frozen=True)
class Endpoint:
    """A broker's address, with the password and certificate files of the config already read."""

    mqtt: MqttConfig
    password: str | None = field(repr=False)
    tls_context: ssl.SSLContext | None = field(compare=False)

    @classmethod
    def from_config(cls, mqtt: MqttConfig) -> "Endpoint":
        return cls(mqtt, read_mqtt_password(mqtt), create_tls_context(mqtt) if mqtt.tls else None)

    def __str__(self) -> str:
        return f"{self.mqtt.host}:{self.mqtt.port}"


@dataclass(frozen=True)
class SessionOptions:
    endpoint: Endpoint
    client_id: str
    will: Message | None = None
    max_pending_messages: int = 5000
    max_incoming_bytes: int = MAX_INCOMING_BYTES
    timeout_seconds: float = math.inf
    """The maximum duration of the session."""


@dataclass(frozen=True)
class PublishResult:
    """The content of a PUBACK."""

    error: str | None
    no_subscribers: bool = False
    """True if the broker said so. False proves nothing, because that reason code is optional."""


class SessionListener(Protocol):
    """Its methods are called on the session's thread. `handle_suback` may also be called on the subscriber's."""

    def handle_connect(self, session: "Session") -> None: ...

    def handle_disconnect(self) -> None: ...

    def handle_puback(self, packet_id: int, result: PublishResult) -> None: ...

    def handle_suback(self, topic: str, error: str | None) -> None: ...

    def handle_message(self, message: Message) -> None: ...


def run_session(options: SessionOptions, listener: SessionListener) -> str:
    """Connect, and process packets until the connection ends. Return the reason.

    Some limits are known only after a connection has violated them. It is then repeated at once with stricter limits.
    """
    session = Session(options, BrokerLimits(), listener)
    while True:
        error = session.run()
        listener.handle_disconnect()
        if session.retry_limits is None:
            return error
        session = Session(options, session.retry_limits, listener)


class Session:
    """Never reused: after a reconnect, paho would resend old messages unchanged, including stale ON states."""

    def __init__(self, options: SessionOptions, limits: BrokerLimits, listener: SessionListener) -> None:
        self.limits = limits
        self.retry_limits: BrokerLimits | None = None
        """Set if the connection ended because it violated a limit that was not known in advance."""
        self._options, self._listener = options, listener
        self._error: str | None = None
        # A broker sends PUBACKs in the order of the packets, so this needs no packet IDs and no lock.
        self._pending_packet_bytes: deque[int] = deque()
        self._pending_topics: dict[int, str] = {}
        self._subscription_lock = threading.Lock()
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, options.client_id, protocol=MQTTProtocolVersion.MQTTv5
        )
        client.max_inflight_messages = limits.max_inflight_messages
        client.username_pw_set(options.endpoint.mqtt.username, options.endpoint.password)
        if options.endpoint.tls_context:
            client.tls_set_context(options.endpoint.tls_context)
        if will := options.will:
            client.will_set(will.topic, will.payload, limits.max_qos, will.retain and limits.retain_available)

    def run(self) -> str:
        """Connect, and process packets until the connection ends. Return the reason."""
        client, mqtt, timeout_seconds = self._client, self._options.endpoint.mqtt, self._options.timeout_seconds
        deadline = time.monotonic() + timeout_seconds
        properties = _build_properties(PacketTypes.CONNECT, MaximumPacketSize=self._options.max_incoming_bytes)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_subscribe = self._on_publish, self._on_subscribe
        client.on_message, client.on_socket_open = self._on_message, _disable_nagle_algorithm
        # With this set, paho leaves all writing to the thread in `loop`, whichever thread publishes.
        client.on_socket_register_write = lambda *_: None
        try:
            client.connect(mqtt.host, mqtt.port, KEEPALIVE_SECONDS, clean_start=True, properties=properties)
            while client.loop(timeout=min(5.0, timeout_seconds)) == MQTTErrorCode.MQTT_ERR_SUCCESS:
                if time.monotonic() > deadline:
                    return f"it does not answer within {timeout_seconds:g} s"
        except ssl.SSLCertVerificationError as error:
            return f"its certificate is not trusted: {error.verify_message} Check mqtt.ca_file and mqtt.host"
        except OSError as error:
            return f"{error.strerror or error}. Check that it runs, and check mqtt.host, mqtt.port and mqtt.tls"
        except Exception as error:  # A malformed packet or a failed callback ends only this connection.
            return f"the connection failed with {type(error).__name__}"
        finally:
            # The callbacks form a reference cycle, which would keep paho's sockets open until a garbage collection.
            client.on_connect = client.on_disconnect = client.on_publish = None
            client.on_subscribe = client.on_message = None
            if connection := client.socket():
                connection.close()
        return self._error or "the connection was closed"

    def get_size_error(self, message: Message) -> str | None:
        """Return why the broker would disconnect on `message`, or None if its size is allowed."""
        if self.limits.allows_size(message):
            return None
        packet_bytes = compute_packet_bytes(message)
        return f"Packet too large: {packet_bytes} bytes, but the broker's limit is {self.limits.max_packet_bytes}"

    def publish_message(self, message: Message) -> int | None:
        """Return the packet ID, or None if `message` is too large or `max_pending_messages` are unacknowledged."""
        if len(self._pending_packet_bytes) >= self._options.max_pending_messages or self.get_size_error(message):
            return None
        properties = _build_properties(
            PacketTypes.PUBLISH, MessageExpiryInterval=message.expiry_seconds, ResponseTopic=message.response_topic
        )
        retain = message.retain and self.limits.retain_available
        self._pending_packet_bytes.append(compute_packet_bytes(message))
        info = self._client.publish(message.topic, message.payload, self.limits.max_qos, retain, properties)
        if info.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            self._pending_packet_bytes.pop()
            return None
        return info.mid

    def subscribe_to_topic(self, topic: str) -> None:
        """Earlier retained messages are not replayed, and later ones arrive with their retain flag set."""
        if topic.startswith("$share/") and not self.limits.shared_subscriptions_available:
            # The broker would treat this SUBSCRIBE as a protocol error.
            self._report_suback(topic, ReasonCode(PacketTypes.SUBACK, identifier=_SHARED_SUBSCRIPTIONS_NOT_SUPPORTED))
            return
        options = SubscribeOptions(qos=1, retainAsPublished=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        with self._subscription_lock:
            if packet_id := self._client.subscribe(topic, options=options)[1]:
                self._pending_topics[packet_id] = topic

    def disconnect(self, error: str | None = None) -> None:
        """End the connection without triggering the will. `run` returns `error`, if it is given."""
        self._error = self._error or error
        self._client.disconnect()

    def _retry_with_limits(self, limits: BrokerLimits) -> None:
        if limits != self.limits:
            self.retry_limits = limits

    def _report_suback(self, topic: str, reason: ReasonCode) -> None:
        advice = "Check its ACL" if reason.value != _SHARED_SUBSCRIPTIONS_NOT_SUPPORTED else None
        error = _format_error(f"the broker refused the subscription to {topic}", reason, advice)
        self._listener.handle_suback(topic, error if reason.is_failure else None)

    def _on_connect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, properties: Any) -> None:
        if reason.is_failure:
            self._error = _format_error("it refused the connection", reason)
            # The will is part of CONNECT, so it is sent before the broker has announced its limits.
            if reason.value == _RETAIN_NOT_SUPPORTED:
                self._retry_with_limits(replace(self.limits, retain_available=False))
            elif reason.value == _QOS_NOT_SUPPORTED:
                self._retry_with_limits(replace(self.limits, max_qos=0))
            return
        limits = self.limits.apply_connack(properties)
        if limits.max_inflight_messages < self.limits.max_inflight_messages:
            # paho cannot change this limit on an open connection.
            self._retry_with_limits(limits)
            self.disconnect()
        else:
            self.limits = limits
            self._listener.handle_connect(self)

    def _on_disconnect(self, _client: Client, _data: Any, flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            self._error = self._error or _format_error("it ended the connection", reason)
        # Mosquitto does not announce `message_size_limit`. It rejects a larger message with a reason code that is
        # invalid in a PUBACK, which paho reports as a protocol error.
        if reason.value in (_PACKET_TOO_LARGE, _PROTOCOL_ERROR) and self._pending_packet_bytes:
            self._retry_with_limits(self.limits.infer_packet_limit(self._pending_packet_bytes[0]))

    def _on_publish(self, _client: Client, _data: Any, packet_id: int, reason: ReasonCode, _properties: Any) -> None:
        self._pending_packet_bytes.popleft()
        error = str(reason) if reason.is_failure else None
        self._listener.handle_puback(packet_id, PublishResult(error, reason.value == _NO_MATCHING_SUBSCRIBERS))

    def _on_subscribe(self, _client: Client, _data: Any, packet_id: int, reasons: list[ReasonCode], _: Any) -> None:
        with self._subscription_lock:
            topic = self._pending_topics.pop(packet_id)
        self._report_suback(topic, reasons[0])

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        response_topic = getattr(message.properties, "ResponseTopic", None)
        self._listener.handle_message(
            Message(message.topic, bytes(message.payload), bool(message.retain), None, response_topic)
        )


def _disable_nagle_algorithm(_client: Client, _data: Any, connection: Any) -> None:
    """The algorithm would delay a small message until the previous one is acknowledged, by about 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _format_error(summary: str, reason: ReasonCode, advice: str | None = None) -> str:
    advice = advice or _ADVICE_BY_REASON_CODE.get(reason.value)
    return f"{summary} ({reason})" + (f". {advice}" if advice else "")


def _build_properties(packet_type: int, **values: object) -> Properties | None:
    """Return the properties whose value is set, or None if there are none, which is faster for paho to send."""
    if not any(values.values()):
        return None
    properties = Properties(packet_type)
    for name, value in values.items():
        if value:
            setattr(properties, name, value)
    return properties
