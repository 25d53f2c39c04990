"""The limits that a broker imposes on a connection."""

from dataclasses import dataclass, replace

from paho.mqtt.properties import Properties

from edgeguard.schemas.topics import Message

MIN_INFERRED_PACKET_BYTES = 2048
"""An inferred size limit is never less than this, so that a wrong inference cannot block an alert."""


@dataclass(frozen=True)
class BrokerLimits:
    """What the broker accepts. It disconnects a client that exceeds any of these."""

    max_packet_bytes: int | None = None
    retain_available: bool = True
    max_qos: int = 1
    max_inflight_messages: int = 20
    shared_subscriptions_available: bool = True

    def allows_size(self, message: Message) -> bool:
        return self.max_packet_bytes is None or compute_packet_bytes(message) <= self.max_packet_bytes

    def apply_connack(self, properties: Properties) -> "BrokerLimits":
        """Return the stricter of these limits and those in the CONNACK `properties`."""
        packet_limits = filter(None, (self.max_packet_bytes, getattr(properties, "MaximumPacketSize", None)))
        return BrokerLimits(
            min(packet_limits, default=None),
            self.retain_available and bool(getattr(properties, "RetainAvailable", True)),
            min(self.max_qos, getattr(properties, "MaximumQoS", 1)),
            min(self.max_inflight_messages, getattr(properties, "ReceiveMaximum", 65_535)),
            bool(getattr(properties, "SharedSubscriptionAvailable", True)),
        )

    def infer_packet_limit(self, rejected_packet_bytes: int) -> "BrokerLimits":
        """Return limits that exclude a packet that the broker rejected although CONNACK allowed its size."""
        if rejected_packet_bytes <= MIN_INFERRED_PACKET_BYTES:
            return self
        return replace(self, max_packet_bytes=max(MIN_INFERRED_PACKET_BYTES, rejected_packet_bytes // 2))


def compute_packet_bytes(message: Message) -> int:
    """Return the size of the QoS 1 PUBLISH packet for `message`, by section 3.3 of MQTT 5."""
    property_bytes = 5 if message.expiry_seconds else 0
    property_bytes += 3 + len(message.response_topic.encode()) if message.response_topic else 0
    # The topic's length and the packet ID take two bytes each.
    header_bytes = 4 + len(message.topic.encode()) + _add_length_prefix(property_bytes)
    return 1 + _add_length_prefix(header_bytes + len(message.payload))


def _add_length_prefix(byte_count: int) -> int:
    """Return `byte_count` plus the size of its variable byte integer, which holds 7 bits per byte."""
    return byte_count + max(1, (byte_count.bit_length() + 6) // 7)
