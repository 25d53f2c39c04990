"""Train the head on mined requests."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from edgeguard.audio_types import Float32Array
from edgeguard.verifier.features import Features
from edgeguard.verifier.head import PARAMETER_NAMES, build_head_inputs
from tools.evaluation.audio.scenes import Scenes
from tools.training.trainer import Trainer
from tools.training.verifier.candidates import Requests, select_features
from tools.training.verifier.folds import FOLD_COUNT, Validation

_HIDDEN_WIDTH = 64
_EPOCH_COUNT = 3
_BATCH_SIZE = 128
_INPUT_SCALE = 1 / 3
# As a negative, an event of another label matters less than background audio: its alert is only mislabeled.
_OTHER_EVENT_WEIGHT = 0.3


def train_heads(validation: Validation, requests: Requests, features: Features, path: Path) -> Float32Array:
    """Write the head that trains on all requests to `path`.

    Return logits with shape (requests, windows, labels), each from a head that left out the request's source.
    """
    scenes = validation.scenes
    targets, weights = _build_targets(scenes, requests)
    folds = validation.folds[scenes.step_rows[requests.steps]]
    logits = np.zeros((*features.layers.shape[:2], len(scenes.labels)), np.float32)
    for fold in range(FOLD_COUNT):
        model = _train_head(features, targets, weights, np.flatnonzero(folds != fold))
        for indices in np.array_split(np.flatnonzero(folds == fold), 20):
            logits[indices] = model(_get_inputs(features, indices)).detach().numpy()
    model = _train_head(features, targets, weights, np.arange(len(folds)))
    arrays = {
        name: values.detach().numpy().astype(np.float16)
        for name, values in zip(PARAMETER_NAMES, model.export_parameters(), strict=True)
    }
    np.savez(path, allow_pickle=False, labels=np.array(scenes.labels), **arrays)
    return logits


class _HeadModel(nn.Module):
    def __init__(self, input_mean: Tensor, label_count: int) -> None:
        super().__init__()
        self._input_mean = input_mean
        self.hidden, self.output = nn.Linear(len(input_mean), _HIDDEN_WIDTH), nn.Linear(_HIDDEN_WIDTH, label_count)
        nn.init.constant_(self.output.bias, -3)

    def forward(self, inputs: Tensor) -> Tensor:
        """The same inputs are dropped in the whole batch, which takes half the time of independent masks."""
        gains = functional.dropout(torch.full_like(self._input_mean, _INPUT_SCALE), 0.3, self.training)
        hidden = functional.linear(inputs - self._input_mean, self.hidden.weight * gains, self.hidden.bias)
        logits: Tensor = self.output(hidden.relu())
        return logits

    def export_parameters(self) -> tuple[Tensor, ...]:
        """Return the arrays of PARAMETER_NAMES, with the normalization of the inputs folded into the first two."""
        weights = self.hidden.weight.T * _INPUT_SCALE
        return weights, self.hidden.bias - self._input_mean @ weights, self.output.weight.T, self.output.bias


def _train_head(features: Features, targets: Tensor, weights: Tensor, indices: NDArray[np.intp]) -> _HeadModel:
    torch.manual_seed(0)
    model = _HeadModel(_get_inputs(features, indices[::20]).mean((0, 1)), targets.shape[1])
    total_steps = _EPOCH_COUNT * len(indices) // _BATCH_SIZE
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.3, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps, pct_start=0.1)

    def compute_losses(_step: int) -> dict[str, Tensor]:
        batch = indices[torch.randint(len(indices), (_BATCH_SIZE,))]
        # The sound may be in any of a request's windows.
        logits = model(_get_inputs(features, batch)).logsumexp(1)
        return {"labels": functional.binary_cross_entropy_with_logits(logits, targets[batch], weights[batch])}

    Trainer(model, [optimizer], torch.device("cpu"), schedulers=[scheduler]).train_model(compute_losses, total_steps)
    return model.eval()


def _get_inputs(features: Features, indices: NDArray[np.intp]) -> Tensor:
    return torch.from_numpy(build_head_inputs(select_features(features, indices)))


def _build_targets(scenes: Scenes, requests: Requests) -> tuple[Tensor, Tensor]:
    """Return the targets and their weights. A request in a label's clip counts only if that label caused it."""
    rows = scenes.step_rows[requests.steps]
    row_weights = np.full(len(scenes.rows), _OTHER_EVENT_WEIGHT)
    row_weights[~scenes.is_event] = scenes.compute_background_weights(~scenes.is_event)
    targets = scenes.row_labels[rows, None] == scenes.labels
    weights = np.where(targets, 0, row_weights[rows, None])
    for column, label in enumerate(scenes.labels):
        is_positive = targets[:, column] & np.isfinite(requests.device_logits[:, column])
        row_weights[scenes.row_labels == label] = scenes.compute_event_weights(scenes.row_labels == label)
        # The square root is a compromise between equal sources and equal requests.
        positive_weights = np.sqrt(row_weights[rows[is_positive]] / np.bincount(rows[is_positive])[rows[is_positive]])
        weights[is_positive, column] = positive_weights / positive_weights.mean() / 2
    return torch.from_numpy(targets.astype(np.float32)), torch.from_numpy(weights.astype(np.float32))
