"""Encodes and decodes the audio of a request as Ogg Opus."""

import io

import av
import numpy as np
import soxr

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.errors import RequestError

_OPUS_SAMPLE_RATE_HZ = 48_000
# `lowdelay` selects the transform codec only. The speech codec takes six times as long, and smears transients.
_ENCODER_OPTIONS = {"application": "lowdelay", "compression_level": "0", "frame_duration": "60", "b": "40000"}
# The audio is untrusted, so FFmpeg is restricted to the Opus decoders, and below to the Ogg demuxer.
_DECODER_OPTIONS = {"codec_whitelist": "opus,libopus"}
_HEADROOM_GAIN = 0.5


def encode_audio(samples: Float32Array) -> bytes:
    centered_samples = (samples - samples.mean()) * np.float32(_HEADROOM_GAIN)
    frame = av.AudioFrame.from_ndarray(centered_samples.clip(-1, 1)[None], format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE_HZ
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=SAMPLE_RATE_HZ, layout="mono", options=_ENCODER_OPTIONS)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def decode_audio(content: bytes, max_sample_count: int) -> Float32Array:
    """Return mono samples at SAMPLE_RATE_HZ. Raise RequestError if `content` is invalid or too long.

    Decoding stops as soon as `max_sample_count` is exceeded, since a small Opus stream can hold hours of silence.
    """
    chunks, sample_count = [], 0
    try:
        with av.open(io.BytesIO(content), "r", format="ogg", options=dict(_DECODER_OPTIONS)) as container:
            formats = [(stream.codec_context.name, stream.codec_context.channels) for stream in container.streams.audio]
            if formats != [("opus", 1)]:
                raise RequestError("the request's audio must be one mono Opus stream")
            for frame in container.decode(audio=0):
                chunks.append(frame.to_ndarray()[0])
                sample_count += frame.samples
                if sample_count * SAMPLE_RATE_HZ > max_sample_count * _OPUS_SAMPLE_RATE_HZ:
                    raise RequestError(
                        f"the request's audio exceeds the limit of {max_sample_count / SAMPLE_RATE_HZ:g} seconds"
                    )
    except (av.FFmpegError, UnicodeError):
        raise RequestError("the request's audio is not Ogg Opus") from None
    if not chunks:
        raise RequestError("the request's audio is empty")
    return np.asarray(
        soxr.resample(np.concatenate(chunks), _OPUS_SAMPLE_RATE_HZ, SAMPLE_RATE_HZ) / _HEADROOM_GAIN, np.float32
    )
