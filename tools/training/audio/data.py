"""Turn scenes into tensors, and keep recent ones on the device. Mixing a scene costs more than training on it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from edgeguard.audio_types import FRAME_SAMPLES, Float32Array
from edgeguard.detection.spectrum import compute_power_spectrum
from edgeguard.inference.features import MfccFeatures, WaveformFeatures, compute_mel_levels
from tools.training.audio.augmentation import perturb_mel_levels
from tools.training.audio.recipe import MixerSettings
from tools.training.audio.sampling import ClipSampler
from tools.training.audio.scene_mixer import SceneMixer
from tools.training.audio.teacher import Teacher

Example: TypeAlias = dict[str, NDArray[Any]]
Batch: TypeAlias = dict[str, Tensor]
"""The keys of `extract_model_inputs`, and for training `targets`, `tags` and `embedding`, with one row per scene."""


def extract_model_inputs(samples: Float32Array, random: Generator | None = None) -> Example:
    """Return `<model>_main` and `<model>_side` for both models. If `random` is given, augment the mel levels."""
    samples = np.pad(samples, (FRAME_SAMPLES, 0), "edge")
    levels = compute_mel_levels(compute_power_spectrum(samples))
    mfcc_main, mfcc_side = MfccFeatures().extract_inputs(perturb_mel_levels(levels, random) if random else levels)
    waveform_main, waveform_side = WaveformFeatures().extract_inputs(samples[FRAME_SAMPLES - 1 :])
    return {
        "mfcc_main": mfcc_main,
        "mfcc_side": mfcc_side,
        "waveform_main": waveform_main,
        "waveform_side": waveform_side,
    }


def get_model_inputs(batch: Batch, model_name: str) -> tuple[Tensor, Tensor]:
    return batch[f"{model_name}_main"], batch[f"{model_name}_side"]


class SceneDataset(IterableDataset[Example]):
    """An endless stream of new scenes. Each `seed` and data loader worker gives a different one."""

    def __init__(self, sampler: ClipSampler, settings: MixerSettings, yamnet_path: Path, seed: int) -> None:
        self._sampler, self._settings, self._yamnet_path, self._seed = sampler, settings, yamnet_path, seed

    def __iter__(self) -> Iterator[Example]:
        worker = get_worker_info()
        random = np.random.default_rng([self._seed, worker.id if worker else 0])
        mixer, teacher = SceneMixer(self._sampler, self._settings, random), Teacher(self._yamnet_path)
        while True:
            scene = mixer.mix_scene()
            teacher_targets = vars(teacher.predict_targets(scene.clean_samples))
            yield extract_model_inputs(scene.samples, random) | teacher_targets | {"targets": scene.targets}


def load_batches(dataset: Dataset[Example], batch_size: int, worker_count: int) -> Iterator[Batch]:
    # Forked workers share the corpus index, which other start methods would copy into each of them.
    start_method = "fork" if worker_count else None
    return iter(DataLoader(dataset, batch_size, num_workers=worker_count, multiprocessing_context=start_method))


class ReplayBuffer:
    """A ring buffer of the last `capacity` scenes."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self._capacity, self._device = capacity, device
        self._tensors: Batch = {}
        self.added_count = 0

    def add_batch(self, batch: Batch) -> None:
        row_count = len(batch["targets"])
        rows = torch.arange(self.added_count, self.added_count + row_count, device=self._device) % self._capacity
        for key, values in batch.items():
            if key not in self._tensors:
                self._tensors[key] = values.new_empty((self._capacity, *values.shape[1:]), device=self._device)
            self._tensors[key][rows] = values.to(self._device, non_blocking=True)
        self.added_count += row_count

    def draw_batch(self, batch_size: int) -> Batch:
        rows = torch.randint(min(self.added_count, self._capacity), (batch_size,), device=self._device)
        return {key: values[rows] for key, values in self._tensors.items()}
