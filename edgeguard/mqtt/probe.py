"""A short-lived connection that tests what the broker accepts, for `edgeguard check`."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgeguard.errors import BrokerError
from edgeguard.mqtt.limits import BrokerLimits
from edgeguard.mqtt.session import Endpoint, PublishResult, Session, SessionOptions, run_session
from edgeguard.schemas.topics import Message

TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True)
class ProbeResult:
    limits: BrokerLimits
    publish_results: list[PublishResult]
    """In the order of the messages."""
    subscription_errors: list[str]


def probe_broker(
    endpoint: Endpoint,
    build_messages: Callable[[BrokerLimits], Sequence[Message]] = lambda _: (),
    topics: Sequence[str] = (),
    will: Message | None = None,
) -> ProbeResult:
    """Connect, subscribe to `topics`, publish the messages and disconnect. Raise BrokerError if the connection fails.

    The client ID is random, so a running daemon keeps its session.
    """
    listener = _ProbeListener(build_messages, topics)
    options = SessionOptions(endpoint, f"edgeguard-check-{secrets.token_hex(3)}", will, timeout_seconds=TIMEOUT_SECONDS)
    error = run_session(options, listener)
    if listener.result is None:
        raise BrokerError(error)
    return listener.result


class _ProbeListener:
    def __init__(self, build_messages: Callable[[BrokerLimits], Sequence[Message]], topics: Sequence[str]) -> None:
        self._build_messages, self._topics = build_messages, topics
        self.result: ProbeResult | None = None

    def handle_connect(self, session: Session) -> None:
        self._session = session
        messages = self._build_messages(session.limits)
        self._publish_results: list[PublishResult | None] = [None] * len(messages)
        self._subscription_results: list[str | None] = []
        self._indices_by_packet_id: dict[int, int] = {}
        for index, message in enumerate(messages):
            if (packet_id := session.publish_message(message)) is None:
                self._publish_results[index] = PublishResult(session.get_size_error(message) or "Quota exceeded")
            else:
                self._indices_by_packet_id[packet_id] = index
        for topic in self._topics:
            session.subscribe_to_topic(topic)
        self._disconnect_if_complete()

    def handle_disconnect(self) -> None:
        """`handle_connect` resets the state for a repeated connection."""

    def handle_puback(self, packet_id: int, result: PublishResult) -> None:
        self._publish_results[self._indices_by_packet_id.pop(packet_id)] = result
        self._disconnect_if_complete()

    def handle_suback(self, topic: str, error: str | None) -> None:
        self._subscription_results.append(error)
        self._disconnect_if_complete()

    def handle_message(self, message: Message) -> None:
        """The subscriptions are only tested, and their messages are ignored."""

    def _disconnect_if_complete(self) -> None:
        if not (self.result or self._indices_by_packet_id) and len(self._subscription_results) == len(self._topics):
            errors = list(filter(None, self._subscription_results))
            self.result = ProbeResult(self._session.limits, list(filter(None, self._publish_results)), errors)
            self._session.disconnect()
