"""Recall and false positives, from each trial's scores."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from tools.evaluation.household.trials import Trial

FALSE_POSITIVE_RATE = 0.01


def compute_recall(trials: Sequence[Trial], is_detected: NDArray[np.bool_], label: str) -> float:
    """Return the fraction of the examples of `label` that are detected. Each recording or speaker weighs the same."""
    rows = [row for row, trial in enumerate(trials) if trial.label == label]
    group_sizes = Counter(trials[row].recording.group for row in rows)
    return float(np.average(is_detected[rows], weights=[1 / group_sizes[trials[row].recording.group] for row in rows]))


def compute_oracle_recall(trials: Sequence[Trial], peaks: Float32Array, label: str) -> float:
    """Return the recall at the lowest threshold that at most FALSE_POSITIVE_RATE of the negative `trials` exceed."""
    negatives = np.sort(peaks[[label in trial.negative_labels for trial in trials]])[::-1]
    return compute_recall(trials, peaks > negatives[int(FALSE_POSITIVE_RATE * len(negatives))], label)


def compute_false_positives_per_hour(trials: Sequence[Trial], is_detected: NDArray[np.bool_], label: str) -> float:
    """Count each negative trial that is detected as one false positive."""
    rows, hours = _find_negatives(trials, label)
    return float(is_detected[rows].sum() / hours)


def choose_threshold(
    trials: Sequence[Trial], peaks: Float32Array, label: str, false_positives_per_hour: float
) -> float:
    rows, hours = _find_negatives(trials, label)
    return float(np.quantile(peaks[rows], 1 - false_positives_per_hour * hours / len(rows)))


def _find_negatives(trials: Sequence[Trial], label: str) -> tuple[list[int], float]:
    """Return the indices of the `trials` that rule `label` out, and their duration in hours."""
    rows = [row for row, trial in enumerate(trials) if label in trial.negative_labels]
    return rows, sum(trials[row].step_count for row in rows) * STEP_SECONDS / 3600
