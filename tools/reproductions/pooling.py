"""Reduces a detector's logits, by step and label, to one score per clip. Every choice is made on validation clips."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from edgeguard.audio_types import Float32Array
from tools.reproductions.detectors import LABELS
from tools.reproductions.metrics import BoolArray, compute_auc, compute_metrics, select_threshold

POOLING_FUNCTIONS: dict[str, Callable[[Float32Array], Float32Array]] = {
    "peak": lambda logits: logits.max(axis=0),
    "best two steps": lambda logits: np.sort(logits, axis=0)[-2:].mean(axis=0),
    "best four steps": lambda logits: np.sort(logits, axis=0)[-4:].mean(axis=0),
    "mean odds": lambda logits: logsumexp(logits, axis=0) - np.log(len(logits)),
}

_F1_TOLERANCE = 0.02
"""The effect of two or three validation clips. Within it, the threshold with the best recall wins, as in the paper."""


@dataclass(frozen=True)
class Pooling:
    """Pools each label over time, optionally standardizes it, and takes the maximum over `labels`."""

    labels: Sequence[str]
    function_name: str = "peak"
    negative_statistics: tuple[Float32Array, Float32Array] | None = None
    """Each label's mean and standard deviation over the negative clips."""
    threshold: float = 0.0

    def __str__(self) -> str:
        return f"{self.function_name}{', standardized' if self.negative_statistics else ''}, at {self.threshold:.2f}"

    def pool_steps(self, clip_logits: list[Float32Array]) -> Float32Array:
        columns = [*map(LABELS.index, self.labels)]
        return np.stack([POOLING_FUNCTIONS[self.function_name](logits[:, columns]) for logits in clip_logits])

    def score_clips(self, clip_logits: list[Float32Array]) -> Float32Array:
        mean, deviation = self.negative_statistics or (0, 1)
        return ((self.pool_steps(clip_logits) - mean) / deviation).max(axis=1)

    def classify_clips(self, clip_logits: list[Float32Array]) -> BoolArray:
        return self.score_clips(clip_logits) >= self.threshold


def select_pooling(labels: Sequence[str], clip_logits: list[Float32Array], targets: BoolArray) -> Pooling:
    """Return the pooling with the highest sum of AUC and F1 on `clip_logits`."""
    if targets.all() or not targets.any():
        raise SystemExit("There are too few clips: the validation set needs both positives and negatives.")

    def generate_candidates() -> Iterator[Pooling]:
        for function_name in POOLING_FUNCTIONS:
            candidate = Pooling(labels, function_name)
            negatives = candidate.pool_steps(clip_logits)[~targets]
            yield candidate
            yield replace(candidate, negative_statistics=(negatives.mean(axis=0), negatives.std(axis=0) + 1e-6))

    def evaluate_candidate(candidate: Pooling) -> float:
        scores = candidate.score_clips(clip_logits)
        return compute_auc(targets, scores) + compute_metrics(targets, scores >= select_threshold(targets, scores)).f1

    best = max(generate_candidates(), key=evaluate_candidate)
    return replace(best, threshold=select_threshold(targets, best.score_clips(clip_logits), _F1_TOLERANCE))
