"""The state machine of one place: events in, effects out."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.config.camera import CameraSettings
from edgeguard.config.schema import Rules
from edgeguard.detection.alarms.classifier_gate import ClassifierGate
from edgeguard.detection.alarms.detector import AlarmDetector
from edgeguard.detection.alert_tracker import AlertTracker
from edgeguard.detection.audio_health import AudioHealthMonitor
from edgeguard.detection.detector import CLASSIFIER_NAME, Detector, EmbeddingDetector, Prediction, ScoreMerger
from edgeguard.detection.duration_gate import DurationGate, clear_waiting_steps
from edgeguard.detection.loudness import LoudnessDetector
from edgeguard.detection.spectrum import SILENCE_DBFS, AudioFeatures, FeatureExtractor
from edgeguard.detection.suppression import FalseAlarmFilter
from edgeguard.events import (
    AlertStarted,
    AudioBlock,
    AudioScores,
    CameraChanged,
    Effect,
    Event,
    MarksChanged,
    RulesChanged,
    SourceEnded,
    SourceFailed,
    SourceIdle,
    VerificationResult,
)
from edgeguard.health import AudioHealth
from edgeguard.labels import LOUD_NOISE, LabelRegistry
from edgeguard.video_types import FrameAnalysis, FrameTimeout

if TYPE_CHECKING:
    from edgeguard.detection.camera_alerts import CameraAlertDetector
    from edgeguard.detection.cascade import CascadeConfig

TAIL_STEPS = 4
"""The steps of silence appended to a recording, so that a sound at its very end is still detected."""

_LEVEL_STEPS = 8
"""An alert reports the highest level of this many steps, since it may start in a pause or just after the sound."""


class Pipeline:
    def __init__(
        self,
        classifier: Detector | None,
        rules: Rules,
        id_prefix: str,
        silence_is_fault: bool = True,
        cascade_config: "CascadeConfig | None" = None,
        camera_settings: CameraSettings | None = None,
        *,
        registry: LabelRegistry,
        embedding_detectors: Sequence[EmbeddingDetector] = (),
    ) -> None:
        """`classifier` is None for a place with no microphone, and `camera_settings` for one with no camera.

        `embedding_detectors` score the household labels, AudioSet classes and custom sounds of `registry`.
        """
        self._registry, self._rules = registry, rules
        self._alert_ids = (f"{id_prefix}-{number}" for number in itertools.count(1))
        self._feature_extractor = FeatureExtractor()
        self._loudness = LoudnessDetector(rules[LOUD_NOISE].level_dbfs)
        self._alarms = AlarmDetector()
        self._gate = ClassifierGate(classifier.labels if classifier else ())
        self._detectors: Sequence[Detector] = (classifier, self._alarms, self._loudness) if classifier else ()
        self._embedding_detectors = embedding_detectors
        self._create_mergers()
        self._duration_gate = DurationGate(rules, registry)
        self._filter = FalseAlarmFilter(registry)
        self._alerts = AlertTracker(rules, self._filter.should_suppress, registry.audio_labels)
        self._cascade = cascade_config.create_cascade(self._alerts, rules, registry) if cascade_config else None
        self._health = AudioHealthMonitor(silence_is_fault)
        self._pending_samples: Float32Array = np.empty(0, np.float32)
        self._received_sample_count = 0
        self._scored_sample_count = 0
        self._dc_offset = 0.0
        self._recent_dbfs: Float32Array = np.full(_LEVEL_STEPS - 1, SILENCE_DBFS, np.float32)
        self._camera = self._create_camera_detector(camera_settings)

    def step(self, event: Event) -> list[Effect]:
        """Advance the state machine by one `event`. Never blocks, and never reads a clock."""
        effects = self._handle_event(event)
        return [*self._filter.pop_suppressed(), *effects]

    def set_labels(
        self, registry: LabelRegistry, rules: Rules, embedding_detectors: Sequence[EmbeddingDetector]
    ) -> list[Effect]:
        """Replace the labels that a config adds. The others keep their state and their open alerts."""
        self._registry, self._embedding_detectors = registry, embedding_detectors
        self._create_mergers()
        return self._set_rules(rules)

    def _create_mergers(self) -> None:
        detectors: list[Detector | EmbeddingDetector] = [*self._detectors, *self._embedding_detectors]
        self._merger = ScoreMerger(detectors, self._registry.audio_labels)
        self._classifier_indices = [index for index, item in enumerate(detectors) if item.name == CLASSIFIER_NAME]
        self._classifier_merger = ScoreMerger(
            [detectors[index] for index in self._classifier_indices], self._registry.verifiable_labels
        )

    def _create_camera_detector(self, settings: CameraSettings | None) -> "CameraAlertDetector | None":
        if settings is None:
            return None
        # Imported here to save memory in a daemon with no camera.
        from edgeguard.detection.camera_alerts import CameraAlertDetector

        return CameraAlertDetector(settings, self._rules, self._alert_ids, bool(self._detectors), self._registry)

    def _handle_event(self, event: Event) -> list[Effect]:
        cascade, camera = self._cascade, self._camera
        match event:
            case FrameAnalysis():
                return camera.process_frame(event, self._alerts.open_labels) if camera else []
            case FrameTimeout():
                return camera.handle_timeout(event) if camera else []
            case CameraChanged(settings):
                self._camera = self._create_camera_detector(settings)
                return [*camera.end_alerts()] if camera else []
            case SourceIdle() if not self._detectors:
                return []
            case AudioBlock(samples, statistics):
                self._health.statistics = statistics
                self._received_sample_count += len(samples)
                return self._process_audio(samples)
            case VerificationResult():
                return cascade.apply_result(event, self._offset_seconds) if cascade else []
            case SourceIdle(seconds):
                self._duration_gate.process_idle_time(seconds)
                ends = self._alerts.process_idle_time(seconds, self._offset_seconds)
                expired = cascade.process_idle_time(seconds, self._offset_seconds) if cascade else []
                return [*ends, *expired, *self._health.record_idle(seconds)]
            case SourceFailed(error):
                return [*self._health.record_failure(error)]
            case SourceEnded(last_block):
                if last_block:
                    self._health.statistics = last_block.statistics
                    self._received_sample_count += len(last_block.samples)
                    self._pending_samples = np.concatenate([self._pending_samples, last_block.samples])
                effects = self._process_audio(self._build_tail())
                effects += cascade.flush_candidates(self._offset_seconds) if cascade else []
                return [*effects, *self._alerts.end_all_alerts(self._offset_seconds), *self._health.record_end()]
            case RulesChanged(rules):
                return self._set_rules(rules)
            case MarksChanged(templates):
                self._filter.set_templates(templates)
                return []

    @property
    def _offset_seconds(self) -> float:
        return min(self._scored_sample_count, self._received_sample_count) / SAMPLE_RATE_HZ

    def _set_rules(self, rules: Rules) -> list[Effect]:
        self._rules = rules
        self._loudness.threshold_dbfs = rules[LOUD_NOISE].level_dbfs
        self._duration_gate.set_rules(rules, self._registry)
        if self._cascade:
            self._cascade.set_rules(rules, self._registry)
        ends = self._alerts.set_rules(rules, self._offset_seconds, self._registry.audio_labels)
        return [*ends, *(self._camera.set_rules(rules) if self._camera else ())]

    def _build_tail(self) -> Float32Array:
        pending = self._pending_samples
        # A fall from a DC offset to zero would be a click.
        value = self._dc_offset
        if len(pending) >= STEP_SAMPLES or (len(pending) and self._scored_sample_count == 0):
            value = float(pending[: len(pending) // STEP_SAMPLES * STEP_SAMPLES or None][-STEP_SAMPLES:].mean())
        return np.full(TAIL_STEPS * STEP_SAMPLES + -len(pending) % STEP_SAMPLES, value, np.float32)

    def _process_audio(self, samples: Float32Array) -> list[Effect]:
        if len(self._pending_samples):
            samples = np.concatenate([self._pending_samples, samples])
        sample_count = len(samples) - len(samples) % STEP_SAMPLES
        samples, self._pending_samples = samples[:sample_count], samples[sample_count:]
        if not sample_count or not self._detectors:
            return []
        self._dc_offset = float(samples[-STEP_SAMPLES:].mean())
        start = self._scored_sample_count
        self._scored_sample_count += sample_count
        step_ends = range(start + STEP_SAMPLES, self._scored_sample_count + 1, STEP_SAMPLES)
        offsets = [min(end, self._received_sample_count) / SAMPLE_RATE_HZ for end in step_ends]
        return self._process_steps(self._feature_extractor.extract_features(samples), offsets)

    def _process_steps(self, features: AudioFeatures, offsets: list[float]) -> list[Effect]:
        classifier, _, *other_detectors = self._detectors
        alarms = self._alarms.predict(features)
        classification = self._gate.filter_prediction(classifier.predict(features), alarms)
        predictions = [classification, alarms, *(detector.predict(features) for detector in other_detectors)]
        self._alerts.set_new_sources({(label, offsets[index]) for index, label in alarms.new_sources})
        assert classification.embedding is not None
        predictions += [detector.predict(features, classification.embedding) for detector in self._embedding_detectors]
        audio = AudioScores(
            self._merger.merge_scores(predictions),
            features.level_dbfs,
            features.samples,
            features.power,
            classification.embedding,
            self._registry.audio_labels,
        )
        self._filter.update_audio(audio)
        self._recent_dbfs = np.concatenate([self._recent_dbfs[1 - _LEVEL_STEPS :], features.level_dbfs])
        create_alert = partial(self._create_alert, predictions, offsets)
        health: Sequence[AudioHealth] = self._health.process_levels(features.level_dbfs)
        waiting_steps = self._duration_gate.find_waiting_steps(audio.scores)
        scores = clear_waiting_steps(audio.scores, audio.labels, waiting_steps)
        changes: Sequence[Effect]
        if self._cascade is None:
            changes = self._alerts.process_steps(scores, offsets, create_alert)
        else:
            verifiable_scores = clear_waiting_steps(
                self._classifier_merger.merge_scores([predictions[index] for index in self._classifier_indices]),
                self._registry.verifiable_labels,
                waiting_steps,
            )
            changes = self._cascade.process_steps(features.samples, verifiable_scores, scores, offsets, create_alert)
            health = [replace(report, verifier_error=self._cascade.error) for report in health]
        if self._camera:
            self._camera.process_audio(
                audio, self._filter.get_suppressed_labels(offsets[-1]) - set(self._alerts.open_labels)
            )
        return [*health, *changes, audio]

    def _create_alert(
        self, predictions: Sequence[Prediction], offsets: list[float], label: str, step_index: int
    ) -> AlertStarted:
        detector, scores, description = self._merger.attribute_score(predictions, label, step_index)
        return AlertStarted(
            next(self._alert_ids),
            label,
            offsets[step_index],
            detector,
            scores,
            level_dbfs=float(self._recent_dbfs[step_index : step_index + _LEVEL_STEPS].max()),
            embedding=self._filter.compute_signature(step_index),
            description=description,
        )
