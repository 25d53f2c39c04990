"""Generates and encodes test audio."""

from pathlib import Path

import av
import numpy as np
import soxr

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.sources.synthetic import synthesize_room_noise

ONLY_LOUD_NOISE = (
    "sounds: {loud_noise: on, smoke_alarm: off, co_alarm: off, glass_breaking: off, gunshot: off, scream: off, "
    "siren: off, baby_crying: off}\n"
)
"""A config under which `generate_noise_burst` raises exactly one alert, whatever the classifier's scores."""


def generate_noise_burst(seconds: float = 0.6) -> Float32Array:
    return np.random.default_rng(0).uniform(-0.7, 0.7, round(seconds * SAMPLE_RATE_HZ)).astype(np.float32)


def build_scene(*parts: Float32Array | float) -> Float32Array:
    """Concatenate `parts`. A number stands for that many seconds of room tone."""
    return np.concatenate([part if isinstance(part, np.ndarray) else synthesize_room_noise(part) for part in parts])


def resample_to_frames(samples: Float32Array, rate: int, channels: int = 1) -> Float32Array:
    """Resample mono `samples` from the pipeline's rate to `rate`, as (frames, channels)."""
    return np.repeat(soxr.resample(samples, SAMPLE_RATE_HZ, rate)[:, None], channels, axis=1)


def write_audio_file(
    path: Path, samples: Float32Array, rate: int = SAMPLE_RATE_HZ, codec: str = "pcm_s16le", bit_rate: int = 0
) -> Path:
    """`samples` is mono, or (frames, channels)."""
    with av.open(f"file:{path}", "w") as container:
        container.mux(encode_samples(add_track(container, samples, rate, codec, bit_rate), samples))
    return path


def add_track(
    container: av.container.OutputContainer, samples: Float32Array, rate: int, codec: str, bit_rate: int = 0
) -> av.AudioStream:
    channel_count = samples.reshape(len(samples), -1).shape[1]
    track = container.add_stream(codec, rate, layout={1: "mono", 2: "stereo", 8: "7.1"}[channel_count])
    if bit_rate:
        track.codec_context.bit_rate = bit_rate
    return track


def encode_samples(track: av.AudioStream, samples: Float32Array) -> list[av.Packet]:
    codec = track.codec_context
    packets = []
    for start in range(0, len(samples), codec.sample_rate):
        block = samples[start : start + codec.sample_rate].astype(np.float32)
        frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", codec.layout.name)
        frame.sample_rate, frame.pts = codec.sample_rate, start
        packets += track.encode(frame)
    return [*packets, *track.encode(None)]
