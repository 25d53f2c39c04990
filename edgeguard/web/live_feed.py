"""Buffers each place's recent scores, and for a place that has a viewer, its spectrogram and latest image.

Clients poll the buffers, so a slow client creates no queue.
"""

import itertools
import math
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from edgeguard.audio_types import FRAMES_PER_STEP, STEP_SECONDS, Float32Array
from edgeguard.events import AlertStarted, AudioScores, DetectionSuppressed, Effect
from edgeguard.inference.features import MEL_BAND_COUNT, compute_mel_levels
from edgeguard.web.near_misses import NearMisses
from edgeguard.web.recorder import Recorder

VIEWER_TIMEOUT_SECONDS = 3.0
"""A place has a viewer for this long after a client has polled it."""
MAX_LIVE_AGE_SECONDS = 5.0
"""Older audio or an older image is not served, because it would appear to be live."""
STALL_TIMEOUT_SECONDS = 30.0
"""A pipeline steps about once a second even without audio. One that has hung cannot report that it is deaf."""
MAX_BUFFERED_STEPS = 80
COLUMNS_PER_STEP = 8


class AudioStep(NamedTuple):
    sequence_number: int
    level_dbfs: float
    scores: Float32Array
    spectrum: bytes
    """COLUMNS_PER_STEP columns of mel levels, each from the lowest band up. Empty if the place had no viewer."""


class LiveAudio(NamedTuple):
    labels: tuple[str, ...]
    """The order of each step's scores."""
    steps: deque[AudioStep]


class PreviewScores(msgspec.Struct, frozen=True):
    """The scores of the camera image that has the same `sequence_number`."""

    sequence_number: int = msgspec.field(name="number")
    sound: float | None
    visual: float | None
    fused: float | None
    threshold: float | None


class Preview(NamedTuple):
    received_at: float
    scores: PreviewScores
    jpeg: bytes


@dataclass
class _PlaceBuffer:
    stepped_at: float = field(default_factory=time.monotonic)
    polled_at: float = -math.inf
    audio_received_at: float = -math.inf
    audio_seconds: float = 0.0
    audio: LiveAudio | None = None
    preview: Preview | None = None
    near_misses: NearMisses = field(default_factory=NearMisses)

    def get_live_audio(self) -> LiveAudio | None:
        return self.audio if time.monotonic() - self.audio_received_at < MAX_LIVE_AGE_SECONDS else None


class LiveFeed:
    """Thread-safe and non-blocking."""

    def __init__(self) -> None:
        self.recorder = Recorder()
        self._buffers: dict[str, _PlaceBuffer] = {}
        self._sequence_numbers = itertools.count(1)
        self._polled_at = -math.inf

    def retain_places(self, slugs: Collection[str]) -> None:
        self._buffers = {slug: self._buffers.get(slug) or _PlaceBuffer() for slug in slugs}

    def record_poll(self, slug: str) -> None:
        """A client is showing the live view of `slug`, or if there is no such place, another view."""
        self._polled_at = time.monotonic()
        if buffer := self._buffers.get(slug):
            buffer.polled_at = self._polled_at

    def has_client(self) -> bool:
        return time.monotonic() - self._polled_at < VIEWER_TIMEOUT_SECONDS

    def has_viewer(self, slug: str) -> bool:
        buffer = self._buffers.get(slug)
        return buffer is not None and time.monotonic() - buffer.polled_at < VIEWER_TIMEOUT_SECONDS

    def list_stalled_slugs(self) -> list[str]:
        min_stepped_at = time.monotonic() - STALL_TIMEOUT_SECONDS
        return [slug for slug, buffer in self._buffers.items() if buffer.stepped_at < min_stepped_at]

    def append_effects(self, slug: str, effects: Sequence[Effect]) -> None:
        """Process all `effects` of one `Pipeline.step`."""
        if not (buffer := self._buffers.get(slug)):
            return
        buffer.stepped_at = time.monotonic()
        for audio in (effect for effect in effects if isinstance(effect, AudioScores)):
            self._append_audio(buffer, audio, self.has_viewer(slug))
            self.recorder.append_samples(slug, audio.samples)
        for effect in effects:
            if isinstance(start := effect.start if isinstance(effect, DetectionSuppressed) else effect, AlertStarted):
                buffer.near_misses.record_alert(start.label)

    def set_preview(
        self,
        slug: str,
        jpeg: bytes,
        sound: float | None,
        visual: float | None,
        fused: float | None,
        threshold: float | None = None,
    ) -> None:
        """A score is None if the place lacks its source. `threshold` applies to `fused`."""
        if buffer := self._buffers.get(slug):
            scores = (None if score is None else round(float(score), 3) for score in (sound, visual, fused, threshold))
            buffer.preview = Preview(time.monotonic(), PreviewScores(next(self._sequence_numbers), *scores), jpeg)

    def get_audio(self, slug: str) -> LiveAudio | None:
        """Return a copy of the recent steps, or None if no audio is arriving."""
        audio = buffer.get_live_audio() if (buffer := self._buffers.get(slug)) else None
        return LiveAudio(audio.labels, audio.steps.copy()) if audio and audio.steps else None

    def get_level_dbfs(self, slug: str) -> int | None:
        """Return the highest level of the last second."""
        audio = self.get_audio(slug)
        return round(max(step.level_dbfs for step in itertools.islice(reversed(audio.steps), 4))) if audio else None

    def get_preview(self, slug: str) -> Preview | None:
        preview = buffer.preview if (buffer := self._buffers.get(slug)) else None
        return preview if preview and time.monotonic() - preview.received_at < MAX_LIVE_AGE_SECONDS else None

    def list_near_misses(self, slug: str, label: str) -> list[float]:
        return buffer.near_misses.list_peak_scores(label) if (buffer := self._buffers.get(slug)) else []

    def _append_audio(self, buffer: _PlaceBuffer, audio: AudioScores, has_viewer: bool) -> None:
        live_audio = buffer.get_live_audio()
        if not live_audio or live_audio.labels != audio.labels:
            buffer.audio = live_audio = LiveAudio(audio.labels, deque(maxlen=MAX_BUFFERED_STEPS))
        buffer.audio_received_at = time.monotonic()
        spectra = _compute_spectra(audio.power) if has_viewer else [b""] * len(audio.scores)
        for level_dbfs, scores, spectrum in zip(audio.level_dbfs.tolist(), audio.scores, spectra, strict=True):
            live_audio.steps.append(AudioStep(next(self._sequence_numbers), level_dbfs, scores, spectrum))
            buffer.audio_seconds += STEP_SECONDS
            buffer.near_misses.add_scores(audio.labels, scores, buffer.audio_seconds)


def _compute_spectra(power: Float32Array) -> list[bytes]:
    frames_per_column = FRAMES_PER_STEP // COLUMNS_PER_STEP
    levels = compute_mel_levels(power).reshape(-1, COLUMNS_PER_STEP, frames_per_column, MEL_BAND_COUNT)
    return [spectrum.tobytes() for spectrum in levels.max(axis=2).astype(np.uint8)]
