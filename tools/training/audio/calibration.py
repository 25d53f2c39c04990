"""Choose the weight of each model in the fused logit, and the logit at which each label scores 0.5."""

from pathlib import Path

import msgspec

from edgeguard.audio_types import Float32Array
from edgeguard.inference.classifier import CALIBRATION_FILE_NAME, LabelCalibration, fuse_logits
from edgeguard.labels import SMOKE_ALARM
from tools.evaluation.audio.scenes import Scenes
from tools.training.audio.thresholds import (
    choose_thresholds,
    compute_false_positive_rate,
    compute_oracle_recalls,
    compute_recall,
)

_WAVEFORM_WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5)
# Some validation alarms are a single beep, which would lower the threshold to that of microwaves and alarm clocks.
_MIN_SMOKE_THRESHOLD = 0.5


def calibrate_models(scenes: Scenes, model_directory: Path, false_positives_per_hour: float) -> None:
    """Write calibration.json into `model_directory`, and print each label's results on `scenes`."""
    if missing := sorted(set(scenes.labels) - {row["label"] for row in scenes.rows}):
        raise SystemExit(f"cannot calibrate {', '.join(missing)}: truth.csv has no event with that label")
    logits = scenes.predict_logits(model_directory)
    waveform, mfcc = logits.waveform, logits.mfcc
    # Summed over several rates, because at any one rate a few clips decide the best weight.
    rates = [false_positives_per_hour * 2 ** (exponent / 3) for exponent in range(-3, 7)]

    def sum_recalls(weight: float) -> float:
        row_logits = scenes.compute_row_maxima(fuse_logits(waveform, mfcc, weight))
        return sum(compute_oracle_recalls(scenes.find_label_peaks(row_logits, scenes.default_labels), rates))

    waveform_weight = max(_WAVEFORM_WEIGHTS, key=sum_recalls)
    maxima = [*map(scenes.compute_row_maxima, (fuse_logits(waveform, mfcc, waveform_weight), waveform, mfcc))]
    columns = [_choose_label_thresholds(scenes, row_logits, false_positives_per_hour) for row_logits in maxima]
    calibration = {
        label: LabelCalibration(waveform_weight, *(column[label] for column in columns)) for label in scenes.labels
    }
    write_json(calibration, model_directory / CALIBRATION_FILE_NAME)
    print(f"{'Label':16}{'Recall':>8}{'False positives/h':>19}")
    for (label, entry), peaks in zip(
        calibration.items(), scenes.find_label_peaks(maxima[0], scenes.labels), strict=True
    ):
        rate = compute_false_positive_rate(peaks, entry.fused_threshold)
        print(f"{label:16}{compute_recall(peaks, entry.fused_threshold):8.2f}{rate:19.2f}")


def write_json(value: object, path: Path) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")


def _choose_label_thresholds(scenes: Scenes, row_logits: Float32Array, budget: float) -> dict[str, float]:
    """The labels that are enabled by default share `budget`. Each other label has its own, of half the size."""
    groups = [(scenes.default_labels, budget), *(((label,), budget / 2) for label in scenes.optional_labels)]
    thresholds: dict[str, float] = {}
    for labels, group_budget in groups:
        label_peaks = scenes.find_label_peaks(row_logits, labels)
        thresholds |= zip(labels, choose_thresholds(label_peaks, group_budget), strict=True)
    return thresholds | {SMOKE_ALARM: max(thresholds[SMOKE_ALARM], _MIN_SMOKE_THRESHOLD)}
