"""Supervises the camera process, and forwards its results to the pipelines. No public method waits for that process.

One process serves all cameras, because its libraries use more memory than a camera does. Both pipes carry pickles.
The process reads one `CameraProcessConfig`, and then a (slug, `CameraScores`) pair for each preview that it is to
draw. It writes (slug, `CameraMessage`) pairs.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from msgspec.structs import replace

from edgeguard.backoff import Backoff, ErrorDeduplicator
from edgeguard.config.camera import Camera
from edgeguard.health import HealthCode
from edgeguard.video_types import CameraScores, FrameAnalysis, FrameTimeout, SceneScores

if TYPE_CHECKING:
    from edgeguard.daemon.pipeline_runner import PipelineRunner
    from edgeguard.events import Effect
    from edgeguard.web.live_feed import LiveFeed

MAX_ANALYSIS_AGE_SECONDS = 2.0
"""An older frame analysis is out of sync with the audio, and is dropped."""
HANG_TIMEOUT_SECONDS = 60.0
"""The process is killed if it sends no message for a camera for this long, because it or a driver has hung."""
LAG_GRACE_SECONDS = 10.0
"""Dropped analyses are reported as an error only after this long, since the process is slow at startup."""
MAX_RESTART_DELAY_SECONDS = 60.0

COMMAND = (sys.executable, "-P", "-m", "edgeguard.daemon.camera_process")

_NICE_INCREMENT = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraFailure:
    error: str
    code: HealthCode = HealthCode.SOURCE_FAILED


LAG_FAILURE = CameraFailure(
    "video processing is falling behind. Use a smaller stream, or lower looks_per_second", HealthCode.LAGGING
)

CameraMessage: TypeAlias = FrameAnalysis | CameraFailure | bytes
"""`bytes` is a JPEG preview. A failure whose slug is None applies to every camera."""


@dataclass(frozen=True)
class CameraAssignment:
    camera: Camera
    started_at: float
    """When the place's pipeline started, in `time.monotonic()` seconds. All processes share that clock."""

    def get_offset_seconds(self) -> float:
        return time.monotonic() - self.started_at


@dataclass(frozen=True)
class CameraProcessConfig:
    assignments: Mapping[str, CameraAssignment]
    """By place slug."""
    state_dir: Path


class CameraManager:
    """Call its methods from the main thread, except for `request_preview`."""

    def __init__(
        self, runners: Mapping[str, "PipelineRunner"], state_dir: Path, get_live_feed: Callable[[], "LiveFeed | None"]
    ) -> None:
        self._runners, self._get_live_feed = runners, get_live_feed
        self._config = _build_process_config(runners, state_dir)
        self._preview_scores: dict[str, SceneScores] = {}
        self._failures: dict[str, CameraFailure | None] = dict.fromkeys(self._config.assignments)
        self._last_analysis_at = dict.fromkeys(self._config.assignments, time.monotonic())
        self._last_message_at = dict(self._last_analysis_at)
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        threading.Thread(target=self._supervise_process, name="camera-manager", daemon=True).start()

    def matches_config(self, runners: Mapping[str, "PipelineRunner"], state_dir: Path) -> bool:
        """Return whether `runners` and `state_dir` need the same process configuration as the current one."""
        return _build_process_config(runners, state_dir) == self._config

    def check_timeouts(self) -> None:
        """Send a `FrameTimeout` for each camera that has failed or is overdue, and kill a hung process."""
        now = time.monotonic()
        for slug, assignment in self._config.assignments.items():
            timeout_seconds = MAX_ANALYSIS_AGE_SECONDS + 1 / assignment.camera.settings.detection_fps
            if failure := self._failures[slug]:
                self._runners[slug].submit_camera_event(
                    FrameTimeout(assignment.get_offset_seconds(), failure.error, failure.code)
                )
            elif now - self._last_analysis_at[slug] > timeout_seconds:
                self._runners[slug].submit_camera_event(FrameTimeout(assignment.get_offset_seconds()))
        if (process := self._process) and now - min(self._last_message_at.values()) > HANG_TIMEOUT_SECONDS:
            process.kill()

    def request_preview(self, slug: str, effects: Sequence["Effect"]) -> None:
        """Request a preview of the next frame, if `effects` are those of a frame and the web UI is showing `slug`."""
        if not (effects and isinstance(camera_scores := effects[-1], CameraScores)):
            return
        if not ((live_feed := self._get_live_feed()) and live_feed.has_viewer(slug)):
            return
        self._preview_scores[slug] = camera_scores.scores
        # Without its faces the request is smaller than PIPE_BUF, so the non-blocking write is atomic.
        request = pickle.dumps((slug, replace(camera_scores, analysis=FrameAnalysis(0.0))))
        with self._lock, suppress(OSError):
            if self._process and self._process.stdin and slug in self._config.assignments:
                os.write(self._process.stdin.fileno(), request)

    def close(self) -> None:
        self._closing.set()
        if process := self._process:
            process.kill()

    def _supervise_process(self) -> None:
        backoff, deduplicator = Backoff(1.0, MAX_RESTART_DELAY_SECONDS), ErrorDeduplicator()
        while not self._closing.wait(backoff.delay_seconds):
            started_at = time.monotonic()
            try:
                error = self._run_process()
            except OSError as os_error:
                error = f"cannot run the camera process: {os_error.strerror}"
            self._failures = dict.fromkeys(self._failures, CameraFailure(error))
            uptime_seconds = time.monotonic() - started_at
            backoff.record_failure(uptime_seconds)
            if deduplicator.is_new_error(error, uptime_seconds) and not self._closing.is_set():
                log.warning("cameras: %s", error)

    def _run_process(self) -> str:
        """Run the camera process until it exits, and return the reason as an error message."""
        fatal_error = None
        with _start_process() as process:
            assert process.stdin and process.stdout
            try:
                # Set by the parent, so that the process's imports also run at a lower priority than audio.
                os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + _NICE_INCREMENT)
                # Sent through the pipe, because a URL may contain a password and command lines are world-readable.
                pickle.dump(self._config, process.stdin)
                process.stdin.flush()
                os.set_blocking(process.stdin.fileno(), False)
                self._last_message_at = dict.fromkeys(self._last_message_at, time.monotonic())
                self._process = process
                while not self._closing.is_set():
                    slug, message = pickle.load(process.stdout)
                    if slug is None:
                        fatal_error = message.error
                    else:
                        self._handle_message(slug, message)
            except (EOFError, pickle.UnpicklingError):
                pass
            finally:
                with self._lock:
                    self._process = None
                process.kill()
        cause = f"signal {-process.returncode}" if process.returncode < 0 else f"status {process.returncode}"
        return fatal_error or f"the camera process exited with {cause}"

    def _handle_message(self, slug: str, message: CameraMessage) -> None:
        self._last_message_at[slug] = now = time.monotonic()
        assignment = self._config.assignments[slug]
        if isinstance(message, bytes):
            if live_feed := self._get_live_feed():
                scores, threshold = self._preview_scores[slug], assignment.camera.settings.fused_on
                live_feed.set_preview(slug, message, scores.sound, scores.visual, scores.fused, threshold)
        elif isinstance(message, CameraFailure):
            self._failures[slug] = CameraFailure(f"{assignment.camera.display_name}: {message.error}", message.code)
        else:
            is_current = assignment.get_offset_seconds() - message.seconds <= MAX_ANALYSIS_AGE_SECONDS
            if is_current and self._runners[slug].submit_camera_event(message):
                self._last_analysis_at[slug] = now
            self._failures[slug] = LAG_FAILURE if now - self._last_analysis_at[slug] > LAG_GRACE_SECONDS else None


def _start_process() -> "subprocess.Popen[bytes]":
    environment = {"LIBCAMERA_LOG_LEVELS": "*:ERROR", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    environment["MALLOC_ARENA_MAX"] = "1"
    # The process cannot inherit standard error, which is redirected whenever PortAudio initializes.
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "wb") as stderr:
        threading.Thread(target=_log_lines, args=[read_descriptor], name="camera-stderr", daemon=True).start()
        return subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=environment)


def _log_lines(descriptor: int) -> None:
    with open(descriptor, errors="backslashreplace") as lines:
        for line in lines:
            log.warning("%s", line.rstrip())


def _build_process_config(runners: Mapping[str, "PipelineRunner"], state_dir: Path) -> CameraProcessConfig:
    assignments = {
        slug: CameraAssignment(runner.place.camera, runner.started_at)
        for slug, runner in runners.items()
        if runner.place.camera
    }
    return CameraProcessConfig(assignments, state_dir)
