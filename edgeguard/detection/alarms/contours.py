"""Compares a cycle of the recent audio with the frequency contours of the known signals."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeguard.audio_types import Float32Array
from edgeguard.detection.alarms.periodicity import Periodicity
from edgeguard.detection.alarms.signals import ContourSignal
from edgeguard.detection.alarms.spectrogram import (
    BIN_HZ,
    COLUMN_COUNT,
    COLUMN_HZ,
    HARMONICS,
    compute_cosine,
    compute_quantile,
    get_band,
    get_columns,
)
from edgeguard.detection.alarms.steady_tones import (
    has_alternating_tones,
    has_lower_fundamental,
    is_continuous,
    is_sounder_tone,
)
from edgeguard.detection.alarms.table import CONTOUR_SIGNALS

_PITCH_SCALE_COUNT = 17
_MAX_CONTOUR_POINTS = 32
_MIN_CORRELATION = 0.3
_MIN_STEADY_CORRELATION = 0.4
_MIN_PERSISTENCE = 0.55
_MIN_EXPLAINED_FRACTION = 0.6
"""Of the mean power, at frequencies that the signal's harmonics pass through."""
_MIN_STEADY_EXPLAINED_FRACTION = 0.7
_MAX_SWEEP_STATIONARITY = 0.96
_MIN_COVERAGE = 0.75
"""The fraction of the contour along which the audio is active."""
_MIN_CONTOUR_POWER_RATIO = 0.03
"""Along two thirds of the contour, relative to the strongest column."""
_MIN_PRECISION = 0.55
"""The fraction of the audio's rises in level that lie on the contour."""
_MIN_QUALITY = 2.12
"""The sum of correlation, coverage and precision. A second alarm lowers one or two of them, and chance all three."""


@cache
def _get_pitch_scales(signal: ContourSignal) -> Float32Array:
    return np.linspace(1 - signal.pitch_tolerance, 1 + signal.pitch_tolerance, _PITCH_SCALE_COUNT, dtype=np.float32)


@cache
def _build_masks() -> Float32Array:
    """Return (CONTOUR_SIGNALS, pitch scales, columns), with 1 where any harmonic of the signal may have power."""
    masks = np.zeros((len(CONTOUR_SIGNALS), _PITCH_SCALE_COUNT, COLUMN_COUNT), np.bool_)
    for mask, signal in zip(masks, CONTOUR_SIGNALS, strict=True):
        factors = _get_pitch_scales(signal)[:, None, None] * HARMONICS[:, None]
        for segment in signal.segments:
            low_hz, high_hz = sorted(segment[:2])
            is_within = (factors * low_hz - 1.5 * BIN_HZ <= COLUMN_HZ) & (factors * high_hz + 1.5 * BIN_HZ >= COLUMN_HZ)
            mask |= is_within.any(axis=1)
    return masks.astype(np.float32)


def _sample_contour(signal: ContourSignal, phase_count: int) -> Float32Array:
    """Return the fundamental frequency at each phase, or 0 in a pause."""
    seconds = (np.arange(phase_count) + 0.5) * signal.cycle_seconds / phase_count
    ends = np.cumsum([segment.seconds for segment in signal.segments])
    indices = np.searchsorted(ends, seconds)
    start_hz, end_hz, durations = np.array(signal.segments)[indices].T
    return np.asarray(end_hz + (start_hz - end_hz) * (ends[indices] - seconds) / durations, np.float32)


def match_contour(periodicity: Periodicity) -> ContourSignal | None:
    """Return the entry of CONTOUR_SIGNALS that the recent audio matches best, if any matches."""
    explained = _build_masks() @ (periodicity.spectrum / periodicity.spectrum.sum())
    best_fractions = explained.max(axis=1)
    best_signal, best_quality = None, 0.0
    for index in np.flatnonzero(best_fractions >= _MIN_EXPLAINED_FRACTION).tolist():
        signal = CONTOUR_SIGNALS[index]
        scales = _get_pitch_scales(signal)[explained[index] >= 0.85 * best_fractions[index]]
        quality = _measure_match(signal, periodicity, scales, float(best_fractions[index]))
        if quality > best_quality:
            best_signal, best_quality = signal, quality
    return best_signal


def _measure_match(
    signal: ContourSignal, periodicity: Periodicity, scales: Float32Array, explained_fraction: float
) -> float:
    """Return the quality of the match with `signal` at any of the pitch `scales`, or 0 if there is none."""
    pitches_hz = signal.steady_pitches_hz
    if len(signal.segments) == len(pitches_hz) == 1:
        is_match = (
            is_continuous(periodicity)
            and is_sounder_tone(periodicity.spectrum, pitches_hz[0] * scales).any()
            and not has_lower_fundamental(periodicity.spectrum, pitches_hz[0] * scales)
        )
        return _MIN_QUALITY if is_match and explained_fraction >= _MIN_STEADY_EXPLAINED_FRACTION else 0.0
    seconds, tolerance = signal.cycle_seconds, signal.tempo_tolerance
    limits_seconds = (seconds * (1 - tolerance), seconds * (1 + tolerance))
    min_correlation = _MIN_STEADY_CORRELATION if pitches_hz else _MIN_CORRELATION
    for period, correlation in periodicity.find_periods(limits_seconds, min_correlation):
        if periodicity.has_shorter_period(period, correlation):
            continue
        if len(pitches_hz) == 1 and not is_sounder_tone(periodicity.spectrum, pitches_hz[0] * scales).any():
            return 0.0
        if _is_wide_sweep(signal) and _is_narrowband(periodicity.spectrum):
            return 0.0
        cycle, persistence = periodicity.fold_cycles(period)
        if persistence < _MIN_PERSISTENCE:
            continue
        if len(pitches_hz) == 1 and seconds >= 1 and not _has_pause(cycle):
            continue
        if not pitches_hz and seconds >= 0.9 and _has_constant_timbre(cycle):
            continue
        if len(pitches_hz) == 2:
            alternates = has_alternating_tones(cycle, pitches_hz[0] * scales, pitches_hz[1] * scales)
            quality = correlation + 1 + explained_fraction if alternates else 0.0
        else:
            quality = correlation + _fit_contour(signal, cycle, scales)
        if quality >= _MIN_QUALITY:
            return quality
    return 0.0


def _has_pause(cycle: Float32Array) -> bool:
    """Return whether `cycle` falls silent. One of a two-tone siren's pitches stops too, but the other takes over."""
    power = (cycle**2).sum(axis=1)
    return compute_quantile(power, 0.2) < compute_quantile(power, 0.8) / 2.5


def _has_constant_timbre(cycle: Float32Array) -> bool:
    """Return whether only the level of `cycle` changes. A buzzer's pulse covers every frequency of a sweep."""
    return compute_cosine(cycle, np.outer(cycle.sum(axis=1), cycle.sum(axis=0))) >= _MAX_SWEEP_STATIONARITY


def _is_wide_sweep(signal: ContourSignal) -> bool:
    return any(abs(segment.end_hz - segment.start_hz) >= 10 * BIN_HZ for segment in signal.segments)


def _is_narrowband(spectrum: Float32Array) -> bool:
    """Return whether `spectrum` is one pitch. The edges of rapid beeps spread power as far as a sweep does."""
    return bool(spectrum[get_band(int(spectrum.argmax()), 1)].sum() > 0.7 * spectrum.sum())


def _fit_contour(signal: ContourSignal, cycle: Float32Array, scales: Float32Array) -> float:
    """Return the coverage of the contour of `signal` by `cycle` plus its precision, or 0 if either is too low."""
    phase_count = len(cycle)
    # A column is active near its own maximum, so the frequency responses of the sounder and the room are irrelevant.
    peak, floor = cycle.max(axis=0), cycle.min(axis=0)
    is_modulated = (peak > peak.max() / 30) & (floor < 0.8 * peak)
    is_active = is_modulated & (cycle > np.maximum(floor + 0.35 * (peak - floor), cycle.mean(axis=0)))
    activity = np.zeros((2 * phase_count, COLUMN_COUNT + 1), np.uint8)
    activity[:phase_count, :-1] = activity[phase_count:, :-1] = is_active

    contour_hz = _sample_contour(signal, phase_count)
    phases = np.flatnonzero(contour_hz)
    phases = phases[:: len(phases) // _MAX_CONTOUR_POINTS + 1]
    columns = get_columns(scales[:, None, None] * HARMONICS[:5, None] * contour_hz[phases])
    # (points, pitch scales, harmonics, phase shifts)
    hits = sliding_window_view(activity.T, phase_count, axis=1)[columns.transpose(2, 0, 1), phases[:, None, None]]
    counts = hits.sum(axis=0, dtype=np.int16)
    ranked = np.sort(counts, axis=1)
    scale_index, shift = np.unravel_index((2 * ranked[:, -1] + ranked[:, -2]).argmax(), ranked[:, 0].shape)
    fundamental_coverage = counts[scale_index, 0, shift] / len(phases)
    second_coverage, coverage = ranked[scale_index, -2:, shift] / len(phases)
    # One overtone alone may as well be the fundamental of another sound.
    if coverage < _MIN_COVERAGE or (fundamental_coverage < _MIN_COVERAGE and second_coverage < 0.55):
        return 0.0
    # A telephone's trill alternates between two pitches, with little power between them.
    spectrum = np.append((cycle**2).mean(axis=0), np.float32(0))
    contour_power = np.sort(spectrum[columns[scale_index]])[:, len(phases) // 3].max()
    if not _is_wide_sweep(signal) and contour_power < _MIN_CONTOUR_POWER_RATIO * spectrum.max():
        return 0.0
    precision = _measure_precision(cycle, np.roll(contour_hz, shift) * scales[scale_index])
    return float(coverage) + precision if precision else 0.0


def _measure_precision(cycle: Float32Array, contour_hz: Float32Array) -> float:
    """Return the fraction of the rises in `cycle` that lie on a harmonic of `contour_hz`, or 0 if it is too low."""
    phase_count = len(cycle)
    columns = get_columns(HARMONICS[:, None] * contour_hz)
    slack = max(1, phase_count // 30)
    phases = (np.arange(phase_count) + np.arange(-2 * slack, slack + 1)[:, None, None]) % phase_count
    on_contour = np.zeros((phase_count, COLUMN_COUNT + 1), np.bool_)
    on_contour[phases, columns] = True
    on_contour[:, -1] = False
    is_near = (on_contour | np.roll(on_contour, 1, axis=1) | np.roll(on_contour, -1, axis=1))[:, :-1]
    rise = np.maximum(cycle - np.roll(cycle, max(2, phase_count // 40), axis=0), 0) ** 2
    precision = float(rise[is_near].sum() / rise.sum())
    return precision if precision >= max(_MIN_PRECISION, is_near.mean() + 0.3) else 0.0
