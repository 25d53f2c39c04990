"""Runs each blocking request on a thread of its own, with a deadline."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from edgeguard.events import Timestamp
from edgeguard.interfaces import PostCall
from edgeguard.notify.notification import DeliveryError

REQUEST_DEADLINE_SECONDS = 45.0
"""A socket's timeout restarts with each byte, so only this limits a server that answers slowly."""
MAX_THREADS = 16
"""A thread that has missed its deadline cannot be stopped, and counts until it returns."""

CompletionCallback: TypeAlias = Callable[[DeliveryError | None], None]


class RequestPool:
    """Belongs to the thread that `post` posts to, where the completion callbacks also run."""

    def __init__(self, name: str, post: PostCall, get_time: Callable[[], Timestamp]) -> None:
        self._name, self._post, self._get_time = name, post, get_time
        self._running: dict[object, tuple[float, CompletionCallback]] = {}
        """By a token for each request: its deadline as an uptime, and its callback."""
        self._thread_slots = threading.Semaphore(MAX_THREADS)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def start_request(self, request: Callable[[], None], on_completion: CompletionCallback) -> None:
        """Run `request`, and later call `on_completion` exactly once, unless the pool is closed first."""
        token = object()
        self._running[token] = (self._get_time().uptime_seconds + REQUEST_DEADLINE_SECONDS, on_completion)
        if self._thread_slots.acquire(blocking=False):
            threading.Thread(target=self._run_request, args=[request, token], name=self._name, daemon=True).start()
        else:
            self._post(partial(self._complete_request, token, DeliveryError(f"{MAX_THREADS} requests are hanging")))

    def expire_requests(self) -> None:
        now = self._get_time().uptime_seconds
        for token in [token for token, (deadline, _) in self._running.items() if now >= deadline]:
            self._complete_request(token, DeliveryError(f"no complete answer within {REQUEST_DEADLINE_SECONDS:g} s"))

    def close(self) -> None:
        self._running.clear()

    def _run_request(self, request: Callable[[], None], token: object) -> None:
        failure = None
        try:
            request()
        except DeliveryError as error:
            failure = error
        except Exception as error:
            # The exception's message is omitted, because it could contain the URL.
            failure = DeliveryError(f"an unexpected {type(error).__name__}")
        self._thread_slots.release()
        self._post(partial(self._complete_request, token, failure))

    def _complete_request(self, token: object, error: DeliveryError | None) -> None:
        if entry := self._running.pop(token, None):
            entry[1](error)
