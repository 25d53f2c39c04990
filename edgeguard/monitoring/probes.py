"""Measurements that the pipeline and worker threads record, and that a scrape reads from another thread."""

import bisect
import threading
import time
from collections.abc import Callable, Sequence
from itertools import accumulate

from edgeguard.events import AudioBlock, Effect, Event, VerificationRequested, VerificationResult

STALL_TIMEOUT_SECONDS = 30.0
"""A pipeline steps at least once a second, and a worker polls its queue more often than that."""
INFERENCE_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
VERIFICATION_BUCKETS_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)


class Histogram:
    """Thread-safe. prometheus_client's own histogram would load that library in a daemon that nothing scrapes."""

    def __init__(self, upper_bounds: Sequence[float]) -> None:
        self._upper_bounds = upper_bounds
        self._counts, self._sum = [0] * (len(upper_bounds) + 1), 0.0
        self._lock = threading.Lock()

    def add_value(self, value: float) -> None:
        with self._lock:
            self._counts[bisect.bisect_left(self._upper_bounds, value)] += 1
            self._sum += value

    def get_buckets_and_sum(self) -> tuple[list[tuple[str, float]], float]:
        """Return the cumulative count for each upper bound, in Prometheus's notation, and the sum of all values."""
        with self._lock:
            return list(zip([*map(str, self._upper_bounds), "+Inf"], accumulate(self._counts), strict=True)), self._sum


class Probe:
    """The queue, verification and progress measurements of a pipeline or a worker."""

    def __init__(self) -> None:
        self.queue_depth = 0
        self.verification_seconds = Histogram(VERIFICATION_BUCKETS_SECONDS)
        self.verification_error_count = self.verification_timeout_count = 0
        self._last_progress_at = time.monotonic()

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self._last_progress_at > STALL_TIMEOUT_SECONDS


class PipelineProbe(Probe):
    def __init__(self) -> None:
        super().__init__()
        self.inference_seconds = Histogram(INFERENCE_BUCKETS_SECONDS)
        self._pending_requests: dict[str, tuple[float, float]] = {}
        """The start and the deadline of each verification request, by ID."""

    @property
    def pending_request_count(self) -> int:
        return len(self._pending_requests)

    def measure_step(self, step: Callable[[Event], list[Effect]], event: Event, queue_depth: int) -> list[Effect]:
        """Return `step(event)`. Only the pipeline's thread calls this."""
        started_at = time.monotonic()
        effects = step(event)
        self._last_progress_at = now = time.monotonic()
        self.queue_depth = queue_depth
        if isinstance(event, AudioBlock):
            self.inference_seconds.add_value(now - started_at)
        if self._pending_requests:
            self._complete_requests(event, started_at)
        for effect in effects:
            if isinstance(effect, VerificationRequested):
                self._pending_requests[effect.id] = (now, now + effect.deadline_seconds)
        return effects

    def _complete_requests(self, event: Event, now: float) -> None:
        for request_id, (requested_at, deadline) in list(self._pending_requests.items()):
            if isinstance(event, VerificationResult) and event.id == request_id:
                if event.error:
                    self.verification_error_count += 1
                else:
                    self.verification_seconds.add_value(now - requested_at)
            elif now > deadline:
                self.verification_timeout_count += 1
            else:
                continue
            del self._pending_requests[request_id]


class WorkerProbe(Probe):
    def __init__(self) -> None:
        super().__init__()
        self.error: str | None = "Starting"
        """Why the worker receives no requests, or None while it is subscribed."""
        self._error_count_lock = threading.Lock()

    def record_poll(self, error: str | None, queue_depth: int) -> None:
        self.error, self.queue_depth, self._last_progress_at = error, queue_depth, time.monotonic()

    def record_timeout(self) -> None:
        self.verification_timeout_count += 1

    def record_result(self, result: VerificationResult, latency_seconds: float) -> None:
        """Thread-safe, because the MQTT thread rejects requests while the main thread verifies others."""
        if result.error:
            with self._error_count_lock:
                self.verification_error_count += 1
        else:
            self.verification_seconds.add_value(latency_seconds)
