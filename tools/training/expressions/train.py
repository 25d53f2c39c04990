"""The expression model's schedule, optimizers and loss."""

import logging
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from tools.datasets.fer2013 import Faces
from tools.training.expressions.augmentation import augment_faces
from tools.training.expressions.model import INPUT_SIZE, ExpressionCnn, crop_center
from tools.training.muon import Muon
from tools.training.trainer import Trainer, compute_trapezoid_factor, enable_mixed_precision

_BATCH_SIZE = 256
_DECAY_FRACTION = 0.7
_LEARNING_RATE = 4e-3

log = logging.getLogger(__name__)


class _Stage(NamedTuple):
    start_fraction: float
    image_size: int
    visible_fraction: float
    augmentation_strength: float
    learning_rate_factor: float
    weight_decay: float


# Small images make the first epochs cheap. In so short a run, the model underfits until the augmentation and the
# weight decay are reduced. It then overfits unless the augmentation is increased again.
_STAGES = (
    _Stage(0.0, 32, 1.0, augmentation_strength=1.0, learning_rate_factor=1.0, weight_decay=0.25),
    _Stage(0.13, INPUT_SIZE, 0.9, augmentation_strength=1.0, learning_rate_factor=1.0, weight_decay=0.25),
    _Stage(0.43, INPUT_SIZE, 0.9, augmentation_strength=0.6, learning_rate_factor=1.0, weight_decay=0.25),
    _Stage(0.54, INPUT_SIZE, 0.9, augmentation_strength=0.6, learning_rate_factor=0.5, weight_decay=0.05),
    _Stage(0.83, INPUT_SIZE, 0.9, augmentation_strength=0.85, learning_rate_factor=0.5, weight_decay=0.05),
)


def train_model(
    training: Faces, validation: Faces, epochs: int, checkpoint_path: Path, device: torch.device
) -> ExpressionCnn:
    """Return the exponential moving average of the weights, over the last few hundred steps."""
    torch.manual_seed(0)
    crops, labels = torch.from_numpy(training.crops), torch.from_numpy(training.labels)
    epoch_steps = len(labels) // _BATCH_SIZE
    total_steps = epochs * epoch_steps
    model = ExpressionCnn().to(device, memory_format=torch.channels_last)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.995), use_buffers=True)
    muon, adam = _create_optimizers(model)

    def get_stage(step: int) -> _Stage:
        return max(stage for stage in _STAGES if stage.start_fraction <= step // epoch_steps / epochs)

    def compute_factor(step: int) -> float:
        factor = compute_trapezoid_factor(step, total_steps, epoch_steps, _DECAY_FRACTION)
        return factor * get_stage(step).learning_rate_factor

    @lru_cache(1)
    def shuffle_batches(epoch: int) -> tuple[Tensor, ...]:
        return torch.randperm(len(labels), generator=torch.Generator().manual_seed(epoch)).tensor_split(epoch_steps)

    def compute_losses(step: int) -> dict[str, Tensor]:
        stage, rows = get_stage(step), shuffle_batches(step // epoch_steps)[step % epoch_steps]
        muon.param_groups[0]["weight_decay"] = stage.weight_decay
        faces = augment_faces(crops[rows], stage.image_size, stage.visible_fraction, stage.augmentation_strength)
        logits = model(faces.to(device)).float()
        return {"loss": functional.cross_entropy(logits, labels[rows].to(device), label_smoothing=0.05)}

    trainer = Trainer(
        model,
        (muon, adam),
        device,
        schedulers=[LambdaLR(optimizer, compute_factor) for optimizer in (muon, adam)],
        checkpoint_path=checkpoint_path,
        checkpoint_interval_steps=epoch_steps,
        extra_modules=[average],
    )
    averaged_model = cast(ExpressionCnn, average.module.eval())
    for step in trainer.run_steps(compute_losses, total_steps):
        average.update_parameters(model)
        if step % epoch_steps == 0:
            accuracy = _measure_accuracy(averaged_model, validation, device)
            log.info("Epoch %d: validation accuracy %.1f%%", step // epoch_steps, 100 * accuracy)
    return averaged_model


def _create_optimizers(model: ExpressionCnn) -> tuple[torch.optim.Optimizer, torch.optim.Optimizer]:
    filters = [module.weight for module in list(model.backbone)[1:] if isinstance(module, nn.Conv2d)]
    other_parameters = [parameter for parameter in model.parameters() if parameter not in set(filters)]
    muon = Muon(filters, _LEARNING_RATE, _STAGES[0].weight_decay)
    return muon, torch.optim.AdamW(other_parameters, _LEARNING_RATE, weight_decay=0.01, fused=True)


@torch.no_grad()
def _measure_accuracy(model: ExpressionCnn, faces: Faces, device: torch.device) -> float:
    crops = crop_center(torch.from_numpy(faces.crops)[:, None].float(), margin=3)
    with enable_mixed_precision(device):
        logits = torch.cat([model(batch.to(device)) for batch in crops.split(_BATCH_SIZE)])
    return float((logits.argmax(1).cpu().numpy() == faces.labels).mean())
