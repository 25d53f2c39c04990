"""Cross-validation over whole sources."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array
from tools.evaluation.audio.scenes import Scenes
from tools.training.audio.thresholds import choose_thresholds
from tools.training.verifier.scenes import NOTHING_NEW

FOLD_COUNT = 5
# The most false positives per hour of a label that shares a budget. Power tools resemble gunshots and are common in
# homes, but the corpus has few recordings of them, so that label has a margin.
_MAX_SHARED_RATE, _MAX_SHARED_RATES = 0.45, {"gunshot": 0.3}

Budgets = Mapping[tuple[str, ...], float]
"""The false positives per hour that each set of labels shares."""


def assign_folds(scenes: Scenes) -> NDArray[np.intp]:
    """Return the fold of each row. A source is in one fold, and each label's sources are spread over the folds."""
    origins = scenes.get_column("origin")
    shares: dict[str, Counter[tuple[str, str]]] = {origin: Counter() for origin in origins.tolist()}
    keys = list(zip(scenes.row_labels.tolist(), scenes.get_column("novelty").tolist(), strict=True))
    totals = Counter(keys)
    for origin, key in zip(origins.tolist(), keys, strict=True):
        shares[origin][key] += 1 / totals[key]
    loads: list[Counter[tuple[str, str]]] = [Counter() for _ in range(FOLD_COUNT)]
    folds = {}
    for origin in sorted(shares, key=lambda origin: -shares[origin].total()):
        overlaps = [sum(share * load[key] for key, share in shares[origin].items()) for load in loads]
        folds[origin] = int(np.argmin(overlaps))
        loads[folds[origin]].update(shares[origin])
    return np.array([folds[origin] for origin in origins.tolist()])


@dataclass(frozen=True)
class Validation:
    """The rows that the classifier did not train on, which alone may set weights and thresholds."""

    scenes: Scenes
    folds: NDArray[np.intp]
    is_new: NDArray[np.bool_]

    @classmethod
    def from_scenes(cls, scenes: Scenes) -> "Validation":
        return cls(scenes, assign_folds(scenes), scenes.get_column("novelty") != NOTHING_NEW)

    def get_training_rows(self, fold: int) -> NDArray[np.bool_]:
        return self.is_new & (self.folds != fold)

    def choose_fold_thresholds(self, row_logits: Float32Array, budgets: Budgets, fold: int) -> Float32Array:
        """Return a threshold for each of `scenes.labels`, chosen without `fold`. It is 0 unless `budgets` has it."""
        thresholds = np.zeros(len(self.scenes.labels), np.float32)
        for labels, false_positives_per_hour in budgets.items():
            label_peaks = self.scenes.find_label_peaks(row_logits, labels, self.get_training_rows(fold))
            max_rates = [_MAX_SHARED_RATES.get(label, _MAX_SHARED_RATE) for label in labels]
            columns = [*map(self.scenes.labels.index, labels)]
            thresholds[columns] = choose_thresholds(
                label_peaks, false_positives_per_hour, max_rates if len(labels) > 1 else false_positives_per_hour
            )
        return thresholds

    def cross_validate_thresholds(
        self, row_logits: Float32Array, budgets: Budgets
    ) -> tuple[Float32Array, Float32Array]:
        """Return the median of the folds' thresholds, and `row_logits` minus the thresholds that left each row out."""
        thresholds = np.array([self.choose_fold_thresholds(row_logits, budgets, fold) for fold in range(FOLD_COUNT)])
        return np.median(thresholds, axis=0), row_logits - thresholds[self.folds]
