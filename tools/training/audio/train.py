"""Train both audio models on the same scenes, as a recipe specifies."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from tools.datasets.clips import Clip
from tools.training.audio.data import Batch, ReplayBuffer, SceneDataset, get_model_inputs, load_batches
from tools.training.audio.hard_negatives import HARDNESS_FILE_NAME, measure_hardness
from tools.training.audio.losses import compute_model_losses
from tools.training.audio.model import AudioModel, ConvBlock
from tools.training.audio.recipe import Recipe
from tools.training.audio.sampling import ClipSampler, read_hardness
from tools.training.audio.weights import WEIGHTS_FILE_NAME, save_weights
from tools.training.muon import Muon
from tools.training.trainer import Trainer, create_schedulers

CHECKPOINT_FILE_NAME = "checkpoint.pt"

_MAX_GRADIENT_NORM = 7
# The replay buffer is filled with this many batches first, or its first scenes would be overfitted.
_PREFILL_BATCHES = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingRun:
    recipe: Recipe
    clips: list[Clip]
    yamnet_path: Path
    output_directory: Path
    device: torch.device
    worker_count: int

    def build_sampler(self) -> ClipSampler:
        path = self.output_directory / HARDNESS_FILE_NAME
        hardness = read_hardness(path) if path.exists() else {}
        return ClipSampler(self.clips, self.recipe.build_registry(), self.recipe.mixer.negative_weights, hardness)

    def load_scenes(self, sampler: ClipSampler, batch_size: int, seed: int) -> Iterator[Batch]:
        dataset = SceneDataset(sampler, self.recipe.mixer, self.yamnet_path, seed)
        return load_batches(dataset, batch_size, self.worker_count)


def train_models(run: TrainingRun, models: dict[str, AudioModel]) -> None:
    """Train `models`, resuming from the run's checkpoint if it exists. Write the weights file with each checkpoint."""
    settings, trainer = run.recipe.training, _create_trainer(run, models)
    buffer = ReplayBuffer(settings.replay_capacity, run.device)

    def compute_losses(new_scenes: Iterator[Batch], _step: int) -> dict[str, Tensor]:
        buffer.add_batch(next(new_scenes))
        while buffer.added_count < _PREFILL_BATCHES * settings.batch_size:
            buffer.add_batch(next(new_scenes))
        batch = buffer.draw_batch(settings.batch_size)
        return {
            f"{name}/{term}": loss
            for name, model in models.items()
            for term, loss in compute_model_losses(model, get_model_inputs(batch, name), batch).items()
        }

    for stop_step in [*sorted(step for step in settings.mining_steps if step < settings.steps), settings.steps]:
        if trainer.step >= stop_step:
            continue
        sampler = run.build_sampler()
        new_scenes = run.load_scenes(sampler, settings.new_scenes_per_step, seed=trainer.step)
        for step in trainer.run_steps(partial(compute_losses, new_scenes), stop_step):
            if step % settings.checkpoint_interval_steps == 0 or step == stop_step:
                save_weights(models, sampler.registry.model_labels, step, run.output_directory / WEIGHTS_FILE_NAME)
        del new_scenes  # Stops its workers.
        if stop_step < settings.steps:
            hardness = measure_hardness(sampler, models["mfcc"], run.device, run.worker_count)
            (run.output_directory / HARDNESS_FILE_NAME).write_text(json.dumps(hardness, indent=0))
            log.info("%d of %d negatives are hard", sum(weight > 2 for weight in hardness.values()), len(hardness))


def create_optimizers(model: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    filters = [module.weight for module in model.modules() if isinstance(module, ConvBlock)]
    other_parameters = [parameter for parameter in model.parameters() if parameter not in set(filters)]
    return [
        Muon(filters, learning_rate, weight_decay=0.1),
        torch.optim.AdamW(other_parameters, learning_rate, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
    ]


def _create_trainer(run: TrainingRun, models: dict[str, AudioModel]) -> Trainer:
    settings, container = run.recipe.training, nn.ModuleDict(models).to(run.device)
    optimizers = create_optimizers(container, settings.learning_rate)
    return Trainer(
        container,
        optimizers,
        run.device,
        schedulers=create_schedulers(optimizers, settings.steps, settings.warmup_steps, settings.decay_fraction),
        max_gradient_norm=_MAX_GRADIENT_NORM,
        checkpoint_path=run.output_directory / CHECKPOINT_FILE_NAME,
        checkpoint_interval_steps=settings.checkpoint_interval_steps,
    )
