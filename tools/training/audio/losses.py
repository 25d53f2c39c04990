"""The loss terms of the audio models. The verifier's head shares the label terms."""

import torch
from torch import Tensor
from torch.nn import functional

from edgeguard.verifier.yamnet import TAG_COUNT
from tools.training.audio.data import Batch
from tools.training.audio.model import AudioModel
from tools.training.audio.scene_mixer import Target
from tools.training.audio.teacher import HOP_STEPS


def compute_model_losses(model: AudioModel, inputs: tuple[Tensor, Tensor], batch: Batch) -> dict[str, Tensor]:
    embeddings = model(*inputs)
    hop_embeddings = embeddings[:, HOP_STEPS - 1 :: HOP_STEPS]
    with torch.autocast(embeddings.device.type, enabled=False):
        logits = model.label_head(functional.dropout(embeddings.float(), 0.25, model.training))
    tag_logits, teacher_embeddings = model.audioset_head(hop_embeddings), model.embedding_head(hop_embeddings)
    return compute_label_losses(logits, batch["targets"]) | {
        "tags": 0.15 * TAG_COUNT * functional.binary_cross_entropy_with_logits(tag_logits.float(), batch["tags"] / 256),
        "embedding": 6 * functional.mse_loss(teacher_embeddings.float(), batch["embedding"].float().sqrt() / 2),
    }


def compute_label_losses(logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Return a loss per step, which converges quickly, and one on each scene's maximum, which decides an alert."""
    is_negative, is_positive = targets == Target.NEGATIVE, targets >= Target.WEAK_POSITIVE
    step_losses = functional.softplus(logits) * is_negative + _compute_miss_loss(logits) * (targets == Target.POSITIVE)
    max_negative = logits.masked_fill(~is_negative, -30).amax(1)
    max_positive = logits.masked_fill(~is_positive, -30).amax(1)
    scene_losses = functional.softplus(max_negative) + 0.5 * _compute_miss_loss(max_positive) * is_positive.any(1)
    return {"step": 1.5 * step_losses.sum(2).mean(), "scene": 0.5 * scene_losses.sum(1).mean()}


def _compute_miss_loss(logits: Tensor) -> Tensor:
    """Return a cross-entropy that nearly saturates, because some positives are mislabeled or masked by the mix.

    The linear term keeps a small gradient. Without it, a label whose logits collapse early never recovers.
    """
    return -torch.log(0.07 + 0.93 * logits.sigmoid()) + 0.1 * functional.softplus(-logits)
