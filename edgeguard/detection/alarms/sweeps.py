"""Recognizes a wide sweep with a pause, of any shape, in one cycle of the recent audio."""

from typing import TypeAlias

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.alarms.spectrogram import COLUMN_HZ, compute_quantile
from edgeguard.detection.alarms.table import PIEZO_BAND_HZ

_Point: TypeAlias = tuple[int, int]
"""A phase and a column."""

_MIN_FREQUENCY_RATIO = 1.8
_MIN_RATE_HZ_PER_SECOND = 550.0
_MIN_DISTINCT_COLUMNS = 16
_MAX_COLUMN_STEP = 9
_MAX_PHASE_STEP = 4
_MIN_PAUSE_FRACTION = 0.1
_MIN_LOW_SWEEP_PAUSE_DEPTH = 40


def has_wide_sweep(cycle: Float32Array, cycle_seconds: float) -> bool:
    """Return whether `cycle`, (phases, columns) of amplitude, sweeps over nearly an octave or more, and pauses."""
    level = cycle.max(axis=1)
    if np.mean(level < level.max() / 5) < _MIN_PAUSE_FRACTION:
        return False
    cycle = np.roll(cycle, -int(level.argmin()), axis=0)
    # Reverberation trails a sweep, so its leading edge is where the level rises.
    rise = cycle - np.roll(cycle, 2, axis=0)
    phases = np.flatnonzero(rise.max(axis=1) > level.max() / 20)
    points = list(zip(phases.tolist(), rise[phases].argmax(axis=1).tolist(), strict=True))
    short_run, long_run = sorted((_find_longest_run(points, direction) for direction in (1, -1)), key=len)
    if len(long_run) < _MIN_DISTINCT_COLUMNS:
        return False
    # A vehicle's siren sweeps back instead of pausing, though its horn may be quiet at the lowest pitch.
    if len(short_run) >= _MIN_DISTINCT_COLUMNS / 2 and np.mean(level < level.max() / 50) < _MIN_PAUSE_FRACTION:
        return False
    run_phases, run_columns = np.array(long_run).T
    low_hz, high_hz = COLUMN_HZ[run_columns.min()], COLUMN_HZ[run_columns.max()]
    # A voice alarm speaks in its pause, but sweeps up to the piezo band. A lower sweep with accompaniment is music.
    power = (cycle**2).sum(axis=1)
    pause_power = compute_quantile(power, _MIN_PAUSE_FRACTION)
    if high_hz < PIEZO_BAND_HZ[0] and compute_quantile(power, 0.85) < _MIN_LOW_SWEEP_PAUSE_DEPTH * pause_power:
        return False
    seconds = np.ptp(run_phases) * cycle_seconds / len(cycle)
    is_wide = high_hz >= _MIN_FREQUENCY_RATIO * low_hz and high_hz - low_hz >= _MIN_RATE_HZ_PER_SECOND * max(seconds, 1)
    # A motor that starts sweeps too, but is louder once it runs.
    return bool(is_wide and compute_quantile(cycle[run_phases, run_columns], 0.5) >= level.max() / 4)


def _find_longest_run(points: list[_Point], direction: int) -> list[_Point]:
    """Return the longest track of `points` whose columns change in small steps in `direction`, which is 1 or -1."""
    runs: list[list[_Point]] = []
    for index, (phase, column) in enumerate(points):
        longest = [points[index]]
        for earlier in range(max(index - _MAX_PHASE_STEP, 0), index):
            step = direction * (column - points[earlier][1])
            is_near = phase - points[earlier][0] <= _MAX_PHASE_STEP and 0 <= step <= _MAX_COLUMN_STEP
            if is_near and len(runs[earlier]) + bool(step) > len(longest):
                longest = [*runs[earlier], points[index]] if step else runs[earlier]
        runs.append(longest)
    return max(runs, key=len, default=[])
