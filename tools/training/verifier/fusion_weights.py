"""Choose the learned rule's weights by a grid search for the highest recall at low false positive rates.

Logistic regression measured worse: its loss is dominated by the many requests that are far below any threshold.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array
from tools.evaluation.audio.scenes import Peaks, Scenes

# Relative to the device's weight.
_CANDIDATE_WEIGHTS = {
    "device": (1,),
    "tags": (0.1, 0.3, 0.6),
    "head": (0.25, 0.5, 0.8, 1.2),
    "about": (0, 0.5),
    "lexicon": (0, 0.1),
    "distilbert": (0.1, 0.6),
}
_CAPTION_INPUTS = ("about", "lexicon", "distilbert")
_LABEL_FALSE_POSITIVES_PER_HOUR = np.geomspace(0.1, 2, 12)

Inputs = Mapping[str, Float32Array]
"""By input name, with shape (requests, labels). `device` is -inf where a label is not in a request."""


def fit_weights(
    scenes: Scenes,
    steps: NDArray[np.intp],
    inputs: Inputs,
    labels: Sequence[str],
    row_selections: Sequence[NDArray[np.bool_]],
) -> NDArray[np.float64]:
    """Return weights with shape (`row_selections`, `labels`, `inputs`), each fitted on its selection of the rows."""
    grid = np.array(list(itertools.product(*(_CANDIDATE_WEIGHTS[name] for name in inputs))), np.float64)
    # The result is a weighted mean of logits, so a user's threshold has about the same effect with any inputs.
    grid = (grid / grid[:, [name not in _CAPTION_INPUTS for name in inputs]].sum(axis=1, keepdims=True)).round(3)
    recalls = np.zeros((len(row_selections), len(labels), len(grid)))
    for label_index, label in enumerate(labels):
        row_logits = scenes.compute_row_maxima(apply_weights(inputs, scenes.labels.index(label), grid.T), steps)
        for selection_index, is_selected in enumerate(row_selections):
            peaks = scenes.find_peaks(row_logits, label, is_selected)
            recalls[selection_index, label_index] = [
                _compute_mean_recall(replace(peaks, positive=positive, negative=negative))
                for positive, negative in zip(peaks.positive.T, peaks.negative.T, strict=True)
            ]
    # The other labels count as much as a label itself, because some have few recordings.
    return np.asarray(grid[(recalls + recalls.mean(axis=1, keepdims=True)).argmax(axis=2)])


def apply_weights(inputs: Inputs, column: int, weights: NDArray[np.float64]) -> Float32Array:
    """Return the fused logits of the label `column`, which are -inf where `device` is. `weights` is by input."""
    is_candidate = np.isfinite(inputs["device"][:, column])
    logits = np.full((len(is_candidate), *weights.shape[1:]), -np.inf, np.float32)
    logits[is_candidate] = np.column_stack([values[is_candidate, column] for values in inputs.values()]) @ weights
    return logits


def _compute_mean_recall(peaks: Peaks) -> float:
    indices = np.flatnonzero(np.isfinite(peaks.negative))
    indices = indices[np.argsort(-peaks.negative[indices])]
    ranks = np.searchsorted(peaks.negative_rates[indices].cumsum(), _LABEL_FALSE_POSITIVES_PER_HOUR)
    thresholds = np.append(peaks.negative[indices], np.float32(-np.inf))[ranks]
    return float((peaks.weights @ (peaks.positive[:, None] > thresholds)).mean())
