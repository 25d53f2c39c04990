"""Sends readiness, status and watchdog notifications to systemd. Does nothing outside systemd."""

import os
import socket
import time
from contextlib import suppress


class SystemdNotifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_watched_process = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        watchdog_timeout_seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 if is_watched_process else 0.0
        self._watchdog_interval_seconds = watchdog_timeout_seconds / 4
        self._next_watchdog_at = 0.0

    def notify_ready(self) -> None:
        self._send_state("READY=1")

    def notify_stopping(self) -> None:
        self._send_state("STOPPING=1")

    def notify_status(self, text: str) -> None:
        self._send_state("STATUS=" + " ".join(text.split()))

    def notify_watchdog(self) -> None:
        if self._watchdog_interval_seconds and time.monotonic() >= self._next_watchdog_at:
            self._next_watchdog_at = time.monotonic() + self._watchdog_interval_seconds
            self._send_state("WATCHDOG=1")

    def _send_state(self, state: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
                connection.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)
