"""Pulse patterns, melodies and reverberation, for tests of what is and is not an alarm."""

import numpy as np
from scipy.signal import oaconvolve

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.synthetic import synthesize_room_noise


def add_reverberation(samples, rt60_seconds=0.6, seed=0):
    """Return `samples` with room noise, and with reverberation 6 dB louder than the direct sound."""
    response_length = round(rt60_seconds * SAMPLE_RATE_HZ)
    response = np.random.default_rng(seed).standard_normal(response_length) * np.logspace(0, -3, response_length)
    response /= np.linalg.norm(response)
    response[0] = 0.5
    return oaconvolve(samples, response)[: len(samples)] + synthesize_room_noise(
        len(samples) / SAMPLE_RATE_HZ, seed=seed
    )


def build_gate(spans_seconds):
    """Return samples that are 1 and 0 for alternate `spans_seconds`."""
    sample_counts = np.round(np.array(spans_seconds) * SAMPLE_RATE_HZ).astype(int)
    return np.repeat(1 - np.arange(len(sample_counts)) % 2, sample_counts)


def synthesize_notes(spans_seconds, frequency_hz, harmonic_gains):
    gate = build_gate(spans_seconds)
    phase = 2 * np.pi * frequency_hz * np.arange(len(gate)) / SAMPLE_RATE_HZ
    return 0.1 * gate * sum(gain * np.sin(order * phase) for order, gain in enumerate(harmonic_gains, start=1))


def synthesize_melody(seconds, seed=0):
    """Return random notes of 0.25 s with eight harmonics, at an RMS of 1."""
    semitones = np.random.default_rng(seed).integers(0, 24, round(seconds * 4))
    notes = {step: synthesize_notes([0.25], 196 * 2 ** (step / 12), 1 / np.arange(1, 9)) for step in set(semitones)}
    samples = np.concatenate([notes[step] for step in semitones])
    return samples / samples.std()


def build_t3_spans(pulse_scale=1.0, gap_scale=1.0, pause_scale=1.0):
    return [0.5 * pulse_scale, 0.5 * gap_scale] * 2 + [0.5 * pulse_scale, 1.5 * pause_scale]


def build_t4_spans(pulse_scale=1.0, gap_scale=1.0, pause_scale=1.0):
    return [0.1 * pulse_scale, 0.1 * gap_scale] * 3 + [0.1 * pulse_scale, 5.0 * pause_scale]


HARMLESS_PATTERNS = {
    "microwave, three beeps": [0.5] * 5 + [6],
    "microwave, five beeps": [0.5] * 9 + [6],
    "microwave, then a key press": [*build_t3_spans(), 0.08, 4],
    "four beeps repeated": ([0.5] * 7 + [1.5]) * 3,
    "two beeps repeated": ([0.5] * 3 + [2.5]) * 3,
    "short beeps in T3's rhythm": [0.1, 0.9, 0.1, 0.9, 0.1, 1.9] * 3,
    "reversing lorry": [0.5] * 30,
    "alarm clock": ([0.0625] * 7 + [0.5625]) * 14,
    "alarm clock with T4's beeps": ([0.1] * 7 + [0.3]) * 14,
    "slow alarm clock with T4's beeps": ([0.1] * 7 + [1.3]) * 7,
    "one burst of four": build_t4_spans(),
    "bursts of three": ([0.1] * 5 + [5.2]) * 3,
    "bursts of five": ([0.1] * 9 + [4.8]) * 3,
    "one long beep in T4's rhythm": [0.7, 5] * 3,
    "low-battery chirp": [0.08, 60, 0.08, 3],
    "medical monitor": [0.15, 0.1, 0.15, 0.1, 0.15, 0.35, 0.15, 0.1, 0.15, 4.4] * 3,
    "trilling telephone": ([0.025] * 29 + [5]) * 3,
    "cricket": ([0.015] * 7 + [0.3]) * 30,
}
