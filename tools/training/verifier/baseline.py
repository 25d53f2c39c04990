"""YAMNet by itself on the scenes, as home systems run it: on every window, with no overlap."""

from itertools import product
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edgeguard.audio_types import STEP_SAMPLES, Float32Array
from edgeguard.verifier.yamnet import TAG_COUNT, WINDOW_SAMPLES, Yamnet
from tools.evaluation.audio.scenes import Scenes, read_steps
from tools.training.audio.thresholds import compute_false_positive_rate, compute_recall
from tools.training.verifier.folds import Validation
from tools.training.verifier.report import get_reported_labels
from tools.training.verifier.scenes import NEW_SOURCE

_BUDGET_UNITS = 200


def compute_baseline_margins(validation: Validation, yamnet: Yamnet, reference_margins: Float32Array) -> Float32Array:
    """Return YAMNet's margins with oracle classes and thresholds, at the false positives of `reference_margins`.

    Each label uses all of its AudioSet classes or the best one. Everything is tuned on the very rows that are reported.
    """
    scenes = validation.scenes
    is_new, labels = scenes.get_column("novelty") == NEW_SOURCE, get_reported_labels(scenes)
    reference_peaks = scenes.find_label_peaks(reference_margins, labels, is_new)
    budget = sum(compute_false_positive_rate(peaks, 0) for peaks in reference_peaks)
    tags, margins = predict_row_tags(scenes, yamnet), np.full_like(reference_margins, -np.inf)
    # A knapsack: for each number of budget units, the best total recall, and the margins that give it.
    plans: dict[int, tuple[float, list[Float32Array]]] = {0: (0.0, [])}
    for label in labels:
        classes, options = list(scenes.registry[label].audioset_classes), {}
        for scores in tags[:, classes].max(axis=1), *tags[:, classes].T:
            peaks = scenes.find_peaks(scores, label, is_new)
            for threshold in range(1, 257):
                cost = round(compute_false_positive_rate(peaks, threshold) / budget * _BUDGET_UNITS)
                if (recall := compute_recall(peaks, threshold)) > options.get(cost, (-1,))[0]:
                    options[cost] = recall, scores - threshold
        previous_plans, plans = plans, {}
        for (spent, (total, columns)), (cost, (recall, column)) in product(previous_plans.items(), options.items()):
            if spent + cost <= _BUDGET_UNITS and total + recall > plans.get(spent + cost, (-1,))[0]:
                plans[spent + cost] = total + recall, [*columns, column]
    margins[:, [*map(scenes.labels.index, labels)]] = np.column_stack(max(plans.values(), key=lambda plan: plan[0])[1])
    return margins


def predict_row_tags(scenes: Scenes, yamnet: Yamnet) -> Float32Array:
    """Return each class's highest score in each clip of a new source, in units of 1/256. Other rows are -inf."""
    file_names = set(scenes.get_column("file")[scenes.get_column("novelty") == NEW_SOURCE].tolist())
    maxima = np.full((len(scenes.rows), TAG_COUNT), -np.inf, np.float32)
    for path in tqdm([path for path in scenes.paths if path.name in file_names], disable=None):
        steps = scenes.file_steps[path.name]
        end_steps = (
            steps.start
            + (np.arange(1, len(steps) * STEP_SAMPLES // WINDOW_SAMPLES + 1) * WINDOW_SAMPLES - 1) // STEP_SAMPLES
        )
        rows = scenes.step_rows[end_steps]
        tags = _predict_file_tags(path, rows >= 0, yamnet)
        for row in np.unique(rows[rows >= 0]):
            maxima[row] = tags[rows == row].max(axis=0)
    return maxima


def _predict_file_tags(path: Path, is_needed: np.ndarray, yamnet: Yamnet) -> np.ndarray:
    cache_path = path.with_suffix(".baseline.npy")
    if not cache_path.exists():
        windows = read_steps(path)[: len(is_needed) * WINDOW_SAMPLES].reshape(-1, WINDOW_SAMPLES)
        tags = np.zeros((len(windows), TAG_COUNT), np.uint8)
        tags[is_needed] = yamnet.predict_windows(windows[is_needed]).tags
        np.save(cache_path, tags)
    return np.asarray(np.load(cache_path))
