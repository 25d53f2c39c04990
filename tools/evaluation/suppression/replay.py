"""Scores a recording once, so that its alerts can be replayed with any marks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeguard.api import create_pipeline
from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS, Float32Array
from edgeguard.config.schema import Rules
from edgeguard.detection.alert_tracker import AlertTracker
from edgeguard.detection.clip_extractor import ClipExtractor
from edgeguard.detection.detector import CLASSIFIER_NAME
from edgeguard.detection.embeddings import SignatureExtractor
from edgeguard.detection.suppression import FalseAlarmFilter
from edgeguard.events import AlertStarted, AudioBlock, AudioScores, SourceEnded, SuppressionTemplate
from edgeguard.labels import LabelRegistry

_BLOCK_SAMPLES = 64 * STEP_SAMPLES


@dataclass(frozen=True, eq=False)
class ScoredRecording:
    registry: LabelRegistry
    rules: Rules
    scores: Float32Array
    signatures: dict[int, Float32Array]
    """By step index, for the steps that reach a threshold."""
    marks: list[tuple[AlertStarted, SuppressionTemplate]]
    """Each markable alert, and the template that its mark would have."""

    def replay_alerts(self, templates: Sequence[SuppressionTemplate], min_similarity: float) -> list[AlertStarted]:
        alert_filter = FalseAlarmFilter(self.registry, min_similarity)
        alert_filter.set_templates(tuple(templates))
        offsets = (STEP_SECONDS * np.arange(1, len(self.scores) + 1)).tolist()

        def create_alert(label: str, index: int) -> AlertStarted:
            return AlertStarted("", label, offsets[index], CLASSIFIER_NAME, {}, 0.0, embedding=self.signatures[index])

        tracker = AlertTracker(self.rules, alert_filter.should_suppress, self.registry.audio_labels)
        changes = tracker.process_steps(self.scores, offsets, create_alert)
        return [change for change in changes if isinstance(change, AlertStarted)]


def score_recording(samples: Float32Array, registry: LabelRegistry, rules: Rules) -> ScoredRecording:
    pipeline = create_pipeline(registry, rules, "recording")
    clip_extractor, signature_extractor = ClipExtractor(registry), SignatureExtractor()
    thresholds = np.float32(
        [rules[label].threshold if rules[label].enabled else np.inf for label in registry.audio_labels]
    )
    scores, signatures, starts, embeddings, step_count = [], {}, [], {}, 0
    blocks = map(AudioBlock, np.split(samples, range(_BLOCK_SAMPLES, len(samples), _BLOCK_SAMPLES)))
    for event in (*blocks, SourceEnded()):
        effects = pipeline.step(event)
        starts += [effect for effect in effects if isinstance(effect, AlertStarted)]
        embeddings |= {
            clip.alert_id: clip.embeddings for clip in clip_extractor.extract_clips(effects, keep_samples=False)
        }
        for audio in (effect for effect in effects if isinstance(effect, AudioScores)):
            signature_extractor.update_audio(audio)
            indices = np.flatnonzero((audio.scores >= thresholds).any(axis=1)).tolist()
            signatures |= {step_count + index: signature_extractor.compute_signature(index) for index in indices}
            scores.append(audio.scores)
            step_count += len(audio.scores)
    marks = [
        (start, SuppressionTemplate(start.id, start.label, embeddings[start.id]))
        for start in starts
        if embeddings[start.id] is not None
    ]
    return ScoredRecording(registry, rules, np.concatenate(scores), signatures, marks)
