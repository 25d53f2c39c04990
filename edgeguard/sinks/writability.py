"""Detects a full pipe or a paused terminal, so that a write to it does not block its thread."""

import select
from typing import IO

WRITE_TIMEOUT_SECONDS = 0.1


class WritabilityProbe:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.is_blocked = False

    def is_writable(self) -> bool:
        """Return True if a line can be written now. Wait briefly for a slow reader, but not again for a blocked one."""
        timeout_seconds = 0 if self.is_blocked else WRITE_TIMEOUT_SECONDS
        self.is_blocked = not select.select([], [self._stream], [], timeout_seconds)[1]
        return not self.is_blocked
