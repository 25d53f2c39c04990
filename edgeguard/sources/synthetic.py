"""Synthesized audio for the demo, which must run without a recording or a microphone."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array

_Float64Array: TypeAlias = NDArray[np.float64]

_FADE_SECONDS = 0.004
_MAX_SQUARE_WAVE_HZ = 1000.0


def synthesize_beeps(tone_hz: float, spans_seconds: Sequence[float], peak_dbfs: float = -12.0) -> Float32Array:
    """Return a tone that is on and off for alternate `spans_seconds`.

    Under _MAX_SQUARE_WAVE_HZ it is a square wave, as in low-frequency bedroom sounders.
    """
    edges = np.round(np.cumsum([0.0, *spans_seconds]) * SAMPLE_RATE_HZ).astype(int)
    samples = np.zeros(edges[-1])
    harmonics = range(1, int(SAMPLE_RATE_HZ / 2 / tone_hz) + 1, 2) if tone_hz < _MAX_SQUARE_WAVE_HZ else [1]
    for start, end in zip(edges[::2], edges[1::2], strict=False):
        seconds = np.arange(end - start) / SAMPLE_RATE_HZ
        tone = sum(np.sin(2 * np.pi * order * tone_hz * seconds) / order for order in harmonics)
        samples[start:end] = tone * _build_fade(end - start, _FADE_SECONDS)
    return _normalize_peak(samples, peak_dbfs)


def synthesize_smoke_alarm(
    tone_hz: float = 3100.0, cycles: int = 3, time_scale: float = 1.0, peak_dbfs: float = -12.0
) -> Float32Array:
    """Return the T3 pattern, including its last pause. `time_scale` multiplies every duration."""
    cycle_seconds = [0.5, 0.5, 0.5, 0.5, 0.5, 1.5]
    return synthesize_beeps(tone_hz, [span * time_scale for span in cycle_seconds] * cycles, peak_dbfs)


def synthesize_co_alarm(
    tone_hz: float = 3300.0,
    cycles: int = 3,
    time_scale: float = 1.0,
    peak_dbfs: float = -12.0,
    pause_seconds: float = 5.0,
) -> Float32Array:
    """Return the T4 pattern, including its last pause. `time_scale` multiplies every duration."""
    cycle_seconds = [0.1] * 7 + [pause_seconds]
    return synthesize_beeps(tone_hz, [span * time_scale for span in cycle_seconds] * cycles, peak_dbfs)


def synthesize_siren(seconds: float = 8.0, peak_dbfs: float = -12.0, seed: int = 0) -> Float32Array:
    """Return an emergency vehicle's wail, with a street's reverberation and noise."""
    random = np.random.default_rng(seed)
    times = np.arange(round(seconds * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    # An electronic wail follows the voltage of a capacitor, which charges faster than it discharges.
    cycle_fraction = (times / random.uniform(3.6, 4.4)) % 1
    rising = np.expm1(-2.5 * cycle_fraction / 0.45) / np.expm1(-2.5)
    falling = 1 - np.expm1(-1.2 * (cycle_fraction - 0.45) / 0.55) / np.expm1(-1.2)
    frequency_hz = 680 + 780 * np.where(cycle_fraction < 0.45, rising, falling)
    phase = 2 * np.pi * np.cumsum(frequency_hz) / SAMPLE_RATE_HZ
    dry = np.zeros(len(times))
    for order, gain in enumerate((1.0, 0.25, 0.3, 0.06, 0.04), start=1):
        dry += gain * np.sin(order * phase)
    samples = _add_reverberation(dry, 1.2, random)
    samples += 0.2 * samples.std() * _generate_noise(len(times), random)
    return _normalize_peak(samples * _build_fade(len(times), 0.4), peak_dbfs)


def synthesize_room_noise(seconds: float, level_dbfs: float = -60.0, seed: int = 0) -> Float32Array:
    """Return the background noise of an empty room, with an RMS level of `level_dbfs`."""
    noise = _generate_noise(round(seconds * SAMPLE_RATE_HZ), np.random.default_rng(seed))
    return (noise * 10 ** (level_dbfs / 20)).astype(np.float32)


def synthesize_demo_scene(seed: int = 0) -> Float32Array:
    """Return 37 s in a quiet room: a smoke alarm, a harmless microwave, a siren and a CO alarm."""
    random = np.random.default_rng(seed)
    scene = synthesize_room_noise(37.0, seed=seed)
    for start_seconds, samples in (
        (1.0, _simulate_room(synthesize_smoke_alarm(cycles=2), random)),
        (11.0, _simulate_room(synthesize_beeps(2000.0, [0.5] * 6, peak_dbfs=-30.0), random)),
        (15.5, synthesize_siren(7.0, seed=seed)),
        (23.5, _simulate_room(synthesize_co_alarm(cycles=2), random)),
    ):
        start = round(start_seconds * SAMPLE_RATE_HZ)
        scene[start : start + len(samples)] += samples
    return scene


def _simulate_room(samples: Float32Array, random: np.random.Generator) -> Float32Array:
    wet = _add_reverberation(samples.astype(np.float64), 0.35, random)
    return (0.8 * samples + 0.2 * wet).astype(np.float32)


def _add_reverberation(samples: _Float64Array, rt60_seconds: float, random: np.random.Generator) -> _Float64Array:
    """Return `samples` plus reverberation of equal power, which decays by 60 dB in `rt60_seconds`."""
    response_length = round(rt60_seconds * SAMPLE_RATE_HZ)
    response = random.standard_normal(response_length) * np.logspace(0, -3, response_length)
    response /= np.linalg.norm(response)
    response[0] = 1.0
    fft_size = 1 << (len(samples) + response_length).bit_length()
    return np.fft.irfft(np.fft.rfft(samples, fft_size) * np.fft.rfft(response, fft_size))[: len(samples)]


def _generate_noise(sample_count: int, random: np.random.Generator) -> _Float64Array:
    """Return noise with an RMS of 1 that is strongest at low frequencies, as in rooms and streets."""
    if sample_count == 0:
        return np.zeros(0)
    gains = (1 + np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE_HZ) / 100) ** -0.8
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(sample_count)) * gains, sample_count)
    return np.asarray(noise / np.sqrt(np.mean(noise**2)))


def _build_fade(sample_count: int, seconds: float) -> _Float64Array:
    """Return gains that rise from 0 to 1 over the first `seconds`, and fall over the last."""
    indices = np.arange(sample_count)
    return np.asarray(np.minimum(np.minimum(indices, indices[::-1]) / (seconds * SAMPLE_RATE_HZ), 1.0))


def _normalize_peak(samples: _Float64Array, peak_dbfs: float) -> Float32Array:
    peak = np.abs(samples).max(initial=1e-12)
    return np.asarray(samples * (10 ** (peak_dbfs / 20) / peak), np.float32)
