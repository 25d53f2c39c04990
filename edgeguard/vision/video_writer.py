"""Writes the output of `scan --annotate`: a video, or a single image."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2

from edgeguard.errors import EdgeguardError
from edgeguard.labels import LabelRegistry
from edgeguard.video_types import BgrImage, CameraScores, Frame
from edgeguard.vision.overlay import MAX_IMAGE_SIDE, draw_overlay

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")

_CLOCK_RATE_HZ = 90_000


class AnnotatedVideoWriter:
    """Writes to a temporary file until `save_output`, so that a failed scan leaves an existing output intact."""

    def __init__(self, output_path: Path, input_path: str, registry: LabelRegistry) -> None:
        if output_path.suffix.lower() not in (suffixes := VIDEO_SUFFIXES + IMAGE_SUFFIXES):
            raise EdgeguardError(f"--annotate writes {', '.join(suffixes)}, not {output_path}.")
        if output_path.exists() and os.path.exists(input_path) and output_path.samefile(input_path):
            raise EdgeguardError(f"--annotate would overwrite the input file {input_path}.")
        self._output_path, self._registry, self._exit_stack = output_path, registry, ExitStack()
        with self._translate_errors():
            directory = self._exit_stack.enter_context(tempfile.TemporaryDirectory(dir=output_path.parent))
        self._temporary_path = Path(directory, output_path.name)
        self._stream: av.VideoStream | None = None
        self._last_pts = -1

    def write_frame(self, frame: Frame, camera_scores: CameraScores, frame_rate: float) -> None:
        image = draw_overlay(frame.get_image(MAX_IMAGE_SIDE), camera_scores, frame.seconds, self._registry)
        suffix = self._output_path.suffix
        with self._translate_errors():
            if suffix.lower() in VIDEO_SUFFIXES:
                self._encode_frame(image, frame.seconds, frame_rate)
            elif camera_scores.analysis.is_still_image:
                self._temporary_path.write_bytes(cv2.imencode(suffix, image)[1].tobytes())
            else:
                raise EdgeguardError(f"a video cannot be annotated as {suffix}. Give --annotate an .mp4 path.")

    def save_output(self) -> None:
        with self._translate_errors():
            if self._stream:
                self._container.mux(self._stream.encode(None))
                self._container.close()
            if self._temporary_path.exists():
                self._temporary_path.replace(self._output_path)

    def close(self) -> None:
        with self._translate_errors():
            self._exit_stack.close()

    def _encode_frame(self, image: BgrImage, frame_seconds: float, frame_rate: float) -> None:
        if self._stream is None:
            self._container = self._exit_stack.enter_context(av.open(f"file:{self._temporary_path.absolute()}", "w"))
            options = {"preset": "veryfast", "crf": "21"}
            self._stream = self._container.add_stream("h264", Fraction(frame_rate).limit_denominator(1001), options)
            self._stream.codec_context.height, self._stream.codec_context.width = image.shape[:2]
            self._stream.codec_context.time_base = Fraction(1, _CLOCK_RATE_HZ)
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = self._last_pts = max(self._last_pts + 1, round(frame_seconds * _CLOCK_RATE_HZ))
        frame.time_base = Fraction(1, _CLOCK_RATE_HZ)
        self._container.mux(self._stream.encode(frame))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise EdgeguardError(f"cannot write {self._output_path}: {error.strerror}.") from None
