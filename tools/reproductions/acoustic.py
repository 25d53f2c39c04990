"""Trains the first paper's acoustic classifiers, and scores clips with their checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.audio_types import Float32Array
from tools.reproductions import features, models, training, windowing
from tools.reproductions.cache import ResultCache
from tools.reproductions.datasets import PAPER_SAMPLE_RATE_HZ, Clip
from tools.reproductions.metrics import build_targets
from tools.reproductions.splits import DANGER_LABELS, Split, Task, select_screams_to_augment
from tools.reproductions.training import Examples, TrainingConfig, TrainingHistory

FEATURE_CNN = "Feature CNN"
WEIGHTED, FOCAL = "weighted", "focal"
CLIP_SAMPLES = 5 * PAPER_SAMPLE_RATE_HZ

_AUGMENTATIONS = (features.NOISE, features.SHIFT, features.PITCH, features.TEMPO)
_WAVEFORM_CHUNK_SIZE = 4


@dataclass(frozen=True)
class Classifier:
    name: str
    model: nn.Module
    history: TrainingHistory
    build_inputs: Callable[[list[Clip]], Tensor]
    cache_key: object
    """Identifies the training data."""

    def predict_scores(self, criterion: str, inputs: Tensor) -> Float32Array:
        """Score `inputs` with the checkpoint that was best by `criterion`."""
        self.model.load_state_dict(self.history.best_checkpoints[criterion].weights)
        return training.predict_logits(self.model, inputs, _WAVEFORM_CHUNK_SIZE).sigmoid().numpy()


class AcousticBranch:
    def __init__(self, task: Task, cache: ResultCache) -> None:
        self._cache = cache
        clips = [*task.clips, *task.tuning, *task.test]
        waveforms = cache.map_clips(
            "waveforms", (), clips, lambda clip: _normalize_waveform(clip.read_samples(PAPER_SAMPLE_RATE_HZ))
        )
        self._waveforms = {clip.path: waveform for clip, waveform in zip(clips, waveforms, strict=True)}

    def train_classifier(self, architecture: str, loss_name: str, split: Split[Clip], epoch_count: int) -> Classifier:
        screams = select_screams_to_augment(split.training)
        augmented = self._cache.get_or_compute("augmented screams", screams, lambda: _augment_clips(screams))
        torch.manual_seed(0)
        if architecture == FEATURE_CNN:
            descriptors = [features.compute_descriptor(np.float32(waveform)) for waveform in augmented]
            inputs = _stack_rows([*self._get_descriptors(split.training), *descriptors])
            deviation, mean = torch.std_mean(inputs, 0)
            model, inputs, chunk_size = models.build_feature_cnn(), (inputs - mean) / deviation, len(inputs)

            def build_inputs(clips: list[Clip]) -> Tensor:
                return (_stack_rows(self._get_descriptors(clips)) - mean) / deviation
        else:
            model, chunk_size = models.DangerCnn(*models.VARIANTS[architecture]), _WAVEFORM_CHUNK_SIZE
            build_inputs = self._stack_waveforms
            inputs = _stack_rows([*(self._waveforms[clip.path] for clip in split.training), *augmented])
        training_set = Examples(inputs, torch.from_numpy(build_targets(split.training + screams, DANGER_LABELS)))
        validation_set = Examples(
            build_inputs(split.validation), torch.from_numpy(build_targets(split.validation, DANGER_LABELS))
        )
        positive_weight = float((~training_set.targets).sum() / training_set.targets.sum())
        loss = training.build_cross_entropy(positive_weight) if loss_name == WEIGHTED else training.build_focal_loss()
        config = TrainingConfig(loss, epoch_count, chunk_size=chunk_size)
        name, cache_key = f"{architecture}, {loss_name}", (split.training, split.validation)
        history = training.fit_model(model, training_set, validation_set, config, self._cache.get_path(name, cache_key))
        return Classifier(name, model, history, build_inputs, cache_key)

    def score_clips(self, classifier: Classifier, criterion: str, clips: list[Clip]) -> Float32Array:
        return self._cache.get_or_compute(
            f"scores of {classifier.name}",
            (classifier.cache_key, classifier.history.best_checkpoints[criterion].epoch, clips),
            lambda: classifier.predict_scores(criterion, classifier.build_inputs(clips)),
        )

    def _stack_waveforms(self, clips: list[Clip]) -> Tensor:
        return _stack_rows([self._waveforms[clip.path] for clip in clips])

    def _get_descriptors(self, clips: list[Clip]) -> list[Float32Array]:
        return self._cache.map_clips(
            "features", (), clips, lambda clip: features.compute_descriptor(np.float32(self._waveforms[clip.path]))
        )


def score_windows(classifier: Classifier, criterion: str, windows: Float32Array) -> Float32Array:
    """Score `windows` with `classifier`, which must be one of the waveform models."""
    return classifier.predict_scores(criterion, torch.from_numpy(windowing.normalize_peak(windows)))


def _augment_clips(clips: list[Clip]) -> list[np.ndarray]:
    random, waveforms = np.random.default_rng(0), []
    for index, clip in enumerate(clips):
        samples, augmentation = clip.read_samples(PAPER_SAMPLE_RATE_HZ), _AUGMENTATIONS[index % len(_AUGMENTATIONS)]
        waveforms.append(_normalize_waveform(features.augment_samples(samples, augmentation, random)))
    return waveforms


def _normalize_waveform(samples: Float32Array) -> np.ndarray:
    return windowing.normalize_peak(windowing.fit_length(samples, CLIP_SAMPLES)).astype(np.float16)


def _stack_rows(rows: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(rows))
