"""Opens RTSP streams, and reads their audio with its timing intact."""

import errno
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.camera import Camera
from edgeguard.config.schema import Microphone
from edgeguard.errors import SourceError
from edgeguard.sources import ffmpeg, tls
from edgeguard.sources.gap_detector import GapDetector
from edgeguard.sources.resampler import Capture, Captures, build_silence
from edgeguard.sources.stream_clock import StreamClock

OPEN_TIMEOUT_SECONDS = 10.0
STALL_TIMEOUT_SECONDS = 5.0

# Every track is set up, because some cameras send nothing to a client that requests only audio.
_OPTIONS = {"rtsp_transport": "tcp", "analyzeduration": "500000"}


def read_stream(microphone: Microphone) -> Captures:
    with open_stream(microphone, "sound") as container:
        track = ffmpeg.select_audio_track(container)
        packets = read_live_packets(container, track, "the stream has a picture but no sound")
        frames = ffmpeg.decode_packets(packets, microphone.display_name, "sound")
        yield from assemble_captures(frames, time.monotonic, frames_overlap=track.codec_context.name.startswith("aac"))


@contextmanager
def open_stream(source: Microphone | Camera, kind: ffmpeg.MediaKind) -> Iterator[InputContainer]:
    """Connect to `source`. A live stream has no normal end, so leaving the block raises `SourceError` too."""
    is_tls = source.address.startswith("rtsps:")
    options = _OPTIONS | (tls.build_ffmpeg_options(source, OPEN_TIMEOUT_SECONDS) if is_tls else {})
    try:
        container = av.open(source.address, "r", options=options, timeout=(OPEN_TIMEOUT_SECONDS, STALL_TIMEOUT_SECONDS))
    except av.FFmpegError as error:
        if is_tls and error.errno == errno.EIO:
            raise SourceError(tls.diagnose_failure(source, OPEN_TIMEOUT_SECONDS)) from None
        raise SourceError(_describe_open_error(error, kind)) from None
    try:
        with container:
            yield container
    except av.FFmpegError as error:
        raise SourceError(_describe_read_error(error, kind)) from None
    raise SourceError("the stream was closed by the other end")


def _describe_open_error(error: av.FFmpegError, kind: ffmpeg.MediaKind) -> str:
    match error:
        case av.error.HTTPUnauthorizedError() | av.error.HTTPForbiddenError():
            return "the user name or password was refused"
        case av.error.HTTPNotFoundError():
            return "the server has no stream at that path"
        case av.error.HTTPClientError() | av.error.HTTPServerError():
            return "the server refused the request. It may have too many clients, or not offer RTSP over TCP"
        # FFmpeg gives InvalidDataError both for a closed connection and for a reply in another protocol.
        case av.error.InvalidDataError() | av.error.EOFError() | ConnectionResetError() | BrokenPipeError():
            return (
                "the server closed the connection without an RTSP reply. It may have too many clients or RTSP "
                "turned off, or the port or the scheme (rtsp, rtsps) may be wrong"
            )
        case _:
            return _describe_read_error(error, kind)


def _describe_read_error(error: av.FFmpegError, kind: ffmpeg.MediaKind) -> str:
    match error:
        case av.error.ExitError():
            return f"no {kind} is arriving"
        case av.error.EOFError() | ConnectionResetError() | BrokenPipeError():
            return "the stream was closed by the other end"
        case av.error.InvalidDataError():
            return "the server sent invalid data"
        case _:
            return ffmpeg.describe_error(error, kind)


def read_live_packets(container: InputContainer, track: av.stream.Stream, stall_message: str) -> Iterator[Any]:
    """Yield the packets of `track`, and raise `SourceError(stall_message)` if only other tracks' packets arrive.

    FFmpeg's own timeout restarts at a packet of any track.
    """
    deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
    for packet in container.demux():
        if packet.stream_index == track.index:
            yield packet
            deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
        elif time.monotonic() > deadline:
            raise SourceError(stall_message)


def assemble_captures(
    frames: Iterable[av.AudioFrame], get_time: Callable[[], float], frames_overlap: bool = False
) -> Captures:
    """Join live `frames` into captures at the measured sample rate, with silence in place of lost audio.

    Closing up a gap instead would distort the rhythm by which alarms are recognized. `frames_overlap` is True for a
    codec whose decoder adds the second half of each packet to the next frame, as AAC's does.
    """
    for declared_rate_hz, group in ffmpeg.group_frames_by_format(frames):
        clock = StreamClock(declared_rate_hz)
        for samples in _fill_gaps(group, clock, get_time, frames_overlap):
            yielded_at = get_time()
            yield Capture(clock.rate_hz, samples, clock.get_statistics())
            clock.record_blocked_time(get_time() - yielded_at)


def _fill_gaps(
    frames: Iterable[av.AudioFrame], clock: StreamClock, get_time: Callable[[], float], frames_overlap: bool
) -> Iterator[Float32Array]:
    buffer, detector = ffmpeg.FrameBuffer(STEP_SECONDS), GapDetector(clock.rate_hz)
    block = None
    for frame in frames:
        arrival = get_time()
        missing_count = detector.count_missing_samples(frame.time, frame.samples, clock.get_max_missing_count(arrival))
        clock.timestamp_scale = detector.timestamp_scale
        clock.record_packet(arrival, frame.samples, missing_count)
        if missing_count and not buffer.is_empty:
            yield (block := buffer.read_block())
        buffer.write_frame(frame)
        if missing_count and block is not None:
            silence = build_silence(missing_count, block)
            if frames_overlap:
                yield (block := _move_overlap_into_gap(silence, buffer.read_block()))
            else:
                yield silence
        while buffer.has_block:
            yield (block := buffer.read_block())
    if not buffer.is_empty:
        yield buffer.read_block()


def _move_overlap_into_gap(silence: Float32Array, next_frame: Float32Array) -> Float32Array:
    """Return `silence` and `next_frame` joined, with the fading part of `next_frame` moved to the start of the gap.

    That part is the decoder's overlap from before the gap. Left in place, it repeats the end of a beep in its pause.
    """
    overlap = (next_frame - silence[0]) * np.linspace(1, 0, len(next_frame), dtype=np.float32)[:, None]
    samples = np.concatenate([silence, next_frame - overlap])
    samples[: len(overlap)] += overlap
    return samples
