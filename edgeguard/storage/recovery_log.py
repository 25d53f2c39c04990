"""Holds the alerts whose commit is slow, so that they survive a crash of the process.

The file is never synced. A write then reaches only the page cache, and does not wait for a busy disk.
"""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

RECOVERY_FILE_NAME = "state.pending"


class RecoveryLog:
    """Appends and deletions run in order, on a thread of their own. Only `read_values` blocks."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / RECOVERY_FILE_NAME
        self._writer = ThreadPoolExecutor(max_workers=1, thread_name_prefix="recovery log")

    def read_values(self) -> dict[str, bytes]:
        """Return the JSON values by key. A line that a power cut has damaged is skipped."""
        values = {}
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines():
                with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                    key, value = msgspec.json.decode(line, type=tuple[str, msgspec.Raw])
                    values[key] = bytes(value)
        return values

    def append_values(self, values: Mapping[str, bytes]) -> Future[None]:
        # The leading line break ends a line that an earlier process left incomplete.
        lines = (b"\n" + msgspec.json.encode((key, msgspec.Raw(value))) for key, value in values.items())
        return self._writer.submit(self._append_bytes, b"".join(lines))

    def delete_file(self) -> None:
        self._writer.submit(self._path.unlink, missing_ok=True)

    def _append_bytes(self, content: bytes) -> None:
        with self._path.open("ab") as stream:
            stream.write(content)
