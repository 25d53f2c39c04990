"""The worker service. The MQTT thread validates and enqueues requests, and the main thread verifies them."""

import logging
import queue
import threading
import time
from dataclasses import dataclass

from edgeguard.daemon.systemd import SystemdNotifier
from edgeguard.errors import RequestError
from edgeguard.events import VerificationResult
from edgeguard.monitoring.probes import WorkerProbe
from edgeguard.mqtt.link import VerificationLink
from edgeguard.mqtt.session import Endpoint, PublishResult
from edgeguard.rate_limit import RateLimiter
from edgeguard.schemas.topics import Message
from edgeguard.schemas.verification import (
    WORKER_SUBSCRIPTION,
    UnsupportedVersionError,
    VerificationRequest,
    build_result_message,
    parse_request,
)
from edgeguard.verifier.loader import VerifyFunction, run_verification

MAX_QUEUE_LENGTH = 64
POLL_INTERVAL_SECONDS = 0.25
WARNING_INTERVAL_SECONDS = 60.0
"""The minimum interval between two warnings with the same format string, so that no sender can flood the log."""

_CONNECTED_STATUS = "Answering"
_DISCONNECTED_STATUS = "Waiting for the broker"
_REQUEST_FAILED_FORMAT = "a verification request failed: %s"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    request: VerificationRequest
    response_topic: str
    expires_at: float


class Worker:
    def __init__(
        self, endpoint: Endpoint, verify: VerifyFunction, requests_per_second: float, supervisor: SystemdNotifier
    ) -> None:
        self._endpoint, self._verify, self._supervisor = endpoint, verify, supervisor
        self._requests_per_second = requests_per_second
        self._request_limiter = RateLimiter(requests_per_second)
        self._warning_limiter = RateLimiter(1 / WARNING_INTERVAL_SECONDS)
        self._warning_lock = threading.Lock()
        self._link = VerificationLink(endpoint, WORKER_SUBSCRIPTION, self._enqueue_request, self._handle_publish_result)
        self._jobs: queue.Queue[_Job] = queue.Queue(MAX_QUEUE_LENGTH)
        self._is_stopping = False
        self._status = ""
        self.probe = WorkerProbe()

    def run(self) -> None:
        self._link.start()
        # Like the daemon, the worker is ready without a broker, because either service may start first.
        self._supervisor.notify_ready()
        try:
            while not self._is_stopping:
                self._update_status()
                self._process_next_job()
                self._supervisor.notify_watchdog()
        finally:
            self._supervisor.notify_stopping()
            self._link.close()

    def stop(self) -> None:
        """Make `run` return. Safe to call from any thread, and from a signal handler."""
        self._is_stopping = True

    def _process_next_job(self) -> None:
        try:
            job = self._jobs.get(timeout=POLL_INTERVAL_SECONDS)
        except queue.Empty:
            return
        if time.monotonic() >= job.expires_at:
            self.probe.record_timeout()
            self._log_throttled_warning(_REQUEST_FAILED_FORMAT, "its deadline expired in the queue. Add a worker")
            return
        result = run_verification(job.request, self._verify)
        if result.scores and (skipped_labels := job.request.uncertain_scores.keys() - result.scores.keys()):
            # The labels are untrusted text, so only their count is logged.
            self._log_throttled_warning(
                "skipped %d of a request's labels, which this worker's models do not support. Upgrade the worker",
                len(skipped_labels),
            )
        self._publish_result(job, result)

    def _update_status(self) -> None:
        status = _CONNECTED_STATUS if self._link.is_connected else self._link.subscription_error or _DISCONNECTED_STATUS
        self.probe.record_poll(None if status == _CONNECTED_STATUS else status, self._jobs.qsize())
        if status != self._status:
            self._status = status
            self._supervisor.notify_status(status)
            if status == _CONNECTED_STATUS:
                log.info("answering requests from the broker %s", self._endpoint)

    def _enqueue_request(self, message: Message) -> None:
        try:
            sender, response_topic, request = parse_request(message)
        except RequestError as error:
            self._log_throttled_warning(_REQUEST_FAILED_FORMAT, error)
            if isinstance(error, UnsupportedVersionError):
                self._link.publish_message(
                    build_result_message(VerificationResult(error.request_id, error=str(error)), error.response_topic)
                )
            return
        job = _Job(request, response_topic, time.monotonic() + request.deadline_seconds)
        if not self._request_limiter.try_acquire(sender, time.monotonic()):
            self._publish_error(job, f"the sender exceeds worker.requests_per_second ({self._requests_per_second:g})")
        elif self._jobs.full():
            self._publish_error(job, f"the worker's queue is full ({self._jobs.maxsize} requests). Add a worker")
        else:
            self._jobs.put(job)

    def _publish_error(self, job: _Job, error: str) -> None:
        self._publish_result(job, VerificationResult(job.request.id, error=error))

    def _publish_result(self, job: _Job, result: VerificationResult) -> None:
        self.probe.record_result(result, time.monotonic() - job.expires_at + job.request.deadline_seconds)
        if result.error:
            self._log_throttled_warning(_REQUEST_FAILED_FORMAT, result.error)
        self._link.publish_message(build_result_message(result, job.response_topic, job.request.deadline_seconds))

    def _handle_publish_result(self, publish_result: PublishResult) -> None:
        if publish_result.error:
            self._log_throttled_warning("the broker rejected a result (%s). Check its ACL", publish_result.error)

    def _log_throttled_warning(self, format_string: str, argument: object) -> None:
        with self._warning_lock:
            is_allowed = self._warning_limiter.try_acquire(format_string, time.monotonic())
        if is_allowed:
            log.warning(format_string, argument)
