"""The reconnect loop, and the client that carries alerts, status and commands."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from edgeguard.backoff import Backoff, ErrorDeduplicator
from edgeguard.interfaces import PostCall
from edgeguard.mqtt.limits import BrokerLimits
from edgeguard.mqtt.messages import build_status_message
from edgeguard.mqtt.session import Endpoint, PublishResult, Session, SessionListener, SessionOptions, run_session
from edgeguard.schemas.topics import Message

INITIAL_RECONNECT_DELAY_SECONDS = 0.25
MAX_RECONNECT_DELAY_SECONDS = 5.0
MAX_INCOMING_PER_SECOND = 200

ResultCallback: TypeAlias = Callable[[PublishResult], None]

log = logging.getLogger(__name__)


class ReconnectLoop:
    """A thread that runs one session after another, with backoff, until it is closed."""

    def __init__(
        self, options: SessionOptions, listener: SessionListener, on_new_error: Callable[[str], None], name: str
    ) -> None:
        """`on_new_error` is called once per outage with each distinct reason why a session ended."""
        self._options, self._listener, self._on_new_error = options, listener, on_new_error
        self._closed = threading.Event()
        self._session: Session | None = None
        self._connected_at: float | None = None
        self._thread = threading.Thread(target=self._run_sessions, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def register_session(self, session: Session) -> bool:
        """For the listener's `handle_connect` to call. Return False, and disconnect, if the loop is closed."""
        self._session, self._connected_at = session, time.monotonic()
        if is_closed := self._closed.is_set():
            session.disconnect()
        return not is_closed

    def close(self, timeout_seconds: float = 0.0) -> None:
        """Stop reconnecting. If connected, disconnect and wait up to `timeout_seconds` for that to be sent."""
        self._closed.set()
        if session := self._session:
            session.disconnect()
            if timeout_seconds:
                self._thread.join(timeout_seconds)

    def _run_sessions(self) -> None:
        backoff, errors = Backoff(INITIAL_RECONNECT_DELAY_SECONDS, MAX_RECONNECT_DELAY_SECONDS), ErrorDeduplicator()
        while not self._closed.wait(backoff.delay_seconds):
            error = run_session(self._options, self._listener)
            uptime_seconds = 0.0 if self._connected_at is None else time.monotonic() - self._connected_at
            self._session = self._connected_at = None
            backoff.record_failure(uptime_seconds)
            if errors.is_new_error(error, uptime_seconds) and not self._closed.is_set():
                self._on_new_error(error)


class MqttClient:
    """Belongs to the thread that `post` posts to, where its callbacks also run.

    Its `SessionListener` methods run on the reconnect loop's thread.
    """

    def __init__(self, endpoint: Endpoint, device_id: str, post: PostCall) -> None:
        self._endpoint, self._post = endpoint, post
        self.connection_error: str | None = None
        """Why the last connection failed. It keeps its value after a reconnection."""
        options = SessionOptions(
            endpoint, f"edgeguard-{device_id}", will=build_status_message(device_id, is_online=False)
        )
        self._loop = ReconnectLoop(options, self, self._log_outage, name="broker")
        self._session: Session | None = None
        self._pending_publishes: dict[int, tuple[str, ResultCallback | None]] = {}
        self._rejected_topics: set[str] = set()
        self._rejected_subscriptions: set[str] = set()
        self._incoming_second = self._incoming_count = 0
        self._is_closed, self._should_log_connection = False, True

    def start(self, on_connect: Callable[[], None], on_message: Callable[[Message], None]) -> None:
        self._on_connect, self._on_message = on_connect, on_message
        self._loop.start()

    @property
    def is_connected(self) -> bool:
        return self._session is not None

    @property
    def is_idle(self) -> bool:
        """Whether no published message awaits its PUBACK."""
        return not self._pending_publishes

    @property
    def limits(self) -> BrokerLimits:
        """The limits of the current connection."""
        return self._session.limits if self._session else BrokerLimits()

    def publish_message(self, message: Message, on_result: ResultCallback | None = None) -> bool:
        """Return whether `message` was sent. If so, `on_result` is called unless the connection drops first."""
        if not self._session:
            return False
        packet_id = self._session.publish_message(message)
        if packet_id is not None:
            self._pending_publishes[packet_id] = (message.topic, on_result)
        elif error := self._session.get_size_error(message):
            self._log_rejection(message.topic, error, "Raise its max_packet_size or message_size_limit")
        return packet_id is not None

    def subscribe_to_topic(self, topic: str) -> None:
        if self._session:
            self._session.subscribe_to_topic(topic)

    def close(self, timeout_seconds: float) -> None:
        self._is_closed = True
        self._clear_session()
        self._loop.close(timeout_seconds)

    def handle_connect(self, session: Session) -> None:
        if self._loop.register_session(session):
            if self._should_log_connection:
                log.info("connected to the broker %s", self._endpoint)
            self._should_log_connection = False
            self._post(partial(self._set_session, session))

    def handle_disconnect(self) -> None:
        self._post(self._clear_session)

    def handle_puback(self, packet_id: int, result: PublishResult) -> None:
        self._post(partial(self._complete_publish, packet_id, result))

    def handle_suback(self, topic: str, error: str | None) -> None:
        if error and topic not in self._rejected_subscriptions:
            self._rejected_subscriptions.add(topic)
            log.warning("%s. Messages on that topic will not arrive.", error)

    def handle_message(self, message: Message) -> None:
        if (second := int(time.monotonic())) != self._incoming_second:
            self._incoming_second, self._incoming_count = second, 0
        self._incoming_count += 1
        if self._incoming_count <= MAX_INCOMING_PER_SECOND:
            self._post(partial(self._dispatch_message, message))

    def _log_outage(self, error: str) -> None:
        self.connection_error = error
        log.warning("no connection to the broker %s: %s. Alerts are kept for it.", self._endpoint, error)
        self._should_log_connection = True

    def _log_rejection(self, topic: str, error: str, advice: str) -> None:
        if topic not in self._rejected_topics:
            self._rejected_topics.add(topic)
            log.warning("the broker refuses messages on %s (%s). %s.", topic, error, advice)

    def _set_session(self, session: Session) -> None:
        if not self._is_closed:
            self._session = session
            self._on_connect()

    def _clear_session(self) -> None:
        self._session = None
        self._pending_publishes.clear()

    def _dispatch_message(self, message: Message) -> None:
        if self._session:
            self._on_message(message)

    def _complete_publish(self, packet_id: int, result: PublishResult) -> None:
        topic, on_result = self._pending_publishes.pop(packet_id, ("", None))
        if result.error and topic:
            self._log_rejection(topic, result.error, "Check its ACL")
        if on_result:
            on_result(result)
