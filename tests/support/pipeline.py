"""Runs audio through a pipeline or the command line, with the shipped models or scripted scores."""

import subprocess

import numpy as np

from edgeguard.api import create_pipeline, process_recording
from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES
from edgeguard.config.schema import build_default_rules
from edgeguard.detection.detector import CLASSIFIER_NAME, Prediction
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.events import AlertStarted
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.labels import load_registry
from edgeguard.sources.resampler import Capture
from tools.testing.process import EDGEGUARD_COMMAND

REGISTRY = load_registry()
DEFAULT_RULES = build_default_rules(REGISTRY)


class ScriptedClassifier:
    """Gives `label` the next of `scores` at each step, and then zeros."""

    name, labels = CLASSIFIER_NAME, REGISTRY.model_labels

    def __init__(self, label, scores):
        self._column, self._scores = self.labels.index(label), iter(scores)

    def predict(self, features):
        scores = np.zeros((features.step_count, len(self.labels)), np.float32)
        scores[:, self._column] = [next(self._scores, 0) for _ in range(features.step_count)]
        return Prediction(scores, {"waveform": scores / 2, "mfcc": scores / 4}, embedding=scores)


def trim_to_steps(samples):
    return np.asarray(samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES], np.float32)


def predict_scores(samples):
    """Return the shipped classifier's score at each step, by label."""
    scores = SoundClassifier().predict(FeatureExtractor().extract_features(trim_to_steps(samples))).scores
    return dict(zip(REGISTRY.model_labels, scores.T, strict=True))


def detect_alerts(captures, rules=DEFAULT_RULES):
    """Return the label and offset of each alert that the shipped models raise."""
    effects = process_recording(create_pipeline(REGISTRY, rules, "test"), captures)
    return [(effect.label, effect.offset_seconds) for effect in effects if isinstance(effect, AlertStarted)]


def detect_labels(captures, rules=DEFAULT_RULES):
    return [label for label, _ in detect_alerts(captures, rules)]


def detect_labels_in_samples(samples, rules=DEFAULT_RULES):
    return detect_labels([Capture(SAMPLE_RATE_HZ, samples.astype(np.float32)[:, None])], rules)


def run_edgeguard(*arguments, **options):
    result = subprocess.run(
        [*EDGEGUARD_COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result
