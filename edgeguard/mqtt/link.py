"""The connection for verification requests and results. It is separate so that audio never queues before an alert."""

import logging
import secrets
import threading
from collections.abc import Callable

from edgeguard.mqtt.client import ReconnectLoop, ResultCallback
from edgeguard.mqtt.session import MAX_INCOMING_BYTES, Endpoint, PublishResult, Session, SessionOptions
from edgeguard.schemas.topics import Message
from edgeguard.schemas.verification import MAX_REQUEST_BYTES

_MAX_PENDING_MESSAGES = 256

log = logging.getLogger(__name__)


class VerificationLink:
    """Queues nothing while offline, since a late request or result is useless. Callbacks run on its own thread."""

    def __init__(
        self, endpoint: Endpoint, topic: str, on_message: Callable[[Message], None], on_result: ResultCallback
    ) -> None:
        self.first_attempt_finished = threading.Event()
        """Set once the first attempt to connect and subscribe has succeeded or failed."""
        self.subscription_error: str | None = None
        """Why the broker refused the latest subscription to `topic`, if it did."""
        self._endpoint, self._topic, self._on_message, self._on_result = endpoint, topic, on_message, on_result
        options = SessionOptions(
            endpoint,
            f"edgeguard-opinion-{secrets.token_hex(8)}",
            max_pending_messages=_MAX_PENDING_MESSAGES,
            max_incoming_bytes=MAX_REQUEST_BYTES + MAX_INCOMING_BYTES,
        )
        self._loop = ReconnectLoop(options, self, self._log_outage, name="link")
        self._session: Session | None = None
        self._is_subscribed = False

    @property
    def is_connected(self) -> bool:
        """Whether the connection is open and the broker has granted the subscription."""
        return self._is_subscribed

    def start(self) -> None:
        self._loop.start()

    def publish_message(self, message: Message) -> bool:
        """Return False if offline or congested. A message that is too large gets its result on the calling thread."""
        session = self._session
        if session is None or not self._is_subscribed:
            return False
        if error := session.get_size_error(message):
            self._on_result(PublishResult(error))
            return True
        return session.publish_message(message) is not None

    def close(self) -> None:
        self._loop.close()

    def handle_connect(self, session: Session) -> None:
        if self._loop.register_session(session):
            self._session = session
            session.subscribe_to_topic(self._topic)

    def handle_disconnect(self) -> None:
        self._session, self._is_subscribed = None, False

    def handle_puback(self, packet_id: int, result: PublishResult) -> None:
        self._on_result(result)

    def handle_suback(self, topic: str, error: str | None) -> None:
        self.subscription_error, self._is_subscribed = error, error is None
        if error and self._session:
            # The next session subscribes again, so a corrected ACL needs no restart.
            self._session.disconnect(error)
        self.first_attempt_finished.set()

    def handle_message(self, message: Message) -> None:
        self._on_message(message)

    def _log_outage(self, error: str) -> None:
        self.first_attempt_finished.set()
        log.warning("no connection to the broker %s for second opinions: %s", self._endpoint, error)
