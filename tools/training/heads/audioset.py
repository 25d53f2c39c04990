"""Distil YAMNet's AudioSet scores into a linear layer on the embedding, and give each class a threshold."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.verifier.yamnet import TAG_COUNT
from tools.training.audio.teacher import HOP_SAMPLES
from tools.training.heads.scenes import Arrays
from tools.training.trainer import Trainer, create_schedulers

_BATCH_SIZE = 512
_LEARNING_RATE = 0.01
# A class is absent from a scene if YAMNet's score stays below the first, and present if it reaches the second.
_MAX_ABSENT_SCORE, _MIN_PRESENT_SCORE = 0.05, 0.5
# A class that the corpus lacks has no high scores to calibrate on, and must not be raised by its own noise.
_MIN_THRESHOLD_LOGIT = -2.0
_MIN_REPORTED_SCENE_COUNT = 5

log = logging.getLogger(__name__)


def train_layer(scenes: Arrays, step_count: int) -> tuple[Float32Array, Float32Array]:
    """Return the weights (classes, width) and the biases."""
    embeddings = torch.from_numpy(scenes["embedding"]).flatten(0, 1).float()
    tags = torch.from_numpy(scenes["tags"]).flatten(0, 1)
    mean, deviation = embeddings.mean(0), embeddings.std()
    inputs = (embeddings - mean) / deviation
    layer = nn.Linear(inputs.shape[1], TAG_COUNT)
    with torch.no_grad():
        layer.weight.zero_()
        layer.bias.copy_((tags.mean(0, dtype=torch.float32) / 256).logit(1e-5))
    groups = [{"params": [layer.weight]}, {"params": [layer.bias], "weight_decay": 0}]
    optimizers = [torch.optim.AdamW(groups, _LEARNING_RATE, weight_decay=0.1)]

    def compute_losses(_step: int) -> dict[str, Tensor]:
        rows = torch.randint(len(inputs), (_BATCH_SIZE,))
        return {"tags": TAG_COUNT * functional.binary_cross_entropy_with_logits(layer(inputs[rows]), tags[rows] / 256)}

    schedulers = create_schedulers(optimizers, step_count, warmup_steps=50, decay_fraction=0.9)
    Trainer(layer, optimizers, torch.device("cpu"), schedulers=schedulers).train_model(compute_losses, step_count)
    weights = layer.weight.detach() / deviation
    return weights.numpy(), (layer.bias.detach() - weights @ mean).numpy()


def choose_thresholds(
    weights: Float32Array, biases: Float32Array, scenes: Arrays, false_positives_per_hour: float
) -> Float32Array:
    """Return the logit of each class that `false_positives_per_hour` of the `scenes` without it exceed an hour."""
    peaks = (scenes["embedding"].astype(np.float32) @ weights.T + biases).max(axis=1)
    teacher_scores = scenes["tags"].max(axis=1) / 256
    scene_hours = scenes["tags"].shape[1] * HOP_SAMPLES / SAMPLE_RATE_HZ / 3600
    absent_peaks = np.where(teacher_scores < _MAX_ABSENT_SCORE, peaks, np.nan)
    quantiles = np.nanquantile(absent_peaks, 1 - false_positives_per_hour * scene_hours, axis=0)
    thresholds = np.asarray(np.fmax(quantiles, _MIN_THRESHOLD_LOGIT), np.float32)

    is_present = teacher_scores >= _MIN_PRESENT_SCORE
    is_reported = is_present.sum(axis=0) >= _MIN_REPORTED_SCENE_COUNT
    recalls = (is_present & (peaks >= thresholds)).sum(axis=0)[is_reported] / is_present.sum(axis=0)[is_reported]
    log.info("AudioSet: %d classes occur, with a mean recall of %.2f against YAMNet", len(recalls), recalls.mean())
    return thresholds


def export_layer(weights: Float32Array, biases: Float32Array, embedding_version: str, path: Path) -> None:
    np.savez(path, weights=weights.astype(np.float16), biases=biases, embedding_version=embedding_version)
