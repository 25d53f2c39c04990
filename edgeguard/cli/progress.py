"""The progress bar of `scan` and `evaluate`. It appears only on a terminal, and only after DELAY_SECONDS."""

import math
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TextIO

from edgeguard.errors import SourceError
from edgeguard.sources.ffmpeg import read_duration_seconds

DELAY_SECONDS = 1.0


class ProgressBar:
    """Shows the number of finished files plus the processed fraction of the current one."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._show_at = time.monotonic() + DELAY_SECONDS if sys.stderr.isatty() else math.inf
        self._bar: Any = None
        self._file_index = 0
        self._processed_seconds = 0.0
        self._duration_seconds: float | None = None

    def advance_seconds(self, seconds: float) -> None:
        self._processed_seconds += seconds
        if time.monotonic() < self._show_at:
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            self._bar = tqdm(
                total=len(self._paths), initial=self._file_index, bar_format=layout, leave=False, miniters=0
            )
        if self._duration_seconds is None:
            self._duration_seconds = _read_duration_seconds(self._paths[self._file_index])
        self._bar.update(self._file_index + min(1.0, self._processed_seconds / self._duration_seconds) - self._bar.n)

    def finish_file(self) -> None:
        self._file_index += 1
        self._processed_seconds, self._duration_seconds = 0.0, None

    def print_line(self, line: str, stream: TextIO) -> None:
        """Print `line` without corrupting the bar."""
        if self._bar is None:
            print(line, file=stream, flush=True)
        else:
            self._bar.write(line, file=stream)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _read_duration_seconds(path: str) -> float:
    """Return infinity if the duration is unknown."""
    with suppress(SourceError):
        # Opening a pipe a second time would consume data that the scan needs.
        if os.path.isfile(path) and (seconds := read_duration_seconds(path)):
            return seconds
    return math.inf
