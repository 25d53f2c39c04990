"""Select validation clips, and play each one dry and through rooms. No model has a say in which clips are used."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from tools.datasets.clips import ROOM_LABEL, Clip, Recording
from tools.datasets.pseudo_labels import get_possible_labels, resolve_alias
from tools.datasets.sources import hash_to_fraction
from tools.training.audio.augmentation import scale_to_level

_MAX_NEGATIVES_PER_COLLECTION, _MAX_POSITIVES_PER_COLLECTION = 20, 40
_MAX_NEGATIVE_SECONDS, _MAX_POSITIVE_SECONDS = 8, 20
_ROOMS_PER_POSITIVE = 3
_PADDING_SAMPLES = SAMPLE_RATE_HZ
_LEVEL_DBFS = -25
_DRY_NOISE_DBFS, _ROOM_NOISE_DBFS = -70, -50
# Many clips of these origins have speech over the labelled sound.
_ORIGINS_WITH_SPEECH = ("Ojas-Arora/SoundAware", "dlzou/smh")


@dataclass(frozen=True)
class Trial:
    """One clip in one condition."""

    recording: Recording
    condition: str
    """`dry` or `room`."""
    label: str | None
    """The household label of which the clip is an example from a holdout origin, if any."""
    negative_labels: frozenset[str]
    """The household labels that the clip's source label rules out."""
    step_count: int


def generate_trials(
    clips: Sequence[Clip], labels: Collection[str], holdout_origins: Collection[str]
) -> Iterator[tuple[Trial, Float32Array]]:
    """Yield each trial with its samples. The rooms are the impulse responses among `clips`."""
    rooms = [clip.read_samples(0, 2 * SAMPLE_RATE_HZ) for clip in clips if clip.recording.label == ROOM_LABEL]
    collections = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: hash_to_fraction(clip.recording.name)):
        if clip.recording.label != ROOM_LABEL:
            collections[clip.recording.origin, clip.recording.label].append(clip)
    random = np.random.default_rng(0)
    for (origin, source_label), collection in sorted(collections.items()):
        name = resolve_alias(source_label)
        label = name if name in labels and origin in holdout_origins else None
        negative_labels = frozenset(labels) - get_possible_labels(source_label, labels)
        if origin in _ORIGINS_WITH_SPEECH:
            negative_labels -= {"speech"}
        if not (label or negative_labels):
            continue
        for clip in collection[: _MAX_POSITIVES_PER_COLLECTION if label else _MAX_NEGATIVES_PER_COLLECTION]:
            dry = clip.read_samples(0, (_MAX_POSITIVE_SECONDS if label else _MAX_NEGATIVE_SECONDS) * SAMPLE_RATE_HZ)
            dry = np.pad(dry, (_PADDING_SAMPLES, _PADDING_SAMPLES + -(len(dry) + 2 * _PADDING_SAMPLES) % STEP_SAMPLES))
            renderings = [("dry", _add_noise(dry, _DRY_NOISE_DBFS, random))]
            for index in random.integers(len(rooms), size=_ROOMS_PER_POSITIVE if label else 1):
                reverberant = fftconvolve(dry, rooms[index])[: len(dry)]
                renderings.append(("room", _add_noise(reverberant, _ROOM_NOISE_DBFS, random)))
            for condition, samples in renderings:
                yield Trial(clip.recording, condition, label, negative_labels, len(samples) // STEP_SAMPLES), samples


def _add_noise(samples: Float32Array, noise_dbfs: float, random: Generator) -> Float32Array:
    noise = random.standard_normal(len(samples), np.float32) * np.float32(10 ** (noise_dbfs / 20))
    return scale_to_level(samples, _LEVEL_DBFS) + noise
