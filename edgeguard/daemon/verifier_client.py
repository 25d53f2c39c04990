"""Sends a daemon's verification requests to an in-process verifier or to an MQTT worker, and returns the results."""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeAlias

from edgeguard.backoff import Backoff, ErrorDeduplicator
from edgeguard.config.schema import MAX_PLACES, Config
from edgeguard.daemon.memory import release_model_pages
from edgeguard.detection.cascade import TIMEOUT_ERROR, CascadeConfig
from edgeguard.errors import EdgeguardError, RequestError
from edgeguard.events import VerificationRequested, VerificationResult
from edgeguard.mqtt.link import VerificationLink
from edgeguard.mqtt.probe import TIMEOUT_SECONDS
from edgeguard.mqtt.session import Endpoint, PublishResult
from edgeguard.schemas.topics import Message
from edgeguard.schemas.verification import VerificationRequest, VerificationTopics, build_request_message, parse_result
from edgeguard.verifier.calibration import read_calibration
from edgeguard.verifier.loader import (
    MISSING_YAMNET_MESSAGE,
    VerifyFunction,
    build_cascade_config,
    encode_request,
    load_optional_light_verifier,
    load_verifier,
    run_verification,
)

INITIAL_RETRY_DELAY_SECONDS = 10.0
MAX_RETRY_DELAY_SECONDS = 3600.0

ResultCallback: TypeAlias = Callable[[VerificationResult], None]
"""May be called from any thread, and must not block."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PendingReply:
    on_result: ResultCallback
    expires_at: float
    """In `time.monotonic()` seconds."""


class Transport(Protocol):
    def start(self) -> None: ...

    def send_request(self, event: VerificationRequested, pending_reply: PendingReply) -> None: ...

    def close(self) -> None: ...


class VerifierClient:
    """Encodes and sends requests on its own thread, so that no pipeline thread blocks."""

    def __init__(self, cascade_config: CascadeConfig, transport: Transport) -> None:
        self.cascade_config = cascade_config
        self._transport = transport
        self._queue: queue.Queue[tuple[VerificationRequested, PendingReply]] = queue.Queue(MAX_PLACES)
        self._closing = threading.Event()

    def start(self) -> None:
        self._transport.start()
        threading.Thread(target=self._process_queue, name="verifier-client", daemon=True).start()

    def submit_request(self, event: VerificationRequested, on_result: ResultCallback) -> None:
        """Enqueue `event`, or drop it if the queue is full.

        `on_result` may never be called. The pipeline enforces the deadline, so a failure here cannot lose an alert.
        """
        with suppress(queue.Full):
            self._queue.put_nowait((event, PendingReply(on_result, time.monotonic() + event.deadline_seconds)))

    def close(self) -> None:
        self._closing.set()
        self._transport.close()

    def _process_queue(self) -> None:
        while not self._closing.is_set():
            try:
                event, pending_reply = self._queue.get(timeout=1)
            except queue.Empty:
                continue
            try:
                if time.monotonic() < pending_reply.expires_at:
                    self._transport.send_request(event, pending_reply)
            except Exception as error:
                pending_reply.on_result(
                    VerificationResult(event.id, error=f"the request failed with {type(error).__name__}")
                )


class LightTransport:
    def __init__(self, verify: Callable[[VerificationRequested], VerificationResult]) -> None:
        self._verify = verify

    def start(self) -> None:
        release_model_pages()

    def send_request(self, event: VerificationRequested, pending_reply: PendingReply) -> None:
        pending_reply.on_result(run_verification(event, self._verify))

    def close(self) -> None:
        """The verifier is shared by the whole process, so there is nothing to release."""


class LocalTransport:
    """Loads the verifier on a background thread, with retries, so that detection starts immediately."""

    def __init__(self, load_function: Callable[[], VerifyFunction]) -> None:
        self._load_function = load_function
        self._verify: VerifyFunction | None = None
        self._load_error = "the verifier's models are still loading"
        self._closing = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._load_with_retries, name="verifier-loader", daemon=True).start()

    def send_request(self, event: VerificationRequested, pending_reply: PendingReply) -> None:
        verify, request = self._verify, encode_request(event)
        result = run_verification(request, verify) if verify else VerificationResult(request.id, error=self._load_error)
        pending_reply.on_result(result)

    def close(self) -> None:
        self._closing.set()

    def _load_with_retries(self) -> None:
        backoff, deduplicator = Backoff(INITIAL_RETRY_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS), ErrorDeduplicator()
        while self._verify is None and not self._closing.wait(backoff.delay_seconds):
            try:
                self._verify = self._load_function()
                log.info("the second opinion is ready")
            except Exception as error:
                unexpected_error = f"loading the verifier's models failed with {type(error).__name__}"
                self._load_error = str(error) if isinstance(error, EdgeguardError) else unexpected_error
                backoff.record_failure()
                if deduplicator.is_new_error(self._load_error):
                    log.warning("running without a second opinion: %s", self._load_error)


class MqttTransport:
    """Publishes requests to the workers' shared subscription, and matches their results by request ID."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._topics = VerificationTopics.from_config(endpoint.mqtt)
        # The random token separates the results of devices that share one broker user.
        self._result_topic = self._topics.get_result_topic(secrets.token_hex(8))
        self.link = VerificationLink(endpoint, self._result_topic, self._handle_message, self._handle_publish_result)
        self._pending_replies: dict[str, PendingReply] = {}
        self._lock = threading.Lock()

    def start(self) -> None:
        self.link.start()

    def send_request(self, event: VerificationRequested, pending_reply: PendingReply) -> None:
        self.publish_request(encode_request(event), pending_reply)

    def publish_request(self, request: VerificationRequest, pending_reply: PendingReply) -> None:
        with self._lock:
            now = time.monotonic()
            self._pending_replies = {
                request_id: reply for request_id, reply in self._pending_replies.items() if reply.expires_at > now
            }
            self._pending_replies[request.id] = pending_reply
        if not self.link.publish_message(build_request_message(request, self._topics, self._result_topic)):
            error = self.link.subscription_error or "the broker cannot be reached"
            self._deliver_result(VerificationResult(request.id, error=error))

    def close(self) -> None:
        self.link.close()

    def _handle_message(self, message: Message) -> None:
        with suppress(RequestError):
            self._deliver_result(parse_result(message.payload))

    def _handle_publish_result(self, publish_result: PublishResult) -> None:
        """Fail every pending request if the broker rejected a request, or had no subscriber for it."""
        if reason := publish_result.error:
            error = f"the broker rejected a request on {self._topics.request_topic} ({reason}). Check its ACL"
        elif publish_result.no_subscribers:
            error = "no worker is connected to the broker"
        else:
            return
        with self._lock:
            request_ids = list(self._pending_replies)
        for request_id in request_ids:
            self._deliver_result(VerificationResult(request_id, error=error))

    def _deliver_result(self, result: VerificationResult) -> None:
        with self._lock:
            pending_reply = self._pending_replies.pop(result.id, None)
        if pending_reply and time.monotonic() < pending_reply.expires_at:
            pending_reply.on_result(result)


def create_verifier_client(
    config: Config, endpoint: Endpoint | None, load_function: Callable[[Config], VerifyFunction] | None
) -> VerifierClient | None:
    """Return the client for `config.second_opinion.mode`, or None if that is `light` and YAMNet is not installed.

    `load_function` replaces the default loader in local mode.
    """
    if config.second_opinion.mode == "light":
        if not (verifier := load_optional_light_verifier(config)):
            log.info(MISSING_YAMNET_MESSAGE)
            return None
        cascade_config = build_cascade_config(config.second_opinion, verifier.calibration)
        return VerifierClient(cascade_config, LightTransport(verifier.verify_request))
    transport: Transport
    if endpoint and config.second_opinion.mode == "worker":
        transport = MqttTransport(endpoint)
    else:
        transport = LocalTransport(partial(load_function or load_verifier, config))
    return VerifierClient(build_cascade_config(config.second_opinion, read_calibration()), transport)


def send_single_request(endpoint: Endpoint, request: VerificationRequest) -> tuple[VerificationResult, float]:
    """Send `request` on a new connection. Return the result, which may be an error, and the latency in seconds."""
    results: queue.SimpleQueue[VerificationResult] = queue.SimpleQueue()
    with closing(MqttTransport(endpoint)) as transport:
        transport.start()
        transport.link.first_attempt_finished.wait(TIMEOUT_SECONDS)
        sent_at = time.monotonic()
        transport.publish_request(request, PendingReply(results.put, sent_at + request.deadline_seconds))
        try:
            return results.get(timeout=request.deadline_seconds), time.monotonic() - sent_at
        except queue.Empty:
            error = f"{TIMEOUT_ERROR}. Check that a worker is running, and that the ACL lets it subscribe and publish"
            return VerificationResult(request.id, error=error), request.deadline_seconds
