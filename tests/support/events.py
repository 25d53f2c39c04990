"""Synthesized examples of the sounds that are detected by default."""

import numpy as np
from scipy.signal import butter, fftconvolve, sosfilt

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.synthetic import synthesize_co_alarm, synthesize_siren, synthesize_smoke_alarm


def _build_times(seconds):
    return np.arange(round(seconds * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ


def _normalize_peak(samples):
    return (0.5 * samples / np.abs(samples).max()).astype(np.float32)


def _synthesize_noise(random, sample_count, band_hz):
    return sosfilt(
        butter(1, band_hz, "bandpass", fs=SAMPLE_RATE_HZ, output="sos"), random.standard_normal(sample_count)
    )


def synthesize_gunshot(seed=0):
    """A clipped blast, with a darker tail."""
    random, times = np.random.default_rng(seed), _build_times(2)
    blast = _synthesize_noise(random, len(times), (460, 1660)) * np.exp(-times / 0.063)
    tail = 0.14 * _synthesize_noise(random, len(times), (460, 560)) * np.exp(-times / 0.68)
    return _normalize_peak(np.tanh(9 * (blast + tail)))


def synthesize_glass_breaking(seed=0):
    """An impact, followed by shards that ring at inharmonic high frequencies."""
    random, times = np.random.default_rng(seed), _build_times(1.5)
    noise = sosfilt(butter(2, 1500, "highpass", fs=SAMPLE_RATE_HZ, output="sos"), random.standard_normal(len(times)))
    samples = 2 * noise * np.exp(-times / 0.08)
    for onset_seconds in random.exponential(0.25, 60):
        elapsed = np.maximum(times - onset_seconds, 0)
        modes = np.sin(2 * np.pi * random.uniform(2000, 7500, (4, 1)) * elapsed).sum(axis=0)
        samples += random.uniform(0.1, 1) * np.exp(-onset_seconds / 0.4 - elapsed / 0.03) * modes
    return _normalize_peak(samples)


def _synthesize_voice(random, seconds, pitch_hz, formants_hz, roughness):
    """One vocalization whose pitch rises and falls, with jitter of the relative size `roughness`."""
    times = _build_times(seconds)
    arch = np.sin(np.pi * times / seconds).clip(0) ** 0.4
    jitter, drift = (
        np.interp(times, np.linspace(0, seconds, count), random.standard_normal(count))
        for count in (round(seconds * 200), round(seconds * 12))
    )
    contour_hz = pitch_hz * (0.75 + 0.25 * arch) * (1 + roughness * jitter + 0.015 * drift)
    orders = np.arange(1, int(7000 / pitch_hz) + 1)[:, None]
    gains = 0.05 + sum(1 / (1 + ((orders * contour_hz - formant_hz) / 300) ** 2) for formant_hz in formants_hz)
    harmonics = (gains * np.sin(orders * 2 * np.pi * np.cumsum(contour_hz) / SAMPLE_RATE_HZ)).sum(axis=0)
    return arch * (harmonics + roughness * random.standard_normal(len(times)))


def synthesize_scream(seed=0):
    """A short, high vocalization in a reverberant room."""
    random, times = np.random.default_rng(seed), _build_times(0.34)
    voice = _synthesize_voice(random, 0.7, 810, (1700, 1900), 0.016)
    return _normalize_peak(fftconvolve(voice, random.standard_normal(len(times)) * np.exp(-times / 0.05)))


def synthesize_baby_crying(seed=0):
    """Five cries, separated by pauses for breath."""
    random = np.random.default_rng(seed)
    cries = [_synthesize_voice(random, seconds, 450, (1200, 3100), 0.01) for seconds in random.uniform(0.5, 1.1, 5)]
    return _normalize_peak(np.concatenate([np.pad(cry, (0, SAMPLE_RATE_HZ // 4)) for cry in cries]))


SYNTHESIZERS = {
    "smoke_alarm": synthesize_smoke_alarm,
    "co_alarm": synthesize_co_alarm,
    "glass_breaking": synthesize_glass_breaking,
    "gunshot": synthesize_gunshot,
    "scream": synthesize_scream,
    "siren": synthesize_siren,
    "baby_crying": synthesize_baby_crying,
}
