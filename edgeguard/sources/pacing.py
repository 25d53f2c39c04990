"""Plays a recording in real time."""

import time
from contextlib import closing

from edgeguard.sources.resampler import Captures


def play_in_real_time(captures: Captures) -> Captures:
    """Yield each capture no earlier than a microphone would have delivered it."""
    deadline = time.monotonic()
    with closing(captures):
        for capture in captures:
            deadline += len(capture.samples) / capture.rate_hz
            time.sleep(max(0.0, deadline - time.monotonic()))
            yield capture
