"""Decides when to request verification of an uncertain score, and applies the result or its timeout."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.config.schema import Rules, Zone
from edgeguard.detection.alert_tracker import AlertFactory, AlertTracker
from edgeguard.events import AlertStarted, Effect, UncertainScore, VerificationRequested, VerificationResult
from edgeguard.labels import LabelRegistry

REQUEST_STEPS = 20
REQUEST_SAMPLES = REQUEST_STEPS * STEP_SAMPLES
REQUEST_DELAY_STEPS = 1
"""A request is delayed by this many steps, because the score of a short sound takes several steps to peak."""
MIN_REQUEST_INTERVAL_STEPS = 4
"""The minimum interval between two requests."""

VERIFIER_NAME = "second_opinion"
TIMEOUT_ERROR = "no verdict came in time"


@dataclass(frozen=True)
class CascadeConfig:
    """When and how a pipeline requests verification."""

    zones: Mapping[str, Zone]
    deadline_seconds: float
    parallel: bool
    """If True, all audio is verified, and not only the scores within `zones`."""
    generate_request_id: Callable[[], str]
    verify_synchronously: Callable[[VerificationRequested], VerificationResult] | None = None
    """Verifies synchronously, for recordings. If None, requests are effects and results are events."""
    audioset_zone: Zone | None = None
    """The zone of every label that is an AudioSet class, and has no entry in `zones`."""

    def create_cascade(self, alerts: AlertTracker, rules: Rules, registry: LabelRegistry) -> "Cascade":
        return Cascade(self, alerts, rules, registry)


@dataclass(frozen=True)
class _Candidate:
    start: AlertStarted
    """The alert that the label's highest score would have started."""
    uncertain_score: UncertainScore
    detected_at: int


@dataclass(frozen=True)
class _PendingRequest:
    candidates: Mapping[str, _Candidate]
    expires_at: int


class Cascade:
    """Counts time in samples, including the time for which the source was idle."""

    def __init__(self, config: CascadeConfig, alerts: AlertTracker, rules: Rules, registry: LabelRegistry) -> None:
        self.error: str | None = None
        """Why the last request failed. While it is set, no alert waits for verification."""
        self._config, self._alerts, self._registry = config, alerts, registry
        self._recent_steps: deque[Float32Array] = deque(maxlen=REQUEST_STEPS)
        self._candidates: dict[str, _Candidate] = {}
        self._pending_requests: dict[str, _PendingRequest] = {}
        self._now = self._next_request_at = 0
        self.set_rules(rules)

    def set_rules(self, rules: Rules, registry: LabelRegistry | None = None) -> None:
        """`registry`, if given, replaces the current one. The candidates of labels that it lacks are dropped."""
        self._rules, self._registry = rules, registry or self._registry
        config, labels = self._config, self._registry.verifiable_labels
        self._zones = {label: zone for label in labels if (zone := self._fit_zone(label))}
        min_scores = {label: 0 if config.parallel else zone.low for label, zone in self._zones.items()}
        self._min_scores = np.array([min_scores.get(label, np.inf) for label in labels], "f4")
        self._thresholds = np.array(
            [rules[label].threshold if label in self._zones else np.inf for label in labels], "f4"
        )
        self._merged_columns = [self._registry.audio_labels.index(label) for label in labels]
        self._set_error(self.error)

    def process_steps(
        self,
        samples: Float32Array,
        classifier_scores: Float32Array,
        scores: Float32Array,
        offsets: Sequence[float],
        create_alert: AlertFactory,
    ) -> list[Effect]:
        """Call `AlertTracker.process_steps`, and request verification of the uncertain `classifier_scores`.

        The columns of `classifier_scores` are `registry.verifiable_labels`, and those of `scores` its `audio_labels`.
        """
        steps, merged_scores = samples.reshape(-1, STEP_SAMPLES), scores[:, self._merged_columns]
        is_other_detection = (merged_scores >= self._thresholds) & (merged_scores > classifier_scores)
        is_active = ((classifier_scores >= self._min_scores) | is_other_detection).any(axis=1)
        is_active[-1] = True
        effects: list[Effect] = []
        start = 0
        while start < len(steps):
            # A result affects the step after it, so only the steps in which nothing can happen are taken together.
            last = start if self._candidates or self._pending_requests else start + int(is_active[start:].argmax())
            span = slice(start, last + 1)
            self._recent_steps.extend(steps[span][-REQUEST_STEPS:])
            self._now += (last + 1 - start) * STEP_SAMPLES
            effects += self._alerts.process_steps(
                scores[span], offsets[span], partial(_create_shifted_alert, create_alert, start)
            )
            create_step_alert = partial(_create_shifted_alert, create_alert, last)
            effects += self._confirm_other_detections(merged_scores[last], is_other_detection[last], create_step_alert)
            self._update_candidates(classifier_scores[last], create_step_alert)
            effects += self._process_timers(offsets[last])
            start = last + 1
        return effects

    def process_idle_time(self, seconds: float, offset_seconds: float) -> list[Effect]:
        self._now += round(seconds * SAMPLE_RATE_HZ)
        return self._process_timers(offset_seconds)

    def apply_result(self, result: VerificationResult, offset_seconds: float) -> list[Effect]:
        """Decide the candidates of the request `result.id`. A late, repeated or unknown result is ignored."""
        request = self._pending_requests.pop(result.id, None)
        if request is None:
            return []
        self._set_error(result.error)
        return [
            start
            for candidate in request.candidates.values()
            for start in self._decide_candidate(candidate, result, offset_seconds)
        ]

    def flush_candidates(self, offset_seconds: float) -> list[Effect]:
        """At the end of the stream, decide every candidate: synchronously verified if possible, else by its score."""
        effects: list[Effect] = [
            effect
            for effect in self._request_verification(offset_seconds)
            if not isinstance(effect, VerificationRequested)
        ]
        for request_id in list(self._pending_requests):
            effects += self.apply_result(VerificationResult(request_id, error=self.error), offset_seconds)
        return effects

    def _fit_zone(self, label: str) -> Zone | None:
        """Return the zone of `label`, extended to its threshold, or None if `label` is not verified.

        A life-safety zone ends at the threshold, so it cannot delay or veto.
        """
        spec, rule = self._registry[label], self._rules[label]
        zone = self._config.zones.get(label, self._config.audioset_zone if spec.kind == "audioset" else None)
        if zone is None or not rule.enabled:
            return None
        low = min(zone.low, rule.threshold)
        high = rule.threshold if spec.life_safety else max(zone.high, rule.threshold)
        return Zone(low, high) if low < high else None

    def _confirm_other_detections(
        self, scores: Float32Array, is_detected: NDArray[np.bool_], create_alert: AlertFactory
    ) -> list[AlertStarted]:
        """Start the alerts of detectors other than the classifier, for which the zones are not calibrated."""
        starts: list[AlertStarted] = []
        for column in is_detected.nonzero()[0].tolist():
            label, score = self._registry.verifiable_labels[column], float(scores[column])
            if label not in self._alerts.open_labels and score < self._zones[label].high and not self.error:
                starts += self._alerts.confirm_alert(create_alert(label, 0), score, 0.0)
        return starts

    def _update_candidates(self, scores: Float32Array, create_alert: AlertFactory) -> None:
        for column in (scores >= self._min_scores).nonzero()[0].tolist():
            label, score = self._registry.verifiable_labels[column], float(scores[column])
            previous = self._candidates.get(label)
            if self._alerts.has_recent_detection(label) or (previous and previous.uncertain_score.score >= score):
                continue
            if not self._candidates:
                self._next_request_at = max(self._next_request_at, self._now + REQUEST_DELAY_STEPS * STEP_SAMPLES)
            zone = self._zones[label]
            self._candidates[label] = _Candidate(
                create_alert(label, 0), UncertainScore(score, zone.low, zone.high), self._now
            )

    def _process_timers(self, offset_seconds: float) -> list[Effect]:
        effects: list[Effect] = []
        for request_id, request in list(self._pending_requests.items()):
            if request.expires_at <= self._now:
                effects += self.apply_result(VerificationResult(request_id, error=TIMEOUT_ERROR), offset_seconds)
        if self._candidates and self._now >= self._next_request_at:
            effects += self._request_verification(offset_seconds)
        return effects

    def _request_verification(self, offset_seconds: float) -> list[Effect]:
        candidates = {
            label: candidate
            for label, candidate in self._candidates.items()
            if self._is_enabled(label) and not self._alerts.has_recent_detection(label)
        }
        self._candidates = {}
        if not candidates:
            return []
        config = self._config
        scores = {label: candidate.uncertain_score for label, candidate in candidates.items()}
        request = VerificationRequested(
            config.generate_request_id(), np.concatenate(self._recent_steps), scores, config.deadline_seconds
        )
        expires_at = self._now + round(config.deadline_seconds * SAMPLE_RATE_HZ)
        self._pending_requests[request.id] = _PendingRequest(candidates, expires_at)
        self._next_request_at = self._now + MIN_REQUEST_INTERVAL_STEPS * STEP_SAMPLES
        return (
            self.apply_result(config.verify_synchronously(request), offset_seconds)
            if config.verify_synchronously
            else [request]
        )

    def _decide_candidate(
        self, candidate: _Candidate, result: VerificationResult, offset_seconds: float
    ) -> list[AlertStarted]:
        start = replace(candidate.start, offset_seconds=offset_seconds)
        score = candidate.uncertain_score.score
        if start.label in result.scores:
            score = result.scores[start.label]
            start = replace(
                start, detector=VERIFIER_NAME, scores={VERIFIER_NAME: score, **start.scores}, caption=result.caption
            )
        # In single precision, as AlertTracker compares.
        if not self._is_enabled(start.label) or np.float32(score) < np.float32(self._rules[start.label].threshold):
            return []
        return self._alerts.confirm_alert(
            start, score, quiet_seconds=(self._now - candidate.detected_at) / SAMPLE_RATE_HZ
        )

    def _is_enabled(self, label: str) -> bool:
        return label in self._rules and self._rules[label].enabled

    def _set_error(self, error: str | None) -> None:
        self.error = error
        self._alerts.set_confident_scores({} if error else {label: zone.high for label, zone in self._zones.items()})


def _create_shifted_alert(create_alert: AlertFactory, start_index: int, label: str, step_index: int) -> AlertStarted:
    return create_alert(label, start_index + step_index)
