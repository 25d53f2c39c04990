"""Fine-tunes DistilBERT on captions, as the first paper does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import transformers
from torch import Tensor
from tqdm import tqdm

from edgeguard.audio_types import Float32Array
from tools.reproductions import training
from tools.reproductions.cache import ResultCache
from tools.reproductions.metrics import compute_metrics
from tools.reproductions.splits import Split
from tools.training.trainer import Trainer, enable_mixed_precision
from tools.training.verifier.pretrained import MODEL_ID, REVISION

PLAIN, WEIGHTED, FOCAL = LOSS_NAMES = ("plain", "weighted", "focal")

_LEARNING_RATE = 2e-5
_BATCH_SIZE, _INFERENCE_BATCH_SIZE = 8, 16


@dataclass(frozen=True)
class LabeledCaption:
    caption: str
    is_danger: bool
    """According to the lexicon scorer."""
    is_aligned: bool


class TextClassifier:
    """Trains, or loads its cached weights, only when a requested score is not in the cache."""

    def __init__(
        self, cache: ResultCache, split: Split[LabeledCaption], loss_name: str, epoch_count: int, layer_count: int
    ) -> None:
        self._cache, self._split, self._loss_name = cache, split, loss_name
        self._epoch_count, self._layer_count = epoch_count, layer_count
        self._cache_key = split.training, split.validation, loss_name, epoch_count, layer_count

    def score_captions(self, captions: Sequence[str]) -> Float32Array:
        def compute_scores() -> Float32Array:
            model = _DistilBert(self._layer_count)
            weights = self._cache.get_or_compute("DistilBERT", self._cache_key, lambda: self._train_model(model))
            model.module.load_state_dict(weights)
            return model.score_captions(captions)

        return self._cache.get_or_compute("scores of DistilBERT", (self._cache_key, captions), compute_scores)

    def _train_model(self, model: "_DistilBert") -> dict[str, Tensor]:
        """Return the weights of the epoch with the best validation recall. F1 breaks a tie."""
        examples, validation = self._split.training, self._split.validation
        targets = torch.tensor([example.is_danger for example in examples])
        positive_fraction = float(targets.float().mean().clamp(0.01, 0.99))
        loss = {
            PLAIN: training.build_cross_entropy(),
            WEIGHTED: training.build_cross_entropy(1 / positive_fraction - 1),
            FOCAL: training.build_focal_loss(0.5),
        }[self._loss_name]

        def compute_losses(step: int) -> dict[str, Tensor]:
            batch = training.select_batch(len(examples), _BATCH_SIZE, step)
            logits = model.predict_logits([examples[index].caption for index in batch])
            return {"loss": loss(logits, targets[batch]).mean()}

        optimizer = torch.optim.AdamW(model.module.parameters(), _LEARNING_RATE, fused=True)
        trainer, steps_per_epoch = (
            Trainer(model.module, [optimizer], training.DEVICE),
            math.ceil(len(examples) / _BATCH_SIZE),
        )
        best_metrics, weights = (-1.0, -1.0), {}
        for epoch in tqdm(range(1, self._epoch_count + 1), f"DistilBERT, {self._loss_name}", unit="epoch", leave=False):
            trainer.train_model(compute_losses, epoch * steps_per_epoch)
            predictions = model.score_captions([example.caption for example in validation]) >= 0.5
            metrics = compute_metrics(np.array([example.is_danger for example in validation]), predictions)
            if (metrics.recall, metrics.f1) > best_metrics:
                best_metrics = metrics.recall, metrics.f1
                weights = {name: tensor.half() for name, tensor in model.module.state_dict().items()}
        return weights


class _DistilBert:
    def __init__(self, layer_count: int) -> None:
        transformers.logging.set_verbosity_error()  # Otherwise it warns that the new head is untrained.
        transformers.logging.disable_progress_bar()
        torch.manual_seed(0)
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL_ID, revision=REVISION)
            self.module = transformers.AutoModelForSequenceClassification.from_pretrained(
                MODEL_ID, revision=REVISION, n_layers=layer_count
            )
        except OSError as error:
            raise SystemExit(f"{MODEL_ID} cannot be downloaded: {error}") from None

    def predict_logits(self, captions: Sequence[str]) -> Tensor:
        """Return one logit per caption: a softmax over two classes is the sigmoid of their difference."""
        with enable_mixed_precision(training.DEVICE):
            class_logits = self.module(**self._tokenizer(captions, padding=True, return_tensors="pt")).logits.float()
        return class_logits[:, 1] - class_logits[:, 0]

    @torch.no_grad()
    def score_captions(self, captions: Sequence[str]) -> Float32Array:
        self.module.eval()
        unique_captions, scores = sorted(dict.fromkeys(captions), key=len), {}
        for start in range(0, len(unique_captions), _INFERENCE_BATCH_SIZE):
            batch = unique_captions[start : start + _INFERENCE_BATCH_SIZE]
            scores |= zip(batch, self.predict_logits(batch).sigmoid().tolist(), strict=True)
        return np.array([scores[caption] for caption in captions], np.float32)
