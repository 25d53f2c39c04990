"""Generates test video: crowds of pasted faces, as files or as an RTSP stream."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.video_types import BgrImage
from tools.testing.audio import add_track, encode_samples
from tools.testing.polling import find_free_port, is_listening, wait_until

COLUMN_COUNT, ROW_COUNT = 6, 5
_WIDTH, _HEIGHT, _CELL_SIZE, _FACE_SIZE = 640, 480, 92, 72


def render_crowd(faces: Sequence[BgrImage]) -> BgrImage:
    """Paste up to 30 grayscale `faces`, row by row, on a background of 640 by 480 pixels."""
    canvas = np.full((_HEIGHT, _WIDTH), 110, np.uint8)
    for index, face in enumerate(faces):
        row, column = divmod(index, COLUMN_COUNT)
        top, left = 20 + row * _CELL_SIZE, 54 + column * _CELL_SIZE
        canvas[top : top + _FACE_SIZE, left : left + _FACE_SIZE] = cv2.resize(
            face, (_FACE_SIZE, _FACE_SIZE), interpolation=cv2.INTER_CUBIC
        )
    return cv2.cvtColor(canvas, cv2.COLOR_GRAY2BGR)


def generate_swaying_images(image: BgrImage, seconds: float, rate: int = 25) -> Iterator[BgrImage]:
    for index in range(round(seconds * rate)):
        yield np.roll(image, round(20 * np.sin(2 * index / rate)), axis=1)


def write_video(
    path: Path, images: Iterable[BgrImage], rate: int = 25, sound: Float32Array | None = None, rotation: int = 0
) -> Path:
    """Encode `images` as H.264 with a key frame every two seconds, as cameras do."""
    with av.open(f"file:{path}", "w") as container:
        track = container.add_stream("h264", rate, {"preset": "veryfast", "g": str(2 * rate), "bf": "0"})
        if rotation:
            track.set_display_rotation(rotation)
        audio_track = None if sound is None else add_track(container, sound, SAMPLE_RATE_HZ, "aac")
        for index, image in enumerate(images):
            if not index:
                track.codec_context.height, track.codec_context.width = image.shape[:2]
            container.mux(track.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(track.encode(None))
        if audio_track:
            container.mux(encode_samples(audio_track, sound))
    return path


@contextmanager
def serve_rtsp(path: Path) -> Iterator[str]:
    """Yield the URL of a loopback RTSP server that plays the MP4 at `path` (H.264, and any AAC) to each client."""
    port, script = find_free_port(), Path(__file__).with_name("rtsp_server.py")
    with av.open(f"file:{path}") as container:
        flags = ["audio"] if container.streams.audio else []
    with subprocess.Popen(["/usr/bin/python3", script, str(port), path, *flags]) as server:
        try:
            wait_until(lambda: is_listening(port), "the RTSP server to start")
            yield f"rtsp://127.0.0.1:{port}/video"
        finally:
            server.kill()
