"""Renders the clips of one split through its room impulse responses."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.sources.synthetic import synthesize_room_noise
from tools.datasets.clips import ROOM_LABEL, compute_frame_energies
from tools.datasets.sources import hash_to_fraction, read_table

Row = dict[str, str]

_MAX_CLIP_SAMPLES = 10 * SAMPLE_RATE_HZ
_LEAD_SAMPLES, _TAIL_SAMPLES = 4 * STEP_SAMPLES, 4 * STEP_SAMPLES
_BACKGROUND_DB = -10
_BACKGROUND_CLIP_COUNT = 200
_NOISE_FLOOR = synthesize_room_noise(14, level_dbfs=-66)


class RoomSimulator:
    def __init__(self, directory: Path, split: str, positive_labels: Collection[str], speed: float = 1.0) -> None:
        self._directory, self._speed = directory, speed
        rows = [row for row in read_table(directory / "manifest.csv") if row["split"] == split]
        rows.sort(key=lambda row: hash_to_fraction(row["file"]))
        self.rooms = [row for row in rows if row["label"] == ROOM_LABEL]
        # "unclear" marks fireworks and explosions, which are neither gunshots nor fair negatives.
        self.negatives = [
            row for row in rows if row["label"] not in (ROOM_LABEL, *positive_labels) and row.get("kind") != "unclear"
        ]
        self._read_file = lru_cache(2 * _BACKGROUND_CLIP_COUNT)(self._decode_file)

    def render_clip(self, clip: Row, seed: int, room: Row | None = None, has_background: bool = False) -> Float32Array:
        """Return whole steps of `clip`, at a level and offset determined by `seed`. Without `room`, it is dry."""
        random = np.random.default_rng([seed, int(hash_to_fraction(clip["file"]) * 2**31)])
        lead_samples = _LEAD_SAMPLES + int(random.integers(STEP_SAMPLES))
        samples = self._read_file(clip["file"])
        samples = np.pad(samples, (lead_samples, _TAIL_SAMPLES + -(lead_samples + len(samples)) % STEP_SAMPLES))
        level_dbfs = random.uniform(-34, -14)
        if room:
            response = self._read_file(room["file"])
            samples = fftconvolve(samples, response[np.abs(response).argmax() :])[: len(samples)]
        samples = scale_to_level(samples, level_dbfs) + _NOISE_FLOOR[: len(samples)]
        if has_background:
            row = self.negatives[random.integers(min(_BACKGROUND_CLIP_COUNT, len(self.negatives)))]
            background = np.resize(self._read_file(row["file"]), len(samples))
            samples += scale_to_level(background, level_dbfs + _BACKGROUND_DB)
        return samples.astype(np.float32)

    def _decode_file(self, name: str) -> Float32Array:
        samples = soundfile.read(self._directory / name, _MAX_CLIP_SAMPLES, dtype="float32")[0]
        if name not in (room["file"] for room in self.rooms):
            samples = soxr.resample(samples, SAMPLE_RATE_HZ * self._speed, SAMPLE_RATE_HZ)[:_MAX_CLIP_SAMPLES]
            # Fade in and out, so that the clip's edges are not clicks.
            indices = np.arange(len(samples), dtype=np.float32)
            samples *= np.minimum(1, np.minimum(indices, indices[::-1]) / 80)
        return samples


def scale_to_level(samples: Float32Array, level_dbfs: float) -> Float32Array:
    """Scale `samples` so that their loudest 0.1 s has `level_dbfs`."""
    peak_power = np.convolve(compute_frame_energies(samples), np.ones(6) / 6).max()
    return samples * np.float32(10 ** (level_dbfs / 20) / np.sqrt(peak_power + 1e-12))
