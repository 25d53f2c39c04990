"""Runs the alarm detector alone on samples."""

from typing import NamedTuple

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, STEP_SECONDS
from edgeguard.detection.alarms.detector import AlarmDetector
from edgeguard.detection.spectrum import FeatureExtractor


class Detection(NamedTuple):
    label: str
    start_seconds: float
    end_seconds: float
    description: str


def build_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE_HZ), np.float32)


def mix_sounds(*sounds):
    sample_count = max(map(len, sounds))
    return sum(np.pad(samples, (0, sample_count - len(samples))) for samples in sounds)


def extract_features(samples):
    return FeatureExtractor().extract_features(
        np.asarray(samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES], np.float32)
    )


def predict_alarms(samples):
    return AlarmDetector().predict(extract_features(samples))


def find_detections(samples):
    """Return a `Detection` for each run of scores over the default threshold, sorted by label."""
    prediction, detections = predict_alarms(samples), []
    for label, scores in zip(AlarmDetector.labels, prediction.scores.T, strict=True):
        for start, end in np.flatnonzero(np.diff(scores >= 0.5, prepend=0, append=0)).reshape(-1, 2):
            description = prediction.descriptions[start, label]
            detections.append(Detection(label, (start + 1) * STEP_SECONDS, (end + 1) * STEP_SECONDS, description))
    return detections


def detect_labels(samples):
    return [detection.label for detection in find_detections(samples)]
