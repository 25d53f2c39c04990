"""Synthesized chimes, and the takes of them from which a custom sound is taught."""

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.synthetic import synthesize_room_noise
from tests.support.sounds import add_reverberation

CHIME_HZ = (659, 988, 784, 1319)


def synthesize_chime(frequencies_hz=CHIME_HZ):
    seconds = np.arange(round(0.35 * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    envelope = np.exp(-6 * seconds) * np.minimum(1, seconds / 0.005)
    phases = [2 * np.pi * frequency_hz * seconds for frequency_hz in frequencies_hz]
    return np.concatenate([0.1 * envelope * (np.sin(phase) + 0.3 * np.sin(2.76 * phase)) for phase in phases])


def record_take(seed, frequencies_hz=CHIME_HZ):
    """Return the chime in a room, and at a time, that depend on `seed`."""
    samples = np.pad(synthesize_chime(frequencies_hz), (8000 + 1500 * (seed % 5), 8000))
    samples = add_reverberation(samples, rt60_seconds=0.3 + 0.1 * (seed % 4), seed=seed)
    return (samples + synthesize_room_noise(len(samples) / SAMPLE_RATE_HZ + 1, -60, seed)[: len(samples)]).astype("f4")


def record_examples():
    return [record_take(seed) for seed in range(3)]
