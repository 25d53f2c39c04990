"""The two threads of a place: one reads the audio source, and one steps the pipeline."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from edgeguard.config.schema import Place, Rules
from edgeguard.daemon.retry import run_with_retries
from edgeguard.detection.detector import EmbeddingDetector
from edgeguard.detection.pipeline import Pipeline
from edgeguard.events import (
    AudioBlock,
    AudioScores,
    CameraChanged,
    CameraEvent,
    Effect,
    Event,
    MarksChanged,
    SourceEnded,
    SourceFailed,
    SourceIdle,
    SuppressionTemplate,
    VerificationResult,
)
from edgeguard.interfaces import PostCall
from edgeguard.labels import LabelRegistry
from edgeguard.monitoring.probes import PipelineProbe
from edgeguard.sources.resampler import Source, convert_to_blocks
from edgeguard.video_types import CameraScores, FrameTimeout

SOURCE_HANG_TIMEOUT_SECONDS = 60.0
"""Every call into a source returns well within this, unless a driver has hung."""
DEVICE_RELEASE_TIMEOUT_SECONDS = 1.0
"""A stopped source releases its device at its next block, well within this."""
POLL_INTERVAL_SECONDS = 1.0
MAX_QUEUED_EVENTS = 32
CAMERA_QUEUE_LIMIT = 8

_INFERENCE_LOCK = threading.Lock()
"""Serializes the places' audio steps. Concurrent steps would contend for the GIL at every NumPy call."""


@dataclass(frozen=True)
class LabelSettings:
    """The arguments of `Pipeline.set_labels`, which must change together."""

    registry: LabelRegistry
    rules: Rules
    embedding_detectors: Sequence[EmbeddingDetector]


class PipelineRunner:
    """`place`, `labels` and `templates` may be replaced from any thread, and take effect at the next event."""

    def __init__(
        self,
        place: Place,
        labels: LabelSettings,
        source: Source | None,
        pipeline: Pipeline,
        post: PostCall,
        on_effect: Callable[["PipelineRunner", Effect], None],
        observe_effects: Callable[[Sequence[Effect]], None],
    ) -> None:
        """`on_effect` runs on the main thread. `observe_effects` then runs on the pipeline's, with all effects."""
        self.place, self.labels = place, labels
        self.templates: tuple[SuppressionTemplate, ...] = ()
        self.started_at = time.monotonic()
        self.probe = PipelineProbe()
        self._source, self._pipeline, self._post = source, pipeline, post
        self._on_effect, self._observe_effects = on_effect, observe_effects
        self._events: queue.Queue[Event] = queue.Queue(MAX_QUEUED_EVENTS)
        self._frame_timeouts: deque[FrameTimeout] = deque(maxlen=1)
        self._stopping = threading.Event()
        self._effects_handled = threading.Event()
        self._source_closed = threading.Event()
        self._has_stepped = False
        self._source_returned_at: float | None = time.monotonic() if source else None
        self._audio_idle_seconds = 0.0

    def start(self, stopped_runners: Iterable["PipelineRunner"] = ()) -> None:
        """A sound card cannot be opened twice, so the source waits for any of `stopped_runners` that may hold one."""
        close_events = [
            runner._source_closed
            for runner in stopped_runners
            if _uses_sound_card(runner.place) and _uses_sound_card(self.place)
        ]
        for role, target in (("source", partial(self._run_source, close_events)), ("pipeline", self._run_pipeline)):
            name = f"{role} {self.place.slug}"
            threading.Thread(target=self._run_guarded, args=[target], name=name, daemon=True).start()

    def stop(self) -> None:
        """Return at once, because the source may be blocked in a long network timeout."""
        self._stopping.set()

    def submit_result(self, result: VerificationResult) -> None:
        """Enqueue `result` without blocking. Thread-safe. If the queue is full, the device's own decision stands."""
        with suppress(queue.Full):
            self._events.put_nowait(result)

    def submit_camera_event(self, event: CameraEvent) -> bool:
        """Enqueue `event` without blocking. Thread-safe.

        Return False if the queue holds CAMERA_QUEUE_LIMIT events or more. The remaining capacity is reserved for audio.
        """
        if self._events.qsize() < CAMERA_QUEUE_LIMIT:
            with suppress(queue.Full):
                self._events.put_nowait(event)
                return True
        if isinstance(event, FrameTimeout):
            # It bypasses the queue. Otherwise a camera failure would go unreported on an overloaded machine.
            self._frame_timeouts.append(event)
        return False

    def has_progressed(self) -> bool:
        """Return True if both threads have made progress since this last returned True. Reporting a fault counts."""
        returned_at = self._source_returned_at
        is_source_alive = returned_at is None or time.monotonic() - returned_at < SOURCE_HANG_TIMEOUT_SECONDS
        has_progressed = self._has_stepped and is_source_alive
        self._has_stepped &= not has_progressed
        return has_progressed

    def _run_guarded(self, target: Callable[[], None]) -> None:
        try:
            target()
        except Exception as error:
            # The daemon must not keep running without detection. It exits, and systemd restarts it.
            self._post(partial(_raise_error, error))

    def _run_source(self, close_events: Iterable[threading.Event]) -> None:
        deadline = time.monotonic() + DEVICE_RELEASE_TIMEOUT_SECONDS
        for close_event in close_events:
            close_event.wait(deadline - time.monotonic())
        if (source := self._source) and (microphone := self.place.microphone):
            name = f"{self.place.slug}: {microphone.display_name}"
            run_with_retries(partial(self._read_blocks, source), name, self._enqueue_failure, self._stopping)
        self._source_closed.set()

    def _read_blocks(self, source: Source) -> None:
        with closing(source()) as captures:
            for block in convert_to_blocks(captures):
                self._enqueue_event(block)
                if self._stopping.is_set():
                    return
        self._enqueue_event(SourceEnded())
        self._source_returned_at = None

    def _enqueue_failure(self, error: str) -> None:
        self._enqueue_event(SourceFailed(error))

    def _enqueue_event(self, event: Event) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Full):
                self._events.put(event, timeout=POLL_INTERVAL_SECONDS)
                break
        self._source_returned_at = time.monotonic()

    def _run_pipeline(self) -> None:
        applied_labels, applied_templates, applied_camera = None, None, None
        while not self._stopping.is_set():
            event = self._get_next_event()
            if (labels := self.labels) is not applied_labels:
                applied_labels = labels
                self._emit_effects(self._pipeline.set_labels(labels.registry, labels.rules, labels.embedding_detectors))
            if (camera := self.place.camera) != applied_camera:
                applied_camera = camera
                self._emit_effects(self._pipeline.step(CameraChanged(camera.settings if camera else None)))
            if (templates := self.templates) is not applied_templates:
                applied_templates = templates
                self._pipeline.step(MarksChanged(templates))
            if self._frame_timeouts:
                self._emit_effects(self._pipeline.step(self._frame_timeouts.pop()))
            with _INFERENCE_LOCK if isinstance(event, AudioBlock) else nullcontext():
                effects = self.probe.measure_step(self._pipeline.step, event, self._events.qsize())
            self._emit_effects(effects)
            self._has_stepped = True

    def _get_next_event(self) -> Event:
        """The idle time accumulates across camera events, so that a working camera cannot hide an audio stall."""
        idle_since, self._audio_idle_seconds = time.monotonic() - self._audio_idle_seconds, 0.0
        if (remaining_seconds := idle_since + POLL_INTERVAL_SECONDS - time.monotonic()) <= 0:
            return SourceIdle(time.monotonic() - idle_since)
        try:
            event = self._events.get(timeout=remaining_seconds)
        except queue.Empty:
            return SourceIdle(time.monotonic() - idle_since)
        if isinstance(event, CameraEvent):
            self._audio_idle_seconds = time.monotonic() - idle_since
        elif isinstance(event, SourceFailed):
            self._emit_effects(self._pipeline.step(SourceIdle(time.monotonic() - idle_since)))
        return event

    def _emit_effects(self, effects: list[Effect]) -> None:
        """Waiting for the main thread bounds its queue. The main thread never waits for a sink."""
        if main_thread_effects := [effect for effect in effects if not isinstance(effect, AudioScores | CameraScores)]:
            self._effects_handled.clear()
            self._post(partial(self._handle_effects, main_thread_effects))
            while not self._effects_handled.wait(POLL_INTERVAL_SECONDS) and not self._stopping.is_set():
                pass
        if not self._stopping.is_set():
            self._observe_effects(effects)

    def _handle_effects(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            if not self._stopping.is_set():
                self._on_effect(self, effect)
        self._effects_handled.set()


def _uses_sound_card(place: Place) -> bool:
    return place.microphone is not None and place.microphone.kind == "device"


def _raise_error(error: Exception) -> None:
    raise error
