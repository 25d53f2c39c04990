"""Records examples for "Teach a sound". They stay in memory until they are taught, and no route returns their audio."""

import secrets
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.errors import CommandError

MAX_RECORDING_SECONDS = 10
MAX_RECORDINGS = 10
RECORDING_LIFETIME_SECONDS = 1800.0


@dataclass
class _Capture:
    sample_count: int
    blocks: list[Float32Array] = field(default_factory=list)
    future: Future[Float32Array] = field(default_factory=Future)


class Recorder:
    """Thread-safe and non-blocking. It records one place at a time."""

    def __init__(self) -> None:
        self._captures: dict[str, _Capture] = {}
        self._recordings: dict[str, tuple[float, Float32Array]] = {}
        """By ID, oldest first, each with the monotonic time at which it expires."""

    def start_capture(self, slug: str, seconds: float) -> Future[Float32Array]:
        """Return the next `seconds` of the audio of `slug`. Call `stop_capture` afterwards."""
        if self._captures:
            raise CommandError("another recording is in progress")
        self._captures[slug] = capture = _Capture(round(seconds * SAMPLE_RATE_HZ))
        capture.future.set_running_or_notify_cancel()
        return capture.future

    def stop_capture(self) -> None:
        self._captures = {}

    def append_samples(self, slug: str, samples: Float32Array) -> None:
        if (capture := self._captures.get(slug)) and not capture.future.done():
            capture.blocks.append(samples)
            if sum(map(len, capture.blocks)) >= capture.sample_count:
                capture.future.set_result(np.concatenate(capture.blocks)[: capture.sample_count])

    def add_recording(self, samples: Float32Array) -> str:
        """Return the new recording's ID. Beyond MAX_RECORDINGS, the oldest is deleted."""
        recording_id = secrets.token_hex(8)
        self._recordings[recording_id] = time.monotonic() + RECORDING_LIFETIME_SECONDS, samples
        for old_id in list(self._recordings)[:-MAX_RECORDINGS]:
            self.delete_recording(old_id)
        return recording_id

    def get_recording(self, recording_id: str) -> Float32Array:
        if not (recording := self._recordings.get(recording_id)):
            raise CommandError("an example has expired. Remove it, and record it again")
        return recording[1]

    def delete_recording(self, recording_id: str) -> None:
        self._recordings.pop(recording_id, None)

    def delete_expired_recordings(self) -> None:
        for recording_id, (expires_at, _) in self._recordings.copy().items():
            if time.monotonic() >= expires_at:
                self.delete_recording(recording_id)
