"""Tests for a burst: a group of pulses whose gaps a room's reverberation may fill, as it does T4's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgeguard.audio_types import FRAME_SECONDS, FRAMES_PER_STEP, Float32Array
from edgeguard.detection.alarms.envelopes import compute_envelope, compute_envelopes, compute_rise, find_group_onset
from edgeguard.detection.alarms.signals import PulseSignal
from edgeguard.detection.alarms.spectrogram import (
    COLUMN_HZ,
    compute_cosine,
    compute_quantile,
    find_strong_columns,
    get_band,
    measure_runs,
    measure_tonality,
)
from edgeguard.detection.alarms.table import is_piezo_frequency

LEAD_FRAMES = 3 * FRAMES_PER_STEP
BURST_FRAMES = LEAD_FRAMES + 5 * FRAMES_PER_STEP
"""A burst's spectrogram has this many frames, of which LEAD_FRAMES precede the step of its onset."""

_POINTS_PER_PULSE = 12
_INTERVAL_CANDIDATES = 48
_MIN_MODULATION_DB = 1.2
_MIN_FINAL_DROP_DB = 2.5
_MIN_PAUSE_DEPTH = 20
_MIN_PURE_FRACTION = 0.75
_MAX_LOSS_FRAMES = 18
"""A longer silence may be the gap between two beeps, after a noise gate."""
_MAX_SHIFT_FRAMES = 24
_MIN_BURST_SIMILARITY = 0.65
_MAX_DAMAGED_SIMILARITY = 0.93
_GATED_POWER_RATIO = 1e-9
_MIN_POWER_FRACTION = 0.55
"""Of all power during the burst. A ringing glass or a buzzer beats slightly, and its timbre changes."""
_DISTINCT_MODULATION_DB = 2.8
_MIN_DISTINCT_POWER_FRACTION = 0.2
_MIN_SPECTRUM_SIMILARITY = 0.9
_MAX_PITCH_SPREAD_HZ = 4.0
_MIN_STEADY_PROMINENCE_DB = 22.0
_MIN_PROMINENCE_DB = 16.0


class PulseFit(NamedTuple):
    onset: int
    interval_frames: float
    modulation_db: float
    final_drop_db: float


def fit_rapid_pulses(level_db: Float32Array, signal: PulseSignal, onset: int) -> PulseFit | None:
    """Return the best fit of exactly `signal.pulse_count` pulses that start at `onset`, or None if they do not fit.

    Reverberation may give a pulse any shape, but it gives every pulse the same shape.
    """
    count = signal.pulse_count
    min_seconds, max_seconds = signal.interval_seconds
    intervals = min_seconds / FRAME_SECONDS * (max_seconds / min_seconds) ** np.linspace(0, 1, _INTERVAL_CANDIDATES)
    offsets = np.outer(intervals, np.arange((count + 1) * _POINTS_PER_PULSE) / _POINTS_PER_PULSE)
    points_db = np.interp(onset + offsets, np.arange(len(level_db)), level_db)
    # From the middle of the first interval to the middle of the last, reverberation neither builds up nor dies away.
    steady_points = slice(_POINTS_PER_PULSE // 2, _POINTS_PER_PULSE // 2 + (count - 1) * _POINTS_PER_PULSE)
    shapes_db = points_db[:, steady_points].reshape(-1, count - 1, _POINTS_PER_PULSE)
    shapes_db = shapes_db - shapes_db.mean(axis=2, keepdims=True)
    mean_shape_db = shapes_db.mean(axis=1)
    similarity = (mean_shape_db**2).mean(axis=1) / ((shapes_db**2).mean(axis=(1, 2)) + 0.1)
    best = int(similarity.argmax())
    # Unrelated shapes have a similarity of 1 / (count - 1), and equal ones of 1.
    if similarity[best] < (1 + 1 / (count - 1)) / 2 or best in (0, len(similarity) - 1):
        return None
    # In a room's null only the two edges of a pulse are audible. Any faster modulation is a trill.
    modulation_db = np.abs(np.fft.rfft(mean_shape_db[best]))[1:] * 2 / _POINTS_PER_PULSE
    depth_db = float(np.hypot(*modulation_db[:2]))
    if depth_db < max(_MIN_MODULATION_DB, 0.7 * float(np.linalg.norm(modulation_db[2:]))):
        return None

    pulses_db = 10 * np.log10((10 ** (points_db[best] / 10)).reshape(count + 1, -1).mean(axis=1))
    steady_db = pulses_db[1:count].mean()
    are_levels_equal = np.ptp(pulses_db[1:count]) <= 5 and -9 < pulses_db[0] - steady_db < 6
    # A struck chime may beat at the same rate, but it decays evenly.
    final_drop_db = float(min(steady_db, pulses_db[count - 1]) - pulses_db[count])
    if not are_levels_equal or final_drop_db < _MIN_FINAL_DROP_DB:
        return None
    return PulseFit(onset, float(intervals[best]), depth_db, final_drop_db)


def is_burst(burst: Float32Array, spectrum: Float32Array) -> bool:
    """Return whether the sound with `spectrum` outlasts a chirp, and is over by the last step of `burst`."""
    column_power = burst[LEAD_FRAMES - FRAMES_PER_STEP :, int(spectrum.argmax())]
    step_power = column_power.reshape(-1, FRAMES_PER_STEP).sum(axis=1).tolist()
    peak = max(step_power)
    return bool(step_power[-1] < peak / 2 and sum(power > peak / 10 for power in step_power) >= 2)


def has_rapid_group(burst: Float32Array, spectrum: Float32Array, signal: PulseSignal) -> bool:
    """Return whether `burst` alone has the pulses of `signal`, at one steady pitch."""
    return any(_is_steady(pulses, spectrum) for pulses in _find_pulses(burst, spectrum, signal))


def has_rapid_groups(power: Float32Array, spectrum: Float32Array, signal: PulseSignal) -> bool:
    """Return whether `power` starts and ends with a burst of `signal`, with a pause between them."""
    first, second = power[:BURST_FRAMES], power[-BURST_FRAMES:]
    pause = power[BURST_FRAMES:-BURST_FRAMES]
    columns = find_strong_columns(spectrum)
    burst_power = first[LEAD_FRAMES : LEAD_FRAMES + 2 * FRAMES_PER_STEP, columns].sum() / 2
    step_power = pause[:, columns].reshape(len(pause) // FRAMES_PER_STEP, -1).sum(axis=1)
    # A second alarm's burst and its reverberation may fill half of the pause.
    if burst_power < _MIN_PAUSE_DEPTH * compute_quantile(step_power, 0.4):
        return False
    is_quiet = compute_quantile(pause.sum(axis=1), 0.6) < first.sum(axis=1).max() / 10
    if is_quiet and _has_packet_loss(pause) and _could_be_damaged_groups(first, second, spectrum, signal):
        return True

    second = _align_burst(second, first, columns)
    amplitudes = [_smooth_frames(np.sqrt(burst[_MAX_SHIFT_FRAMES:, columns])) for burst in (first, second)]
    similarity = compute_cosine(*amplitudes)
    # After a noise gate the pause is silent anyway, and packet loss shows only as a difference between the bursts.
    if similarity < _MAX_DAMAGED_SIMILARITY and _are_gated_pulses(first, second, pause, spectrum, signal):
        return True
    if similarity < _MIN_BURST_SIMILARITY:
        return False
    changes = [amplitude[3:] - amplitude[:-3] for amplitude in amplitudes]
    exactness = min(compute_cosine(*changes), similarity - 0.1)
    # Lost packets only remove power, and seldom at the same point of both bursts.
    for burst in (np.maximum(first, second), first, second):
        for pulses in _find_pulses(burst, spectrum, signal):
            if (exactness >= 0.4 and _is_steady(pulses, spectrum)) or _is_exact(pulses, spectrum, exactness):
                return True
    return False


def _smooth_frames(amplitude: Float32Array) -> Float32Array:
    """Add adjacent frames, so that a fast sweep resembles itself at any offset from the frame grid."""
    return amplitude[..., 1:, :] + amplitude[..., :-1, :]


def _align_burst(burst: Float32Array, reference: Float32Array, columns: np.ndarray) -> Float32Array:
    """Return `burst`, shifted in time to where it correlates best with `reference`."""
    products = np.sqrt(reference[_MAX_SHIFT_FRAMES:, columns]) @ np.sqrt(burst[:, columns]).T
    rows, shifts = np.arange(len(products)), np.arange(-_MAX_SHIFT_FRAMES, _MAX_SHIFT_FRAMES + 1)
    correlation = products[rows, np.minimum(rows + _MAX_SHIFT_FRAMES + shifts[:, None], len(burst) - 1)].sum(axis=1)
    return burst.take(np.arange(len(burst)) + int(shifts[correlation.argmax()]), axis=0, mode="clip")


def _find_pulses(burst: Float32Array, spectrum: Float32Array, signal: PulseSignal) -> Iterator[Float32Array]:
    """Yield (pulses, frames, columns) of power for each envelope that fits `signal`, if its pulses have one timbre."""
    column = int(spectrum.argmax())
    for level_db in (*compute_envelopes(burst, spectrum), _compute_edge_envelope(burst, column)):
        # Looking back over more than one interval distinguishes the first pulse from the second.
        fit = fit_rapid_pulses(level_db, signal, find_group_onset(compute_rise(level_db, 18), LEAD_FRAMES))
        if fit is None:
            continue
        starts = np.rint(fit.onset + fit.interval_frames * np.arange(signal.pulse_count)).astype(np.intp)
        pulses = burst[np.minimum(np.add.outer(starts, np.arange(round(fit.interval_frames))), len(burst) - 1)]
        spectra = pulses.mean(axis=1)
        # The edge envelope may fall a little by chance, and the tone itself must then fall after the last pulse too.
        following = burst[min(starts[-1] + pulses.shape[1], len(burst) - 1) :][: pulses.shape[1]]
        if (
            fit.final_drop_db < 2 * _MIN_FINAL_DROP_DB
            and following[:, column].mean() > 0.75 * spectra[1:, column].mean()
        ):
            continue
        added = np.maximum(spectra - 2 * burst[fit.onset - 20 : fit.onset - 2].mean(axis=0), 0)
        is_distinct = is_piezo_frequency(COLUMN_HZ[column]) and fit.modulation_db >= _DISTINCT_MODULATION_DB
        amplitudes = np.sqrt(added[:, get_band(column, 24)] if is_distinct else added)
        similarity = min(compute_cosine(amplitudes[index - 1], amplitudes[index]) for index in range(len(starts)))
        fraction = added.min(axis=0).sum() / spectra.sum(axis=1).mean()
        min_fraction = _MIN_DISTINCT_POWER_FRACTION if is_distinct else _MIN_POWER_FRACTION
        if similarity >= _MIN_SPECTRUM_SIMILARITY and fraction >= min_fraction:
            yield pulses


def _compute_edge_envelope(burst: Float32Array, column: int) -> Float32Array:
    """Return the level beside the tone at `column`. Switching spreads power there, however reverberant the room."""
    band = get_band(column, 8)
    is_beside = np.abs(np.arange(burst.shape[1])[band] - column) >= 3
    return compute_envelope(burst[:, band][:, is_beside].sum(axis=1))


def _measure_pitch_spread(spectra: Float32Array, column: int) -> float:
    """Return the range in Hz of the centroids of `spectra` near `column`."""
    band = get_band(column, 2)
    return float(np.ptp((spectra[:, band] * COLUMN_HZ[band]).sum(axis=1) / (spectra[:, band].sum(axis=1) + 1e-30)))


def _is_steady(pulses: Float32Array, spectrum: Float32Array) -> bool:
    """Return whether `pulses` are one pure tone, with an oscillator's constant pitch."""
    column = int(spectrum.argmax())
    return (
        _measure_pitch_spread(pulses.mean(axis=1), column) <= _MAX_PITCH_SPREAD_HZ
        and measure_tonality(pulses.reshape(-1, pulses.shape[2]), np.array([column])) >= _MIN_STEADY_PROMINENCE_DB
    )


def _is_exact(pulses: Float32Array, spectrum: Float32Array, burst_similarity: float) -> bool:
    """Return whether swept or warbling `pulses` are copies of each other, as a bird's or a voice's are not."""
    columns = find_strong_columns(spectrum)
    shapes = _smooth_frames(np.sqrt(pulses[:, :, columns]))
    shapes -= shapes.mean(axis=1, keepdims=True)
    similarity = sum(map(compute_cosine, shapes[:-1], shapes[1:])) / (len(shapes) - 1)
    # Reverberation smears a fast sweep into a band.
    is_tonal = measure_tonality(pulses.reshape(-1, pulses.shape[2]), columns) >= _MIN_PROMINENCE_DB
    return similarity >= 0.6 and burst_similarity >= (0.82 if is_tonal else 0.87)


def _has_packet_loss(power: Float32Array) -> bool:
    """Return whether `power` falls briefly to digital silence more than once."""
    total = power.sum(axis=1)
    is_silent = total < compute_quantile(total, 0.35) / 1000
    return bool(np.count_nonzero(measure_runs(is_silent) <= _MAX_LOSS_FRAMES) >= 2)


def _are_gated_pulses(
    first: Float32Array, second: Float32Array, pause: Float32Array, spectrum: Float32Array, signal: PulseSignal
) -> bool:
    """Return whether two bursts are the remains of the pulses of `signal`, with digital silence between them."""
    if compute_quantile(pause.sum(axis=1), 0.8) > _GATED_POWER_RATIO * first.max():
        return False
    for burst in (first, second):
        column_power = burst[:, int(spectrum.argmax())]
        seconds = measure_runs(column_power >= column_power.max() / 10) * FRAME_SECONDS
        if len(seconds) < 2 or seconds.max() > 0.7 * signal.interval_seconds[1]:
            return False
    return _could_be_damaged_groups(first, second, spectrum, signal)


def _could_be_damaged_groups(
    first: Float32Array, second: Float32Array, spectrum: Float32Array, signal: PulseSignal
) -> bool:
    """Return whether two bursts have the pitch and length of `signal`. Lost packets make pulses uncountable."""
    column = int(spectrum.argmax())
    if not is_piezo_frequency(COLUMN_HZ[column]):
        return False
    lengths = []
    for burst in (first, second):
        column_power = burst[:, column]
        frames = np.flatnonzero(column_power >= column_power.max() / 10)
        is_pure = burst[frames, get_band(column, 3)].sum() >= _MIN_PURE_FRACTION * burst[frames].sum()
        if not is_pure or measure_tonality(burst[frames], np.array([column])) < _MIN_PROMINENCE_DB:
            return False
        lengths.append(float(np.ptp(frames)) * FRAME_SECONDS)
    spectra = np.stack([first.mean(axis=0), second.mean(axis=0)])
    is_long_enough = max(lengths) >= signal.pulse_count * signal.interval_seconds[0] * 0.8
    return is_long_enough and _measure_pitch_spread(spectra, column) <= 2 * _MAX_PITCH_SPREAD_HZ
