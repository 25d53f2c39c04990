"""Train, calibrate and export the household model."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgeguard.audio_types import Float32Array
from edgeguard.inference.embedding_head import PEAK_FEATURE_COUNT, extract_household_inputs
from edgeguard.labels import load_household_labels
from tools.datasets.clips import Clip
from tools.evaluation.household.metrics import choose_threshold
from tools.evaluation.household.trials import generate_trials
from tools.export.quantize import quantize_model
from tools.training.audio.losses import compute_label_losses
from tools.training.audio.model import Architecture, AudioModel, LayerSpec
from tools.training.audio.train import create_optimizers
from tools.training.heads.scenes import Arrays, embed_samples
from tools.training.trainer import Trainer, create_schedulers

_BATCH_SIZE = 48
_LEARNING_RATE = 0.004
_WARMUP_STEPS = 50
_EMBEDDING_DROPOUT = 0.2
_QUANTIZATION_SCENE_COUNT = 256
# In logits. A lower threshold means too few similar sounds in the corpus, and a higher one means mislabeled clips.
_THRESHOLD_RANGE = 0, 5

log = logging.getLogger(__name__)


def build_model(embedding_width: int) -> AudioModel:
    """Return a model whose main branch reads the spectral peaks, and whose side branch reads the embedding."""
    architecture = Architecture(
        input_channels=(PEAK_FEATURE_COUNT, embedding_width),
        main_branch=(LayerSpec(48, (6, 1), (4, 1)), LayerSpec(64, (4, 1), (4, 1))),
        side_branch=(LayerSpec(128, (1, 1)),),
        trunk=(
            LayerSpec(96, (2, 1)),
            LayerSpec(96, (3, 1), dilation=2, residual=True),
            LayerSpec(96, (2, 1), dilation=6, residual=True),
        ),
    )
    return AudioModel(architecture, len(load_household_labels()))


def train_model(scenes: Arrays, step_count: int) -> AudioModel:
    main, side, targets = (torch.from_numpy(scenes[key]) for key in ("main", "side", "targets"))
    torch.manual_seed(1)
    model = build_model(side.shape[-1])
    optimizers = create_optimizers(model, _LEARNING_RATE)

    def compute_losses(_step: int) -> dict[str, Tensor]:
        rows = torch.randint(len(targets), (_BATCH_SIZE,))
        # Dropping whole channels for a scene limits overfitting to the few positive recordings.
        mask = functional.dropout(torch.ones(_BATCH_SIZE, 1, 1, side.shape[-1]), _EMBEDDING_DROPOUT)
        return compute_label_losses(model.label_head(model(main[rows], side[rows] * mask)), targets[rows])

    schedulers = create_schedulers(optimizers, step_count, _WARMUP_STEPS, decay_fraction=0.7)
    trainer = Trainer(model, optimizers, torch.device("cpu"), schedulers=schedulers, max_gradient_norm=5)
    trainer.train_model(compute_losses, step_count)
    return model.eval()


@torch.no_grad()
def calibrate_model(
    model: AudioModel, clips: list[Clip], model_directory: Path, false_positives_per_hour: float
) -> Float32Array:
    """Return the logit of each label that `false_positives_per_hour` of the `clips` of other sounds exceed an hour.

    Mixed scenes would not do: their unlabeled clips contain household sounds, which would set every threshold.
    """
    labels, trials, peaks = load_household_labels(), [], []
    for trial, samples in generate_trials(clips, labels, holdout_origins=()):
        features, embedding = embed_samples(samples, model_directory)
        inputs = [torch.from_numpy(values[None]) for values in extract_household_inputs(features.power, embedding)]
        trials.append(trial)
        peaks.append(model.label_head(model(*inputs))[0].amax(0).numpy())
    thresholds = [
        choose_threshold(trials, label_peaks, label, false_positives_per_hour)
        for label, label_peaks in zip(labels, np.transpose(peaks), strict=True)
    ]
    return np.array(thresholds, np.float32).clip(*_THRESHOLD_RANGE)


def export_model(
    model: AudioModel, thresholds: Float32Array, scenes: Arrays, embedding_version: str, path: Path
) -> None:
    """Subtract `thresholds` from the biases of `model`, and write it. `scenes` set the range of each activation."""
    labels = tuple(load_household_labels())
    log.info(
        "Thresholds: %s", ", ".join(f"{label} {value:.2f}" for label, value in zip(labels, thresholds, strict=True))
    )
    with torch.no_grad():
        model.label_head.bias -= torch.from_numpy(thresholds)
    main, side = (torch.from_numpy(scenes[key][:_QUANTIZATION_SCENE_COUNT]) for key in ("main", "side"))
    path.write_bytes(quantize_model(model, labels, main, side, embedding_version))
