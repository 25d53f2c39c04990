"""Accuracy, precision, recall and the confusion matrix. The encoded field names are the keys of `evaluate --json`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct, field

from edgeguard.audio_types import Float32Array

BACKGROUND_LABEL = "everyday"
"""The label of a recording that should raise no alert, and the prediction for one that raised none."""

DatasetKind: TypeAlias = Literal["sounds", "faces"]


class FileResult(Struct, frozen=True):
    file: str
    label: str
    prediction: str
    """The alert with the highest score, or the most probable expression."""
    alert_counts: Mapping[str, int]
    """By label. For a face, the prediction counts as one alert."""
    peak_scores: Mapping[str, float]
    duration_seconds: float = 0.0
    window_scores: Float32Array | None = None
    """(windows, labels): the peak scores in each window of about 10 s, in the order of `peak_scores`."""
    near_miss_label: str | None = None
    """For background audio, the label that the name of its directory or class resembles."""
    other_labels: tuple[str, ...] = ()
    """The further labels of an annotated recording. `label` is the prediction, if that is among its labels."""

    def has_label(self, label: str) -> bool:
        return label == self.label or label in self.other_labels


class LabelMetrics(Struct, frozen=True):
    """A ratio is None if its denominator is zero."""

    file_count: int = field(name="files")
    true_positives: int = field(name="found")
    false_positives: int = field(name="false")
    """The number of files of other labels that raised this one."""
    recall: float | None
    precision: float | None
    f1: float | None
    threshold: float | None
    false_alerts_per_hour: float | None
    """In background audio."""


class Misclassification(Struct, frozen=True):
    file: str
    label: str
    prediction: str = field(name="answer")
    score: float
    """The score of `prediction`, or of `label` if no alert was raised."""


class EvaluationMetrics(Struct, frozen=True):
    kind: DatasetKind
    file_count: int = field(name="files")
    accuracy: float
    background_seconds: float = field(name="everyday_seconds")
    labels: Mapping[str, LabelMetrics]
    confusion: Mapping[str, Mapping[str, int]]
    """File counts by label, then by prediction."""
    misclassifications: Sequence[Misclassification] = field(name="mistakes")
    """In descending order of score."""

    @property
    def prediction_labels(self) -> list[str]:
        """The columns of `confusion`."""
        return list(next(iter(self.confusion.values())))


def compute_metrics(
    kind: DatasetKind, results: Sequence[FileResult], thresholds: Mapping[str, float | None]
) -> EvaluationMetrics:
    """Compute the metrics of each label in `thresholds`."""
    columns = [*thresholds, BACKGROUND_LABEL] if kind == "sounds" else list(thresholds)
    pair_counts = Counter((result.label, result.prediction) for result in results)
    present_labels = {label for label, _ in pair_counts}
    misclassifications = [_build_misclassification(result) for result in results if result.prediction != result.label]
    background_seconds = sum(result.duration_seconds for result in results if result.label == BACKGROUND_LABEL)
    return EvaluationMetrics(
        kind,
        file_count=len(results),
        accuracy=round(1 - len(misclassifications) / len(results), 4),
        background_seconds=round(background_seconds, 1),
        labels={
            label: _compute_label_metrics(label, results, threshold, background_seconds)
            for label, threshold in thresholds.items()
        },
        confusion={
            label: {column: pair_counts[label, column] for column in columns}
            for label in columns
            if label in present_labels
        },
        misclassifications=sorted(misclassifications, key=lambda misclassification: -misclassification.score),
    )


def _build_misclassification(result: FileResult) -> Misclassification:
    score = result.peak_scores[result.prediction if result.alert_counts else result.label]
    return Misclassification(result.file, result.label, result.prediction, score)


def _compute_label_metrics(
    label: str, results: Sequence[FileResult], threshold: float | None, background_seconds: float
) -> LabelMetrics:
    file_count = sum(result.has_label(label) for result in results)
    positives = [result for result in results if label in result.alert_counts]
    true_positives = sum(result.has_label(label) for result in positives)
    false_alert_count = sum(result.alert_counts[label] for result in positives if result.label == BACKGROUND_LABEL)
    return LabelMetrics(
        file_count,
        true_positives,
        false_positives=len(positives) - true_positives,
        recall=compute_ratio(true_positives, file_count),
        precision=compute_ratio(true_positives, len(positives)) if file_count else None,
        f1=compute_ratio(2 * true_positives, file_count + len(positives)) if file_count else None,
        threshold=threshold,
        false_alerts_per_hour=compute_ratio(false_alert_count, background_seconds / 3600),
    )


def compute_ratio(numerator: float, denominator: float) -> float | None:
    return round(numerator / denominator, 4) if denominator else None
