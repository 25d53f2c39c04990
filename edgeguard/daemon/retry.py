"""Reopens a microphone or camera whenever it fails."""

import logging
import threading
import time
from collections.abc import Callable

from edgeguard.backoff import Backoff, ErrorDeduplicator
from edgeguard.errors import SourceError

MAX_RETRY_DELAY_SECONDS = 10.0
_INITIAL_RETRY_DELAY_SECONDS = 0.5

log = logging.getLogger(__name__)


def run_with_retries(
    read_source: Callable[[], None], name: str, on_failure: Callable[[str], None], stopping: threading.Event
) -> None:
    """Call `read_source` until it returns or `stopping` is set. Each distinct error is logged once, under `name`."""
    backoff, logged_errors = Backoff(_INITIAL_RETRY_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS), ErrorDeduplicator()
    while not stopping.wait(backoff.delay_seconds):
        opened_at = time.monotonic()
        try:
            read_source()
            return
        except SourceError as error:
            message = str(error)
        except Exception as error:  # From a decoder or a driver. Its text could contain a URL with a password.
            message = f"the source failed with {type(error).__name__}"
        uptime_seconds = time.monotonic() - opened_at
        backoff.record_failure(uptime_seconds)
        if logged_errors.is_new_error(message, uptime_seconds) and not stopping.is_set():
            log.warning("%s: %s", name, message)
        on_failure(message)
