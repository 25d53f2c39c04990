"""Find the negative training clips on which a model gives false positives."""

import numpy as np
import torch
from torch.utils.data import Dataset

from edgeguard.audio_types import STEP_SAMPLES
from tools.datasets.clips import UNLABELED, Clip
from tools.training.audio.data import Example, extract_model_inputs, get_model_inputs, load_batches
from tools.training.audio.model import AudioModel
from tools.training.audio.sampling import ClipSampler, get_clip_key
from tools.training.audio.scene_mixer import SCENE_SAMPLES

HARDNESS_FILE_NAME = "hardness.json"

_MAX_WEIGHT = 8
_MAX_UNLABELED_WEIGHT = 2  # A high score in an unlabeled clip is often a true positive.
_LEADING_STEPS = 2
# The trailing silence lets the model finish scoring the segment.
_SEGMENT_SAMPLES = SCENE_SAMPLES - (_LEADING_STEPS + 3) * STEP_SAMPLES
_BATCH_SIZE = 32


class _SegmentDataset(Dataset[Example]):
    """The segments of `clips`, padded to one length so that they can be batched."""

    def __init__(self, clips: list[Clip]) -> None:
        self.segments = [(clip, start) for clip in clips for start in range(0, clip.sample_count, _SEGMENT_SAMPLES)]

    def __len__(self) -> int:
        return len(self.segments)

    def __getitem__(self, index: int) -> Example:
        clip, start = self.segments[index]
        samples = np.pad(clip.read_samples(start, _SEGMENT_SAMPLES) / 4, (_LEADING_STEPS * STEP_SAMPLES, 0))
        return extract_model_inputs(np.pad(samples, (0, SCENE_SAMPLES - len(samples))))


@torch.no_grad()
def measure_hardness(
    sampler: ClipSampler, mfcc_model: AudioModel, device: torch.device, worker_count: int
) -> dict[str, float]:
    """Return a factor for each negative's sampling weight, from its highest logit for a label enabled by default."""
    registry, dataset = sampler.registry, _SegmentDataset(sampler.pools[None])
    is_default = np.array([registry[label].enabled for label in registry.model_labels])
    mfcc_model.eval()
    segment_logits = []
    for batch in load_batches(dataset, _BATCH_SIZE, worker_count):
        embeddings = mfcc_model(*(inputs.to(device) for inputs in get_model_inputs(batch, "mfcc")))
        segment_logits += list(mfcc_model.label_head(embeddings)[:, _LEADING_STEPS:].amax(1).cpu().numpy())
    hardness: dict[str, float] = {}
    for (clip, _), logits in zip(dataset.segments, segment_logits, strict=True):
        max_logit = logits[is_default & ~sampler.annotations[clip].is_uncertain].max(initial=-20)
        max_weight = _MAX_UNLABELED_WEIGHT if clip.recording.label == UNLABELED else _MAX_WEIGHT
        weight = round(float(np.interp(max_logit, [-7, -4, 0], [0.5, 1, max_weight])), 2)
        hardness[get_clip_key(clip)] = max(weight, hardness.get(get_clip_key(clip), 0))
    return hardness
