"""Trains the papers' CNNs by epoch, and keeps the best checkpoints. A run resumes after any epoch."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from tools.reproductions.cache import load_result, save_result
from tools.reproductions.metrics import compute_auc
from tools.training.trainer import Trainer, enable_mixed_precision

Loss = Callable[[Tensor, Tensor], Tensor]
"""Takes logits and targets, and returns each example's loss."""

DEVICE = torch.device("cpu")
MIN_LOSS, MAX_AUC = "lowest loss", "highest AUC"
_BATCH_SIZE = 32


@dataclass(frozen=True)
class Examples:
    inputs: Tensor
    targets: Tensor


@dataclass(frozen=True)
class TrainingConfig:
    loss: Loss
    epoch_count: int
    learning_rate: float = 1e-3
    early_stopping_epochs: int | None = None
    """Stop after this many epochs without a lower validation loss."""
    chunk_size: int = _BATCH_SIZE
    """A batch of long waveforms is processed in chunks of this many, which fit in the CPU cache."""


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    score: float
    """The validation metric. Higher is better."""
    weights: dict[str, Tensor]


@dataclass
class TrainingHistory:
    epoch_count: int = 0
    best_checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    """By criterion: MIN_LOSS and MAX_AUC."""


def build_cross_entropy(positive_weight: float = 1.0) -> Loss:
    def compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
        weights = torch.where(targets, positive_weight, 1.0)
        return functional.binary_cross_entropy_with_logits(logits, targets.float(), weights, reduction="none")

    return compute_loss


def build_focal_loss(alpha: float = 0.75, gamma: float = 2.0) -> Loss:
    def compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
        cross_entropy = build_cross_entropy()(logits, targets)
        return torch.where(targets, alpha, 1 - alpha) * (-torch.expm1(-cross_entropy)) ** gamma * cross_entropy

    return compute_loss


def select_batch(example_count: int, batch_size: int, step: int) -> Tensor:
    """Return the example indices of `step`. Each epoch visits every example once, in an order seeded by its number."""
    epoch, batch_index = divmod(step, math.ceil(example_count / batch_size))
    return torch.randperm(example_count, generator=torch.Generator().manual_seed(epoch)).split(batch_size)[batch_index]


def fit_model(
    model: nn.Module, training: Examples, validation: Examples, config: TrainingConfig, history_path: Path
) -> TrainingHistory:
    def compute_losses(step: int) -> dict[str, Tensor]:
        batch = select_batch(len(training.targets), _BATCH_SIZE, step)
        logits = torch.cat([model(training.inputs[chunk].float()) for chunk in batch.split(config.chunk_size)])
        return {"loss": config.loss(logits.float(), training.targets[batch]).sum() / _BATCH_SIZE}

    history: TrainingHistory = load_result(history_path) if history_path.exists() else TrainingHistory()
    steps_per_epoch = math.ceil(len(training.targets) / _BATCH_SIZE)
    trainer = Trainer(
        model,
        [torch.optim.Adam(model.parameters(), config.learning_rate, fused=True)],
        DEVICE,
        checkpoint_path=history_path.with_suffix(".pt"),
        checkpoint_interval_steps=steps_per_epoch,
    )
    for epoch in tqdm(range(history.epoch_count + 1, config.epoch_count + 1), history_path.stem, leave=False):
        if _should_stop_early(history, config):
            break
        trainer.train_model(compute_losses, epoch * steps_per_epoch)
        logits = predict_logits(model, validation.inputs, config.chunk_size)
        scores = {
            MIN_LOSS: -float(config.loss(logits, validation.targets).mean()),
            MAX_AUC: compute_auc(validation.targets.numpy(), logits),
        }
        for criterion, score in scores.items():
            if criterion not in history.best_checkpoints or score > history.best_checkpoints[criterion].score:
                history.best_checkpoints[criterion] = Checkpoint(epoch, score, copy.deepcopy(model.state_dict()))
        history.epoch_count = epoch
        save_result(history_path, history)
    return history


@torch.no_grad()
def predict_logits(model: nn.Module, inputs: Tensor, chunk_size: int) -> Tensor:
    model.eval()
    with enable_mixed_precision(DEVICE):
        return torch.cat([model(chunk.float()) for chunk in inputs.split(chunk_size)]).float()


def _should_stop_early(history: TrainingHistory, config: TrainingConfig) -> bool:
    if not (config.early_stopping_epochs and history.best_checkpoints):
        return False
    return history.epoch_count - history.best_checkpoints[MIN_LOSS].epoch >= config.early_stopping_epochs
