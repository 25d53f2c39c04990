"""A thread's callback queue, which lets the state that the thread owns do without locks."""

import queue
import time
from collections.abc import Callable


class CallQueue:
    """Bounded by its producers: a pipeline waits until its last effects are handled, and MQTT input is rate-limited."""

    def __init__(self) -> None:
        self._callbacks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def post(self, callback: Callable[[], None]) -> None:
        """Enqueue `callback`. Safe from any thread, and from a signal handler."""
        self._callbacks.put(callback)

    def run_pending(self, timeout_seconds: float, is_done: Callable[[], bool]) -> None:
        """Run callbacks as they arrive, until `is_done` returns True or `timeout_seconds` have passed."""
        deadline = time.monotonic() + timeout_seconds
        while not is_done() and (remaining_seconds := deadline - time.monotonic()) > 0:
            try:
                callback = self._callbacks.get(timeout=remaining_seconds)
            except queue.Empty:
                return
            callback()
