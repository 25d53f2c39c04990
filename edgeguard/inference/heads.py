"""Creates the detector of the household labels and AudioSet classes, if a config has any."""

from edgeguard.config.schema import Rules
from edgeguard.detection.detector import EmbeddingDetector
from edgeguard.labels import LabelRegistry


def needs_heads(registry: LabelRegistry, rules: Rules) -> bool:
    """Return False while the heads' labels are only on offer in the web UI, so that they cost no memory or time."""
    return any(rules[label].enabled or not rules[label].is_implicit for label in registry.head_labels)


def create_heads(registry: LabelRegistry) -> list[EmbeddingDetector]:
    """Return the detectors of `registry.head_labels`, for one stream."""
    if not registry.head_labels:
        return []
    # Imported here, to save memory and time with the default labels.
    from edgeguard.inference.embedding_head import EmbeddingHead

    return [EmbeddingHead([registry[label] for label in registry.head_labels])]
