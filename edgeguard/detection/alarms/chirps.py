"""Recognizes the chirp of an alarm whose battery is low."""

from collections import deque
from itertools import combinations

import numpy as np

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.detection.alarms.onsets import Onset, measure_overlap
from edgeguard.detection.alarms.signals import Match, is_in_range
from edgeguard.detection.alarms.spectrogram import COLUMN_HZ, count_frames, get_band, measure_prominence
from edgeguard.detection.alarms.table import LOW_BATTERY_SIGNAL

# A brief chirp ends before the sounder settles at its resonance, so this is wider than the piezo band.
_BAND_HZ = (2500.0, 4100.0)
_MAX_CHIRP_FRAMES = count_frames(0.35)
_MIN_BAND_FRACTION = 0.75
_MIN_PROMINENCE_DB = 16.0
_MIN_OVERLAP = 0.3
_INTERVAL_TOLERANCE = 0.02


class ChirpMatcher:
    """Matches the third of three equal chirps at equal intervals, with no similar chirp between them."""

    def __init__(self) -> None:
        self._chirps: deque[Onset] = deque(maxlen=16)

    def match_onset(self, onset: Onset, power: Float32Array) -> list[Match]:
        """`power` is the spectrogram from about 0.8 s before `onset` to 1.3 s after it."""
        column = onset.column
        if not is_in_range(COLUMN_HZ[column], _BAND_HZ) or not _is_chirp(onset, column, power):
            return []
        similar_steps = [
            chirp.step_index
            for chirp in self._chirps
            if abs(chirp.column - column) <= 1 and measure_overlap(chirp, onset) >= _MIN_OVERLAP
        ]
        # Two adjacent steps may report one chirp.
        if similar_steps and onset.step_index - similar_steps[-1] <= 2:
            return []
        self._chirps.append(onset)
        # One chirp in each interval may come from a second alarm, whose battery is as old.
        for first, second in combinations(similar_steps[-4:], 2):
            interval_steps = onset.step_index - second
            seconds = interval_steps * STEP_SECONDS
            is_regular = abs(interval_steps - (second - first)) <= 2 + _INTERVAL_TOLERANCE * interval_steps
            if is_regular and is_in_range(seconds, LOW_BATTERY_SIGNAL.cycle_seconds):
                # After a missed chirp, the next match is three intervals later. That remains one alert.
                return [Match(LOW_BATTERY_SIGNAL, float(COLUMN_HZ[column]), 4.1 * seconds)]
        return []


def _is_chirp(onset: Onset, column: int, power: Float32Array) -> bool:
    """Return whether `power` holds one short tone at `column`, and no other."""
    band = get_band(column, 5)
    if onset.novelty[band].sum() < _MIN_BAND_FRACTION * onset.power:
        return False
    band_power = power[:, band].sum(axis=1)
    loud_frames = np.flatnonzero(band_power > band_power.max() / 5)
    if not len(loud_frames) or np.ptp(loud_frames) > _MAX_CHIRP_FRAMES:
        return False
    spectrum = power[loud_frames].mean(axis=0, keepdims=True)
    return bool(measure_prominence(spectrum, np.array([column]))[0] >= _MIN_PROMINENCE_DB)
