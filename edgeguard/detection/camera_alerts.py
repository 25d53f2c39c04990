"""The camera's part of a pipeline: computes the three camera alerts from frame analyses and audio scores."""

import math
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
from msgspec.structs import astuple

from edgeguard.config.camera import CameraSettings
from edgeguard.config.schema import Rules
from edgeguard.detection.alert_tracker import KEEP_ALIVE_FRACTION, AlertTracker
from edgeguard.detection.av_fusion import AudioScoreEnvelope, fuse_modalities
from edgeguard.detection.camera_health import CameraHealthMonitor
from edgeguard.detection.crowd import compute_visual_score
from edgeguard.detection.outage import REPORT_INTERVAL_SECONDS
from edgeguard.detection.smoothing import compute_ema_alpha
from edgeguard.events import AlertEnded, AlertStarted, AudioScores, Effect
from edgeguard.labels import EMOTION_CLUSTER, FUSED_ALERT, OVERCROWDING, LabelRegistry
from edgeguard.video_types import CameraScores, FrameAnalysis, FrameTimeout, SceneScores

MIN_SCORE_REPORT_INTERVAL_SECONDS = 2.0
_MIN_REPORTED_SCORE_CHANGE = 0.05


class CameraAlertDetector:
    def __init__(
        self, settings: CameraSettings, rules: Rules, alert_ids: Iterator[str], has_audio: bool, registry: LabelRegistry
    ) -> None:
        self._settings, self._rules, self._alert_ids, self._registry = settings, rules, alert_ids, registry
        self._alerts = AlertTracker(rules)
        self._health = CameraHealthMonitor(settings.frozen_seconds)
        self._audio = AudioScoreEnvelope(settings) if has_audio else None
        self._offset_seconds, self._has_started = 0.0, False
        self._smoothed_face_count = self._smoothed_cluster_size = self._smoothed_visual_score = 0.0
        self._reported_scores, self._reported_at = SceneScores(), -math.inf

    def set_rules(self, rules: Rules) -> list[AlertEnded]:
        self._rules = rules
        return self._alerts.set_rules(rules, self._offset_seconds)

    def end_alerts(self) -> list[AlertEnded]:
        return self._alerts.end_all_alerts(self._offset_seconds)

    def process_audio(self, audio_scores: AudioScores, suppressed_labels: Collection[str]) -> None:
        """Update the audio score from the enabled built-in labels, except `suppressed_labels`, which match a mark."""
        if self._audio is None:
            return
        # Speech, a doorbell or a custom sound is no sign of danger.
        built_in_labels = {label for label, spec in self._registry.items() if spec.kind == "built_in"}
        column_mask = [
            label in built_in_labels and self._rules[label].enabled and label not in suppressed_labels
            for label in audio_scores.labels
        ]
        step_scores = audio_scores.scores[:, column_mask].max(axis=1, initial=0)
        for step_score, level_dbfs in zip(step_scores.tolist(), audio_scores.level_dbfs.tolist(), strict=True):
            self._audio.process_step(step_score, level_dbfs)

    def process_frame(self, analysis: FrameAnalysis, open_audio_labels: Collection[str]) -> list[Effect]:
        """Return the effects of `analysis`. The last one is always its `CameraScores`."""
        elapsed_seconds = self._advance_clock(analysis.seconds)
        health_reports = self._health.process_frame(analysis, elapsed_seconds)
        # A frozen image counts as empty, so that it keeps no alert open.
        effective_analysis = FrameAnalysis(analysis.seconds, quality=0.0) if self._health.is_frozen else analysis
        # Capped, so that the first frame after a gap has no more weight than any other frame.
        max_smoothing_seconds = max(1.0, 2 / self._settings.detection_fps)
        smoothing_seconds = math.inf if analysis.is_still_image else min(elapsed_seconds, max_smoothing_seconds)
        scene_scores, label_scores = self._update_scores(effective_analysis, smoothing_seconds)
        alert_effects = self._update_alerts(label_scores, effective_analysis, scene_scores, elapsed_seconds)
        open_labels = (*open_audio_labels, *self._alerts.open_labels)
        ordered_scores = tuple(label_scores.get(label, 0.0) for label in self._registry.camera_labels)
        camera_scores = CameraScores(analysis, scene_scores, open_labels, self._health.error, ordered_scores)
        return [*health_reports, *alert_effects, *self._report_scores(scene_scores), camera_scores]

    def handle_timeout(self, timeout: FrameTimeout) -> list[Effect]:
        """Treat the time up to `timeout.seconds` as an empty scene, so that open alerts end."""
        elapsed_seconds = self._advance_clock(timeout.seconds)
        empty_analysis = FrameAnalysis(timeout.seconds, quality=0.0)
        scene_scores, label_scores = self._update_scores(empty_analysis, elapsed_seconds)
        alert_effects = self._update_alerts(label_scores, empty_analysis, scene_scores, elapsed_seconds)
        return [*self._health.record_idle(elapsed_seconds, timeout.error, timeout.code), *alert_effects]

    def _advance_clock(self, offset_seconds: float) -> float:
        """Return the seconds elapsed since the previous call."""
        elapsed_seconds = max(0.0, offset_seconds - self._offset_seconds) if self._has_started else 0.0
        self._offset_seconds, self._has_started = max(self._offset_seconds, offset_seconds), True
        if self._audio:
            self._audio.advance_time(elapsed_seconds)
        return elapsed_seconds

    def _update_scores(self, analysis: FrameAnalysis, elapsed_seconds: float) -> tuple[SceneScores, dict[str, float]]:
        """Advance the moving averages by `elapsed_seconds`. Return the scene's scores, and each label's score."""
        settings, face_count = self._settings, len(analysis.faces)
        alpha = compute_ema_alpha(elapsed_seconds, settings.smoothing_seconds)
        visual_score = compute_visual_score(analysis.faces, settings.max_faces)
        self._smoothed_face_count += alpha * (face_count - self._smoothed_face_count)
        self._smoothed_cluster_size += alpha * (_get_max_cluster_size(analysis) - self._smoothed_cluster_size)
        self._smoothed_visual_score += alpha * (visual_score - self._smoothed_visual_score)

        label_scores = dict.fromkeys((OVERCROWDING, EMOTION_CLUSTER, FUSED_ALERT), 0.0)
        if limit := settings.max_faces:
            face_counts = limit + 0.25, limit + 0.5, 2 * limit + 1
            label_scores[OVERCROWDING] = _scale_score(self._smoothed_face_count, *face_counts)
        # Expressions in a very low-quality image are unreliable.
        if analysis.quality >= settings.min_modality_score:
            cluster_sizes = settings.cluster_faces / 2, settings.cluster_faces - 0.5, 2 * settings.cluster_faces
            label_scores[EMOTION_CLUSTER] = _scale_score(self._smoothed_cluster_size, *cluster_sizes)
        if self._audio is None:
            return SceneScores(face_count, self._smoothed_visual_score), label_scores
        fused_score, has_both_modalities = fuse_modalities(
            self._audio, self._smoothed_visual_score, analysis.quality, settings
        )
        if fused_score and has_both_modalities:
            label_scores[FUSED_ALERT] = _scale_score(fused_score, settings.fused_off, settings.fused_on, 1)
        return SceneScores(face_count, self._smoothed_visual_score, self._audio.score, fused_score), label_scores

    def _update_alerts(
        self, label_scores: dict[str, float], analysis: FrameAnalysis, scene_scores: SceneScores, elapsed_seconds: float
    ) -> list[Effect]:
        effects: list[Effect] = []
        for label, score in label_scores.items():
            create_alert = partial(self._create_alert, label, score, analysis, scene_scores)
            rule = self._rules[label]
            effects += self._alerts.process_score(
                label, score, rule, elapsed_seconds, self._offset_seconds, create_alert
            )
        return effects

    def _create_alert(self, label: str, score: float, analysis: FrameAnalysis, scene: SceneScores) -> AlertStarted:
        negative_count = sum(face.is_negative for face in analysis.faces)
        description = {
            OVERCROWDING: f"faces in view: {scene.faces}, where the limit is {self._settings.max_faces}",
            EMOTION_CLUSTER: f"{_get_max_cluster_size(analysis)} faces close together look angry, afraid or sad",
            FUSED_ALERT: f"heard and seen together; faces in view: {scene.faces}, negative: {negative_count}",
        }[label]
        optional_scores = {"camera": score, "visual": scene.visual, "sound": scene.sound, "fused": scene.fused}
        scores = {name: value for name, value in optional_scores.items() if value is not None}
        return AlertStarted(
            next(self._alert_ids), label, self._offset_seconds, "camera", scores, None, scene_description=description
        )

    def _report_scores(self, scores: SceneScores) -> list[SceneScores]:
        """Return `scores` if they have changed enough, or if the periodic report is due."""
        elapsed_seconds = self._offset_seconds - self._reported_at
        if elapsed_seconds < MIN_SCORE_REPORT_INTERVAL_SECONDS:
            return []
        value_pairs = zip(astuple(scores), astuple(self._reported_scores), strict=True)
        max_change = max(abs((current or 0) - (previous or 0)) for current, previous in value_pairs)
        if max_change < _MIN_REPORTED_SCORE_CHANGE and elapsed_seconds < REPORT_INTERVAL_SECONDS:
            return []
        self._reported_scores, self._reported_at = scores, self._offset_seconds
        return [scores]


def _get_max_cluster_size(analysis: FrameAnalysis) -> int:
    return max(map(len, analysis.clusters), default=0)


def _scale_score(value: float, off_value: float, on_value: float, max_value: float) -> float:
    """Scale `value` so that, at the default threshold, an alert starts at `on_value` and lasts to `off_value`."""
    return float(np.interp(value, [0, off_value, on_value, max_value], [0, 0.5 * KEEP_ALIVE_FRACTION, 0.5, 1]))
