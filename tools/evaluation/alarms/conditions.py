"""What happens to a sound between the sounder and the detector."""

import csv
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import signal

from edgeguard.audio_types import SAMPLE_RATE_HZ

CONDITIONS = ("dry", "room", "g711", "speech", "music", "second_alarm", "clipped", "denoised", "far", "packet_loss")
"""All but `dry` include a room."""

_MAX_RESPONSE_SECONDS = 2
_PACKET_SECONDS = (0.02, 0.04, 0.064, 0.128)


@lru_cache(maxsize=256)
def read_audio(path: Path) -> np.ndarray:
    """Return the file as mono samples at RATE."""
    samples, sample_rate = soundfile.read(path, dtype="float32", always_2d=True)
    return (
        soxr.resample(samples.mean(axis=1), sample_rate, SAMPLE_RATE_HZ)
        if sample_rate != SAMPLE_RATE_HZ
        else samples.mean(axis=1)
    )


class Corpus:
    """One split of a directory whose manifest.csv has the columns `file`, `label`, `kind`, `split` and `group`."""

    def __init__(self, directory: Path, split: str) -> None:
        self.directory = directory
        with (directory / "manifest.csv").open(newline="") as file:
            self.rows = [row for row in csv.DictReader(file) if row["split"] == split]

    def draw_clip(self, label: str, random: Generator) -> np.ndarray:
        return read_audio(
            self.directory / random.choice([row["file"] for row in self.rows if row["label"] == label][:80])
        )

    def draw_background(self, label: str, sample_count: int, random: Generator) -> np.ndarray:
        """Return clips of `label` end to end, each with an RMS of 1."""
        clips: list[np.ndarray] = []
        while sum(map(len, clips)) < sample_count:
            clip = self.draw_clip(label, random)
            clips.append(clip / (clip.std() + 1e-9))
        return np.concatenate(clips)[:sample_count]

    def add_room(self, samples: np.ndarray, random: Generator) -> np.ndarray:
        response = self.draw_clip("room", random)[: _MAX_RESPONSE_SECONDS * SAMPLE_RATE_HZ]
        return normalize_level(signal.oaconvolve(samples.astype(np.float32), response)[: len(samples)])


def normalize_level(samples: np.ndarray) -> np.ndarray:
    """Scale `samples` so that their RMS is 1 while they sound."""
    power = (samples[: len(samples) // 800 * 800].reshape(-1, 800) ** 2).mean(axis=1)
    return samples / np.sqrt(power[power >= power.max() / 10].mean() + 1e-20)


def apply_g711(samples: np.ndarray) -> np.ndarray:
    narrow = soxr.resample(samples, SAMPLE_RATE_HZ, 8000).clip(-1, 1)
    codes = np.round(127 * np.sign(narrow) * np.log1p(255 * np.abs(narrow)) / np.log(256))
    return soxr.resample(np.sign(codes) * (256 ** (np.abs(codes) / 127) - 1) / 255, 8000, SAMPLE_RATE_HZ)


def drop_packets(samples: np.ndarray, packet_seconds: float, random: Generator) -> np.ndarray:
    """Replace 20% of the packets with silence."""
    packet_samples = round(packet_seconds * SAMPLE_RATE_HZ)
    return samples * np.repeat(random.random(len(samples) // packet_samples + 1) >= 0.2, packet_samples)[: len(samples)]


def suppress_noise(samples: np.ndarray) -> np.ndarray:
    """Apply spectral subtraction whose noise estimate adapts in 1.5 s, so that it attenuates steady tones too."""
    _, _, spectrum = signal.stft(samples, nperseg=512)
    power = np.abs(spectrum) ** 2
    noise = signal.lfilter([0.01], [1, -0.99], power, axis=1)
    gain = np.sqrt(np.maximum(1 - 2 * noise / (power + 1e-20), 0.01))
    return signal.istft(spectrum * gain, nperseg=512)[1][: len(samples)]


def apply_condition(
    condition: str, samples: np.ndarray, other: np.ndarray, corpus: Corpus, random: Generator
) -> np.ndarray:
    """Return `samples` as they reach the detector. `other` is the second alarm, which only `second_alarm` uses."""
    samples = normalize_level(samples) if condition == "dry" else corpus.add_room(samples, random)
    if condition in ("speech", "music"):
        samples = samples + 10 ** (-10 / 20) * corpus.draw_background(condition, len(samples), random)
    elif condition == "second_alarm":
        delayed = np.pad(other, (round(random.uniform(0.2, 3.8) * SAMPLE_RATE_HZ), 0))[: len(other)]
        samples = samples + 10 ** (random.uniform(-10, 0) / 20) * corpus.add_room(delayed, random)
    elif condition == "far":
        samples = corpus.add_room(samples, random) + 0.5 * corpus.draw_background("kitchen", len(samples), random)
    samples = (0.05 * samples + 5e-4 * random.standard_normal(len(samples), np.float32)).astype(np.float32)
    if condition == "g711":
        return apply_g711(samples)
    if condition == "clipped":
        return (100 * samples).clip(-1, 1)
    if condition == "denoised":
        return suppress_noise(samples)
    if condition == "packet_loss":
        return drop_packets(samples, random.choice(_PACKET_SECONDS), random)
    return samples
