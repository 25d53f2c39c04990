"""The papers' metrics, and Markdown tables of them."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata

from tools.reproductions.datasets import Clip

BoolArray = NDArray[np.bool_]
METRIC_COLUMNS = ("Precision", "Recall", "F1")


class Metrics(NamedTuple):
    """For the positive class."""

    precision: float
    recall: float
    f1: float


def build_targets(clips: Iterable[Clip], positive_labels: Collection[str]) -> BoolArray:
    return np.array([clip.label in positive_labels for clip in clips])


def compute_metrics(targets: BoolArray, predictions: BoolArray) -> Metrics:
    true_positives = int((targets & predictions).sum())
    predicted_count, positive_count = int(predictions.sum()), int(targets.sum())
    return Metrics(
        true_positives / max(predicted_count, 1),
        true_positives / max(positive_count, 1),
        2 * true_positives / max(predicted_count + positive_count, 1),
    )


def compute_auc(targets: BoolArray, scores: ArrayLike) -> float:
    """Return the probability that a positive scores higher than a negative. A tie counts half."""
    positive_count, negative_count = targets.sum(), (~targets).sum()
    rank_sum = rankdata(scores)[targets].sum()
    return float((rank_sum - positive_count * (positive_count + 1) / 2) / max(positive_count * negative_count, 1))


def format_auc(targets: BoolArray, scores: ArrayLike) -> str:
    return f"{compute_auc(targets, scores):.3f}"


def select_threshold(targets: BoolArray, scores: NDArray[np.floating], f1_tolerance: float = 0.0) -> float:
    """Return the lowest midpoint between two scores whose F1 is within `f1_tolerance` of the maximum."""
    unique_scores = np.unique(scores)
    thresholds = np.append(unique_scores[0], (unique_scores[1:] + unique_scores[:-1]) / 2)
    f1 = np.array([compute_metrics(targets, scores >= threshold).f1 for threshold in thresholds])
    return float(thresholds[f1 >= f1.max() - f1_tolerance][0])


def format_table(title: str, columns: Sequence[str], rows: Iterable[Iterable[object]], decimals: int = 2) -> str:
    def format_row(cells: Iterable[object]) -> str:
        texts = (f"{cell:.{decimals}f}" if isinstance(cell, float) else str(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([f"## {title}", "", format_row(columns), "|---" * len(columns) + "|", *map(format_row, rows), ""])
