"""Synthetic audio and images, so that the benchmarks need no recordings."""

import itertools
import wave
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.sources.synthetic import synthesize_demo_scene, synthesize_room_noise
from edgeguard.video_types import BgrImage
from tools.testing.audio import build_scene, resample_to_frames

FACE_COUNT = 6

_SEED = 9
_IMPACT_COUNT = 60


@cache
def synthesize_minute() -> Float32Array:
    """Return 60 s of audio: the demo's two alarms, siren and microwave, and then impacts at random times."""
    rng, impacts = np.random.default_rng(_SEED), synthesize_room_noise(23, -45, _SEED)
    times = np.arange(SAMPLE_RATE_HZ // 2) / SAMPLE_RATE_HZ
    for start in rng.integers(len(impacts) - len(times), size=_IMPACT_COUNT):
        resonance = np.sin(2 * np.pi * rng.uniform(100, 6000) * times) + 0.3 * rng.standard_normal(len(times))
        impacts[start : start + len(times)] += rng.uniform(0.01, 0.1) * resonance * np.exp(-times * 20)
    return build_scene(synthesize_demo_scene(_SEED), impacts)


def write_long_wav(file: Path, minutes: int, sample_rate: int = SAMPLE_RATE_HZ, channel_count: int = 1) -> Path:
    """Write `synthesize_minute` repeatedly, with only one minute in memory."""
    pcm_bytes = (resample_to_frames(synthesize_minute(), sample_rate, channel_count) * 32767).astype("<i2").tobytes()
    with wave.open(str(file), "wb") as writer:
        writer.setparams((channel_count, 2, sample_rate, 0, "NONE", ""))
        for _ in range(minutes):
            writer.writeframes(pcm_bytes)
    return file


def copy_files(originals: list[Path], directories: list[Path], file_count: int) -> list[Path]:
    """Create `file_count` copies, cycling through both `originals` and `directories`."""
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    files = []
    for index, original, directory in zip(range(file_count), itertools.cycle(originals), itertools.cycle(directories)):
        files.append(file := directory / f"{index}{original.suffix}")
        file.write_bytes(original.read_bytes())
    return files


def draw_face(seed: int) -> BgrImage:
    """Return a grayscale drawing that YuNet detects as a face."""
    y_grid, x_grid = np.mgrid[-1:1:96j, -1:1:96j]

    def draw_blobs(x: float, y: float, width: float, height: float, sharpness: int = 1) -> BgrImage:
        """Return Gaussian blobs at (x, y) and (-x, y)."""
        return np.exp(-((((np.abs(x_grid) - x) / width) ** 2 + ((y_grid - y) / height) ** 2) ** sharpness))

    head, skin = draw_blobs(0, 0, 0.72, 0.98, 6), 195 - 50 * x_grid**2
    eyes, brows = draw_blobs(0.3, -0.15, 0.14, 0.07), draw_blobs(0.3, -0.33, 0.2, 0.05)
    hair, nostrils = draw_blobs(0, -0.95, 0.9, 0.35, 2), draw_blobs(0.08, 0.25, 0.08, 0.05)
    mouth = draw_blobs(0, 0.52, np.random.default_rng(seed).uniform(0.2, 0.35), 0.06)
    shading = 0.85 * eyes + 0.6 * brows + 0.8 * hair + 0.5 * nostrils + 0.6 * mouth
    return (110 * (1 - head) + head * skin * (1 - shading).clip(0)).astype(np.uint8)


def generate_face_frames(duration_seconds: int, frame_size: tuple[int, int]) -> Iterator[BgrImage]:
    """Return video frames of FACE_COUNT moving faces. It needs the extra `camera`."""
    import cv2

    from tools.testing.video import generate_swaying_images, render_crowd

    return generate_swaying_images(
        cv2.resize(render_crowd([draw_face(seed) for seed in range(FACE_COUNT)]), frame_size), duration_seconds
    )
