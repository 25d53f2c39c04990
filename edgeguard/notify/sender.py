"""Orders one destination's requests, and decides when to retry after a failure."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from math import inf

from edgeguard.backoff import Backoff, ErrorDeduplicator
from edgeguard.events import Timestamp
from edgeguard.notify.notification import DeliveryError, FailureKind
from edgeguard.notify.request_pool import RequestPool
from edgeguard.storage.outbox import MAX_RECORDS_IN_MEMORY, Outbox, ResultCallback
from edgeguard.storage.outbox_record import DeliveryState

INITIAL_RETRY_SECONDS, MAX_RETRY_SECONDS = 1.0, 30.0
RETRY_FACTORS = {FailureKind.MISCONFIGURED: 10, FailureKind.RATE_LIMITED: 2}
MAX_RETRY_AFTER_SECONDS = 900.0
MAX_REJECTIONS = 3
FRESH_QUEUE_SECONDS = 2.0
"""A fresh alert that has waited this long joins the backlog, so that a burst does not delay the next fresh alert."""

log = logging.getLogger(__name__)


class Queue(Enum):
    """Each queue has one request in flight, so that none waits for another queue's request."""

    CRITICAL = auto()
    FRESH = auto()
    BACKLOG = auto()


@dataclass(eq=False)
class Job:
    alert_id: str
    queue: Queue
    request: Callable[[], None]
    on_result: ResultCallback
    submitted_at: float = 0.0


class Sender:
    """Runs on the sink's thread. The outbox bounds its queues."""

    def __init__(self, name: str, outbox: Outbox, pool: RequestPool, get_time: Callable[[], Timestamp]) -> None:
        self.is_paused = False
        """True between a failure and its retry. Only fresh and critical alerts are tried then."""
        self._name, self._outbox, self._pool, self._get_time = name, outbox, pool, get_time
        self._jobs: dict[Queue, list[Job]] = {queue: [] for queue in Queue}
        self._busy_queues: set[Queue] = set()
        self._rejection_counts = Counter[str]()
        self._retry_at, self._rate_limited_until = inf, 0.0
        self._reset_failures()

    def submit_job(self, job: Job) -> bool:
        """Return False if `job` must wait for a retry."""
        job.submitted_at = self._uptime_seconds
        is_rate_limited = job.submitted_at < self._rate_limited_until
        if (job.queue is Queue.BACKLOG and self.is_paused) or (job.queue is Queue.FRESH and is_rate_limited):
            return False
        if job.queue is Queue.BACKLOG or len(self._jobs[job.queue]) < MAX_RECORDS_IN_MEMORY // 2:
            self._jobs[job.queue].append(job)
            self._start_jobs()
            return True
        self._retry_at = min(self._retry_at, job.submitted_at + INITIAL_RETRY_SECONDS)
        return False

    def discard_jobs(self) -> None:
        """Start no more of the submitted jobs. Their alerts stay in the outbox."""
        for jobs in self._jobs.values():
            jobs.clear()

    def run_timers(self) -> None:
        self._pool.expire_requests()
        if self._uptime_seconds >= self._retry_at:
            self._retry_delivery()

    @property
    def _uptime_seconds(self) -> float:
        return self._get_time().uptime_seconds

    def _reset_failures(self) -> None:
        self._failure_count = 0
        self._backoff, self._errors = Backoff(INITIAL_RETRY_SECONDS, MAX_RETRY_SECONDS), ErrorDeduplicator()

    def _retry_delivery(self) -> None:
        self.is_paused, self._retry_at, self._failure_count = False, inf, 0
        self._outbox.retry_delivery()

    def _start_jobs(self) -> None:
        for queue, jobs in self._jobs.items():
            if jobs and queue not in self._busy_queues:
                # After a failure, another message shows whether the destination or only that message is at fault.
                job = jobs.pop(-1 if queue is Queue.BACKLOG and self._failure_count else 0)
                self._busy_queues.add(queue)
                self._pool.start_request(job.request, partial(self._complete_job, queue, job))

    def _complete_job(self, queue: Queue, job: Job, error: DeliveryError | None) -> None:
        self._busy_queues.discard(queue)
        if error is None:
            self._handle_success(job)
        elif error.kind is FailureKind.REJECTED:
            self._handle_rejection(job, error)
        else:
            self._handle_failure(job, error)
        self._demote_fresh_jobs()
        self._start_jobs()

    def _handle_success(self, job: Job) -> None:
        if self._outbox.error:
            log.info("notifications to %s work again", self._name)
        self._outbox.error = None
        self._rejection_counts.pop(job.alert_id, None)
        self._reset_failures()
        job.on_result(DeliveryState.CONFIRMED)
        if self.is_paused and self._uptime_seconds >= self._rate_limited_until:
            self._retry_delivery()

    def _handle_rejection(self, job: Job, error: DeliveryError) -> None:
        self._outbox.error = f"it rejects a notification: {error}"
        self._rejection_counts[job.alert_id] += 1
        if self._rejection_counts[job.alert_id] < MAX_REJECTIONS:
            self._retry_at = min(self._retry_at, self._uptime_seconds + MAX_RETRY_SECONDS / MAX_REJECTIONS)
            job.on_result(DeliveryState.PENDING)
            return
        del self._rejection_counts[job.alert_id]
        log.error("%s rejected %s %d times, so it is dropped: %s", self._name, job.alert_id, MAX_REJECTIONS, error)
        job.on_result(DeliveryState.CONFIRMED)

    def _handle_failure(self, job: Job, error: DeliveryError) -> None:
        self._outbox.error = str(error)
        if self._errors.is_new_error(str(error)):
            log.warning("cannot notify %s: %s. Alerts are kept for it.", self._name, error)
        self._failure_count += 1
        if self._retry_at == inf:
            self._backoff.record_failure()
            self._retry_at = self._uptime_seconds + self._backoff.delay_seconds * RETRY_FACTORS.get(error.kind, 1)
        is_rate_limited = error.kind is FailureKind.RATE_LIMITED or error.retry_after_seconds > 0
        if is_rate_limited:
            requested_at = self._uptime_seconds + min(error.retry_after_seconds, MAX_RETRY_AFTER_SECONDS)
            self._rate_limited_until = self._retry_at = max(self._retry_at, requested_at)
        if is_rate_limited or self._failure_count > 1 or not self._jobs[Queue.BACKLOG]:
            self.is_paused = True
            self._cancel_jobs(Queue.BACKLOG)
        if is_rate_limited:
            self._cancel_jobs(Queue.FRESH)
        job.on_result(DeliveryState.PENDING)

    def _cancel_jobs(self, queue: Queue) -> None:
        jobs, self._jobs[queue] = self._jobs[queue], []
        for job in jobs:
            job.on_result(DeliveryState.PENDING)

    def _demote_fresh_jobs(self) -> None:
        fresh_jobs, backlog_jobs = self._jobs[Queue.FRESH], self._jobs[Queue.BACKLOG]
        while fresh_jobs and self._uptime_seconds - fresh_jobs[0].submitted_at > FRESH_QUEUE_SECONDS:
            backlog_jobs.append(fresh_jobs.pop(0))
        # The sort is stable, and puts the demoted jobs ahead of the older backlog.
        backlog_jobs.sort(key=lambda job: job.queue is Queue.BACKLOG)
        if self.is_paused:
            self._cancel_jobs(Queue.BACKLOG)
