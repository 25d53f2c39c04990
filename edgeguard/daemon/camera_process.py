"""The subprocess that decodes and analyzes all cameras. camera_manager.py starts it, and documents its protocol."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NoReturn

from msgspec.structs import replace

from edgeguard.daemon.camera_manager import CameraAssignment, CameraFailure, CameraMessage, CameraProcessConfig
from edgeguard.daemon.retry import run_with_retries
from edgeguard.detection.outage import ENDED_MESSAGE
from edgeguard.errors import ModelError, SourceError
from edgeguard.health import HealthCode
from edgeguard.labels import LabelRegistry, load_registry
from edgeguard.sources.video import open_camera
from edgeguard.video_types import CameraScores, Frame
from edgeguard.vision.loader import load_vision_models

if TYPE_CHECKING:
    from edgeguard.vision.analyzer import VisionModels

_MAX_PREVIEW_SIDE = 800


class CameraWorker:
    """Runs one camera on two threads. One decodes every frame and keeps only the latest, which the other analyzes."""

    def __init__(self, slug: str, assignment: CameraAssignment, send_message: Callable[[CameraMessage], None]) -> None:
        self._slug, self._assignment, self._send_message = slug, assignment, send_message
        self._latest_frame: Frame | None = None
        self._frame_available = threading.Event()
        self._due_at = 0.0
        self.preview_request: CameraScores | None = None
        """The scores to draw on the next analyzed frame, which resets this to None."""

    def run_decoder(self) -> None:
        name = f"{self._slug}: {self._assignment.camera.display_name}"
        run_with_retries(self._decode_frames, name, self._send_error, stopping=threading.Event())
        # The source was a file and has ended. Repeat that, so that the manager does not detect a hang.
        while True:
            self._send_message(CameraFailure(ENDED_MESSAGE, HealthCode.ENDED))
            time.sleep(1)

    def run_analyzer(self, models: "VisionModels", registry: LabelRegistry) -> None:
        # Imported here, after `load_vision_models` has reported a missing extra.
        from edgeguard.vision.analyzer import FrameAnalyzer
        from edgeguard.vision.overlay import draw_overlay, encode_jpeg

        analyzer = FrameAnalyzer(models, self._assignment.camera.settings)
        while self._frame_available.wait():
            self._frame_available.clear()
            if (frame := self._latest_frame) is None or frame.seconds < analyzer.due_at:
                continue
            try:
                analysis = analyzer.analyze_frame(frame)
            except SourceError as error:
                self._send_error(str(error))
                continue
            finally:
                self._due_at = analyzer.due_at
            self._send_message(analysis)
            camera_scores, self.preview_request = self.preview_request, None
            if camera_scores:
                image, camera_scores = frame.get_image(_MAX_PREVIEW_SIDE), replace(camera_scores, analysis=analysis)
                self._send_message(encode_jpeg(draw_overlay(image, camera_scores, frame.seconds, registry)))

    def _decode_frames(self) -> None:
        with closing(open_camera(self._assignment.camera, self._assignment.get_offset_seconds)) as frames:
            for frame in frames:
                self._latest_frame = frame
                if frame.seconds >= self._due_at:
                    self._frame_available.set()

    def _send_error(self, error: str) -> None:
        self._send_message(CameraFailure(error))


def main() -> NoReturn:
    _configure_process()
    # Redirect standard output to standard error, so that a library that prints cannot corrupt the message stream.
    output_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    write_message = partial(_write_message, output_pipe, threading.Lock())
    with suppress(EOFError):
        config: CameraProcessConfig = pickle.load(sys.stdin.buffer)
        try:
            models, registry = load_vision_models(config.state_dir), load_registry()
        except ModelError as error:
            write_message(None, CameraFailure(str(error)))
            os._exit(1)
        workers = {
            slug: CameraWorker(slug, assignment, partial(write_message, slug))
            for slug, assignment in config.assignments.items()
        }
        threading.excepthook = _exit_on_exception
        for worker in workers.values():
            threading.Thread(target=worker.run_decoder, daemon=True).start()
            threading.Thread(target=worker.run_analyzer, args=[models, registry], daemon=True).start()
        while True:
            slug, camera_scores = pickle.load(sys.stdin.buffer)
            workers[slug].preview_request = camera_scores
    # The daemon has exited. Skip interpreter shutdown, which would free FFmpeg objects that other threads still use.
    os._exit(0)


def _configure_process() -> None:
    # When memory runs out, the kernel must kill this process and not the daemon.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Ctrl-C also reaches the daemon, which then kills this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _write_message(pipe: BinaryIO, lock: "threading.Lock", slug: str | None, message: CameraMessage) -> None:
    try:
        with lock:
            pickle.dump((slug, message), pipe)
            pipe.flush()
    except BrokenPipeError:
        os._exit(0)


def _exit_on_exception(arguments: threading.ExceptHookArgs) -> None:
    """Print a thread's unhandled exception and exit, so that the daemon restarts the process."""
    threading.__excepthook__(arguments)
    os._exit(1)


if __name__ == "__main__":
    main()
