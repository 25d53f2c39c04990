"""Converts audio at any sample rate, with any number of channels, to the mono blocks that the pipeline takes."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SECONDS, Float32Array
from edgeguard.detection.signal_faults import SignalFaultDetector
from edgeguard.errors import SourceError
from edgeguard.events import AudioBlock
from edgeguard.health import SourceStatistics
from edgeguard.sources.channel_selector import MonoConverter

MIN_RATE_HZ = 4_000
MAX_RATE_HZ = 384_000

# Float recordings may exceed full scale, but a value beyond this is garbage whose square could overflow.
_MAX_SAMPLE_VALUE = 1e6


@dataclass(frozen=True)
class Capture:
    """A block of audio as a source delivers it."""

    rate_hz: int
    samples: Float32Array
    """(frames, channels), with full scale at 1."""
    statistics: SourceStatistics = field(default_factory=SourceStatistics)


Captures: TypeAlias = Generator[Capture, None, None]
Source: TypeAlias = Callable[[], Captures]
"""Opens a source. The generator ends when a recording does, and raises `SourceError` on any failure."""


def count_frames_per_step(rate_hz: int) -> int:
    return round(rate_hz * STEP_SECONDS)


def build_silence(frame_count: int, previous_samples: Float32Array) -> Float32Array:
    """Return `frame_count` frames at the DC offset of `previous_samples`. Zeros would make a click."""
    return np.full((frame_count, previous_samples.shape[1]), previous_samples.mean(axis=0), np.float32)


def convert_to_blocks(captures: Iterable[Capture]) -> Iterator[AudioBlock]:
    """Convert `captures` to mono at the pipeline's rate. The samples do not depend on how the stream is split."""
    formats = itertools.groupby(captures, lambda capture: (capture.rate_hz, capture.samples.shape[1]))
    for (rate_hz, channel_count), group in formats:
        converter = BlockConverter(rate_hz, channel_count)
        for capture in group:
            if len((block := converter.convert_capture(capture)).samples):
                yield block
        if len((block := converter.flush_samples()).samples):
            yield block


class BlockConverter:
    """Converts the captures of one stream with a fixed format. A returned block may be empty."""

    def __init__(self, rate_hz: int, channel_count: int) -> None:
        if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
            raise SourceError(f"its sample rate, {rate_hz} Hz, is not between {MIN_RATE_HZ} and {MAX_RATE_HZ}")
        self._channel_count, self._statistics = channel_count, SourceStatistics()
        self._mono = MonoConverter(count_frames_per_step(rate_hz), channel_count) if channel_count > 1 else None
        self._faults = SignalFaultDetector(rate_hz)
        self._resampler = _Resampler(rate_hz) if rate_hz != SAMPLE_RATE_HZ else None

    def convert_capture(self, capture: Capture) -> AudioBlock:
        """The converter may keep a reference to `capture.samples`, so the caller must not modify them."""
        self._statistics = capture.statistics
        return self._convert_samples(_replace_invalid_samples(capture.samples), is_last=False)

    def flush_samples(self) -> AudioBlock:
        """Return the buffered samples at the end of the stream."""
        return self._convert_samples(np.empty((0, self._channel_count), np.float32), is_last=True)

    def _convert_samples(self, frames: Float32Array, is_last: bool) -> AudioBlock:
        mono = self._mono.convert_block(frames, is_last) if self._mono else frames[:, 0]
        self._faults.process_samples(mono)
        samples, fault = self._resampler.resample_block(mono, is_last) if self._resampler else mono, self._faults.fault
        return AudioBlock(samples, replace(self._statistics, signal_fault=fault) if fault else self._statistics)


def _replace_invalid_samples(samples: Float32Array) -> Float32Array:
    if not samples.size or -_MAX_SAMPLE_VALUE < samples.min() <= samples.max() < _MAX_SAMPLE_VALUE:
        return samples
    is_valid = np.abs(samples) < _MAX_SAMPLE_VALUE
    # Zeros would make a click in audio that has a DC offset.
    dc_offsets = np.where(is_valid, samples, 0).sum(axis=0) / np.maximum(is_valid.sum(axis=0), 1)
    return np.where(is_valid, samples, dc_offsets).astype(np.float32)


class _Resampler:
    def __init__(self, rate_hz: int) -> None:
        import soxr

        self._stream = soxr.ResampleStream(rate_hz, SAMPLE_RATE_HZ, 1, dtype="float32")
        self._first_sample: np.float32 | None = None

    def resample_block(self, block: Float32Array, is_last: bool) -> Float32Array:
        if self._first_sample is None:
            if not len(block):
                return block
            # The filter starts from zero, and would ring at the step up to a DC offset.
            self._first_sample = block[0]
        samples: Float32Array = self._stream.resample_chunk(block - self._first_sample, last=is_last)
        return samples + self._first_sample
