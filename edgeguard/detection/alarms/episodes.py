"""Holds a label's score between matches, and notices when a different alarm takes over."""

from collections import deque

from edgeguard.audio_types import STEP_SECONDS
from edgeguard.detection.alarms.signals import ContourSignal, Match, PulseSignal
from edgeguard.detection.alarms.table import UNLISTED_PIEZO_SIGNAL, UNLISTED_SIGNALS, UNLISTED_SWEEP_SIGNAL

_SCORES_BY_SECONDS = ((7.0, 1.0), (3.0, 0.85), (0.0, 0.7))
"""The score rises with the time from the first match to the latest, so a higher threshold waits for more cycles."""
_MEMORY_STEPS = round(12.0 / STEP_SECONDS)
"""An episode is remembered for this long after its score has ended, which is longer than an alert stays open."""
_PITCH_TOLERANCE = 0.04
_MAX_ALERTS = 4
"""In one episode, so that a house full of different alarms does not flood its residents."""


class Episode:
    """The current run of matches of one label."""

    def __init__(self) -> None:
        self.score = 0.0
        self.description = ""
        self.end_step_index = -_MEMORY_STEPS
        """The first step whose score is 0 again."""
        self._start_step_index = self._alert_count = 0
        self._sources: deque[Match] = deque(maxlen=16)

    def is_recent(self, step_index: int) -> bool:
        return step_index < self.end_step_index + _MEMORY_STEPS

    def add_match(self, match: Match, step_index: int) -> bool:
        """Hold the score. Return True if `match` is from a new source, which needs an alert of its own."""
        if not self.is_recent(step_index):
            self._sources.clear()
            self._start_step_index, self._alert_count = step_index, 0
        is_new = self._alert_count < _MAX_ALERTS and not any(_explains(source, match) for source in self._sources)
        self._alert_count += is_new
        if not any(source.signal is match.signal and _have_same_pitch(source, match) for source in self._sources):
            self._sources.append(match)
        if is_new or match.signal not in UNLISTED_SIGNALS or step_index >= self.end_step_index:
            self.description = match.build_description()
        seconds = (step_index - self._start_step_index) * STEP_SECONDS
        self.score = next(score for min_seconds, score in _SCORES_BY_SECONDS if seconds >= min_seconds)
        self.end_step_index = max(self.end_step_index, step_index + round(match.hold_seconds / STEP_SECONDS))
        return is_new


def _have_same_pitch(first: Match, second: Match) -> bool:
    return abs(first.frequency_hz / second.frequency_hz - 1) <= _PITCH_TOLERANCE


def _explains(source: Match, match: Match) -> bool:
    """Return whether `match` could come from the alarm that gave `source`, or from one interconnected with it."""
    if match.signal is UNLISTED_PIEZO_SIGNAL:
        return _have_same_pitch(source, match) or _is_swept(source)
    if isinstance(match.signal, PulseSignal):
        return source.signal is match.signal or _is_swept(source)
    # One sounder may match several similar contours in turn.
    return source.signal is not UNLISTED_PIEZO_SIGNAL or _have_same_pitch(source, match)


def _is_swept(match: Match) -> bool:
    """Return whether `match` has no stable pitch to tell it from another by."""
    signal = match.signal
    return signal is UNLISTED_SWEEP_SIGNAL or (isinstance(signal, ContourSignal) and not signal.steady_pitches_hz)
