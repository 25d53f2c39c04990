"""Choose the classifier's thresholds, the zones and each rule's parameters, by cross-validation over whole sources."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec import json, structs
from numpy.typing import NDArray
from scipy.special import expit, logit

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.schema import Zone
from edgeguard.detection.cascade import MIN_REQUEST_INTERVAL_STEPS
from edgeguard.inference.classifier import CALIBRATION_FILE_NAME, LabelCalibration, Logits, fuse_logits
from edgeguard.labels import MODEL_DIRECTORY, SMOKE_ALARM
from edgeguard.verifier.calibration import Calibration
from edgeguard.verifier.fusion import LEARNED_RULE
from tools.training.audio.calibration import write_json
from tools.training.audio.thresholds import compute_false_positive_rate
from tools.training.verifier.candidates import Requests
from tools.training.verifier.folds import FOLD_COUNT, Budgets, Validation
from tools.training.verifier.fusion_weights import Inputs, apply_weights, fit_weights

# Three logits above the threshold. False positives are rare there, and fool the verifier too.
_ZONE_HIGH = 0.95
# Below this, the classifier alone takes electronic melodies, which the corpus lacks, for sirens. YAMNet rejects them.
_MIN_CLASSIFIER_THRESHOLDS = {"siren": 4.4}
# YAMNet confuses microwaves and alarm clocks with smoke alarms. The classifier scores those below this zone.
_SMOKE_ZONE = Zone(0.4, 0.5)
_SMOKE_FALSE_POSITIVES_PER_HOUR = 0.03


@dataclass(frozen=True)
class ClassifierFit:
    logits: Float32Array
    """The fused logit of each step, before `thresholds` are subtracted."""
    thresholds: Float32Array
    margins: Float32Array
    """For each row and label, how far the peak is above the threshold that was chosen without the row's source."""
    budgets: Budgets


@dataclass(frozen=True)
class VerifierFit:
    calibration: Calibration
    margins: Float32Array
    """Like `ClassifierFit.margins`, for the learned rule."""


def fuse_model_logits(logits: Logits) -> Float32Array:
    weights = np.array([entry.waveform_weight for entry in _read_entries().values()], np.float32)
    return fuse_logits(logits.waveform, logits.mfcc, weights)


def calibrate_classifier(validation: Validation, logits: Logits, false_positives_per_hour: float) -> ClassifierFit:
    """Rewrite the thresholds of the labels that are on by default, except for smoke, which the alarm detector gates.

    The other labels keep theirs, and their rate of false positives becomes their budget in the verifier.
    """
    scenes, entries, fused = validation.scenes, _read_entries(), fuse_model_logits(logits)
    labels = tuple(label for label in scenes.default_labels if label != SMOKE_ALARM)
    for field, values in ("waveform", logits.waveform), ("mfcc", logits.mfcc), ("fused", fused):
        row_logits = scenes.compute_row_maxima(values)
        thresholds, margins = validation.cross_validate_thresholds(row_logits, {labels: false_positives_per_hour})
        if field == "fused":
            floors = np.float32([_MIN_CLASSIFIER_THRESHOLDS.get(label, -np.inf) for label in scenes.labels])
            thresholds, margins = np.maximum(thresholds, floors), np.minimum(margins, row_logits - floors)
        for label in labels:
            threshold = round(float(thresholds[scenes.labels.index(label)]), 2)
            entries[label] = structs.replace(entries[label], **{f"{field}_threshold": threshold})
    write_json(entries, MODEL_DIRECTORY / CALIBRATION_FILE_NAME)
    budgets = {labels: false_positives_per_hour}
    optional_peaks = scenes.find_label_peaks(row_logits, scenes.optional_labels, validation.is_new)
    for label, peaks in zip(scenes.optional_labels, optional_peaks, strict=True):
        budgets[label,] = compute_false_positive_rate(peaks, entries[label].fused_threshold)
    return ClassifierFit(
        fused, np.float32([entries[label].fused_threshold for label in scenes.labels]), margins, budgets
    )


def choose_low_logits(validation: Validation, logits: Float32Array, requests_per_hour: float) -> Float32Array:
    """Return the logit of each label that background audio reaches in `requests_per_hour` request intervals."""
    scenes = validation.scenes
    is_background = np.isin(scenes.step_rows, np.flatnonzero(validation.is_new & ~scenes.is_event))
    is_own_clip = scenes.row_labels[:, None] == scenes.labels
    background = np.where(is_own_clip[scenes.step_rows], -np.inf, logits)[is_background]
    interval_count = len(background) // MIN_REQUEST_INTERVAL_STEPS
    intervals = background[: interval_count * MIN_REQUEST_INTERVAL_STEPS].reshape(interval_count, -1, logits.shape[1])
    fraction = requests_per_hour * MIN_REQUEST_INTERVAL_STEPS * STEP_SECONDS / 3600
    return np.asarray(np.quantile(intervals.max(axis=1), 1 - fraction, axis=0, method="lower"), np.float32)


class VerifierCalibrator:
    """Applies a set of zones to the mined requests, and fits rules to the requests that remain."""

    def __init__(
        self,
        validation: Validation,
        classifier: ClassifierFit,
        requests: Requests,
        requests_per_hour: float,
        *,
        is_light: bool,
    ) -> None:
        """The light mode verifies neither smoke nor `scenes.optional_labels`, whose recall it did not raise."""
        self.scenes = scenes = validation.scenes
        self._validation, self._steps, self._budgets = validation, requests.steps, dict(classifier.budgets)
        row_logits = scenes.compute_row_maxima(classifier.logits) - classifier.thresholds
        lows = expit(choose_low_logits(validation, classifier.logits, requests_per_hour) - classifier.thresholds)
        self.zones = {
            label: Zone(float(f"{min(low, 0.1):.2g}"), _ZONE_HIGH)
            for label, low in zip(scenes.labels, lows, strict=True)
            if label != SMOKE_ALARM and not (is_light and label in scenes.optional_labels)
        }
        # The smoke alarm's zone is too narrow to fit anything in, so all of its mined requests are used.
        bounds = [structs.astuple(self.zones.get(label, Zone(1 if is_light else 0, 1))) for label in scenes.labels]
        low_logits, high_logits = logit(bounds).T
        self._is_confident = row_logits >= high_logits
        device_logits = requests.device_logits - classifier.thresholds
        is_new = validation.is_new[scenes.step_rows[requests.steps]]
        self.device_logits = np.where(
            (device_logits >= low_logits) & is_new[:, None], device_logits, np.float32(-np.inf)
        )
        if not is_light:
            self.zones = {SMOKE_ALARM: _SMOKE_ZONE} | self.zones
            self._budgets[SMOKE_ALARM,] = _SMOKE_FALSE_POSITIVES_PER_HOUR

    def fit_learned_rule(self, inputs: Inputs) -> VerifierFit:
        validation, labels = self._validation, self.scenes.labels
        selections = [*map(validation.get_training_rows, range(FOLD_COUNT)), validation.is_new]
        weights = np.zeros((len(selections), len(labels), len(inputs)))
        for group in next(iter(self._budgets)), self.scenes.optional_labels, (SMOKE_ALARM,):
            weights[:, [*map(labels.index, group)]] = fit_weights(
                validation.scenes, self._steps, inputs, group, selections
            )
        margins = np.zeros(self._is_confident.shape, np.float32)
        for fold in range(FOLD_COUNT):
            row_logits = validation.scenes.compute_row_maxima(_fuse_inputs(inputs, weights[fold]), self._steps)
            thresholds = validation.choose_fold_thresholds(row_logits, self._budgets, fold)
            margins[validation.folds == fold] = (row_logits - thresholds)[validation.folds == fold]
        offsets, _ = self.fit_offsets(_fuse_inputs(inputs, weights[-1]))
        label_weights = {
            label: dict(zip(inputs, weights[-1, labels.index(label)].tolist(), strict=True)) for label in self.zones
        }
        calibration = Calibration(LEARNED_RULE, self.zones, label_weights, {LEARNED_RULE: offsets})
        return VerifierFit(calibration, self._add_confident_alerts(margins))

    def fit_offsets(self, logits: Float32Array) -> tuple[dict[str, float], Float32Array]:
        """Return the offsets and the margins of a rule that gives `logits`, with shape (requests, labels)."""
        row_logits = self._validation.scenes.compute_row_maxima(logits, self._steps)
        thresholds, margins = self._validation.cross_validate_thresholds(row_logits, self._budgets)
        offsets: Mapping[str, float] = dict(zip(self._validation.scenes.labels, thresholds.tolist(), strict=True))
        return {label: round(offsets[label], 2) for label in self.zones}, self._add_confident_alerts(margins)

    def _add_confident_alerts(self, margins: Float32Array) -> Float32Array:
        return np.where(self._is_confident, np.float32(np.inf), margins)


def _read_entries() -> dict[str, LabelCalibration]:
    return json.decode((MODEL_DIRECTORY / CALIBRATION_FILE_NAME).read_bytes(), type=dict[str, LabelCalibration])


def _fuse_inputs(inputs: Inputs, weights: NDArray[np.float64]) -> Float32Array:
    return np.column_stack([apply_weights(inputs, column, row) for column, row in enumerate(weights)])
