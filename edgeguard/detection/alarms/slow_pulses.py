"""Tests for a group of pulses whose gaps outlast a room's reverberation, as T3's do."""

import numpy as np

from edgeguard.audio_types import FRAME_SECONDS, Float32Array
from edgeguard.detection.alarms.envelopes import compute_envelopes, compute_rise, find_group_onset, find_onset
from edgeguard.detection.alarms.signals import PulseSignal, is_in_range
from edgeguard.detection.alarms.spectrogram import (
    COLUMN_HZ,
    compute_cosine,
    compute_quantile,
    count_frames,
    find_strong_columns,
    measure_tonality,
)
from edgeguard.detection.alarms.table import is_piezo_frequency

LEAD_FRAMES = 96
"""The frames that the test needs before the first group."""

_MAX_INTERVAL_SPREAD = 0.15
_MIN_PAUSE_INTERVALS = 1.35
_MIN_RISE_DB = 3.0
_MAX_LEVEL_SPREAD_DB = 13.0
_MAX_MEDIAN_DECAY_DB = 6.0
_MAX_DECAY_DB = 12.0
_MIN_GAP_DEPTH_DB = 6.0
_MIN_PAUSE_DEPTH_DB = 7.0
_MIN_TOTAL_PAUSE_DEPTH = 8
_MIN_PROMINENCE_DB = 15.0
_MIN_FREQUENCY_HZ = 360.0
"""A peak at the lower edge of the spectrogram belongs to a bass note below it."""
_MIN_DOMINANT_FRACTION = 0.5
_MIN_SUSTAINED_FRACTION = 0.5
# Alternative pairs of the pulses' fraction of all power, and their similarity. A buzzer has no one pitch.
_TONAL_MINIMUMS = ((0.1, 0.87), (_MIN_DOMINANT_FRACTION, 0.8))
_BROADBAND_MINIMUMS = ((0.35, 0.87),)


def has_slow_group(power: Float32Array, spectrum: Float32Array, signal: PulseSignal, next_group_frame: int) -> bool:
    """Return whether `power` has a group of `signal` near LEAD_FRAMES, and one more pulse near `next_group_frame`.

    `spectrum` is the estimated spectrum of a pulse.
    """
    # A cheap test first: every pulse of the group has about as much power as the first.
    interval = count_frames(sum(signal.interval_seconds) / 2)
    group = power[LEAD_FRAMES - 16 :][: signal.pulse_count * interval]
    pulse_power = (group @ spectrum).reshape(signal.pulse_count, -1).sum(axis=1)
    if pulse_power.min() < pulse_power.max() / 16:
        return False
    for level_db in compute_envelopes(power, spectrum):
        onsets = _find_pulse_onsets(level_db, signal, next_group_frame)
        if onsets and _has_pulse_shapes(level_db, onsets) and _are_pulses_equal(power, onsets):
            return True
    return False


def _find_pulse_onsets(level_db: Float32Array, signal: PulseSignal, next_group_frame: int) -> list[int] | None:
    """Return the onsets of the group's pulses and of the next group's first, if they have the rhythm of `signal`."""
    rise_db = compute_rise(level_db, 6)
    min_interval, max_interval = map(count_frames, signal.interval_seconds)
    onsets = [find_group_onset(rise_db, LEAD_FRAMES)]
    for _ in range(signal.pulse_count - 1):
        onsets.append(find_onset(rise_db, onsets[-1] + min_interval, onsets[-1] + max_interval))
    onsets.append(find_group_onset(rise_db, next_group_frame))
    *intervals, pause = np.diff(onsets).tolist()
    has_rhythm = (
        max(intervals) - min(intervals) <= _MAX_INTERVAL_SPREAD * max(intervals)
        and pause >= _MIN_PAUSE_INTERVALS * max(intervals)
        and is_in_range((onsets[-1] - onsets[0]) * FRAME_SECONDS, signal.cycle_seconds)
    )
    return onsets if has_rhythm and rise_db[onsets].min() >= _MIN_RISE_DB else None


def _has_pulse_shapes(level_db: Float32Array, onsets: list[int]) -> bool:
    """Return whether each pulse lasts half an interval, and both pauses are empty."""
    interval = (onsets[-2] - onsets[0]) / (len(onsets) - 2)
    pulses_db = level_db[np.minimum(np.add.outer(onsets, np.arange(round(0.88 * interval))), len(level_db) - 1)]
    head_db = pulses_db[:, : round(0.2 * interval)].max(axis=1)
    tail_db = pulses_db[:, round(0.4 * interval) : round(0.58 * interval)].max(axis=1)
    peak_db = np.maximum(head_db, tail_db)
    # A short beep or a struck note has decayed by the time that a pulse would end.
    decay_db = head_db - tail_db
    if compute_quantile(decay_db, 0.5) > _MAX_MEDIAN_DECAY_DB or decay_db.max() > _MAX_DECAY_DB:
        return False
    gap_db = pulses_db[:, round(0.74 * interval) :].mean(axis=1)
    if np.ptp(peak_db) > _MAX_LEVEL_SPREAD_DB or (peak_db - gap_db).min() < _MIN_GAP_DEPTH_DB:
        return False
    # A reversing truck, or a longer run of beeps, has one more pulse before and after the group.
    before, after = onsets[0] - round(0.95 * interval), onsets[-2] + round(interval)
    length = round(0.45 * interval)
    pauses_db = (level_db[before : before + length], level_db[after : min(after + length, onsets[-1] - 2)])
    pause_db = 10 * np.log10(max(np.mean(10 ** (pause / 10)) for pause in pauses_db))
    return bool(peak_db.min() - pause_db >= _MIN_PAUSE_DEPTH_DB)


def _are_pulses_equal(power: Float32Array, onsets: list[int]) -> bool:
    """Return whether the pulses at `onsets` are copies of each other, as a voice's or an animal's are not."""
    pulses = power[np.minimum(np.add.outer(onsets, np.arange((onsets[1] - onsets[0]) // 2)), len(power) - 1)]
    background = power[np.add.outer(onsets, np.arange(-10, -2))].mean(axis=1)
    spectra = pulses.mean(axis=1)
    common = np.maximum((spectra - 2 * background).min(axis=0), 0)
    columns, frequency_hz = find_strong_columns(common), COLUMN_HZ[common.argmax()]
    pulse_power = compute_quantile(spectra.sum(axis=1), 0.5)
    fraction = float(common.sum()) / pulse_power
    if frequency_hz < _MIN_FREQUENCY_HZ or (fraction < _MIN_DOMINANT_FRACTION and not _are_sustained(pulses, columns)):
        return False
    # Outside the piezo band, three notes and a rest may be one part of a piece of music, whose other parts go on.
    pause = power[onsets[-2] + 3 * pulses.shape[1] // 2 : onsets[-1] - 2]
    is_alone = pulse_power >= _MIN_TOTAL_PAUSE_DEPTH * compute_quantile(pause.sum(axis=1), 0.35)
    if not is_alone and not is_piezo_frequency(frequency_hz):
        return False
    is_tonal = measure_tonality(pulses.reshape(-1, pulses.shape[2]), columns) >= _MIN_PROMINENCE_DB
    minimums = _TONAL_MINIMUMS if is_tonal else _BROADBAND_MINIMUMS
    # Blocks of four frames make a sweep's similarity tolerant of an onset that is one frame off.
    amplitudes = np.sqrt(np.add.reduceat(pulses[:, :, columns], np.arange(0, pulses.shape[1], 4), axis=1))
    similarity = min(compute_cosine(amplitudes[index - 1], amplitudes[index]) for index in range(len(onsets)))
    return any(fraction >= min_fraction and similarity >= min_similarity for min_fraction, min_similarity in minimums)


def _are_sustained(pulses: Float32Array, columns: np.ndarray) -> bool:
    """Return whether `pulses` stay within 12 dB of their peaks at `columns`, as drumbeats and chirps do not."""
    frame_power = pulses[:, :, columns].sum(axis=2)
    return bool(np.mean(frame_power > frame_power.max(axis=1, keepdims=True) / 16) >= _MIN_SUSTAINED_FRACTION)
