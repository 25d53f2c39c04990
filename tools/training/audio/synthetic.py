"""Synthesize electronic sounds, which have few recordings and many variants: alarms, sirens and hard negatives."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array

_DURATION_SECONDS = 8
TIMES = np.arange(_DURATION_SECONDS * SAMPLE_RATE_HZ, dtype=np.float32) / SAMPLE_RATE_HZ


def synthesize_smoke_alarm(random: Generator) -> Float32Array:
    """Return a piezo horn near 3 kHz: in T3, or pulsing or sweeping as older and European alarms do."""
    frequency_hz = np.full_like(TIMES, np.clip(random.normal(3200, 220), 2700, 3800))
    pattern = random.choice(["t3", "pulsing", "sweeping"], p=[0.45, 0.4, 0.15])
    if pattern == "t3":
        durations = np.array([0.5, 0.5, 0.5, 0.5, 0.5, 1.5]) * random.uniform(0.88, 1.12)
        durations += random.uniform(-0.04, 0.12) * np.array([1, -1] * 3)
    else:
        period, duty_cycle = draw_log_uniform(random, 0.14, 0.7), random.uniform(0.5, 0.9)
        durations = period * np.array([duty_cycle, 1 - duty_cycle])
    if pattern == "sweeping":
        frequency_hz += random.uniform(200, 800) * (TIMES / durations.sum() % 1 - 0.5)
    elif random.random() < 0.4:
        frequency_hz += random.uniform(5, 90) * np.sin(2 * np.pi * draw_log_uniform(random, 6, 120) * TIMES)
    return synthesize_tone(random, frequency_hz) * build_gate(random, np.tile(durations, 60))


def synthesize_siren(random: Generator) -> Float32Array:
    """Return a wail, a yelp or two alternating notes, from a vehicle that may be passing."""
    pattern = random.choice(["wail", "yelp", "two notes"])
    period = draw_log_uniform(random, *{"wail": (2.5, 8), "yelp": (0.18, 0.5), "two notes": (0.8, 2.6)}[pattern])
    phase = (TIMES / period + random.random()) % 1
    if pattern == "two notes":
        frequency_hz = random.uniform(380, 800) * np.where(phase < 0.5, 1, random.uniform(1.2, 1.4))
    else:
        sweep = np.interp(phase, [0, random.uniform(0.3, 0.6), 1], [0, 1, 0]) ** random.uniform(0.5, 1.2)
        frequency_hz = random.uniform(500, 800) + random.uniform(600, 950) * sweep
    position = (TIMES - random.uniform(0, _DURATION_SECONDS)) / random.uniform(1.5, 8)
    doppler_factor = 1 - random.uniform(0, 0.05) * np.tanh(position)
    return synthesize_tone(random, (frequency_hz * doppler_factor).astype(np.float32)) / np.sqrt(1 + position**2)


def _synthesize_microwave_beeps(random: Generator) -> Float32Array:
    """Return the 1 to 6 end-of-cycle beeps of a microwave or a washing machine, outside a smoke alarm's band."""
    frequency_hz = random.choice([random.uniform(1700, 2550), 4096], p=[0.8, 0.2])
    return synthesize_beep_pattern(random, frequency_hz, [random.uniform(0.25, 0.7)] * 2 * random.integers(1, 7))


def synthesize_beep_bursts(random: Generator) -> Float32Array:
    """Return bursts of two to four short beeps, as from a clock or a watch."""
    burst = [random.uniform(0.05, 0.11)] * random.choice([7, 7, 5, 3]) + [random.uniform(0.4, 0.9)]
    return synthesize_beep_pattern(random, random.uniform(1900, 4300), burst * 8)


def synthesize_beeps(random: Generator) -> Float32Array:
    """Return household beeps, which are hard negatives for `smoke_alarm`."""
    if random.random() < 3 / 8:
        return _synthesize_microwave_beeps(random) if random.random() < 1 / 3 else synthesize_beep_bursts(random)
    short_seconds = random.uniform(0.05, 0.11)
    patterns = {
        "reversing truck": (random.uniform(800, 2500), [random.uniform(0.25, 0.7), random.uniform(0.3, 0.6)] * 14),
        "low battery": (random.uniform(2800, 3800), [random.uniform(0.02, 0.25), 1]),
        "carbon monoxide, which has its own label": (random.uniform(2800, 3600), [0.1] * 7 + [4]),
        "keypad": (
            random.uniform(1900, 4300),
            [seconds for gap in random.uniform(0.2, 1.2, 6) for seconds in (short_seconds, gap)],
        ),
        "monitor": (
            draw_log_uniform(random, 400, 2400),
            [draw_log_uniform(random, 0.08, 1.5) for _ in range(2)] * 20,
        ),
    }
    return synthesize_beep_pattern(random, *list(patterns.values())[random.integers(len(patterns))])


def synthesize_interference(random: Generator) -> Float32Array:
    """Return mains hum, hiss, or periodic clicks."""
    kind = random.choice(["hum", "hiss", "clicks"])
    if kind == "hum":
        return synthesize_tone(random, np.full_like(TIMES, random.choice([50, 60, 100, 120])))
    noise = random.standard_normal(len(TIMES), np.float32)
    if kind == "hiss":
        return noise
    period_samples = int(draw_log_uniform(random, 0.2, 2) * SAMPLE_RATE_HZ)
    return noise * (np.arange(len(noise)) % period_samples < draw_log_uniform(random, 1, 60))


def synthesize_beep_pattern(random: Generator, frequency_hz: float, durations: Sequence[float]) -> Float32Array:
    samples = synthesize_tone(random, np.full_like(TIMES, frequency_hz)) * build_gate(random, durations)
    return samples[: int(sum(durations) * SAMPLE_RATE_HZ)]


def synthesize_tone(random: Generator, frequency_hz: Float32Array) -> Float32Array:
    phase = (2 * np.pi * (np.cumsum(frequency_hz, dtype=np.float64) / SAMPLE_RATE_HZ % 1)).astype(np.float32)
    rolloff = random.uniform(0.4, 3)
    tone = np.sin(phase)
    for harmonic in range(2, min(10, int(SAMPLE_RATE_HZ / 2 / frequency_hz.max()) + 1)):
        tone += np.sin(harmonic * phase) * (random.random() / harmonic**rolloff)
    return tone


def build_gate(random: Generator, durations: Sequence[float] | Float32Array) -> Float32Array:
    """Return an envelope that alternates on and off for `durations`, in seconds, with short ramps."""
    edges = np.cumsum([0, *durations])
    ramps = np.resize([draw_log_uniform(random, 0.001, 0.015), draw_log_uniform(random, 0.001, 0.02)], len(edges))
    times = np.column_stack([edges, edges + ramps]).ravel()[:-1]
    return np.interp(TIMES, times, np.resize([0, 1, 1, 0], len(times)), right=0).astype(np.float32)


def draw_log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())
