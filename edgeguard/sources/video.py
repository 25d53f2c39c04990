"""Reads video frames from files, RTSP streams and USB cameras. Each generator raises `SourceError` on any failure."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from edgeguard.config.camera import Camera
from edgeguard.errors import SourceError
from edgeguard.sources import ffmpeg, rtsp
from edgeguard.video_types import BgrImage, Frame, compute_scaled_size

MAX_PIXEL_COUNT = 120_000_000
MAX_LAG_SECONDS = 1.0

_DEFAULT_FRAME_RATE = 25
_MAX_GAP_SECONDS = 3600
_MAX_CLOCK_DRIFT = 0.002

Frames: TypeAlias = Generator[Frame, None, None]


def open_camera(camera: Camera, get_time: Callable[[], float]) -> Frames:
    """Yield frames in real time, with timestamps from `get_time`. A file plays from time zero, as its audio does."""
    match camera.kind:
        case "picamera2":
            from edgeguard.sources.picamera import read_picamera

            return read_picamera(int(camera.address), camera.settings, get_time)
        case "device":
            return _read_device(camera, get_time)
        case "stream":
            return _read_stream(camera, get_time)
        case "file":
            return _play_file(camera.address, get_time)


def read_video(path: str) -> Frames:
    """Yield frames as fast as they are decoded, with timestamps in seconds from the start of the file."""
    with ffmpeg.open_file(path, "video") as container:
        track = _select_track(container)
        period_seconds = 1 / get_frame_rate(track)
        offset_seconds, previous_seconds = -(container.start_time or 0) / av.time_base, None
        converter = _FrameConverter(track)
        for decoded in ffmpeg.decode_packets(container.demux(track), path, "video"):
            expected_seconds = 0.0 if previous_seconds is None else previous_seconds + period_seconds
            seconds = expected_seconds if decoded.time is None else decoded.time + offset_seconds
            # In concatenated recordings, the timestamps of each part start again.
            if not (previous_seconds or 0.0) <= seconds < expected_seconds + _MAX_GAP_SECONDS:
                offset_seconds, seconds = offset_seconds + expected_seconds - seconds, expected_seconds
            previous_seconds = seconds
            yield converter.wrap_frame(decoded, seconds)
        if previous_seconds is None:
            raise SourceError("it holds no picture that can be decoded")


def get_frame_rate(track: av.VideoStream) -> float:
    return float(track.guessed_rate or track.average_rate or _DEFAULT_FRAME_RATE)


def _play_file(path: str, get_time: Callable[[], float]) -> Frames:
    for frame in read_video(path):
        time.sleep(max(0.0, frame.seconds - get_time()))
        yield frame


def _read_stream(camera: Camera, get_time: Callable[[], float]) -> Frames:
    with rtsp.open_stream(camera, "video") as container:
        track = _select_track(container)
        packets = rtsp.read_live_packets(container, track, "the stream has sound but no picture")
        yield from _decode_live_packets(track, packets, camera.display_name, get_time)


def _read_device(camera: Camera, get_time: Callable[[], float]) -> Frames:
    # The driver selects the nearest size that the camera supports.
    width = camera.settings.size
    with ffmpeg.open_media(camera.address, {"video_size": f"{width}x{width * 3 // 4}"}, "video", "v4l2") as device:
        track = _select_track(device)
        yield from _decode_live_packets(track, device.demux(track), camera.display_name, get_time)
    raise SourceError("the camera has stopped")


def _decode_live_packets(
    track: av.VideoStream, packets: Iterable[Any], display_name: str, get_time: Callable[[], float]
) -> Frames:
    converter, limiter = _FrameConverter(track), LagLimiter(get_time)
    for decoded in ffmpeg.decode_packets(limiter.drop_late_packets(packets), display_name, "video"):
        yield converter.wrap_frame(decoded, limiter.captured_at)


class LagLimiter:
    """When decoding falls behind, old video accumulates in the socket buffers. This drops it, up to a key frame."""

    def __init__(self, get_time: Callable[[], float]) -> None:
        self._get_time = get_time
        self.captured_at = 0.0
        """When the last packet would have arrived without a backlog."""

    def drop_late_packets(self, packets: Iterable[Any]) -> Iterator[Any]:
        min_delay, previous_now = math.inf, 0.0
        # The delay at which dropping began, or None while packets pass.
        drop_start_delay: float | None = None
        for packet in packets:
            now = self._get_time()
            timestamp = packet.pts if packet.dts is None else packet.dts
            lag_seconds = 0.0
            if timestamp is not None:
                delay = now - float(timestamp * packet.time_base)
                min_delay, previous_now = min(min_delay + _MAX_CLOCK_DRIFT * (now - previous_now), delay), now
                # If dropping did not reduce the delay, there was no backlog: the camera's clock has slipped.
                if packet.is_keyframe and drop_start_delay is not None and delay >= drop_start_delay:
                    min_delay = delay
                lag_seconds = delay - min_delay
                if packet.is_keyframe or drop_start_delay is None:
                    drop_start_delay = delay if lag_seconds > MAX_LAG_SECONDS else None
            if drop_start_delay is None or timestamp is None:
                self.captured_at = max(self.captured_at, now - lag_seconds)
                yield packet


def _select_track(container: InputContainer) -> av.VideoStream:
    track = ffmpeg.find_video_track(container)
    if track is None:
        raise SourceError("its video is in an unknown codec" if container.streams.video else "it has no video track")
    if track.codec_context.width * track.codec_context.height > MAX_PIXEL_COUNT:
        raise SourceError(f"its picture has more than {MAX_PIXEL_COUNT // 1_000_000} million pixels")
    track.codec_context.thread_count = 1
    return track


class _FrameConverter:
    """Wraps the decoded frames of one track, and converts their pixels only on demand."""

    def __init__(self, track: av.VideoStream) -> None:
        # Creating a scaler costs more than using it, so one is kept for each requested size.
        self._scalers: dict[int, VideoReformatter] = {}
        self._pixel_aspect_ratio = float(track.sample_aspect_ratio or 1)

    def wrap_frame(self, decoded: av.VideoFrame, seconds: float) -> Frame:
        quarter_turns = round(decoded.rotation / 90)
        width, height = max(1, round(decoded.width * self._pixel_aspect_ratio)), decoded.height
        size = (height, width) if quarter_turns % 2 else (width, height)
        return Frame(seconds, *size, partial(self._convert_pixels, decoded, quarter_turns))

    def _convert_pixels(self, decoded: av.VideoFrame, quarter_turns: int, max_side: int) -> BgrImage:
        width, height = compute_scaled_size(decoded.width * self._pixel_aspect_ratio, decoded.height, max_side)
        scaler = self._scalers.get(max_side) or self._scalers.setdefault(max_side, VideoReformatter())
        try:
            pixels = scaler.reformat(decoded, width, height, "bgr24", interpolation="AREA", threads=1).to_ndarray()
        except av.FFmpegError as error:
            raise SourceError(f"its picture cannot be converted: {str(error.strerror).lower()}") from None
        return np.ascontiguousarray(np.rot90(pixels, quarter_turns), np.uint8)
