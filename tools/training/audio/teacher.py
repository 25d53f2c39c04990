"""YAMNet as a teacher: it validates weak labels, and provides the distillation targets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import STEP_SAMPLES, Float32Array
from edgeguard.labels import LabelRegistry
from edgeguard.verifier.yamnet import WINDOW_SAMPLES, Yamnet

HOP_STEPS = 4
HOP_SAMPLES = HOP_STEPS * STEP_SAMPLES


@dataclass(frozen=True)
class TeacherOutput:
    """YAMNet's outputs for the last WINDOW_SAMPLES of each hop."""

    tags: NDArray[np.uint8]
    """AudioSet scores times 256, with shape (hops, classes)."""
    embedding: NDArray[np.uint8]


class Teacher:
    def __init__(self, yamnet_path: Path) -> None:
        self._yamnet = Yamnet(yamnet_path)

    def predict_targets(self, samples: Float32Array) -> TeacherOutput:
        hops = np.pad(samples, (0, -len(samples) % HOP_SAMPLES)).reshape(-1, HOP_SAMPLES)
        output = self._yamnet.predict_windows(hops[:, -WINDOW_SAMPLES:])
        return TeacherOutput(output.tags, output.embedding)


def compute_label_scores(
    tags: NDArray[np.uint8], registry: LabelRegistry, *, include_similar: bool = False
) -> Float32Array:
    """Return the maximum of `tags` over each model label's `audioset_classes`, with shape (hops, labels).

    If `include_similar` is True, the label's `similar_audioset_classes` count too. A label with no class scores 0.
    """
    specs = [registry[label] for label in registry.model_labels]
    classes = [[*spec.audioset_classes, *(spec.similar_audioset_classes if include_similar else ())] for spec in specs]
    return np.stack([tags[:, indices].max(axis=1, initial=0) for indices in classes], 1) / np.float32(256)
