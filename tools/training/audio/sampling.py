"""Draw training clips by label, weighted so that no recording or collection dominates."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.random import Generator

from edgeguard.labels import LabelRegistry
from tools.datasets.clips import ROOM_LABEL, Clip
from tools.datasets.pseudo_labels import annotate_clip


class ClipSampler:
    """Holds a pool of clips for each model label, and a pool of negatives under the key None.

    The negatives include the examples of labels that are disabled by default: speech and barking are the usual
    background of the other labels.
    """

    def __init__(
        self,
        clips: list[Clip],
        registry: LabelRegistry,
        negative_weights: Mapping[str, float],
        hardness: Mapping[str, float],
    ) -> None:
        """`negative_weights` (by source label) and `hardness` (by `get_clip_key`) multiply a negative's weight."""
        self.registry = registry
        self.impulse_responses = [clip.read_samples() for clip in clips if clip.recording.label == ROOM_LABEL]
        self.annotations = {clip: annotate_clip(clip, registry) for clip in clips if clip.recording.label != ROOM_LABEL}
        pools: dict[str | None, list[Clip]] = defaultdict(list)
        for clip, annotation in self.annotations.items():
            if annotation.label:
                pools[annotation.label].append(clip)
            if not (annotation.label and registry[annotation.label].enabled):
                pools[None].append(clip)
        self.pools = dict(pools)
        weights = {label: _compute_weights(pool) for label, pool in pools.items()}
        weights[None] = [
            weight * negative_weights.get(clip.recording.label, 1) * hardness.get(get_clip_key(clip), 1)
            for clip, weight in zip(pools[None], weights[None], strict=True)
        ]
        self._cumulative_weights = {label: np.cumsum(values) for label, values in weights.items()}

    def draw_clip(self, label: str | None, random: Generator) -> Clip:
        cumulative_weights = self._cumulative_weights[label]
        return self.pools[label][int(np.searchsorted(cumulative_weights, random.random() * cumulative_weights[-1]))]


def get_clip_key(clip: Clip) -> str:
    return f"{clip.recording.origin}/{clip.recording.name}"


def read_hardness(path: Path) -> dict[str, float]:
    return dict(json.loads(path.read_text()))


def _compute_weights(clips: list[Clip]) -> list[float]:
    """Return weights that grow sublinearly with the size of a clip, of its group and of its collection."""
    weights = [min(max(clip.seconds, 1.5), 30) ** 0.7 for clip in clips]
    for keys, exponent in (
        ([clip.recording.group for clip in clips], 0.5),
        ([f"{clip.recording.origin} {clip.recording.label}" for clip in clips], 0.3),
    ):
        totals: dict[str, float] = defaultdict(float)
        for key, weight in zip(keys, weights, strict=True):
            totals[key] += weight
        weights = [weight / totals[key] ** exponent for key, weight in zip(keys, weights, strict=True)]
    return weights
