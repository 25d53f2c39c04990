"""Print the results on the sources that neither the classifier, the head nor the thresholds were fitted on."""

from collections.abc import Mapping

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.labels import SMOKE_ALARM
from tools.evaluation.audio.scenes import Scenes
from tools.training.audio.thresholds import compute_false_positive_rate, compute_recall
from tools.training.verifier.folds import FOLD_COUNT, Validation
from tools.training.verifier.scenes import CONDITIONS, NEW_SOURCE

_MIN_SOURCE_EVENT_COUNT = 15
_MEASURES = compute_recall, compute_false_positive_rate


def get_reported_labels(scenes: Scenes) -> list[str]:
    """Smoke alarms are left out, because the alarm detector decides most of them."""
    return [label for label in scenes.default_labels if label != SMOKE_ALARM]


def print_rules(validation: Validation, margins_by_rule: Mapping[str, Float32Array]) -> None:
    print("\n| Rule | Mean recall | False positives an hour |\n|---|---|---|")
    for name, margins in margins_by_rule.items():
        cells = _compute_cells(validation, margins)
        print(f"| `{name}` | {cells['**Mean recall**']} | {cells['False positives an hour']} |", flush=True)


def print_report(validation: Validation, margins_by_name: Mapping[str, Float32Array]) -> None:
    """A margin of 0 or more is an alert. The margins have shape (rows, labels)."""
    columns = {name: _compute_cells(validation, margins) for name, margins in margins_by_name.items()}
    print(f"\n| Recall (false positives an hour) | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for title in next(iter(columns.values())):
        print(f"| {title} | {' | '.join(cells[title] for cells in columns.values())} |", flush=True)


def _compute_cells(validation: Validation, margins: Float32Array) -> dict[str, str]:
    scenes = validation.scenes
    labels = get_reported_labels(scenes)
    is_new, origins = scenes.get_column("novelty") == NEW_SOURCE, scenes.get_column("origin")

    def compute_results(is_selected: np.ndarray) -> np.ndarray:
        label_peaks = scenes.find_label_peaks(margins, labels, is_new & is_selected)
        return np.array([[measure(peaks, 0) for measure in _MEASURES] for peaks in label_peaks])

    results = compute_results(is_new)
    cells = {f"`{label}`": f"{recall:.2f} ({rate:.2f})" for label, (recall, rate) in zip(labels, results, strict=True)}
    cells["**Mean recall**"] = f"{results[:, 0].mean():.3f}"
    cells["False positives an hour"] = f"{results[:, 1].sum():.2f}"
    for condition in CONDITIONS:
        cells[condition.capitalize()] = (
            f"{compute_results(scenes.get_column('condition') == condition)[:, 0].mean():.2f}"
        )
    for label in labels:
        is_event = is_new & (scenes.row_labels == label)
        indices = np.unique(origins[is_event], return_inverse=True)[1]
        counts = np.bincount(indices)
        recalls = np.bincount(indices, margins[is_event, scenes.labels.index(label)] >= 0) / counts
        recalls = recalls[counts >= _MIN_SOURCE_EVENT_COUNT]
        cells[f"`{label}`, range over {len(recalls)} sources"] = f"{recalls.min():.2f} to {recalls.max():.2f}"
    rates = [compute_results(validation.folds == fold)[:, 1].sum() for fold in range(FOLD_COUNT)]
    cells["False positives, range over the folds"] = f"{min(rates):.1f} to {max(rates):.1f}"
    return cells
