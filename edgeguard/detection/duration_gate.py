"""Implements `min_seconds`: a label's scores reach the alert tracker only once its sound has lasted that long."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.schema import Rules
from edgeguard.detection.alert_tracker import HOLD_SECONDS, KEEP_ALIVE_FRACTION
from edgeguard.labels import LabelRegistry

MAX_GAP_FRACTION = 0.3
"""A gap of this fraction of `min_seconds`, or of HOLD_SECONDS if that is shorter, restarts the wait."""


@dataclass
class _Run:
    """One occurrence of a sound, including its short gaps."""

    duration_seconds: float = 0.0
    gap_seconds: float = 0.0
    has_passed: bool = False


class DurationGate:
    def __init__(self, rules: Rules, registry: LabelRegistry) -> None:
        self._runs: dict[str, _Run] = {}
        self.set_rules(rules, registry)

    def set_rules(self, rules: Rules, registry: LabelRegistry) -> None:
        """A run continues under the new `rules`, and while its label is muted."""
        self._rules = {
            label: rules[label]
            for label in registry.audio_labels
            if rules[label].min_seconds and not registry[label].life_safety
        }
        self._columns = {label: registry.audio_labels.index(label) for label in self._rules}
        self._runs = {label: run for label, run in self._runs.items() if label in self._rules}

    def find_waiting_steps(self, scores: Float32Array) -> dict[str, list[int]]:
        """Advance by `scores`, shaped (steps, audio labels). Return the steps at which each label must not alert."""
        return {
            label: [index for index, score in enumerate(scores[:, column].tolist()) if not self._advance(label, score)]
            for label, column in self._columns.items()
        }

    def process_idle_time(self, seconds: float) -> None:
        for label in list(self._runs):
            self._add_gap(label, seconds)

    def _advance(self, label: str, score: float) -> bool:
        rule, run = self._rules[label], self._runs.get(label)
        threshold = float(np.float32(rule.threshold))
        if run is None:
            if not score >= threshold:
                return False
            run = self._runs[label] = _Run()
        if score >= threshold * KEEP_ALIVE_FRACTION:
            run.duration_seconds += run.gap_seconds + STEP_SECONDS
            run.gap_seconds = 0.0
            run.has_passed |= run.duration_seconds >= rule.min_seconds
        else:
            self._add_gap(label, STEP_SECONDS)
        return run.has_passed

    def _add_gap(self, label: str, seconds: float) -> None:
        run = self._runs[label]
        run.gap_seconds += seconds
        # After the wait, the run lasts as long as its alert.
        max_gap_seconds = HOLD_SECONDS if run.has_passed else MAX_GAP_FRACTION * self._rules[label].min_seconds
        if run.gap_seconds >= min(max_gap_seconds, HOLD_SECONDS):
            del self._runs[label]


def clear_waiting_steps(
    scores: Float32Array, labels: Sequence[str], waiting_steps: dict[str, list[int]]
) -> Float32Array:
    """Return `scores`, whose columns are `labels`, with zeros at `waiting_steps`."""
    if not waiting_steps:
        return scores
    scores = scores.copy()
    for label, step_indices in waiting_steps.items():
        if label in labels:
            scores[step_indices, labels.index(label)] = 0
    return scores
