"""Polling for conditions in other threads and processes, and loopback port helpers."""

import socket
import time
from collections.abc import Callable
from typing import TypeVar

# Long enough for a heavily loaded machine. A passing test never waits for it.
DEFAULT_TIMEOUT_SECONDS = 60.0

_POLL_INTERVAL_SECONDS = 0.03

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T | None],
    description: str = "the condition",
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> T:
    """Poll `condition` and return its first truthy value. Raise TimeoutError after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_seconds:g} s waiting for {description}")
        time.sleep(_POLL_INTERVAL_SECONDS)
    return value


def find_free_port() -> int:
    """Return a TCP port that is currently unused on 127.0.0.1."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
