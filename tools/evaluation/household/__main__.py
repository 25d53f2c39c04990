"""Measure the household labels on sources that were left out of their training, beside YAMNet. Prints Markdown."""

import argparse
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS, Float32Array
from edgeguard.inference.embedding_head import EmbeddingHead
from edgeguard.labels import MODEL_DIRECTORY, load_household_labels
from edgeguard.verifier.yamnet import WINDOW_SAMPLES, Yamnet
from tools.datasets.clips import VALIDATION_INDEX_FILE_NAME, load_clips
from tools.evaluation.household.metrics import compute_false_positives_per_hour, compute_oracle_recall, compute_recall
from tools.evaluation.household.trials import Trial, generate_trials
from tools.training.audio.recipe import DEFAULT_RECIPE_PATH, load_recipe
from tools.training.heads.scenes import embed_samples

_YAMNET_HOP_SAMPLES = 2 * STEP_SAMPLES  # Its windows overlap by about half, as in Google's own code.
_COLUMNS = (
    *("Label", "Recordings", "Dry", "YAMNet, dry", "Rooms", "YAMNet, rooms"),
    *("Recall at the default threshold", "False positives an hour"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.evaluation.household", description=__doc__)
    parser.add_argument("cache", type=Path, metavar="CACHE", help="the output of `python -m tools.datasets`")
    parser.add_argument("--yamnet", type=Path, required=True)
    parser.add_argument("--models", type=Path, default=MODEL_DIRECTORY)
    parser.add_argument("--recipe", type=Path, default=DEFAULT_RECIPE_PATH, help="for its holdout origins")
    arguments = parser.parse_args()
    specs, holdout_origins = load_household_labels(), load_recipe(arguments.recipe).holdout_origins
    clips, yamnet = load_clips(arguments.cache / VALIDATION_INDEX_FILE_NAME), Yamnet(arguments.yamnet)
    trials, peaks, tags = [], [], []
    for trial, samples in generate_trials(clips, specs, holdout_origins):
        head = EmbeddingHead(list(specs.values()), arguments.models)
        trials.append(trial)
        peaks.append(head.predict_logits(*embed_samples(samples, arguments.models)).max(axis=0))
        tags.append(predict_peak_tags(yamnet, samples))
    print(format_report(trials, np.array(peaks), np.array(tags), holdout_origins))


def predict_peak_tags(yamnet: Yamnet, samples: Float32Array) -> NDArray[np.uint8]:
    windows = sliding_window_view(samples, WINDOW_SAMPLES)[::_YAMNET_HOP_SAMPLES]
    return np.asarray(yamnet.predict_windows(windows).tags.max(axis=0))


def format_report(
    trials: Sequence[Trial], peaks: Float32Array, tags: NDArray[np.uint8], holdout_origins: Collection[str]
) -> str:
    """`peaks` (trials, labels) are the head's highest logits, and `tags` (trials, classes) YAMNet's highest scores."""

    def select_trials(is_selected: list[bool]) -> list[Trial]:
        return [trials[row] for row in np.flatnonzero(is_selected)]

    # The thresholds were calibrated on the other validation clips.
    is_holdout = [trial.recording.origin in holdout_origins for trial in trials]
    holdout_trials, lines, table = select_trials(is_holdout), [], []
    for label_peaks, (label, spec) in zip(peaks.T, load_household_labels().items(), strict=True):
        yamnet_peaks = tags[:, spec.audioset_classes].max(axis=1).astype(np.float32)
        row = []
        for condition in ("dry", "room"):
            mask = [trial.condition == condition for trial in trials]
            row += [compute_oracle_recall(select_trials(mask), x[mask], label) for x in (label_peaks, yamnet_peaks)]
        is_detected = label_peaks[is_holdout] >= 0
        row.append(compute_recall(holdout_trials, is_detected, label))
        row.append(compute_false_positives_per_hour(holdout_trials, is_detected, label))
        group_count = len({trial.recording.group for trial in trials if trial.label == label})
        lines.append([f"`{label}`", str(group_count), *(f"{value:.2f}" for value in row)])
        table.append(row)
    means = np.mean(table, axis=0)
    lines = [list(_COLUMNS), ["---"] * len(_COLUMNS), *lines, ["Mean", "", *(f"{value:.2f}" for value in means)]]
    dry_ratio, room_ratio = (1 - means[[0, 2]]) / (1 - means[[1, 3]])
    hours = sum(trial.step_count for trial in holdout_trials) * STEP_SECONDS / 3600
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) + (
        f"\n\nMisses, against YAMNet: {dry_ratio:.2f}x dry, {room_ratio:.2f}x through rooms."
        f"\n{sum(trial.condition == 'dry' for trial in trials)} clips; {hours:.1f} hours from the holdout origins."
    )


if __name__ == "__main__":
    main()
