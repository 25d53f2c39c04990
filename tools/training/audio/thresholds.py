"""Divide a budget of false positives among labels, to maximize their mean recall."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from edgeguard.audio_types import Float32Array
from tools.evaluation.audio.scenes import Peaks

_CANDIDATE_THRESHOLDS = np.arange(-10, 12, 0.05)
# Each peak is smoothed by this many logits, so that no threshold depends on the gap between two particular peaks.
_SMOOTHING_LOGITS = 0.3
# One recording counts for at most this part of a label's share of the budget. It may well be mislabeled.
_MAX_RECORDING_FRACTION = 0.25
_MAX_NEGATIVE_PEAKS = 800


def choose_thresholds(
    label_peaks: Sequence[Peaks], false_positives_per_hour: float, max_label_rates: ArrayLike = np.inf
) -> list[float]:
    """Return a threshold for each label, at which one more false positive would add the same recall to all.

    `false_positives_per_hour` is shared, and one recording can use only a part of it. `max_label_rates` limits each
    label's false positives per hour, all counted.
    """
    recalls = np.array([peaks.weights @ _compute_pass_probabilities(peaks.positive) for peaks in label_peaks])
    recording_rates = [_compute_recording_rates(peaks) for peaks in label_peaks]
    max_recording_rate = _MAX_RECORDING_FRACTION * false_positives_per_hour / len(label_peaks)
    rates = np.array([np.minimum(table, max_recording_rate).sum(axis=0) for table in recording_rates])
    # Only the highest threshold is left to a label that exceeds its limit at all of them.
    total_rates = np.array([table[:, :-1].sum(axis=0) for table in recording_rates])
    recalls[:, :-1][total_rates > np.reshape(max_label_rates, (-1, 1))] = -np.inf
    for multiplier in np.geomspace(1e-4, 100, 600):
        indices = (recalls - multiplier * rates).argmax(axis=1)
        if rates[np.arange(len(label_peaks)), indices].sum() <= false_positives_per_hour:
            break
    return [round(float(threshold), 2) for threshold in _CANDIDATE_THRESHOLDS[indices]]


def compute_recall(peaks: Peaks, threshold: float) -> float:
    return float(peaks.weights @ (peaks.positive >= threshold))


def compute_false_positive_rate(peaks: Peaks, threshold: float) -> float:
    """Return the false positives per hour."""
    return float(peaks.negative_rates @ (peaks.negative >= threshold))


def compute_oracle_recalls(label_peaks: Sequence[Peaks], false_positives_per_hour: Sequence[float]) -> list[float]:
    """Return the labels' mean recall at each rate, with thresholds that are chosen on `label_peaks` themselves."""
    return [
        float(np.mean([*map(compute_recall, label_peaks, choose_thresholds(label_peaks, rate))]))
        for rate in false_positives_per_hour
    ]


def _compute_recording_rates(peaks: Peaks) -> NDArray[np.float64]:
    """Return the smoothed false positives per hour, with shape (recordings, _CANDIDATE_THRESHOLDS)."""
    indices = np.argsort(-peaks.negative)[:_MAX_NEGATIVE_PEAKS]
    groups = peaks.negative_groups[indices]
    recording_weights = (np.unique(groups)[:, None] == groups) * peaks.negative_rates[indices]
    return np.asarray(recording_weights @ _compute_pass_probabilities(peaks.negative[indices]))


def _compute_pass_probabilities(logits: Float32Array) -> NDArray[np.float64]:
    return np.asarray(expit((logits[:, None] - _CANDIDATE_THRESHOLDS) / _SMOOTHING_LOGITS))
