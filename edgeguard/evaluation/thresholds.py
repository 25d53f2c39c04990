"""Suggests thresholds for a user's recordings. A small dataset is weak evidence, so a change needs a clear gain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeguard.evaluation.metrics import BACKGROUND_LABEL, FileResult
from edgeguard.labels import LabelSpec

MIN_RECORDING_COUNT = 10
MIN_BACKGROUND_SECONDS_TO_LOWER = 3600
CANDIDATE_THRESHOLDS = tuple(percent / 100 for percent in range(30, 91, 5))

# The gain of a threshold is the number of errors that it removes, minus this weight times the number that it adds.
_NEW_ERROR_WEIGHT = 3
_MIN_GAIN = 3


@dataclass(frozen=True)
class Suggestion:
    threshold: float
    reason: str


def suggest_threshold(spec: LabelSpec, current_threshold: float, results: Sequence[FileResult]) -> Suggestion:
    """Return the candidate with the highest gain for the label `spec`, or `current_threshold` with the reason."""
    label = spec.name
    positive_scores = np.array([result.peak_scores[label] for result in results if result.has_label(label)])
    positive_count = len(positive_scores)
    if positive_count < MIN_RECORDING_COUNT:
        reason = f"kept: a change needs {MIN_RECORDING_COUNT} recordings of it, not {positive_count}"
        return Suggestion(current_threshold, reason)
    # A directory whose name is a misspelling of `label` probably contains positives.
    background = [result for result in results if result.label == BACKGROUND_LABEL and result.near_miss_label != label]
    negative_scores = np.array([score for result in background for score in _get_window_scores(result, label)])
    can_lower = sum(result.duration_seconds for result in background) >= MIN_BACKGROUND_SECONDS_TO_LOWER
    can_raise = not spec.life_safety

    def count_errors(threshold: float) -> tuple[int, int]:
        return int((positive_scores < threshold).sum()), int((negative_scores >= threshold).sum())

    misses, false_alerts = count_errors(current_threshold)

    def compute_gain(threshold: float) -> int:
        reductions = [old - new for old, new in zip((misses, false_alerts), count_errors(threshold), strict=True)]
        return sum(reduction if reduction > 0 else reduction * _NEW_ERROR_WEIGHT for reduction in reductions)

    candidates = [value for value in CANDIDATE_THRESHOLDS if (can_lower if value < current_threshold else can_raise)]
    best_threshold = max(
        candidates, key=lambda value: (compute_gain(value), -abs(value - current_threshold)), default=current_threshold
    )
    if compute_gain(best_threshold) >= _MIN_GAIN:
        new_misses, new_false_alerts = count_errors(best_threshold)
        changes = (
            f"misses {misses} -> {new_misses} of {positive_count}, false alerts {false_alerts} -> {new_false_alerts}"
        )
        return Suggestion(best_threshold, f"was {current_threshold:g}: {changes}")
    if false_alerts and not can_raise:
        return Suggestion(current_threshold, "kept: a smoke or CO alarm's threshold is never raised")
    if misses and not can_lower:
        return Suggestion(current_threshold, f"kept: lowering it needs an hour of {BACKGROUND_LABEL} sound")
    return Suggestion(current_threshold, "kept: no other is clearly better")


def _get_window_scores(result: FileResult, label: str) -> list[float]:
    if result.window_scores is None:
        return []
    scores: list[float] = result.window_scores[:, list(result.peak_scores).index(label)].tolist()
    return scores
