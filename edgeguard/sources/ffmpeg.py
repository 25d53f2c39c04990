"""Opens and decodes media with FFmpeg's libraries, and reads audio files."""

import itertools
import logging
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, TypeAlias

import av
import numpy as np
from av.container import InputContainer

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.errors import SourceError
from edgeguard.sources.display import sanitize_file_name
from edgeguard.sources.resampler import Capture, Captures

_MAX_BLOCK_SAMPLES = 1_000_000
_MIN_WAV_PACKET_BYTES, _MAX_WAV_PACKET_BYTES = 4096, 131_072
_PACKET_COST_BYTES = 1000
"""Reading one more packet costs as much as probing this many bytes of the first."""

_FILE_OPTIONS = {
    # A playlist that is named like a recording must not reach the network.
    "protocol_whitelist": "file",
    # By default the first packets of a WAV file are probed at length for embedded codecs.
    "max_probe_packets": "1",
    # Otherwise an image named photo%d.jpg is taken for a sequence.
    "pattern_type": "none",
}

MediaKind: TypeAlias = Literal["sound", "video", "sound or video"]
"""What the caller expects to read, as error messages name it."""

log = logging.getLogger(__name__)


def read_file(path: str, block_seconds: float = STEP_SECONDS) -> Captures:
    with open_file(path) as container:
        yield from read_packets(container.demux(select_audio_track(container)), path, block_seconds)


def read_packets(packets: Iterable[Any], name: str, block_seconds: float) -> Captures:
    """Decode the audio `packets` of the file `name` into captures of `block_seconds`."""
    is_empty = True
    for rate_hz, frames in group_frames_by_format(decode_packets(packets, name, "sound")):
        buffer = FrameBuffer(block_seconds)
        for frame in frames:
            is_empty = False
            buffer.write_frame(frame)
            while buffer.has_block:
                yield Capture(rate_hz, buffer.read_block())
        if not buffer.is_empty:
            yield Capture(rate_hz, buffer.read_block())
    if is_empty:
        raise SourceError("it holds no sound")


def read_duration_seconds(path: str) -> float | None:
    """Return the duration that the file's header declares."""
    with open_file(path) as container:
        return container.duration / av.time_base if container.duration else None


def select_audio_track(container: InputContainer) -> av.AudioStream:
    """Return the first audio track that can be decoded."""
    for track in container.streams.audio:
        if track.codec_context is not None:
            return track
    raise SourceError("its sound is in an unknown codec" if container.streams.audio else "it has no sound track")


def find_video_track(container: InputContainer) -> av.VideoStream | None:
    """Return the first video track that can be decoded. Cover art does not count."""
    for track in container.streams.video:
        if track.codec_context is not None and av.stream.Disposition.attached_pic not in track.disposition:
            return track
    return None


def open_file(path: str, kind: MediaKind = "sound") -> AbstractContextManager[InputContainer]:
    packet_bytes = _MAX_WAV_PACKET_BYTES
    if os.path.isfile(path):
        # This size minimizes the sum of the two costs.
        best_bytes = math.isqrt(_PACKET_COST_BYTES * os.path.getsize(path))
        packet_bytes = min(max(best_bytes, _MIN_WAV_PACKET_BYTES), _MAX_WAV_PACKET_BYTES)
    # Without the prefix, FFmpeg takes the part of a name before a colon for a protocol.
    return open_media(f"file:{os.path.abspath(path)}", _FILE_OPTIONS | {"max_size": str(packet_bytes)}, kind)


@contextmanager
def open_media(
    url: str, options: dict[str, str], kind: MediaKind, format_name: str | None = None
) -> Iterator[InputContainer]:
    with translate_errors(kind), av.open(url, "r", format_name, options=options) as container:
        yield container


@contextmanager
def translate_errors(kind: MediaKind) -> Iterator[None]:
    """Convert FFmpeg's errors to `SourceError`."""
    try:
        yield
    except av.FFmpegError as error:
        raise SourceError(describe_error(error, kind)) from None


def describe_error(error: av.FFmpegError, kind: MediaKind) -> str:
    """Describe `error` without `str(error)`, which ends with the URL and so may contain a password."""
    if isinstance(error, av.error.InvalidDataError | av.error.EOFError):
        return f"it is empty, cut short, or not {kind} in a known format"
    return str(error.strerror).lower()


def decode_packets(packets: Iterable[Any], name: str, kind: MediaKind) -> Iterator[Any]:
    """Yield the frames of `packets`. Corrupt packets are skipped, and the first is logged under `name`."""
    has_warned = False
    for packet in packets:
        try:
            yield from packet.decode()
        except av.FFmpegError:
            if not has_warned:
                log.warning("%s: skipping %s that is damaged or cut short", sanitize_file_name(name), kind)
            has_warned = True


def group_frames_by_format(frames: Iterable[av.AudioFrame]) -> Iterator[tuple[int, Iterator[av.AudioFrame]]]:
    """Yield the sample rate and the frames of each run with one rate, sample format and channel layout."""
    groups = itertools.groupby(frames, lambda frame: (frame.sample_rate, frame.format.name, frame.layout.name))
    return ((rate_hz, group) for (rate_hz, _, _), group in groups)


class FrameBuffer:
    """Joins frames of one format into blocks inside FFmpeg. Converting each in Python costs more than inference."""

    def __init__(self, block_seconds: float) -> None:
        self._block_seconds = block_seconds
        self._block_size = 0
        self._fifo = av.AudioFifo()
        # By default FFmpeg starts a thread for each core, which takes longer than decoding a short file.
        self._converter = av.AudioResampler(format="flt", threads=1)

    @property
    def is_empty(self) -> bool:
        return not self._fifo.samples

    @property
    def has_block(self) -> bool:
        return self._fifo.samples >= self._block_size

    def write_frame(self, frame: av.AudioFrame) -> None:
        if not self._block_size:
            max_size = _MAX_BLOCK_SAMPLES // frame.layout.nb_channels
            self._block_size = max(1, min(round(frame.sample_rate * self._block_seconds), max_size))
        frame.pts = None  # The FIFO rejects gaps in the timestamps.
        self._fifo.write(frame)

    def read_block(self) -> Float32Array:
        """Remove one block, or all that is left, and return it as (frames, channels). The buffer must not be empty."""
        # The rate stays the same, so the converter buffers nothing.
        [frame] = self._converter.resample(self._fifo.read(min(self._block_size, self._fifo.samples)))
        plane: Any = frame.planes[0]  # `to_ndarray` would copy it.
        return np.frombuffer(plane, np.float32, frame.samples * frame.layout.nb_channels).reshape(frame.samples, -1)
