"""Extracts the steps around each alert: their signatures for a mark, and their samples for a clip."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS, Float32Array
from edgeguard.detection.detector import CLASSIFIER_NAME
from edgeguard.detection.embeddings import SignatureExtractor
from edgeguard.events import AlertEnded, AlertStarted, AudioScores, DetectionSuppressed, Effect
from edgeguard.labels import LabelRegistry

PRE_ROLL_STEPS, POST_ROLL_STEPS = 16, 24
MIN_SCORE_FRACTION = 0.01
"""A mark keeps only the steps that score this fraction of the alert's score, which excludes unrelated sounds."""


@dataclass(frozen=True, eq=False)
class AlertClip:
    alert_id: str
    embeddings: Float32Array | None
    """None if the alert cannot be marked."""
    samples: Float32Array | None
    is_complete: bool = True
    """False for the copy at the alert's start."""
    is_suppressed: bool = False


class _Step(NamedTuple):
    labels: tuple[str, ...]
    scores: Float32Array
    signature: Float32Array
    samples: Float32Array | None


@dataclass
class _PendingClip:
    start: AlertStarted
    steps: list[_Step]
    is_markable: bool
    is_suppressed: bool = False
    remaining_steps: int = POST_ROLL_STEPS

    def build_clip(self, is_complete: bool) -> AlertClip:
        blocks = [step.samples for step in self.steps if step.samples is not None]
        samples = np.concatenate(blocks) if blocks else None
        return AlertClip(self.start.id, self._select_signatures(), samples, is_complete, self.is_suppressed)

    def _select_signatures(self) -> Float32Array | None:
        if not self.is_markable:
            return None
        min_score = MIN_SCORE_FRACTION * self.start.scores.get(CLASSIFIER_NAME, self.start.scores[self.start.detector])
        label = self.start.label
        signatures = [
            step.signature
            for step in self.steps
            if label in step.labels and step.scores[step.labels.index(label)] >= min_score
        ]
        return np.array(signatures if signatures else [self.start.embedding], np.float32)


class ClipExtractor:
    """Returns each clip twice: when its alert starts, so that it can be marked and played, and when it is complete."""

    def __init__(self, registry: LabelRegistry) -> None:
        # Labels that are added later are all markable.
        self._unmarkable_labels = registry.keys() - registry.markable_labels
        self._recent_steps: deque[_Step] = deque(maxlen=PRE_ROLL_STEPS)
        self._pending_clips: list[_PendingClip] = []
        self._step_count = 0
        self._signatures = SignatureExtractor()

    def extract_clips(self, effects: Sequence[Effect], keep_samples: bool) -> list[AlertClip]:
        """Process all `effects` of one `Pipeline.step`. Clips have samples only if `keep_samples`."""
        new_clips = [
            _PendingClip(effect, [], is_markable=effect.label not in self._unmarkable_labels)
            for effect in effects
            if isinstance(effect, AlertStarted)
        ]
        new_clips += [
            _PendingClip(effect.start, [], is_markable=False, is_suppressed=True)
            for effect in effects
            if isinstance(effect, DetectionSuppressed)
        ]
        new_clips.sort(key=lambda clip: clip.start.offset_seconds)
        started_ids = {clip.start.id for clip in new_clips}
        for audio in (effect for effect in effects if isinstance(effect, AudioScores)):
            self._signatures.update_audio(audio)
            for index, samples in enumerate(audio.samples.reshape(-1, STEP_SAMPLES)):
                while new_clips and new_clips[0].start.offset_seconds < (self._step_count + 0.5) * STEP_SECONDS:
                    self._start_clip(new_clips.pop(0))
                signature = self._signatures.compute_signature(index)
                self._append_step(
                    _Step(audio.labels, audio.scores[index], signature, samples if keep_samples else None)
                )
        for clip in new_clips:
            self._start_clip(clip)
        complete_ids = {effect.id for effect in effects if isinstance(effect, AlertEnded)}
        complete_ids |= {clip.start.id for clip in self._pending_clips if not clip.remaining_steps}
        clips = [
            clip.build_clip(clip.start.id in complete_ids)
            for clip in self._pending_clips
            if clip.start.id in started_ids | complete_ids
        ]
        self._pending_clips = [clip for clip in self._pending_clips if clip.start.id not in complete_ids]
        return clips

    def _start_clip(self, clip: _PendingClip) -> None:
        clip.steps += self._recent_steps
        self._pending_clips.append(clip)

    def _append_step(self, step: _Step) -> None:
        self._step_count += 1
        self._recent_steps.append(step)
        for clip in self._pending_clips:
            if clip.remaining_steps:
                clip.steps.append(step)
                clip.remaining_steps -= 1
