"""systemd's end of the notification socket."""

import socket
import threading
from contextlib import suppress


class NotifySocket:
    def __init__(self, connection):
        self._connection, self._notifications = connection, []

    def count_notifications(self, state):
        with suppress(BlockingIOError):
            while True:
                self._notifications.append(self._connection.recv(4096, socket.MSG_DONTWAIT).decode())
        return self._notifications.count(state)

    def is_watchdog_silent(self):
        """Return True if half a second, which is many ticks, passes with no watchdog notification."""
        initial_count = self.count_notifications("WATCHDOG=1")
        threading.Event().wait(0.5)
        return self.count_notifications("WATCHDOG=1") == initial_count
