"""Estimates when the sound of an alert starts and ends.

A score rises after a sound's onset and falls after its end, by several seconds for an alarm. So the scores only limit
the search, and the boundaries come from the power in the frequency bands that the sound occupies.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import FRAME_SECONDS, FRAMES_PER_STEP, STEP_SECONDS, Float32Array
from edgeguard.config.schema import Rule
from edgeguard.events import AudioScores
from edgeguard.labels import CO_ALARM, SMOKE_ALARM

_BAND_BINS = 4
_FIRST_BIN = 5  # Lower bins hold mains hum and rumble.
_SLOT_FRAMES = 2
_SLOT_SECONDS = _SLOT_FRAMES * FRAME_SECONDS
_SLOTS_PER_STEP = FRAMES_PER_STEP // _SLOT_FRAMES

_WINDOW_SECONDS = 24.0
"""The audio that is searched, up to the time at which an alert starts or ends."""
_MAX_MIN_SECONDS = 15.0
"""With a longer `min_seconds`, the sound's onset is outside the window."""
_FLOOR_PERCENTILE = 20
_MIN_PEAK_RATIO = 0.01
_MIN_CONTRAST = 10.0
"""The ratio of peak to floor below which the sound is taken to fill the window."""
_WEAK_SCORE_FRACTION = 0.02
"""Consecutive scores above this fraction of the threshold, next to a detection, belong to the same sound."""
_MAX_WEAK_SECONDS = 8.0
_MAX_WEAK_GAP_SECONDS = 0.6
_SCORE_LAG_SECONDS = 0.5
"""The typical time from the onset or the end of a short sound to the same edge of its score."""
_MAX_VERIFICATION_SECONDS = 1.3
"""A verified alert starts up to this long after its highest score."""


class _Timing(NamedTuple):
    """In seconds."""

    reference: float
    """The sound is within this time before any of its detections."""
    max_lead: float
    """From the sound's onset to its first weak score."""
    max_gap: float
    """The longest pause within the sound."""


_DEFAULT_TIMING = _Timing(1.0, 1.5, 0.3)
_TIMINGS = {SMOKE_ALARM: _Timing(4.5, 14.0, 2.2), CO_ALARM: _Timing(8.0, 14.0, 6.0)}


class Onset(NamedTuple):
    seconds: float
    band_weights: Float32Array
    """The sound's spectrum above the background, which `locate_end` tracks."""
    detected_seconds: float
    """The time of the detection that started the alert."""


class _Window(NamedTuple):
    first_slot: int
    power: Float32Array
    """(slots, bands)"""
    scores: Float32Array
    """(slots,)"""

    def get_index(self, seconds: float) -> int:
        return min(max(round(seconds / _SLOT_SECONDS) - self.first_slot, 0), len(self.power))

    def get_seconds(self, index: int) -> float:
        return (self.first_slot + index) * _SLOT_SECONDS


class BoundaryLocator:
    """Holds the recent audio of one stream. Its results do not depend on the block size."""

    def __init__(self) -> None:
        self._blocks: deque[tuple[int, AudioScores]] = deque()
        """Each with the index of its first step."""
        self._step_count = 0

    def append_audio(self, audio: AudioScores) -> None:
        while len(self._blocks) > 1 and (self._step_count - self._blocks[1][0]) * STEP_SECONDS > _WINDOW_SECONDS + 2:
            self._blocks.popleft()
        self._blocks.append((self._step_count, audio))
        self._step_count += len(audio.scores)

    def locate_onset(self, label: str, rule: Rule, alert_seconds: float) -> Onset:
        """Return the onset of the sound whose alert started at `alert_seconds`, which is in the newest block."""
        timing, window = _TIMINGS.get(label, _DEFAULT_TIMING), self._read_window(label, alert_seconds)
        delay_count = int(window.scores[::-1][: _count_slots(_MAX_VERIFICATION_SECONDS)].argmax())
        detected_seconds = window.get_seconds(len(window.scores) - delay_count)
        is_outside_window = rule.min_seconds > _MAX_MIN_SECONDS
        has_waited = rule.min_seconds and not is_outside_window
        last = max(
            1, window.get_index(alert_seconds - rule.min_seconds + STEP_SECONDS if has_waited else detected_seconds)
        )
        reference = slice(max(0, last - _count_slots(timing.reference)), last)
        floor = np.percentile(window.power, _FLOOR_PERCENTILE, axis=0)
        weights = np.maximum(window.power[reference].mean(axis=0) - floor, 0).astype(np.float32)
        if is_outside_window:
            return Onset(max(0.0, alert_seconds - rule.min_seconds - _SCORE_LAG_SECONDS), weights, detected_seconds)
        is_active, index = _find_active_slots(window.power @ weights, reference)
        first_weak = last - _measure_weak_run(window.scores[:last][::-1], rule)
        # The sound had begun by its first weak score, so a pause after that does not end the search.
        begun = max(0, first_weak - _count_slots(_SCORE_LAG_SECONDS))
        if len(active_indices := np.flatnonzero(is_active[begun:index])):
            index = begun + int(active_indices[0])
        earliest = max(0, first_weak - _count_slots(timing.max_lead))
        index -= _measure_run(is_active[earliest:index][::-1], timing.max_gap)
        return Onset(window.get_seconds(index), weights, detected_seconds)

    def locate_end(self, label: str, rule: Rule, onset: Onset, detected_seconds: float, closed_seconds: float) -> float:
        """Return the end of a sound last detected at `detected_seconds`. `closed_seconds` is in the newest block."""
        timing, window = _TIMINGS.get(label, _DEFAULT_TIMING), self._read_window(label, closed_seconds)
        last = max(1, window.get_index(detected_seconds))
        reference = slice(max(0, last - _count_slots(timing.reference + _SCORE_LAG_SECONDS)), last)
        is_active, index = _find_active_slots(window.power @ onset.band_weights, reference)
        last_weak = last + _measure_weak_run(window.scores[last:], rule)
        continued = max(index, last_weak - _count_slots(timing.reference))
        if len(active_indices := np.flatnonzero(is_active[index:continued])):
            index += int(active_indices[-1])
        index += _measure_run(is_active[index:last_weak], timing.max_gap)
        return min(closed_seconds, max(window.get_seconds(index), onset.seconds + _SLOT_SECONDS))

    def _read_window(self, label: str, end_seconds: float) -> _Window:
        end_slot = max(1, round(end_seconds / _SLOT_SECONDS))
        first_slot = max(self._blocks[0][0] * _SLOTS_PER_STEP, end_slot - _count_slots(_WINDOW_SECONDS))
        powers, scores = [], []
        for first_step, audio in self._blocks:
            start, stop = (max(0, slot - first_step * _SLOTS_PER_STEP) for slot in (first_slot, end_slot))
            powers.append(audio.power[start * _SLOT_FRAMES : stop * _SLOT_FRAMES, _FIRST_BIN:])
            scores.append(audio.scores[:, audio.labels.index(label)].repeat(_SLOTS_PER_STEP)[start:stop])
        power = np.concatenate(powers)
        bands = power.reshape(len(power) // _SLOT_FRAMES, _SLOT_FRAMES, -1, _BAND_BINS).sum(axis=(1, 3))
        return _Window(first_slot, bands, np.concatenate(scores))


def _count_slots(seconds: float) -> int:
    return round(seconds / _SLOT_SECONDS)


def _find_active_slots(levels: Float32Array, reference: slice) -> tuple[NDArray[np.bool_], int]:
    """Return whether each slot has the sound whose peak is in `reference`, and the index of that peak."""
    peak_index = reference.start + int(levels[reference].argmax())
    peak, floor = float(levels[peak_index]), float(np.percentile(levels, _FLOOR_PERCENTILE))
    min_level = max(_MIN_PEAK_RATIO * peak, (peak * floor) ** 0.5 if peak >= _MIN_CONTRAST * floor else 0.0)
    return levels >= min_level, peak_index


def _measure_weak_run(scores: Float32Array, rule: Rule) -> int:
    is_weak = scores[: _count_slots(_MAX_WEAK_SECONDS)] >= _WEAK_SCORE_FRACTION * rule.threshold
    return _measure_run(is_weak, _MAX_WEAK_GAP_SECONDS)


def _measure_run(flags: NDArray[np.bool_], max_gap_seconds: float) -> int:
    """Return the length of the longest prefix of `flags` that ends with True and has no gap over `max_gap_seconds`."""
    ends = np.concatenate([[0], np.flatnonzero(flags) + 1])
    long_gaps = np.flatnonzero(np.diff(ends) > _count_slots(max_gap_seconds) + 1)
    return int(ends[long_gaps[0] if len(long_gaps) else -1])
