"""Evaluates the audio pipeline on labeled recordings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.schema import Config
from edgeguard.detection.alert_tracker import HOLD_SECONDS
from edgeguard.detection.pipeline import TAIL_STEPS
from edgeguard.errors import SourceError
from edgeguard.evaluation.annotations.loader import DatasetAnnotations
from edgeguard.evaluation.class_names import build_class_matcher
from edgeguard.evaluation.dataset import Dataset, Example
from edgeguard.evaluation.event_metrics import TimedRecording, get_event_window
from edgeguard.evaluation.ground_truth import Event, GroundTruth, Truth
from edgeguard.evaluation.metrics import BACKGROUND_LABEL, DatasetKind, FileResult
from edgeguard.evaluation.task import ProgressCallback, describe_skipped_files
from edgeguard.labels import LOUD_NOISE, LabelRegistry
from edgeguard.scanning.audio import analyze_file_blocks
from edgeguard.scanning.pipeline_factory import PipelineFactory
from edgeguard.scanning.results import Alert

_WINDOW_STEPS = round(HOLD_SECONDS / STEP_SECONDS)
_SCORE_RESOLUTION = 0.001
_MAX_OVERRUN_SECONDS = 1.0
"""An event that starts longer than this after its recording's end has another unit of time, or another recording."""


class _Scan(NamedTuple):
    alerts: list[Alert]
    times: NDArray[np.float64]
    scores: Float32Array
    """(steps, labels)"""


def is_audio_dataset(dataset: Dataset, annotations: DatasetAnnotations, registry: LabelRegistry) -> bool:
    """Return False only if images outnumber recordings and no recording has a label: the images may be spectrograms."""
    if len(dataset.image_examples) <= len(dataset.audio_examples) or annotations.by_recording:
        return True
    matcher = build_class_matcher(registry, {})
    return any(matcher.find_label(example.directories) for example in dataset.audio_examples)


class AudioTask:
    """An `EvaluationTask`. A label that occurs in the dataset is measured even if `config` leaves it off."""

    kind: DatasetKind = "sounds"

    def __init__(
        self,
        dataset: Dataset,
        annotations: DatasetAnnotations,
        config: Config,
        mapping: Mapping[str, str],
        *,
        use_full_verifier: bool = False,
    ) -> None:
        ground_truth = GroundTruth(dataset, annotations, config.registry, mapping)
        self._truths = ground_truth.by_recording
        self.examples: Sequence[Example] = list(self._truths)
        other_files = [*dataset.image_examples, *annotations.unrecognized_files]
        self.notes = [*annotations.notes, *describe_skipped_files(dataset, "audio", other_files), *ground_truth.notes]
        present_labels = sorted({label for truth in self._truths.values() for label in truth.labels})
        if labels := [name for name in present_labels if name not in config.rules or not config.rules[name].enabled]:
            # Imported lazily, because it imports PyYAML.
            from edgeguard.config.sounds import enable_labels

            self.notes.append(f"Off in the config, but measured as if on: {', '.join(labels)}.")
            config = enable_labels(config, labels)
        for label in present_labels:
            if min_seconds := config.rules[label].min_seconds:
                self.notes.append(f"{label} misses sounds shorter than its min_seconds, {min_seconds:g}.")
        self.factory = PipelineFactory(config, use_full_verifier=use_full_verifier)
        self.known_labels: Sequence[str] = config.registry.audio_labels
        self.thresholds: Mapping[str, float | None] = {
            label: config.rules[label].threshold for label in self.known_labels if config.rules[label].enabled
        }
        self.annotation_count: int | None = None
        """The annotations of the recordings evaluated so far, or None if none of them is in an annotation file."""
        self.timed_recordings: list[TimedRecording] = []
        self.segments: list[FileResult] = []
        """The results so far, with each of `timed_recordings` split into its events and its background audio."""

    def evaluate_example(self, example: Example, report_progress: ProgressCallback) -> FileResult:
        truth, scan = self._truths[example], self._scan_recording(example, report_progress)
        result = self._build_result(example.name, truth, scan.scores, scan.alerts)
        if truth.events is None:
            self.segments.append(result)
        else:
            duration_seconds = float(scan.times[-1])
            _check_onsets(truth.events, duration_seconds)
            self.timed_recordings.append(TimedRecording(example.name, duration_seconds, truth.events, scan.alerts))
            self.segments += self._split_recording(example.name, truth, scan)
        if truth.annotation_count is not None:
            self.annotation_count = (self.annotation_count or 0) + truth.annotation_count
        return result

    def _scan_recording(self, example: Example, report_progress: ProgressCallback) -> _Scan:
        alerts, time_blocks, score_blocks = [], [], []
        for analysis in analyze_file_blocks(str(example.path), self.factory):
            alerts += analysis.alerts
            time_blocks.append(analysis.times)
            score_blocks.append(np.stack(list(analysis.scores.values()), axis=1))
            report_progress(len(analysis.times) * STEP_SECONDS)
        scan = _Scan(alerts, np.concatenate(time_blocks), np.concatenate(score_blocks))
        self._align_scores_with_alerts(scan)
        return scan

    def _align_scores_with_alerts(self, scan: _Scan) -> None:
        """Make a score reach its threshold exactly where an alert did, which a second opinion may have changed."""
        thresholds = [self.thresholds.get(label) or np.inf for label in self.known_labels]
        limits = np.tile(np.float32(thresholds) - _SCORE_RESOLUTION / 2, (len(scan.scores), 1))
        for alert in scan.alerts:
            column = self.known_labels.index(alert.label)
            seconds = (alert.start, alert.offset - _SCORE_RESOLUTION, alert.end + HOLD_SECONDS)
            first, raised, stop = np.searchsorted(scan.times, seconds)
            limits[first : max(stop, raised + 1), column] = np.inf
            if scan.scores[first : raised + TAIL_STEPS + 1, column].max() < thresholds[column]:
                scan.scores[raised, column] = max(alert.score, thresholds[column]) + _SCORE_RESOLUTION / 2
        np.minimum(scan.scores, limits, out=scan.scores)

    def _build_result(self, name: str, truth: Truth, scores: Float32Array, alerts: Sequence[Alert] = ()) -> FileResult:
        # Truncated, not rounded, so that a score below a threshold is never printed as reaching it.
        truncated_peaks = np.floor(scores.max(axis=0) * 1000).astype(int) / 1000
        peak_scores = dict(zip(self.known_labels, truncated_peaks.tolist(), strict=True))
        alert_counts = Counter(alert.label for alert in sorted(alerts, key=lambda alert: alert.offset))
        # Any sound can be loud, so every other alert is more informative than loud_noise.
        prediction = max(
            alert_counts, key=lambda label: (label != LOUD_NOISE, peak_scores[label]), default=BACKGROUND_LABEL
        )
        label, *other_labels = sorted(truth.labels, key=lambda label: label != prediction) or [BACKGROUND_LABEL]
        step_count = max(0, len(scores) - TAIL_STEPS)
        return FileResult(
            name,
            label,
            prediction,
            alert_counts,
            peak_scores,
            duration_seconds=step_count * STEP_SECONDS,
            window_scores=np.maximum.reduceat(scores, np.arange(0, max(1, step_count), _WINDOW_STEPS)),
            near_miss_label=truth.near_miss_label,
            other_labels=tuple(other_labels),
        )

    def _split_recording(self, name: str, truth: Truth, scan: _Scan) -> Iterator[FileResult]:
        background_scores = scan.scores.copy()
        for event in truth.events or ():
            start_seconds, end_seconds = get_event_window(event)
            # An alarm's score outlasts its sound.
            first, stop, held = np.searchsorted(scan.times, (start_seconds, end_seconds, end_seconds + HOLD_SECONDS))
            yield self._build_result(
                name, Truth((event.label,)), scan.scores[min(first, len(scan.times) - 1) : stop + 1]
            )
            background_scores[first:held, self.known_labels.index(event.label)] = 0
        yield self._build_result(name, Truth((), near_miss_label=truth.near_miss_label), background_scores)


def _check_onsets(events: Sequence[Event], duration_seconds: float) -> None:
    onset_seconds = max((event.onset_seconds or 0.0 for event in events), default=0.0)
    if onset_seconds > duration_seconds + _MAX_OVERRUN_SECONDS:
        raise SourceError(
            f"it lasts {duration_seconds:.1f} s, but has an annotated event at {onset_seconds:g} s. "
            "Times must be in seconds from its start"
        )
