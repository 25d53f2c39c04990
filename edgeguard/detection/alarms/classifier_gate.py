"""Lets the classifier raise `smoke_alarm` only for a sound that persists.

The classifier sees about two seconds of audio, in which a washing machine's beep and an alarm's are the same.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.detection.alarms.detector import AlarmPrediction
from edgeguard.detection.alarms.signals import SMOKE_ALARM, SoundKind
from edgeguard.detection.detector import Prediction

_DESCRIPTION = "a persistent sound like a smoke alarm's"


class _Requirement(NamedTuple):
    duration_steps: int
    """The time from the classifier's first high score to its latest."""
    gap_steps: int
    """The classifier's score may drop in an alarm's pauses, for less than this."""
    min_score: float
    support_gain: float
    """The earlier scores may be this many times lower than the latest: another sound masks a far alarm at times."""


_MIN_SCORE = 0.05
"""Lower scores are dismissed without measuring their duration."""
_DURATION_STEPS = round(15.0 / STEP_SECONDS)
_REQUIREMENTS = {
    # The alarm detector has already found that a REGULAR sound persists.
    SoundKind.REGULAR: _Requirement(round(5.0 / STEP_SECONDS), 18, _MIN_SCORE, 5.0),
    SoundKind.UNKNOWN: _Requirement(_DURATION_STEPS, 18, _MIN_SCORE, 5.0),
    # This gap is shorter than the pause of T4.
    SoundKind.SPARSE: _Requirement(_DURATION_STEPS, 11, 0.9, 1.0),
}
_HISTORY_STEPS = max(entry.duration_steps + 2 * entry.gap_steps for entry in _REQUIREMENTS.values())


class ClassifierGate:
    def __init__(self, classifier_labels: Sequence[str]) -> None:
        self._column = classifier_labels.index(SMOKE_ALARM) if SMOKE_ALARM in classifier_labels else None
        self._history = np.zeros(_HISTORY_STEPS, np.float32)

    def filter_prediction(self, classification: Prediction, alarms: AlarmPrediction) -> Prediction:
        """Return `classification`, with its `smoke_alarm` score replaced by the one that it has sustained.

        Only an EXPLAINED sound is ruled out whatever its score.
        """
        if self._column is None:
            return classification
        recent = np.concatenate([self._history, classification.scores[:, self._column]])
        self._history = recent[-_HISTORY_STEPS:]
        scores = classification.scores.copy()
        scores[:, self._column] = 0
        descriptions = dict(classification.descriptions)
        if recent.max() >= _MIN_SCORE:
            for kind in _REQUIREMENTS.keys() & alarms.kinds:
                rows = [row for row, row_kind in enumerate(alarms.kinds) if row_kind is kind]
                sustained = _compute_sustained_scores(recent, _REQUIREMENTS[kind])[-len(scores) :]
                scores[rows, self._column] = sustained[rows]
            for row in np.flatnonzero(scores[:, self._column]).tolist():
                descriptions[row, SMOKE_ALARM] = _DESCRIPTION
        return replace(classification, scores=scores, descriptions=descriptions)


def _compute_sustained_scores(scores: Float32Array, requirement: _Requirement) -> Float32Array:
    """Return the sustained score of each step of `scores` that has enough history, held for `gap_steps`."""
    held = sliding_window_view(scores, requirement.gap_steps).max(axis=1)
    lowest = sliding_window_view(held, requirement.duration_steps + 1).min(axis=1)
    # A held score must not count toward the duration, so the sound has to be present at its end.
    sustained = np.minimum(requirement.support_gain * lowest, scores[-len(lowest) :])
    sustained[sustained < requirement.min_score] = 0
    return np.asarray(sliding_window_view(sustained, requirement.gap_steps).max(axis=1))
