"""Decode a source into the cache, with YAMNet's outputs for each clip."""

import io
import logging
import subprocess
from pathlib import Path

import av
import numpy as np

from edgeguard.audio_types import FRAME_SAMPLES, SAMPLE_RATE_HZ, Float32Array
from tools.datasets.clips import ROOM_LABEL, TAG_OFFSET_SAMPLES, Clip, compute_frame_energies, load_clips, save_clips
from tools.datasets.sources import Source, hash_to_fraction
from tools.training.audio.teacher import HOP_SAMPLES, Teacher

_MAX_CLIP_SECONDS = 100
# The manifest's clips are all Opus. If no other clip were, a model could infer the label from the codec.
_OPUS_FRACTION = 0.2

log = logging.getLogger(__name__)


def decode_source(source: Source, teacher: Teacher, output_directory: Path) -> list[Clip]:
    """Return the clips of `source`, decoding them unless `output_directory` already has their index."""
    index_path, pcm_path = (output_directory / f"{source.cache_key}{suffix}" for suffix in (".clips", ".pcm"))
    if index_path.exists():
        return load_clips(index_path)
    clips = []
    with pcm_path.open("wb") as file:
        for recording in source.recordings:
            try:
                samples = _trim_and_normalize(_decode_audio(source.read_file(recording.name)))
                if (
                    recording.is_weakly_labeled
                    and recording.label != ROOM_LABEL
                    and hash_to_fraction(recording.name[::-1]) < _OPUS_FRACTION
                ):
                    samples = _trim_and_normalize(_decode_audio(_encode_opus(samples)))
            except (av.FFmpegError, subprocess.CalledProcessError, ValueError, IndexError) as error:
                log.warning("Skipping %s of %s: %s", recording.name, recording.origin, error)
                continue
            targets = teacher.predict_targets(np.pad(samples / 2, (TAG_OFFSET_SAMPLES, 0)))
            loudest_sample = int(compute_frame_energies(samples).argmax()) * FRAME_SAMPLES + TAG_OFFSET_SAMPLES
            embeddings = np.roll(targets.embedding, -(loudest_sample // HOP_SAMPLES), axis=0)
            clips.append(Clip(recording, pcm_path, file.tell() // 2, len(samples), targets.tags, embeddings))
            file.write((samples * 32767).astype(np.int16).tobytes())
    save_clips(clips, index_path)
    return clips


def _decode_audio(content: bytes) -> Float32Array:
    # With `frame_size`, the resampler returns a few large frames, which is much faster than one per packet.
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE_HZ, frame_size=4 * SAMPLE_RATE_HZ)
    frames, input_sample_count = [], 0
    with av.open(io.BytesIO(content), "r", options={"max_size": "262144"}) as container:
        for frame in container.decode(audio=0):
            frames += resampler.resample(frame)
            input_sample_count += frame.samples
            if input_sample_count > _MAX_CLIP_SECONDS * frame.sample_rate:
                break
    frames += resampler.resample(None)
    return np.concatenate([frame.to_ndarray()[0] for frame in frames], dtype=np.float32)


def _trim_and_normalize(samples: Float32Array) -> Float32Array:
    """Remove the DC offset and the silence that pads many clips, and scale the peak to 1."""
    samples = np.nan_to_num(samples - np.median(samples))
    peak = np.abs(samples).max()
    audible_indices = np.flatnonzero(np.abs(samples) > peak / 1000)
    if len(audible_indices) < FRAME_SAMPLES:
        raise ValueError(f"it has {len(audible_indices)} audible samples, but needs at least {FRAME_SAMPLES}")
    return np.asarray(samples[audible_indices[0] : audible_indices[-1] + 1] / peak, np.float32)


def _encode_opus(samples: Float32Array) -> bytes:
    buffer = io.BytesIO()
    frame = av.AudioFrame.from_ndarray(samples[None] / 2, "flt", "mono")
    frame.sample_rate = SAMPLE_RATE_HZ
    with av.open(buffer, "w", "ogg") as container:
        stream = container.add_stream(
            "libopus", SAMPLE_RATE_HZ, {"b": "20000", "compression_level": "2"}, layout="mono"
        )
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()
