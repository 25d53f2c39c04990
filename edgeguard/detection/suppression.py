"""Suppresses alerts that are similar to one that the user marked as a false alarm."""

from edgeguard.audio_types import Float32Array
from edgeguard.detection.alert_tracker import HOLD_SECONDS
from edgeguard.detection.embeddings import SignatureExtractor, compute_similarity
from edgeguard.events import AlertStarted, AudioScores, DetectionSuppressed, SuppressionTemplate
from edgeguard.labels import LabelRegistry

MIN_SIMILARITY = 0.83
"""Chosen on the training split. `tools.evaluation.suppression` measures its effect on false positives and recall."""


class FalseAlarmFilter:
    """Tests each step on its own, so a real event is detected even during a marked sound."""

    def __init__(self, registry: LabelRegistry, min_similarity: float = MIN_SIMILARITY) -> None:
        # Labels that are added later are all markable.
        self._unmarkable_labels, self._min_similarity = registry.keys() - registry.markable_labels, min_similarity
        self._signatures = SignatureExtractor()
        self._templates: tuple[SuppressionTemplate, ...] = ()
        self._last_suppressed_seconds: dict[str, float] = {}
        self._unreported: list[DetectionSuppressed] = []

    def set_templates(self, templates: tuple[SuppressionTemplate, ...]) -> None:
        self._templates = tuple(template for template in templates if template.label not in self._unmarkable_labels)

    def update_audio(self, audio: AudioScores) -> None:
        self._signatures.update_audio(audio)

    def compute_signature(self, step_index: int) -> Float32Array:
        """Return the vector that is compared with the templates, for `step_index` of the current block."""
        return self._signatures.compute_signature(step_index)

    def should_suppress(self, start: AlertStarted) -> bool:
        """Return True if `start` matches a template of its label, and record that for `pop_suppressed`."""
        if start.embedding is None:
            return False
        similarities = (
            (compute_similarity(template.embeddings, start.embedding), template.mark_id)
            for template in self._templates
            if template.label == start.label and template.embeddings.shape[1] == len(start.embedding)
        )
        similarity, mark_id = max(similarities, default=(0.0, ""))
        if not similarity >= self._min_similarity:
            return False
        # As with alerts, a continuous or repeated sound is reported once.
        if start.offset_seconds - self._last_suppressed_seconds.get(start.label, -HOLD_SECONDS) >= HOLD_SECONDS:
            self._unreported.append(DetectionSuppressed(start, mark_id, similarity))
        self._last_suppressed_seconds[start.label] = start.offset_seconds
        return True

    def get_suppressed_labels(self, offset_seconds: float) -> set[str]:
        """Return the labels that were suppressed within HOLD_SECONDS before `offset_seconds`."""
        return {
            label for label, seconds in self._last_suppressed_seconds.items() if offset_seconds - seconds < HOLD_SECONDS
        }

    def pop_suppressed(self) -> list[DetectionSuppressed]:
        suppressed, self._unreported = self._unreported, []
        return suppressed
