"""Reads the wall clock and the uptime. Timeouts and deadlines use the uptime, which cannot be set."""

import functools
import secrets
import time
from pathlib import Path

from edgeguard.events import Timestamp


def get_time() -> Timestamp:
    return Timestamp(_read_boot_id(), time.clock_gettime(time.CLOCK_BOOTTIME), time.time())


@functools.cache
def _read_boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        # A sandbox may hide it. Alerts that an earlier daemon stored are then treated as from an earlier boot.
        return secrets.token_hex(8)
