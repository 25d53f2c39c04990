"""CPU time of the Python API, in this process, for files and for blocks of several sizes."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import edgeguard
from edgeguard.audio_types import SAMPLE_RATE_HZ
from tools.benchmarks import inputs
from tools.benchmarks.harness import BenchmarkContext, format_header, format_row
from tools.testing.audio import resample_to_frames, write_audio_file

_STREAM_RATE_HZ = 48_000


def measure_api(context: BenchmarkContext) -> Iterator[str]:
    yield format_header("Call", "CPU per second of audio, ms")
    minute, config = inputs.synthesize_minute(), edgeguard.load_config()
    for seconds in (60, 5, 1):
        clips = minute.reshape(-1, seconds * SAMPLE_RATE_HZ)
        files = [write_audio_file(context.directory / f"{index}.wav", clip) for index, clip in enumerate(clips)]
        calls = [partial(edgeguard.scan_file, file, config) for file in files]
        yield _measure_minute(f"`scan_file`, {seconds} s of 16 kHz mono WAV", calls)
    frames = resample_to_frames(minute, _STREAM_RATE_HZ, 2)
    detector = edgeguard.SoundDetector(_STREAM_RATE_HZ, config)
    for seconds in (60, 0.25, 0.01):
        calls = [partial(detector.process_block, block) for block in np.array_split(frames, round(60 / seconds))]
        yield _measure_minute(f"`process_block`, {seconds} s of 48 kHz stereo", [*calls, detector.end_stream])


def _measure_minute(title: str, calls: list[Callable[[], object]]) -> str:
    """Report the second of two passes over `calls`, since the first loads the models."""
    for _ in range(2):
        started_at = time.process_time()
        for call in calls:
            call()
    return format_row(title, f"{1000 * (time.process_time() - started_at) / 60:.2f}")
